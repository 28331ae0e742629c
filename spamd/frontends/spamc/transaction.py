"""One message from a spamc client: it is spooled, and then judged or taught. The client acts on the verdict."""

import re
import time
from collections.abc import Callable, Iterator

from spamd.bayes.verdict import REQUIRED_SCORE
from spamd.errors import SpamdError
from spamd.filter.decision import Decision
from spamd.filter.envelope import Envelope, parse_ip
from spamd.filter.event import Event
from spamd.filter.vouching import border_client
from spamd.frontends.context import Context
from spamd.frontends.conversation import Conversation
from spamd.frontends.spamc import answers, protocol
from spamd.frontends.spamc.protocol import Body, RefusedError, Request
from spamd.frontends.spool import Spool
from spamd.mail.message import Message
from spamd.mail.raw import LineEnds
from spamd.users import SITE, user_name

_FROM_LINE = re.compile(rb"From ([^\s@]++@\S++)")


class Transaction:
    def __init__(self, context: Context, request: Request) -> None:
        """Raises RefusedError."""
        self._context, self._settings, self._request = context, context.setup.settings, request
        self._event = Event("spamc")
        self._user = request.fields.get("user", "")[:300]
        self._envelope = Envelope(None, "", "", [self._user], is_queued=True, is_read_off_headers=True)
        self._line_ends, self._start = LineEnds(), b""
        # The filter reads CRLF. A message that goes back must also be kept as it came.
        self._spool, self._original = (Spool(context.screening.spool_folder, float("inf")) for _ in range(2))
        self._goes_back = request.command in ("PROCESS", "HEADERS")
        self._body: Body | None = None

    def take(self, data: bytes) -> bool:
        """Returns whether the message is whole. Raises RefusedError, as `close` does."""
        self._body = self._body or Body(self._request, self._settings.max_size)
        for piece in self._body.feed(data):
            self._start += piece[: 512 - len(self._start)]
            self._spool.write(self._line_ends.feed(piece))
            if self._goes_back:
                self._original.write(piece)
        return self._body.is_whole

    def close(self) -> None:
        if self._body:
            self._body.close()
        if error := self._spool.error or self._original.error:
            raise RefusedError(protocol.EX_TEMPFAIL, f"no room to spool the message: {error}")

    async def judge(self, client: Conversation) -> None:
        event, request = self._event, self._request
        event.received, action, reply = time.perf_counter(), "abandoned", None
        try:
            _, (decision,) = await self._context.screening.screen(self._addressed, self._spool, self._settings, event)
            stamp, content = decision.stamp(event.id, ""), self._content(decision)
            is_spam, score = decision.action != "pass", stamp.shown_score if stamp else 0.0
            head = protocol.head(request, is_spam, score, REQUIRED_SCORE, sum(map(len, content())))
            for chunk in content():
                client.say(head + chunk)
                head = b""
                await client.drain()
            client.say(head)
            if not client.transport.is_closing():
                action, reply = decision.outcome, protocol.OK
            client.transport.close()
        finally:
            self.end(action, reply)

    def _addressed(self, message: Message | None) -> Envelope:
        """The protocol has no envelope, but the mail server has written most of it into the message."""
        if message:
            on_top = _FROM_LINE.match(self._start)
            sender = message.header("x-envelope-from") or message.header("return-path")
            sender = on_top[1].decode("utf-8", "replace") if on_top else sender.strip("<>")[:300]
            helo, name, address = border_client(message, self._settings) or ("", "", "")
            self._envelope = self._envelope._replace(
                client=parse_ip(address), helo=helo[:255], sender=sender, client_name=name
            )
        return self._envelope

    def _content(self, decision: Decision) -> Callable[[], Iterator[bytes]]:
        """To be gone through twice, since its length comes first."""
        command, stamp, text = self._request.command, decision.stamp(self._event.id, ""), b""
        if command == "PROCESS":
            return lambda: answers.processed(self._original.chunks(), stamp)
        if command == "HEADERS":
            return lambda: answers.processed(answers.only_headers(self._original.chunks()), stamp)
        if stamp and command == "SYMBOLS":
            text = ",".join(answers.symbols(decision)).encode() + b"\r\n" * (self._request.version < 3)
        elif stamp and (command == "REPORT" or (command == "REPORT_IFSPAM" and decision.action != "pass")):
            text = answers.report(decision, stamp)
        return lambda: iter([text])

    def owner(self) -> str:
        try:
            return user_name(self._user) if self._user else SITE
        except ValueError:
            raise RefusedError(protocol.EX_NOUSER, "User is neither an address nor a login") from None

    async def tell(self, client: Conversation, lesson: str | None, owner: str) -> None:
        """The client hears of a lesson only once it is in the ledger."""
        try:
            tutor = self._context.tutor
            has_changed = lesson is not None and await tutor.teach(self._spool, lesson, owner, self._settings)
            client.say(protocol.told(lesson if has_changed else None))
            client.transport.close()
        except ValueError as error:
            client.refuse(RefusedError(protocol.EX_DATAERR, f"not learned: {error}"))
        except SpamdError as error:
            client.refuse(RefusedError(protocol.EX_TEMPFAIL, f"not learned: {error}"))
        finally:
            self.end("", None)

    def end(self, action: str, reply: str | None, error: str = "") -> None:
        self._spool.close()
        self._original.close()
        if self._request.command != "TELL":
            self._event.error = self._event.error or error
            self._event.record(self._context.tally, self._envelope, self._spool.size, action, reply)
