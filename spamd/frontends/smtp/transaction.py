"""One message's way through the relay, from MAIL to the final reply and its one log event.

The client hears 250 only after the next hop has said it. Any fault of ours is a 4xx; if only the scoring fails, the
message passes as `unscored`.
"""

import math
import os
import re
import time
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache

from spamd.bayes.verdict import REQUIRED_SCORE, UNSCORED, Judgement
from spamd.errors import SpamdError, cause
from spamd.filter.quarantine import Held
from spamd.frontends.smtp import access, replies
from spamd.frontends.smtp.connection import DismissedError, HopError
from spamd.frontends.smtp.context import Context
from spamd.frontends.smtp.envelope import Mailbox, ip_text
from spamd.frontends.smtp.forward import Forward, NotOfferedError
from spamd.frontends.smtp.peer import Peer
from spamd.frontends.smtp.replies import Reply
from spamd.frontends.smtp.spool import Spool
from spamd.log import fault, log
from spamd.mail.message import Message, read_message
from spamd.mail.stamp import Stamp

MOST_HOPS = 50  # as Postfix
MOST_OWN_HOPS = 5  # forwarding can rightly bring a message back a few times
_SCORED_ON_LOOP = 32 << 10  # larger messages go to a thread, and so hold up no other session
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._:\[\]-]")
_BY_RULE = {"ham": Judgement("ham", 0.0, -100.0), "spam": Judgement("spam", 1.0, 100.0, rejectable=True)}


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)


def _milliseconds(seconds: float) -> float:
    return round(seconds * 100_000) / 100  # rounding to digits goes through text, which is slow


class Transaction:
    def __init__(self, context: Context, peer: Peer, sender: Mailbox):
        self.id = f"{int(time.time()):08x}{os.urandom(4).hex()}"
        self.recipients: list[Mailbox] = []
        self._context, self._setup, self._settings = context, context.setup, context.setup.settings
        self._peer, self._origin, self._sender = peer, peer.origin, sender
        self._forward = Forward(self._setup.hop, peer.introduction(self._settings), peer.line, peer.offered)
        # What the site's own Postfix has queued has passed its limit, and could now only bounce.
        self._most_bytes = math.inf if peer.xforward and peer.has_queued else self._settings.max_size
        self._spool = Spool(self._setup.spool_folder)
        self._size = 0
        self._failure: Reply | None = None
        self._last_refusal: Reply | None = None
        self._refused: dict[str, str] = {}
        self._message: Message | None = None
        self._judgement: Judgement | None = None
        self._rule = self._hop_said = self._error = ""
        self._began = time.perf_counter()
        self._received = self._scored = 0.0
        self._ended = False

    async def begin(self) -> Reply:
        too_large = self._sender.declared_size > self._most_bytes
        reply = replies.TOO_LARGE if too_large else await self._envelope("MAIL", self._sender)
        if not reply.ok:
            self.end(reply)
        return reply

    async def add(self, recipient: Mailbox) -> Reply:
        settings = self._settings
        # One SMTP reply cannot carry an LMTP server's different answers, so the client is asked for one at a time.
        most = 1 if settings.next_hop.lmtp and not settings.listen.lmtp else settings.max_recipients
        if not self._peer.trusted and not access.is_ours(settings, recipient.address):
            reply = replies.RELAY_DENIED
        elif len(self.recipients) >= most:
            reply = replies.TOO_MANY_RECIPIENTS
        else:
            reply = self._failure or await self._envelope("RCPT", recipient)
        if reply.ok:
            self.recipients.append(recipient)
        else:
            self._last_refusal = reply
            if len(self._refused) < 100:
                self._refused[recipient.address] = str(reply)
        return reply

    async def _envelope(self, verb: str, mailbox: Mailbox) -> Reply:
        try:
            reply = await self._forward.envelope(verb, mailbox)
        except HopError as error:
            return self._hop_failed(error)
        if not reply.ok:
            self._hop_said = str(reply)
        return reply

    def _hop_failed(self, error: HopError) -> Reply:
        self._error = f"next hop: {error}"
        if isinstance(error, DismissedError):
            self._failure = error.reply
        else:
            self._failure = replies.NOT_OFFERED if isinstance(error, NotOfferedError) else replies.NEXT_HOP_FAILED
            self._context.tally.add("next_hop_failures")
        return self._failure

    def obstacle(self) -> Reply | None:
        """Why DATA cannot start."""
        return self._failure or (None if self.recipients else replies.NEED_RECIPIENT)

    def receive(self, data: bytes) -> None:
        """After a failure the rest is only counted: the client must finish before it can be told."""
        self._size += len(data)
        if self._size > self._most_bytes:
            self._failure = replies.TOO_LARGE
        elif not self._failure:
            try:
                self._spool.write(data)
                return
            except OSError as error:
                self._failure, self._error = replies.NO_SPACE, f"spool: {cause(error)}"
        self._spool.close()

    async def finish(self, client_left: Callable[[], bool]) -> list[Reply]:
        """The final reply for each recipient. Raises nothing, and ends the transaction."""
        self._received = time.perf_counter()
        action, answers = "", [self._failure] if self._failure else []
        try:
            if not answers:
                action, answers = await self._decide(client_left)
        except HopError as error:
            answers = [self._hop_failed(error)]
        except Exception as error:
            self._error, answers = fault(error), [replies.LOCAL_FAULT]
        except BaseException:
            self.end()
            raise
        answers = [answer.with_id(self.id) for answer in answers or [replies.LOCAL_FAULT]]
        answers += answers[-1:] * (len(self.recipients) - len(answers))
        if answers.count(answers[0]) < len(answers):
            pairs = zip(self.recipients, answers, strict=True)
            self._refused |= {recipient.address: str(answer) for recipient, answer in pairs if not answer.ok}
        best = min(answers)
        self.end(best, "" if action in ("passed", "tagged") and not best.ok else action)
        return answers

    def _score(self) -> Judgement:
        try:
            with self._spool.view() as raw:
                self._message = read_message(raw)
            return self._setup.judge(self._message)
        except Exception as error:
            self._error = f"scoring: {error if isinstance(error, SpamdError) else fault(error)}"
            self._context.tally.set("unscored_at", time.monotonic())
            return UNSCORED

    async def _decide(self, client_left: Callable[[], bool]) -> tuple[str, list[Reply]]:
        settings, context = self._settings, self._context
        judgement = self._score() if self._size <= _SCORED_ON_LOOP else await context.off_loop(self._score)
        self._scored = time.perf_counter()
        addresses = [recipient.address for recipient in self.recipients]
        self._rule, ruled, may_reject = access.ruling(settings, self._origin.address, self._sender.address, addresses)
        self._judgement = judgement = _BY_RULE.get(ruled, judgement)
        if self._is_looping():
            return "", [replies.LOOP]
        if settings.reject and judgement.rejectable and may_reject:
            if self._peer.has_queued:
                self._rule = self._rule or "never_reject:queued"
            elif await self._quarantine(judgement):
                await self._forward.reset()
                return "rejected", [replies.SPAM]

        spam = judgement.verdict == "spam"
        stamp = Stamp(
            self.id,
            self._trace(),
            judgement.verdict,
            judgement.probability,
            0.0 if judgement.verdict == "untrained" else judgement.score,
            REQUIRED_SCORE,
            (settings.subject_tag or "") if spam else "",
            not self._message or not spam or any(name == "subject" for name, _ in self._message.headers),
        )
        answers = await self._forward.data(stamp.apply(self._spool.chunks()), lambda: not client_left())
        if not answers:
            return "abandoned", []
        self._hop_said = str(answers[0])
        if len(answers) < len(addresses):
            answers.append(self._hop_failed(HopError("broke off between its replies")))
        return "tagged" if spam else "passed", answers

    def _is_looping(self) -> bool:
        hops = [value for name, value in self._message.headers if name == "received"] if self._message else []
        ours = f"by {self._setup.hop.hostname} (spamd-relay)"
        return len(hops) >= MOST_HOPS or sum([ours in hop for hop in hops]) >= MOST_OWN_HOPS

    def _trace(self) -> str:
        """RFC 5321 4.4, and RFC 6531 3.7.3 for the protocol's name."""
        client = self._peer.client
        address, protocol = client.address, client.protocol
        if "SMTPUTF8" in map(str.upper, self._sender.parameters):
            protocol = "UTF8" + protocol.removeprefix("E")
        literal = f"[{'IPv6:' * (address.version == 6)}{ip_text(address)}]" if address else "local"
        return (
            f"from {_NOT_IN_A_NAME.sub('_', client.helo)} ({literal})\r\n\tby {self._setup.hop.hostname} (spamd-relay)"
            f" with {protocol} id {self.id};\r\n\t{_date(int(time.time()))}"
        )

    async def _quarantine(self, judgement: Judgement) -> bool:
        """A message that cannot be kept is not rejected either, but tagged."""
        if self._size > self._settings.quarantine_size // 2:
            return False
        held = Held(
            self.id,
            time.time(),
            ip_text(self._origin.address),
            self._trace(),
            self._sender.address,
            [recipient.address for recipient in self.recipients],
            self._sender.argument,
            [recipient.argument for recipient in self.recipients],
            self._message.subject[:200] if self._message else "",
            judgement.probability,
            self._size,
            self._origin.helo,
        )
        try:
            await self._context.off_loop(lambda: self._setup.quarantine.keep(held, self._spool.chunks()))
        except OSError as error:
            self._error = f"quarantine: {cause(error)}"
            return False
        return True

    def end(self, reply: Reply | None = None, action: str = "") -> None:
        """Let go of everything and log the event. Without a reply, the client gave the transaction up."""
        if self._ended:
            return
        self._ended = True
        self._forward.close()
        self._spool.close()
        reply = reply or self._failure or (None if self.recipients else self._last_refusal)
        action = action or ("abandoned" if not reply else "deferred" if reply.code < 500 else "refused")
        now, tally, judgement = time.perf_counter(), self._context.tally, self._judgement
        tally.add(f"action:{action}")
        if judgement:
            tally.add(f"verdict:{judgement.verdict}")
            tally.observe(now - self._received)
        (log.warning if self._error else log.info)(
            "message",
            id=self.id,
            client=ip_text(self._origin.address),
            helo=self._origin.helo,
            sender=self._sender.address,
            recipients=[recipient.address for recipient in self.recipients],
            refused=self._refused,
            message_id=self._message.header("message-id")[:250] or None if self._message else None,
            size=self._size,
            verdict=judgement and judgement.verdict,
            probability=judgement and round(judgement.probability, 6),
            score=judgement and round(judgement.score, 2),
            rule=self._rule or None,
            action=action,
            reply=reply and str(reply),
            next_hop_reply=self._hop_said or None,
            error=self._error or None,
            score_ms=judgement and _milliseconds(self._scored - self._received),
            next_hop_ms=judgement and _milliseconds(now - self._scored),
            total_ms=_milliseconds(now - self._began),
        )
