"""What every front end of a worker does with a message: gets the decision, and keeps what is to be rejected."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from spamd.bayes.counts import Counts
from spamd.bayes.model import Model
from spamd.config import Settings
from spamd.errors import SpamdError, cause
from spamd.filter.decision import Decision, Knowledge, decide, decide_apart, severity
from spamd.filter.envelope import Envelope, ip_text
from spamd.filter.event import Event
from spamd.filter.quarantine import Held, Quarantine
from spamd.frontends.spool import Spool
from spamd.learning.snapshot import Snapshot
from spamd.log import fault
from spamd.mail.authentication import author_of
from spamd.mail.message import Message, read_message
from spamd.mail.verdicts import other_verdict
from spamd.state import State
from spamd.tally import Tally

_ON_THE_LOOP = 128 << 10  # bytes; larger messages go to a thread, and so hold up no other session
_MOST_RECIPIENTS_ON_THE_LOOP = 20  # each may be a user with features to look up

type Addressed = Envelope | Callable[[Message | None], Envelope]  # a front end without one reads it off the message


class Screening:
    def __init__(self, model: Model, state: State, tally: Tally) -> None:
        self.model, self._tally = model, tally
        self.snapshot = Snapshot(state, model)
        self.spool_folder = state.spool
        self._quarantine = Quarantine(state)
        self._had_no_counts = False
        # One thread: more would only take turns at the interpreter away from the loop.
        self._thread = ThreadPoolExecutor(1)

    async def screen(
        self, envelope: Addressed, spool: Spool, settings: Settings, event: Event, *, apart: bool = False
    ) -> tuple[Message | None, list[Decision]]:
        """One decision, or if `apart`, one for each recipient.

        Raises nothing: if the scoring fails, the message is `unscored` and the event says why.
        """
        recipients = envelope.recipients if isinstance(envelope, Envelope) else ()
        if spool.size <= _ON_THE_LOOP and len(recipients) <= _MOST_RECIPIENTS_ON_THE_LOOP:
            message, decisions = self._decide(envelope, spool, settings, event, apart)
        else:
            work = self._thread.submit(self._decide, envelope, spool, settings, event, apart)
            message, decisions = await asyncio.wrap_future(work)
        event.decision, event.decided = min(decisions, key=severity), time.perf_counter()
        # To four places, as a delivered copy will tell it.
        is_above = round(event.decision.judgement.probability, 4) >= round(settings.reject_at, 4)
        event.is_sure = is_above and event.decision.is_by_model
        if message:
            event.message_id = message.header("message-id")
            event.other_verdict = other_verdict(message.headers) if settings.observe else ""
        if apart and event.decision.action == "pass":
            pairs = zip(recipients, decisions, strict=True)
            event.tagged_for = [recipient for recipient, decision in pairs if decision.action != "pass"]
        return message, decisions

    def _decide(
        self, addressed: Addressed, spool: Spool, settings: Settings, event: Event, apart: bool
    ) -> tuple[Message | None, list[Decision]]:
        message = None

        def decisions(known: Knowledge) -> list[Decision]:
            envelope = addressed if isinstance(addressed, Envelope) else addressed(message)
            envelope = envelope._replace(author=event.from_address) if settings.allow_from else envelope
            if apart:
                return decide_apart(envelope, message, known, settings)
            return [decide(envelope, message, known, settings)]

        try:
            with spool.view() as raw:
                message, event.from_address = read_message(raw), author_of(raw)
            return message, decisions(Knowledge(self.model, self._counts(), self.snapshot.users()))
        except Exception as error:
            event.error = f"scoring: {error if isinstance(error, SpamdError) else fault(error)}"
            self._tally.set("unscored_at", time.monotonic())
            return message, decisions(Knowledge(self.model, None))

    def _counts(self) -> Counts:
        if not (counts := self.snapshot.current()):
            self._had_no_counts = True
            raise SpamdError(f"no usable counts: {self.snapshot.problem}")
        if self._had_no_counts:
            self._had_no_counts = False
            self._tally.set("unscored_at", 0)
        return counts

    async def keep(
        self,
        envelope: Envelope,
        arguments: tuple[str, list[str]],
        message: Message | None,
        received: str,
        spool: Spool,
        settings: Settings,
        event: Event,
    ) -> bool:
        """In the quarantine, with the arguments of MAIL and each RCPT. What cannot be kept must be tagged instead."""
        if spool.size > settings.quarantine_size // 2 or not event.decision:
            return False
        held = Held(
            event.id,
            time.time(),
            ip_text(envelope.client),
            received,
            envelope.sender,
            list(envelope.recipients),
            *arguments,
            message.subject[:200] if message else "",
            event.decision.judgement.probability,
            spool.size,
            envelope.helo,
        )
        try:
            await asyncio.wrap_future(self._thread.submit(self._quarantine.keep, held, spool.chunks()))
        except OSError as error:
            event.error = f"quarantine: {cause(error)}"
            return False
        return True
