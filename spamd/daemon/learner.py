"""The learner: the one process of a daemon that learns, reviews, follows the ledger and tidies up.

Mail never waits for it. If the ledger fails, it says so, keeps what it has in hand, and tries again.
"""

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time

from spamd.bayes.model import Model
from spamd.chore import Chore
from spamd.config import Settings
from spamd.daemon.child import Child
from spamd.errors import LedgerError, SpamdError
from spamd.feedback.turns import Feedback
from spamd.filter.quarantine import Quarantine
from spamd.filter.safety import Safety, record
from spamd.learning.arrivals import Arrivals
from spamd.learning.events import publish
from spamd.learning.outbox import collect
from spamd.learning.review import Review
from spamd.learning.snapshot import policy_for, publish_users
from spamd.learning.store import Store
from spamd.log import log

_TICK = 0.4  # seconds between looks when nothing happens
_BUSY_TICK = 0.03
_REVIEW_AFTER = 0.3  # seconds of quiet in the folder
_REVIEW_AT_LATEST = 2.0  # seconds between its slices, however busy the folder is
_REMIND_EVERY = 30.0
_REOPEN_AFTER = 6.0
# At a busy site, counting messages alone would let the share of spam move within seconds.
_SHARE_PAUSE = 3600.0  # seconds between its steps
_SHARE_PAUSE_OF_UPTIME = 0.005  # if that is less: a new site has further to go


def run(child: Child, model: Model) -> None:
    os.nice(5)
    sys.setswitchinterval(0.0002)  # after each system call, the wait for a thread that is busy with events
    try:
        learner = _Learner(child, model)
    except LedgerError as error:
        child.tally.set("learner_ready", 1)
        child.tally.set("ledger_failing", 1)
        log.error("ledger_failed", error=str(error), seconds_behind=None, files_waiting=None)
        child.orders.poll(_REOPEN_AFTER)
        return  # the supervisor starts another
    learner.run()


class _Learner:
    def __init__(self, child: Child, model: Model) -> None:
        self._child, self._tally = child, child.tally
        self._wake = threading.Event()
        self._stopping = False
        self._settings = child.settings
        self._store = Store(child.settings, model)
        self._store.migrate(self._store.local)
        self._review = Review(self._store)
        self._feedback = Feedback(self._store, child.tally, self._wake.set)
        self._quarantine = Quarantine(self._store.state)
        self._needed: str | None = None
        self._rebuilds = self._reviewed = 0
        self._last_lesson = self._last_review = self._next_reminder = self._next_complaint = 0.0
        self._pruning, self._vacuuming = Chore(1.0), Chore(1.0)
        self._arrivals = Arrivals(self._store, *self._arrived())
        self._started = self._next_share_step = time.monotonic()
        self._adopted = False
        self._recorded = self._safety()
        self._store.model.policy = policy_for(child.settings)

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stopping", True))
        threading.Thread(target=self._obey, daemon=True).start()
        threading.excepthook = lambda failure: self._feedback.watcher.report_failure(failure.exc_value or Exception())
        tempfile.tempdir = str(self._store.state.spool)  # for unpacked archives: /tmp may be memory
        while not self._stopping:
            self._wake.clear()
            self._tidy()
            try:
                more = self._work()
            except SpamdError as error:
                self._complain(error)
                time.sleep(_TICK)
                continue
            finally:
                self._tally.set("learner_ready", 1)
                self._tally.set("feedback_waiting", self._feedback.waiting)
                self._tally.set("waiting_since", self._feedback.waiting_since)
                self._tally.set("unwatched", len(self._feedback.scanner.unwatched))
                self._tally.set("learner_seen_at", time.monotonic())
            if not more:
                self._store.workbench.abandon()
                time.sleep(_BUSY_TICK)  # lets a burst of events gather
                if not self._feedback.waiting:
                    self._wake.wait(_TICK - _BUSY_TICK)
        self._record_safety()
        self._feedback.watcher.stop()
        self._store.close()

    def _obey(self) -> None:
        while settings := self._child.next_order():
            self._settings = settings
        self._stopping = True

    def _adopt(self, settings: Settings) -> None:
        self._store.settings = self._feedback.scanner.settings = settings
        self._store.model.policy = policy_for(settings)

    def _work(self) -> bool:
        """One bounded step. Returns whether there is more to do at once."""
        store = self._store
        if self._settings is not store.settings:
            self._adopt(self._settings)
        store.load()
        self._announce()
        self._tally.set("learner_ready", 1)
        self._feedback.look()
        if followed := store.follow():
            log.info("followed", lessons=followed, revision=store.local.head().revision)
        if not self._adopted:
            store.migrate(store.truth)
            with store.locked():
                store.workbench.discard_others()
                publish_users(store.state, store.users())  # in case its file was lost
            store.local.file.scrub(0.02)  # in case the last learner did not get to it
            store.former.catch_up()
            self._feedback.upgrade()
            self._review.adopt()
            self._adopted = True
        self._follow_arrivals()
        more = self._feedback.busy or self._feedback.scanner.is_looking
        if self._feedback.busy:
            self._feedback.step()
            self._last_lesson = time.monotonic()
        more |= self._review_if_due()
        self._erase()
        if self._next_reminder:
            self._next_reminder = 0.0
            self._tally.set("ledger_failing", 0)
            log.info("ledger_recovered")
        return more

    def _arrived(self) -> tuple[float, float]:
        return self._tally.total("arrived"), self._tally.total("arrived_spam")

    def _follow_arrivals(self) -> None:
        now = time.monotonic()
        if now >= self._next_share_step and self._arrivals.take(*self._arrived()):
            self._next_share_step = now + min(_SHARE_PAUSE, _SHARE_PAUSE_OF_UPTIME * (now - self._started))

    def _review_if_due(self) -> bool:
        review, now = self._review, time.monotonic()
        if not review.is_due(self._store.local.head()):
            self._last_review = now
            return False
        is_quiet = now - self._last_lesson > _REVIEW_AFTER and not self._feedback.busy
        if not (is_quiet or review.is_nearly_done or now - self._last_review > _REVIEW_AT_LATEST):
            return False
        conclusions = review.conclusions
        self._reviewed += review.step()
        self._last_review = time.monotonic()
        if review.conclusions > conclusions and not (is_quiet and review.owed):
            slope, offset = self._store.counts.calibration
            log.info("reviewed", lessons=self._reviewed, slope=round(slope, 4), offset=round(offset, 4))
            self._reviewed = 0
        return True

    def _erase(self) -> None:
        store = self._store
        if self._feedback.has_forgotten and not self._feedback.busy and self._vacuuming.start():
            try:
                store.local.file.vacuum()
                self._feedback.has_forgotten, store.unerased = False, True
            finally:
                self._vacuuming.done()
        if store.unerased:
            store.erase(0.02)
            if store.unerased and time.monotonic() >= self._next_complaint:
                self._next_complaint = time.monotonic() + _REMIND_EVERY
                log.warning("not_erased", ledger=store.local.name)

    def _announce(self) -> None:
        store = self._store
        ham, spam = store.counts.lessons
        if store.rebuilds != self._rebuilds and ham + spam:
            log.info("rebuilt", lessons=ham + spam)
        self._rebuilds = store.rebuilds
        needed = store.model.policy.still_needed((ham, spam))
        if needed and needed != self._needed and not self._feedback.busy:
            log.warning("untrained", spam=spam, ham=ham, advice=needed)
            self._needed = needed
        elif self._needed and not needed:
            log.info("trained", spam=spam, ham=ham)
            self._needed = needed

    def _complain(self, error: SpamdError) -> None:
        self._tally.set("ledger_failing", 1)
        if time.monotonic() >= self._next_reminder:
            self._next_reminder = time.monotonic() + _REMIND_EVERY
            behind = self._store.state.seconds_behind() if self._store.shared else None
            log.error("ledger_failed", error=str(error), seconds_behind=behind, files_waiting=self._feedback.waiting)

    def _safety(self) -> Safety:
        return Safety(*(int(self._tally.total(name)) for name in Safety._fields))

    def _record_safety(self) -> None:
        if (now := self._safety()) != self._recorded:
            with contextlib.suppress(OSError):
                more = Safety(*(new - old for new, old in zip(now, self._recorded, strict=True)))
                record(self._store.state, self._settings.reject_at, more)
                self._recorded = now

    def _tidy(self) -> None:
        for event in collect(self._store.state):
            publish(self._tally, event, self._settings.reject_at)
        if self._pruning.start():
            self._record_safety()
            with contextlib.suppress(OSError):
                self._quarantine.prune(self._settings.quarantine_age, self._settings.quarantine_size)
            self._pruning.done()
