"""One message that a mail server shows us: it is put together, screened, and answered with changes to its headers."""

import time
from collections import Counter
from collections.abc import Callable

from spamd.filter.envelope import Envelope
from spamd.filter.event import Event
from spamd.frontends.context import Context
from spamd.frontends.milter import protocol
from spamd.frontends.milter.protocol import Terms
from spamd.frontends.smtp import replies, trace
from spamd.frontends.smtp.arguments import Client
from spamd.frontends.smtp.replies import Reply
from spamd.frontends.spool import Spool
from spamd.log import fault
from spamd.mail.raw import LineEnds, with_crlf
from spamd.mail.stamp import BY_MILTER, Stamp, renamed

_MOST_TO_RENAME = 256 << 10  # bytes of other filters' headers, which are held until the end


class Transaction:
    def __init__(
        self, context: Context, terms: Terms, client: Client, sender: list[str], login: str, queue_id: str
    ) -> None:
        """`sender` is an address in brackets, and its parameters. So is each recipient."""
        self._context, self._setup, self._terms, self._client = context, context.setup, terms, client
        self._sender, self._recipients, self._has_more_recipients = sender, list[list[str]](), False
        self.event = Event("milter", queue_id=queue_id, exemption="authenticated" if login else "")
        self.spool = Spool(context.screening.spool_folder, 0 if login else self._setup.settings.max_size)
        self._subject: bytes | None = None
        self._foreign: list[tuple[bytes, bytes]] = []
        self._foreign_size = 0
        self._body: LineEnds | None = None

    def take_recipient(self, recipient: list[str]) -> None:
        if len(self._recipients) < self._setup.settings.max_recipients:
            self._recipients.append([each[:1000] for each in recipient[:8]])
        else:
            self._has_more_recipients = True

    def take_header(self, data: bytes) -> None:
        name, _, value = data[:-1].partition(b"\0")
        value = self._terms.space + value
        if renamed(name):
            self._foreign_size += len(data) + 32
            if self._foreign_size <= _MOST_TO_RENAME:
                self._foreign.append((name, value))
        elif self._subject is None and name.lower() == b"subject":
            self._subject = value
        self.spool.write(b"%b:%b\r\n" % (name, with_crlf(value)))

    def take_body(self, data: bytes) -> None:
        if not self._body:
            self._body = LineEnds()
            self.spool.write(b"\r\n")
        self.spool.write(self._body.feed(data))

    def _envelope(self) -> Envelope:
        sender, *recipients = [
            each[0].removeprefix("<").removesuffix(">") for each in (self._sender, *self._recipients)
        ]
        client = self._client
        # Postfix gives port 0 for what `sendmail` has queued. Nor can we reject what we could not release to everyone.
        is_queued = (
            not client.port and bool(client.address and client.address.is_loopback)
        ) or self._has_more_recipients
        return Envelope(client.address, client.helo, sender, recipients, is_queued, client.name)

    async def finish(self, say: Callable[[bytes], None], server_left: Callable[[], bool]) -> None:
        """Raises nothing, and ends the transaction."""
        self.event.received = time.perf_counter()
        try:
            action, refusal, changes = await self._screen()
        except Exception as error:
            self.event.error, action, refusal, changes = fault(error), "deferred", replies.LOCAL_FAULT, b""
        refusal = refusal and refusal.with_id(self.event.id)
        action = "abandoned" if server_left() else action
        say(protocol.refusal(refusal) if refusal else changes + protocol.ACCEPT)
        self.end(action, refusal)

    async def _screen(self) -> tuple[str, Reply | None, bytes]:
        """The action for the log; and a refusal, or else the changes."""
        screening, settings, event, spool = self._context.screening, self._setup.settings, self.event, self.spool
        if event.exemption:
            return "passed", None, b""
        if spool.error or spool.is_too_large or self._foreign_size > _MOST_TO_RENAME:
            event.error = spool.error and f"spool: {spool.error}"
            if settings.observe:
                return "passed", None, b""
            return ("deferred", replies.NO_SPACE, b"") if spool.error else ("refused", replies.TOO_LARGE, b"")
        envelope = self._envelope()
        envelope = envelope._replace(recipients=envelope.recipients or [""])  # with none, it is judged for the site
        message, (decision,) = await screening.screen(envelope, spool, settings, event)
        received = trace.by_milter(envelope.origin, self._setup.hop.hostname, event.id)
        if decision.action == "reject" and self._recipients:
            arguments = f"FROM:{' '.join(self._sender)}", [f"TO:{' '.join(each)}" for each in self._recipients]
            # Once it is released, the mail server's header lies above ours, as it does behind the relay.
            as_relayed = received.replace(f" {BY_MILTER}", "")
            if await screening.keep(envelope, arguments, message, as_relayed, spool, settings, event):
                return "rejected", replies.SPAM, b""
        stamp = decision.stamp(event.id, received)
        return decision.outcome, None, self._changes(stamp) if stamp else b""

    def _changes(self, stamp: Stamp) -> bytes:
        terms, changes = self._terms, []
        numbers = Counter([name.lower() for name, _ in self._foreign])
        for name, _ in reversed(self._foreign):  # so that the numbers of the others stay
            changes.append(terms.changed(name, numbers[name.lower()], b""))
            numbers[name.lower()] -= 1
        changes += [terms.added(renamed(name), value) for name, value in self._foreign]
        if stamp.subject_tag and self._subject is not None:
            changes.append(terms.changed(b"Subject", 1, b" " + stamp.tagged(self._subject.lstrip(b" \t"))))
        changes += [terms.inserted(name.encode(), f" {value}".encode()) for name, value in reversed(stamp.fields())]
        return b"".join(changes)

    def end(self, action: str, refusal: Reply | None, error: str = "") -> None:
        self.spool.close()
        self.event.error = self.event.error or error
        self.event.record(self._context.tally, self._envelope(), self.spool.size, action, refusal and str(refusal))
