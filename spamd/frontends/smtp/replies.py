"""SMTP replies, and every one that is our own. A fault of ours is always a 4xx."""

from functools import lru_cache
from typing import NamedTuple

_CONTROLS_AS_SPACES = bytes.maketrans(bytes([*range(32), 127]), b" " * 33)


class Reply(NamedTuple):
    code: int
    lines: tuple[bytes, ...]

    @classmethod
    def of(cls, code: int, *lines: str) -> Reply:
        return cls(code, tuple([line.encode("utf-8", "replace") for line in lines]))

    @property
    def ok(self) -> bool:
        return self.code < 300

    def with_id(self, id: str) -> Reply:
        return Reply(self.code, (*self.lines[:-1], b"%b (id=%b)" % (self.lines[-1][:450], id.encode())))

    def __str__(self) -> str:
        return f"{self.code} {b' '.join(self.lines)[:1000].decode('utf-8', 'replace')}"


@lru_cache(maxsize=32)  # most replies are the same for every message
def encoded(reply: Reply) -> bytes:
    *first, last = [line.translate(_CONTROLS_AS_SPACES) for line in reply.lines]
    return b"".join([b"%d-%b\r\n" % (reply.code, line) for line in first]) + b"%d %b\r\n" % (reply.code, last)


OK = Reply.of(250, "2.0.0 Ok")
CANNOT_VERIFY = Reply.of(252, "2.0.0 Cannot verify, but will try to deliver")
GO_AHEAD = Reply.of(354, "End data with <CR><LF>.<CR><LF>")
SHUTTING_DOWN = Reply.of(421, "4.3.2 Shutting down, try again later")
TOO_MANY_CONNECTIONS = Reply.of(421, "4.3.2 Too many connections, try again later")
OFFER_WITHDRAWN = Reply.of(421, "4.5.4 The extensions on offer have changed, connect again")
TIMED_OUT = Reply.of(421, "4.4.2 Timeout, closing the connection")
LOCAL_FAULT = Reply.of(451, "4.3.0 Local error, try again later")
NEXT_HOP_FAILED = Reply.of(451, "4.4.1 The next hop is unavailable, try again later")
NOT_OFFERED = Reply.of(451, "4.5.4 The next hop does not offer a parameter of this command, try again later")
NO_SPACE = Reply.of(452, "4.3.1 Insufficient storage, try again later")
TOO_MANY_RECIPIENTS = Reply.of(452, "4.5.3 Too many recipients")
WRONG_GREETING = Reply.of(500, "5.5.1 Wrong greeting for this protocol")
BAD_SYNTAX = Reply.of(501, "5.5.4 Syntax error in arguments")
NOT_IMPLEMENTED = Reply.of(502, "5.5.1 Command not implemented")
NEED_HELLO = Reply.of(503, "5.5.1 Send EHLO first")
NEED_MAIL = Reply.of(503, "5.5.1 Send MAIL first")
NEED_RECIPIENT = Reply.of(503, "5.5.1 No valid recipients")
IN_TRANSACTION = Reply.of(503, "5.5.1 A mail transaction is in progress")
NOT_AUTHORISED = Reply.of(550, "5.7.0 Insufficient authorization")
SPAM = Reply.of(550, "5.7.1 Message rejected as spam")
TOO_LARGE = Reply.of(552, "5.3.4 Message too large")
LOOP = Reply.of(554, "5.4.6 Mail loop: too many hops")
RELAY_DENIED = Reply.of(554, "5.7.1 Relay access denied")
