"""What every front end of a worker does with a message: gets the decision, and keeps what is to be rejected."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from spamd.bayes.counts import Counts
from spamd.bayes.model import Model
from spamd.config import Settings
from spamd.errors import SpamdError, cause
from spamd.filter.decision import Decision, Knowledge, decide, decide_apart, severity
from spamd.filter.envelope import Envelope
from spamd.filter.event import Event
from spamd.filter.quarantine import Held, Quarantine
from spamd.frontends.spool import Spool
from spamd.learning.snapshot import Snapshot
from spamd.log import fault
from spamd.mail.message import Message, read_message
from spamd.state import State
from spamd.tally import Tally

_ON_THE_LOOP = 128 << 10  # bytes; larger messages go to a thread, and so hold up no other session
_MOST_RECIPIENTS_ON_THE_LOOP = 20  # each may be a user with features to look up


class Screening:
    def __init__(self, model: Model, state: State, tally: Tally) -> None:
        self._model, self._tally = model, tally
        self.snapshot = Snapshot(state, model)
        self.spool_folder = state.spool
        self._quarantine = Quarantine(state)
        self._had_no_counts = False
        # One thread: more would only take turns at the interpreter away from the loop.
        self._thread = ThreadPoolExecutor(1)

    async def screen(
        self, envelope: Envelope, spool: Spool, settings: Settings, event: Event, *, apart: bool = False
    ) -> tuple[Message | None, list[Decision]]:
        """One decision, or if `apart`, one for each recipient.

        Raises nothing: if the scoring fails, the message is `unscored` and the event says why.
        """
        if spool.size <= _ON_THE_LOOP and len(envelope.recipients) <= _MOST_RECIPIENTS_ON_THE_LOOP:
            message, decisions = self._decide(envelope, spool, settings, event, apart)
        else:
            work = self._thread.submit(self._decide, envelope, spool, settings, event, apart)
            message, decisions = await asyncio.wrap_future(work)
        event.decision, event.decided = min(decisions, key=severity), time.perf_counter()
        event.message_id = message.header("message-id") if message else ""
        if apart and event.decision.action == "pass":
            pairs = zip(envelope.recipients, decisions, strict=True)
            event.tagged_for = [recipient for recipient, decision in pairs if decision.action != "pass"]
        return message, decisions

    def _decide(
        self, envelope: Envelope, spool: Spool, settings: Settings, event: Event, apart: bool
    ) -> tuple[Message | None, list[Decision]]:
        message = None

        def decisions(known: Knowledge) -> list[Decision]:
            if apart:
                return decide_apart(envelope, message, known, settings)
            return [decide(envelope, message, known, settings)]

        try:
            with spool.view() as raw:
                message = read_message(raw)
            return message, decisions(Knowledge(self._model, self._counts(), self.snapshot.users()))
        except Exception as error:
            event.error = f"scoring: {error if isinstance(error, SpamdError) else fault(error)}"
            self._tally.set("unscored_at", time.monotonic())
            return message, decisions(Knowledge(self._model, None))

    def _counts(self) -> Counts:
        if not (counts := self.snapshot.current()):
            self._had_no_counts = True
            raise SpamdError(f"no usable counts: {self.snapshot.problem}")
        if self._had_no_counts:
            self._had_no_counts = False
            self._tally.set("unscored_at", 0)
        return counts

    async def keep(self, held: Held, spool: Spool, settings: Settings, event: Event) -> bool:
        """In the quarantine. A message that cannot be kept must not be rejected either, but tagged."""
        if spool.size > settings.quarantine_size // 2:
            return False
        try:
            await asyncio.wrap_future(self._thread.submit(self._quarantine.keep, held, spool.chunks()))
        except OSError as error:
            event.error = f"quarantine: {cause(error)}"
            return False
        return True
