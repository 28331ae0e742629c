"""Turns feedback files into lessons: each message once, or a log line that says why not.

A file is recorded as read only after its lessons are in the ledger. While the ledger cannot be written, the work
in hand is kept and tried again. Each step is short, and a file that takes long takes turns with the others.
"""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from spamd.errors import SpamdError
from spamd.learning.dropped import Dropped, Outgrown, Taught
from spamd.learning.lesson import LABELS
from spamd.learning.scanner import File, Scanner
from spamd.learning.seen import Seen
from spamd.learning.store import Store
from spamd.learning.teaching import BATCH_WORK, BULK, NO_CHANGE, Outcome, retract, teach, work_of
from spamd.learning.watcher import Watcher
from spamd.log import fault, log
from spamd.mailboxes.found import Unreadable
from spamd.tally import Tally

_STEP_SECONDS = 0.25
_LONG_SECONDS = 0.1  # of CPU: a file that takes more is read apart from the files that came with it
_MOST_LONG = 3  # files being read at once, each of which can hold its largest message in memory
_A_FEW = 5


@dataclass
class _Job:
    files: deque[File]
    bulk: bool
    reading: Dropped | None = None
    spent: float = 0.0  # on that file
    is_long: bool = False
    acts: int = 0
    # In hand, in the order in which they are dealt with.
    outgrown: list[tuple[Dropped, Outgrown]] = field(default_factory=list)
    taught: list[tuple[Dropped, Taught]] = field(default_factory=list)
    finished: list[Dropped] = field(default_factory=list)


class Feedback:
    def __init__(self, store: Store, tally: Tally, wake: Callable[[], None]) -> None:
        self._store, self._tally = store, tally
        self._seen = Seen(store.local.database, store.state.feedback)
        self.watcher = Watcher(store.state.feedback, wake)
        self.scanner = Scanner(store.settings, self._seen, self.watcher)
        self._jobs: deque[_Job] = deque()
        self._later: deque[_Job] = deque()  # long files that wait for a place
        self._queued: dict[str, float] = {}  # paths, with the time since when, oldest first

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def waiting(self) -> int:
        return len(self._queued) + len(self.scanner.waiting)

    @property
    def waiting_since(self) -> float:
        """By the monotonic clock; 0 if nothing waits."""
        return next(iter(self._queued.values()), 0.0)

    def look(self) -> None:
        self.scanner.look()
        files = self.scanner.settled(self._queued)
        self._queued |= dict.fromkeys((file.path for file in files), time.monotonic())
        groups: defaultdict[str, list[File]] = defaultdict(list)
        for file in files:
            groups[_group_of(file) if len(files) > BULK else ""].append(file)
        # In front, and then in turn: a correction does not wait for a mailbox that was dropped before it, or with it.
        for group in sorted(groups.values(), key=len, reverse=True):
            bulk = len(files) > BULK and len(group) > _A_FEW
            self._jobs.appendleft(_Job(deque(reversed(group) if len(group) > BULK else group), bulk))
        if not (self.waiting or self.scanner.is_looking):
            self._seen.drop(self.scanner.vanished())

    def step(self) -> None:
        """Learn one batch. Raises LedgerError, and then loses nothing."""
        job = self._jobs[0]
        if not (job.outgrown or job.taught or job.finished):
            self._gather(job)
        while job.outgrown:
            dropped, outgrown = job.outgrown[0]
            if identities := retract(self._store, outgrown.made, dropped.file.path):
                log.info("retracted", file=dropped.file.path, identities=identities)
            del job.outgrown[0]
        if job.taught:
            self._teach(job.taught, job.bulk)
            job.taught = []
        self._close(job.finished)
        job.finished = []
        self._jobs.popleft()
        if job.reading and job.spent > _LONG_SECONDS and not job.is_long:
            self._set_apart(job)
        if job.reading or job.files:
            self._jobs.append(job)
        if self._later and self._has_room():
            self._jobs.append(self._later.popleft())

    def _gather(self, job: _Job) -> None:
        deadline, work = time.thread_time() + _STEP_SECONDS, 0
        while (job.reading or job.files) and work < BATCH_WORK // 2 and (began := time.thread_time()) < deadline:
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
                job.bulk |= job.acts > BULK
                work += work_of(step.act.study)
            job.spent += time.thread_time() - began
            # Only when it has given many messages is it known whether they are corrections or training.
            if job.spent > _LONG_SECONDS and not job.is_long and (job.bulk or not job.taught):
                break

    def _has_room(self) -> bool:
        return sum(job.is_long for job in self._jobs) < _MOST_LONG

    def _set_apart(self, job: _Job) -> None:
        dropped, job.reading = job.reading, None
        assert dropped
        if self._has_room():
            self._jobs.append(_Job(deque(), job.bulk, dropped, is_long=True, acts=job.acts))
        else:
            dropped.steps.close()
            self._later.append(_Job(deque([dropped.file]), job.bulk, is_long=True))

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
        label = "forget" if act.label is None else LABELS[act.label]
        if outcome.change in NO_CHANGE:
            if not (dropped.is_rewritten and act.again is not False):
                log.info("unchanged", file=act.origin, label=label, identity=act.study.identity, reason=outcome.change)
            return
        self._tally.add("lessons_learned")
        self._tally.add("corrections", outcome.correction)
        log.info(
            "learned",
            file=act.origin,
            label=label,
            identity=act.study.identity,
            change=outcome.change,
            correction=outcome.correction,
            attached=taught.attached,
            probability_before=round(outcome.before, 6),
            probability_after=round(outcome.after, 6),
        )

    def _close(self, finished: list[Dropped]) -> None:
        self._seen.drop(dropped.moved_from for dropped in finished if dropped.moved_from)
        self._seen.record({dropped.key: dropped.record() for dropped in finished})
        for dropped in finished:
            self._queued.pop(dropped.file.path, None)
            if not os.path.lexists(dropped.file.path):
                self.scanner.note_missing(dropped.key)


def _group_of(file: File) -> str:
    """Files that were dropped together."""
    if file.root.filed:
        return ""
    return file.root.path if os.path.dirname(file.path) == file.root.path else file.root.named(file.path)
