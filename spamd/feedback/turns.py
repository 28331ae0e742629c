"""Turns feedback files into lessons: each message once, or a log line that says why not.

A file is recorded as read only after its lessons are in the ledger. While the ledger cannot be written, the work
in hand is kept and tried again. Each step is short, and a file that takes long takes turns with the others.
"""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate

from spamd.errors import SpamdError
from spamd.feedback.dropped import Dropped, Outgrown, Taught
from spamd.feedback.receipts import issue_former_receipts
from spamd.feedback.scanner import Scanner
from spamd.feedback.states import File
from spamd.feedback.watcher import Watcher
from spamd.learning.events import announce
from spamd.learning.store import Store
from spamd.learning.teaching import BATCH_WORK, BULK, NO_CHANGE, Outcome, retract, teach, work_of
from spamd.ledger.seen import Seen
from spamd.log import fault, log
from spamd.mailboxes.found import Unreadable
from spamd.tally import Tally

_STEP_SECONDS = 0.2  # for reading
_STEP_WORK = BATCH_WORK // 4
_LONG_SECONDS = 0.03  # of CPU: a file that takes more is read apart from the files that came with it
_BEFORE_WAITING_SECONDS = 0.25  # the same if it would have to wait for a place: enough for a message of 25 MB
_MOST_LONG = 3  # files being read at once, each of which can hold its largest message in memory
_TURNS_BEFORE_LONG = 3
_SMALL_BYTES = 1 << 17
_A_FEW = 5


@dataclass
class _Job:
    """Files that came together, or one long file."""

    files: deque[File]
    bulk: bool
    is_long: bool = False
    reading: Dropped | None = None
    spent: float = 0.0  # on that file
    acts: int = 0
    # In hand, in the order in which they are dealt with.
    outgrown: list[tuple[Dropped, Outgrown]] = field(default_factory=list)
    taught: list[tuple[Dropped, Taught]] = field(default_factory=list)
    finished: list[Dropped] = field(default_factory=list)

    @property
    def has_more(self) -> bool:
        return bool(self.reading or self.files)

    @property
    def is_undecided(self) -> bool:
        """Only when a mailbox has given many messages, or all, is it known whether they are training or corrections."""
        return self.is_long and self.has_more and not self.bulk


class Feedback:
    def __init__(self, store: Store, tally: Tally, wake: Callable[[], None]) -> None:
        self._store, self._tally = store, tally
        self._seen = Seen(store.local, store.state.feedback)
        self.watcher = Watcher(store.state.feedback, wake)
        self.scanner = Scanner(store.settings, self._seen, self.watcher)
        self._short: deque[_Job] = deque()
        self._long: deque[_Job] = deque()
        self._later: deque[_Job] = deque()  # long files that wait for a place
        self._short_turns = 0
        self.has_forgotten = False

    @property
    def busy(self) -> bool:
        return bool(self._short or self._long or self._later)

    @property
    def waiting(self) -> int:
        return len(self.scanner.files)

    @property
    def waiting_since(self) -> float:
        """By the monotonic clock; 0 if nothing waits."""
        return self.scanner.files.in_hand_since

    def upgrade(self) -> None:
        issue_former_receipts(self._store, self._seen)

    def look(self) -> None:
        self.scanner.look()
        files = self.scanner.take_settled()
        groups: defaultdict[str, list[File]] = defaultdict(list)
        for file in files:
            groups[_group_of(file)].append(file)
        # In front, and then in turn: a correction does not wait for a mailbox that was dropped before it, or with it.
        for group in sorted(groups.values(), key=len)[::-1]:
            order = sorted(
                reversed(group) if len(group) > BULK else group, key=lambda file: file.version.size > _SMALL_BYTES
            )
            job = _Job(deque(order), bulk=len(files) > BULK and len(group) > _A_FEW)
            self._short.insert(len(self._short) if len(group) > BULK else 0, job)
        if not (self.waiting or self.scanner.is_looking):
            self._seen.drop(self.scanner.vanished())

    def step(self) -> None:
        """Learn one batch. Raises LedgerError, and then loses nothing."""
        while self._later and len(self._long) < _MOST_LONG:
            self._long.append(self._later.popleft())
        is_longs_turn = self._long and (not self._short or self._short_turns >= _TURNS_BEFORE_LONG)
        self._short_turns = 0 if is_longs_turn or not self._long else self._short_turns + 1
        jobs = self._long if is_longs_turn else self._short
        job = jobs[0]
        if job.is_undecided or not (job.outgrown or job.taught or job.finished):
            self._gather(job)
        if not job.is_undecided:
            self._deal_with(job)
        jobs.popleft()
        if job.has_more or job.taught:
            jobs.append(job)

    def _gather(self, job: _Job) -> None:
        deadline, work = time.monotonic() + _STEP_SECONDS, 0
        while job.has_more and work < _STEP_WORK and time.monotonic() < deadline:
            began = time.thread_time()
            if not job.reading:
                job.reading, job.spent = Dropped(job.files[0], self._store, self._seen, self.scanner), 0.0
                job.files.popleft()
            dropped = job.reading
            try:
                step = next(dropped.steps)
            except StopIteration:
                job.finished.append(dropped)
                job.reading = None
                continue
            except SpamdError:  # the ledger failed, so the file is read from its start next time
                job.files.appendleft(dropped.file)
                job.reading = None
                raise
            if isinstance(step, Outgrown):
                job.outgrown.append((dropped, step))
            elif step:
                job.taught.append((dropped, step))
                job.acts += not step.act.again
                work += work_of(step.act.study)
            job.spent += time.thread_time() - began
            # One message can take a while too, but once it is read there is nothing to gain.
            patience = _LONG_SECONDS if len(self._long) < _MOST_LONG else _BEFORE_WAITING_SECONDS
            is_slow = job.spent > patience and not dropped.is_one_message
            if not job.is_long and (is_slow or (isinstance(step, Taught) and step.number > BULK)):
                self._set_apart(job, dropped)
        job.bulk |= job.acts > BULK

    def _set_apart(self, job: _Job, dropped: Dropped) -> None:
        own = _Job(deque(), job.bulk, is_long=True, reading=dropped)
        own.outgrown, job.outgrown = _parted(job.outgrown, dropped)
        own.taught, job.taught = _parted(job.taught, dropped)
        own.acts = sum(not taught.act.again for _, taught in own.taught)
        job.reading, job.acts = None, job.acts - own.acts
        if len(self._long) < _MOST_LONG:
            self._long.appendleft(own)
        else:
            dropped.steps.close()
            self._later.append(_Job(deque([dropped.file]), job.bulk, is_long=True))

    def _deal_with(self, job: _Job) -> None:
        while job.outgrown:
            dropped, outgrown = job.outgrown[0]
            if identities := retract(self._store, outgrown.made, dropped.file.path, dropped.file.root.owner):
                log.info("retracted", file=dropped.file.path, identities=identities)
            del job.outgrown[0]
        if job.taught:
            works = accumulate(work_of(taught.act.study) for _, taught in job.taught)
            count = 1 + sum(work < _STEP_WORK for work in works)
            self._teach(job.taught[:count], job.bulk)
            del job.taught[:count]
        if not job.taught:
            self._close(job.finished)
            job.finished = []

    def _teach(self, items: list[tuple[Dropped, Taught]], bulk: bool) -> None:
        try:
            outcomes = teach(self._store, [taught.act for _, taught in items], bulk=bulk, measure=True)
        except SpamdError:
            raise
        except Exception as error:  # one message that we cannot deal with must not stop the others
            if len(items) == 1:
                items[0][0].report(Unreadable(items[0][1].act.origin, f"a fault in spamd: {fault(error)}"))
            for item in items if len(items) > 1 else ():
                self._teach([item], bulk)
        else:
            for (dropped, taught), outcome in zip(items, outcomes, strict=True):
                self._note(dropped, taught, outcome)

    def _note(self, dropped: Dropped, taught: Taught, outcome: Outcome) -> None:
        act = taught.act
        if outcome.change == "learned":
            dropped.note_learned(taught)
        self.has_forgotten |= outcome.change == "forgotten"
        is_routine = outcome.change in NO_CHANGE and dropped.is_rewritten and (act.again or act.signs)
        if not is_routine:
            announce(
                self._tally, act, outcome, "folder", self._store.model.policy.reject_threshold, attached=taught.attached
            )

    def _close(self, finished: list[Dropped]) -> None:
        self._seen.drop(dropped.moved_from for dropped in finished if dropped.moved_from)
        self._seen.record({dropped.key: dropped.record() for dropped in finished})
        for dropped in finished:
            self.scanner.files.recorded(dropped.file.path)
            if not os.path.lexists(dropped.file.path):
                self.scanner.note_missing(dropped.key)


def _parted[T](
    items: list[tuple[Dropped, T]], dropped: Dropped
) -> tuple[list[tuple[Dropped, T]], list[tuple[Dropped, T]]]:
    """Those of that file, and the others."""
    return [item for item in items if item[0] is dropped], [item for item in items if item[0] is not dropped]


def _group_of(file: File) -> str:
    """Files that were dropped together."""
    if file.root.filed:
        return ""
    top, slash, _ = file.path[len(file.root.path) + 1 :].partition("/")
    return f"{file.root.path}/{top if slash else ''}"
