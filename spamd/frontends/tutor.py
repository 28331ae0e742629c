"""Teaches what a client tells a worker to, in a thread, as `spamd train` does beside the daemon."""

import asyncio
import contextlib
import io
import time
from concurrent.futures import ThreadPoolExecutor

from spamd.bayes.model import Model
from spamd.config import Settings
from spamd.frontends.spool import Spool
from spamd.learning.events import announce
from spamd.learning.store import Store
from spamd.learning.teaching import NO_CHANGE, Act, Outcome, study, teach
from spamd.learning.traces import erase
from spamd.ledger.lesson import label_of
from spamd.mailboxes.found import Mail
from spamd.mailboxes.mailbox import Reading, read_mailbox
from spamd.mailboxes.place import Place
from spamd.tally import Tally

_ORIGIN = "spamc"


class Tutor:
    def __init__(self, model: Model, tally: Tally) -> None:
        self._model, self._tally = model, tally
        self._thread = ThreadPoolExecutor(1)

    async def teach(self, spool: Spool, label: str, owner: str, settings: Settings) -> bool:
        """Returns whether anything has changed. Raises ValueError if it is no message, and SpamdError."""
        act, outcome = await asyncio.wrap_future(self._thread.submit(self._teach, spool, label, owner, settings))
        announce(self._tally, act, outcome, _ORIGIN, settings.reject_at)
        return outcome.change not in NO_CHANGE

    def _teach(self, spool: Spool, label: str, owner: str, settings: Settings) -> tuple[Act, Outcome]:
        content = io.BytesIO(b"".join(spool.chunks()))
        found = next(filter(None, read_mailbox(content, _ORIGIN, Reading(Place("")))), None)
        if not isinstance(found, Mail):
            raise ValueError(found.cause if found else "it is empty")
        if not found.alone:
            raise ValueError("a mailbox of several messages, which is for `spamd train`")
        act = Act(study(found, self._model.extractor, owner), label_of(label), _ORIGIN, time.time())
        with contextlib.closing(Store(settings, self._model)) as store:
            store.load()
            (outcome,) = teach(store, [act], bulk=False, measure=True)  # the learner does the review that this owes
            if outcome.change == "forgotten":
                erase(store, [act.study.identity])
        return act, outcome
