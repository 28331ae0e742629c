"""The first half of a transaction: MAIL and each RCPT go to the next hop, and its replies come back in order."""

from collections import deque

from spamd.filter.event import Event
from spamd.frontends.context import Context
from spamd.frontends.smtp import access, replies
from spamd.frontends.smtp.arguments import Mailbox
from spamd.frontends.smtp.connection import DismissedError, HopError
from spamd.frontends.smtp.forward import Forward, NotOfferedError
from spamd.frontends.smtp.replies import Reply

_MOST_LOGGED = 100  # refused recipients


class Addressing:
    def __init__(self, sender: Mailbox, forward: Forward, context: Context, event: Event, *, trusted: bool) -> None:
        self.sender = sender
        self.recipients: list[Mailbox] = []  # those that the next hop has accepted
        self.unanswered = deque([sender])
        self.sender_refusal: Reply | None = None
        self._last_refusal: Reply | None = None
        self.failure: Reply | None = None  # once the next hop has failed, the answer to everything
        self._forward, self._event, self._trusted = forward, event, trusted
        self._settings, self._tally = context.setup.settings, context.tally
        forward.ask("MAIL", sender)

    @property
    def obstacle(self) -> Reply | None:
        """The reply that left the message with nowhere to go, if any did."""
        return self.sender_refusal or self.failure or (None if self.recipients else self._last_refusal)

    def objection(self, recipient: Mailbox) -> Reply | None:
        """Why the next hop is not to be asked. Recipients that it has yet to answer count as accepted."""
        settings = self._settings
        # One SMTP reply cannot carry an LMTP server's different answers, so the client is asked for one at a time.
        most = 1 if settings.next_hop.lmtp and not settings.listen.lmtp else settings.max_recipients
        asked = len(self.unanswered) - (bool(self.unanswered) and self.unanswered[0] is self.sender)
        if not self._trusted and not access.is_ours(settings, recipient.address):
            return replies.RELAY_DENIED
        return replies.TOO_MANY_RECIPIENTS if len(self.recipients) + asked >= most else self.failure

    def ask(self, recipient: Mailbox) -> None:
        """All that is asked before the next `answer` goes to the next hop together."""
        self.unanswered.append(recipient)
        self._forward.ask("RCPT", recipient)

    async def answer(self) -> Reply:
        """To the oldest of the commands that have none yet."""
        mailbox = self.unanswered.popleft()
        if self.sender_refusal:
            return await self._pass_over()
        try:
            reply = self.failure or await self._forward.answer()
        except HopError as error:
            reply = self.note_failure(error)
        if not (reply.ok or self.failure):
            self._event.next_hop_reply = str(reply)
        if mailbox is self.sender:
            self.sender_refusal = None if reply.ok else reply
        elif reply.ok:
            self.recipients.append(mailbox)
        else:
            self.note_refusal(mailbox, reply)
        return reply

    async def _pass_over(self) -> Reply:
        """A recipient that came behind a refused MAIL."""
        try:
            await self._forward.pass_over()
        except DismissedError as error:
            return error.reply
        return replies.NEED_MAIL

    def note_refusal(self, recipient: Mailbox, reply: Reply) -> None:
        self._last_refusal = reply
        if len(self._event.refused) < _MOST_LOGGED:
            self._event.refused[recipient.address] = str(reply)

    def note_failure(self, error: HopError) -> Reply:
        self._event.error = f"next hop: {error}"
        if isinstance(error, DismissedError):
            self.failure = error.reply
        else:
            self.failure = replies.NOT_OFFERED if isinstance(error, NotOfferedError) else replies.NEXT_HOP_FAILED
            self._tally.add("next_hop_failures")
        return self.failure
