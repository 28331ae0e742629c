"""Turns feedback files into lessons: each message once, or a log line that says why not.

A file is recorded as read only after its lessons are in the ledger. While the ledger cannot be written, the work
in hand is kept and tried again.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, NamedTuple

import xxhash

from spamd.bayes.counts import HAM, SPAM
from spamd.learning.lesson import LABELS
from spamd.learning.scanner import File, Scanner
from spamd.learning.seen import Reading, Seen, key_of
from spamd.learning.store import Store
from spamd.learning.teaching import BULK, NO_CHANGE, Act, Outcome, retract, study, teach
from spamd.learning.watcher import Watcher
from spamd.log import fault, log
from spamd.mailboxes.files import describe, open_regular
from spamd.mailboxes.mailbox import Found, Unreadable, read_mailbox
from spamd.mailboxes.reports import meant_by
from spamd.tally import Tally


@dataclass
class _Progress:
    """One file while it is being read."""

    file: File
    digest: str = ""
    messages: int = 0
    taught: list[str] = field(default_factory=list)
    fresh: list[str] = field(default_factory=list)
    outgrown: list[str] = field(default_factory=list)  # lessons made from it when it was incomplete
    problem: str = ""
    reported: str = ""
    retry: bool = False  # the failure was the machine's, and may pass

    def reading(self) -> Reading:
        stamp = (*self.file.stamp[:2], 0) if self.retry else self.file.stamp
        return Reading(stamp, self.digest, " ".join(self.taught), " ".join(self.fresh), self.problem)


class _Item(NamedTuple):
    progress: _Progress
    act: Act | None = None
    number: int = 0  # of the message; 0 when the file is finished
    attached: bool = False


@dataclass
class _Job:
    items: Iterator[_Item]
    bulk: bool
    in_hand: list[_Item] = field(default_factory=list)
    taught: bool = False


class Feedback:
    def __init__(self, store: Store, tally: Tally, wake: Callable[[], None]) -> None:
        self._store, self._tally = store, tally
        self._seen = Seen(store.local.database, store.state.feedback)
        self._watcher = Watcher(store.state.feedback, wake)
        self.scanner = Scanner(store.settings, self._seen, self._watcher)
        self._jobs: deque[_Job] = deque()
        self._queued: dict[str, File] = {}

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def waiting(self) -> int:
        return len(self._queued) + self.scanner.waiting

    def close(self) -> None:
        self._watcher.stop()

    def look(self) -> None:
        files = [
            file
            for file in self.scanner.look()
            if file.path not in self._queued or self._queued[file.path].stamp != file.stamp
        ]
        if files:
            self._queued |= {file.path: file for file in files}
            # In front, and then in turn: a correction does not wait for a mailbox that was dropped before it.
            self._jobs.appendleft(_Job((item for file in files for item in self._read(file)), len(files) > BULK))

    def step(self) -> None:
        """Learn one batch. Raises LedgerError, and then loses nothing."""
        job = self._jobs[0]
        job.in_hand = job.in_hand or list(islice(job.items, 2 * BULK + 2))
        acts = [item for item in job.in_hand if item.act]
        job.bulk |= len(acts) > BULK
        if acts and not job.taught:
            outcomes = teach(self._store, [item.act for item in acts if item.act], bulk=job.bulk, measure=True)
            job.taught = True
            for item, outcome in zip(acts, outcomes, strict=True):
                self._note(item, outcome)
        self._close([item.progress for item in job.in_hand if not item.number])
        self._jobs.popleft()
        if job.in_hand:
            job.in_hand, job.taught = [], False
            self._jobs.append(job)

    def _note(self, item: _Item, outcome: Outcome) -> None:
        act, progress = item.act, item.progress
        assert act
        if outcome.change == "learned" and item.number == progress.messages:
            progress.fresh.append(act.study.identity)
        label = "forget" if act.label is None else LABELS[act.label]
        if outcome.change in NO_CHANGE:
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
            attached=item.attached,
            probability_before=round(outcome.before, 6),
            probability_after=round(outcome.after, 6),
        )

    def _close(self, finished: list[_Progress]) -> None:
        for progress in finished:
            if progress.outgrown:
                retract(self._store, progress.outgrown)
                log.info("retracted", file=progress.file.path, identities=progress.outgrown)
                progress.outgrown = []
        self._seen.record(
            {key_of(done.file.path): done.reading() for done in finished if os.path.lexists(done.file.path)}
        )
        for progress in finished:
            if self._queued.get(progress.file.path) is progress.file:
                del self._queued[progress.file.path]

    def _read(self, file: File) -> Iterator[_Item]:
        last = self._seen.get(key_of(file.path))
        progress = _Progress(file, reported=last.problem if last else "")
        try:
            if file.root.misplaced:
                raise OSError("not in the spam, ham or forget folder")
            with open_regular(file.path, file.root.within) as content:
                yield from self._messages(content, progress, last)
        except OSError as error:
            if error.errno:
                progress.retry, progress.digest = True, ""
                progress.taught += last.taught.split() if last else []
            if os.path.lexists(file.path):
                self._report(progress, Unreadable(file.path, describe(error)))
        except Exception as error:
            self._report(progress, Unreadable(file.path, f"a fault in spamd: {fault(error)}"))
        yield _Item(progress)

    def _messages(self, content: IO[bytes], progress: _Progress, last: Reading | None) -> Iterator[_Item]:
        file, last = progress.file, last or Reading((0, 0, 0))
        beginning, progress.digest = _digests(content, last.stamp[0], file.stamp[0])
        taught, grown = last.taught.split(), beginning == last.digest and file.stamp[0] > last.stamp[0]
        if taught and beginning == last.digest and file.stamp[:2] == last.stamp[:2]:  # renamed, linked or chowned
            progress.taught, progress.fresh, progress.problem = taught, last.fresh.split(), last.problem
            return
        # A mailbox is rewritten whenever it is used, which says nothing new about its old messages.
        old = set(taught) if grown or len(taught) > 1 or file.root.filed else set()
        for number, found in enumerate(read_mailbox(content, file.path, ham=file.root.label == HAM), 1):
            progress.messages, progress.fresh = number, []
            for act, attached in self._acts(found, progress):
                progress.taught.append(act.study.identity)
                yield _Item(progress, None if act.study.identity in old else act, number, attached)
        if grown:
            progress.outgrown = sorted(set(last.fresh.split()).difference(progress.taught))

    def _acts(self, found: Found, progress: _Progress) -> Iterator[tuple[Act, bool]]:
        root = progress.file.root
        for mail in [found] if root.filed else meant_by(found, forgetting=root.label is None):
            if isinstance(mail, Unreadable):
                self._report(progress, mail)
                continue
            act = Act(study(mail.raw, self._store.model.extractor), root.label, mail.source, progress.file.acted)
            merely_filed = root.filed and mail.verdict and (mail.verdict == "spam") == (root.label == SPAM)
            if not merely_filed or self._is_moved_back(act):
                yield act, mail is not found

    def _is_moved_back(self, act: Act) -> bool:
        """Whether a user's own move taught the opposite."""
        lessons = self._store.local.lessons([act.study.identity]).values()
        return any(old.label not in (None, act.label) and self.scanner.is_filed(old.origin) for old in lessons)

    @staticmethod
    def _report(progress: _Progress, found: Unreadable) -> None:
        progress.problem = progress.problem or found.cause
        if found.cause != progress.reported:
            log.warning("not_learned", file=found.source, cause=found.cause)


def _digests(content: IO[bytes], old_size: int, size: int) -> tuple[str, str]:
    """Of as much of the file as there was before, and of all of it."""
    digest, at, found = xxhash.xxh3_128(), 0, []
    for stop in (min(old_size, size), size):
        while at < stop and (block := content.read(min(1 << 20, stop - at))):
            digest.update(block)
            at += len(block)
        found.append(digest.hexdigest())
    content.seek(0)
    return found[0], found[1]
