"""Where the holder of the store's lock changes the counts. Nobody else sees a change before `publish`.

The work is done in private memory: a copy-on-write view of the snapshot, or a new table that will replace it.
"""

import mmap
import os
import secrets
from collections.abc import Callable
from typing import IO

from spamd.bayes.arrays import Integers
from spamd.bayes.counts import FULLEST, Counts, TableFullError, UnderflowError, buffer_size
from spamd.bayes.features import Features, owned
from spamd.bayes.model import Model
from spamd.bayes.weights import Reweighing, Weights
from spamd.learning.snapshot import Snapshot, mapped
from spamd.learning.weighing import own_weights, site_weights
from spamd.ledger.lesson import Lesson
from spamd.state import State

_FIRST_SIZE = 1 << 15


class Workbench:
    def __init__(self, state: State, model: Model) -> None:
        self._state, self._model = state, model
        self._snapshot = Snapshot(state, model)
        self.path, self._draft_path = self._snapshot.path, state.root / "counts-draft"
        self._working: Counts | None = None  # from `begin` to `publish`
        self._is_new_table = False
        self._spare: tuple[Counts, int] | None = None  # what was last published, with the file's inode
        self.has_drifted = False  # a lesson was not there to be taken out

    @property
    def counts(self) -> Counts:
        """With the changes in hand, if there are any."""
        counts = self._working or self._snapshot.current()
        assert counts is not None, "the store builds the counts before it hands them out"
        return counts

    def nonce(self) -> int | None:
        """Of the ledger state that the file reflects; None if it is missing or not whole."""
        self._snapshot.problem = ""
        counts = self._snapshot.current()
        return counts.nonce if counts and not self._snapshot.problem else None

    def is_damaged(self) -> bool:
        # Through a mapping of its own, so that the parts which scoring never reads do not stay in this process.
        counts = Snapshot(self._state, self._model).current()
        return bool(counts and counts.is_damaged())

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def discard_others(self) -> None:
        for path in self._state.root.glob("counts-*"):
            if path != self.path:
                path.unlink(missing_ok=True)

    def begin(self) -> None:
        """Start from the counts in the file. The last private copy will do if nobody else has written since."""
        spare, self._spare = self._spare, None
        if spare and spare[1] == self.path.stat().st_ino and spare[0].header == self.counts.header:
            self._working = spare[0]
        else:
            self._working = mapped(self.path, mmap.ACCESS_COPY)[0]

    def begin_empty(self) -> None:
        self._spare = None
        self._working = self._new_table(0, secrets.randbits(64))

    def admit(self, keys: Integers) -> Integers:
        """A slot for each key. Earlier slots, and earlier `counts`, are void after this: the table may have grown."""
        try:
            return self.counts.admit(keys)
        except TableFullError:
            self._move(len(keys))
            return self.counts.admit(keys)

    def recount(
        self, old: Lesson, new: Lesson, features: Callable[[], Features], slots: Integers | None = None
    ) -> None:
        """Change the counts as a lesson changes. Slots are void afterwards, as after `admit`."""
        for reweighing in _reweighings(old.label, site_weights(old), new.label, site_weights(new)):
            slots = slots or self.admit(features().keys)
            self.reweigh(features(), slots, reweighing)
        if new.owner and self._model.method.heeds_weights:
            for reweighing in _reweighings(old.label, own_weights(old), new.label, own_weights(new)):
                own = owned(features(), new.owner)
                self.reweigh(own, self.admit(own.keys), reweighing._replace(is_own=True))

    def reweigh(self, features: Features, slots: Integers, reweighing: Reweighing) -> None:
        label, old, new, is_own = reweighing
        changes, total = self._model.method.change(features, old, new)
        lessons = (old is None) - (new is None)
        try:
            self.counts.add(slots, label, changes, lessons)
            if not is_own:
                self.counts.add_to_class(label, total, lessons)
        except UnderflowError:
            self.has_drifted = True

    def publish(self, nonce: int) -> None:
        counts = self.counts
        header, stretches = (0, len(counts.header)), counts.changes()
        if self._is_new_table:
            counts.seal(nonce)
            with open(self._state.open(self._draft_path), "r+b") as file:
                file.write(counts.buffer)
            self._draft_path.replace(self.path)
        else:
            with open(self.path, "r+b") as file:
                if stretches:  # so that a crash in the middle shows
                    counts.unseal()
                    _copy(counts, file, [header, *stretches])
                counts.seal(nonce)
                _copy(counts, file, [header])
        self._spare, self._working, self._is_new_table = (counts, self.path.stat().st_ino), None, False

    def abandon(self) -> None:
        """Also between changes, to give the private memory back."""
        if self._is_new_table:
            self._draft_path.unlink(missing_ok=True)
        self._working = self._spare = None
        self._is_new_table = self.has_drifted = False

    def shrink(self) -> None:
        """If most of the features have gone, as after a rollback."""
        counts = self.counts
        if counts.nonce is not None and counts.size > 2 * _size_for(counts.vocabulary):
            try:
                self._move(0)
                self.publish(counts.nonce)
            except OSError:  # no room for the smaller beside the larger
                self.abandon()

    def _move(self, room: int) -> None:
        old, self._spare = self.counts, None
        new = self._new_table(old.vocabulary + room, old.salt)  # the salt keeps the keys' order, which speeds the copy
        old.move_into(new)
        self._working = new

    def _new_table(self, features: int, salt: int) -> Counts:
        size = _size_for(features)
        self._reserve(buffer_size(size))
        return Counts.create(mmap.mmap(-1, buffer_size(size), mmap.MAP_PRIVATE), size, salt)

    def _reserve(self, size: int) -> None:
        """Now, so that a full disk fails the transaction before the ledger has committed it."""
        self._is_new_table = True
        self._draft_path.unlink(missing_ok=True)
        with open(self._state.open(self._draft_path), "r+b") as file:
            os.posix_fallocate(file.fileno(), 0, size)


class PrivateWorkbench(Workbench):
    """For counts that no other process reads, as in a replay. They stay in memory, and are never written."""

    def nonce(self) -> int | None:
        return self._working.nonce if self._working else None

    def begin(self) -> None:
        pass

    def publish(self, nonce: int) -> None:
        self.counts.seal(nonce)

    def _reserve(self, size: int) -> None:
        pass


def _reweighings(was: int | None, old: Weights | None, label: int | None, new: Weights | None) -> list[Reweighing]:
    """From a lesson's label and weights, before and after."""
    changes = [(label, old, new)] if was == label else [(was, old, None), (label, None, new)]
    return [Reweighing(side, before, after) for side, before, after in changes if side is not None and before != after]


def _copy(counts: Counts, file: IO[bytes], stretches: list[tuple[int, int]]) -> None:
    for start, end in stretches:
        while start < end:
            start += os.pwrite(file.fileno(), counts.buffer[start:end], start)


def _size_for(features: int) -> int:
    # Large steps are quicker; small ones spare memory where there is much of it at stake.
    room = min(2 * features, max(300_000, features // 4))
    return max(_FIRST_SIZE, int((features + room) / FULLEST))
