"""The counts as a mapped file: one copy in memory for all processes, and a snapshot that can be thrown away."""

import contextlib
import mmap
import os
import secrets
from pathlib import Path

from spamd.bayes.counts import KEYS_A_BUCKET, Counts, TableFullError, UnderflowError, buffer_size
from spamd.bayes.features import Features
from spamd.bayes.model import Model
from spamd.bayes.tokens import Keys, Offsets
from spamd.bayes.verdict import Policy
from spamd.config import Settings, read_text
from spamd.errors import cause
from spamd.state import State

_FIRST_BUCKETS = 1 << 12
_POPULATE_WRITE = 23  # since Linux 5.14; six times quicker than a fault for each page


def policy_for(settings: Settings) -> Policy:
    return Policy(settings.tag_at, settings.reject_at, settings.min_lessons, settings.min_lessons_to_reject)


def model_for(settings: Settings) -> Model:
    stop_words = read_text(settings.stop_words).split() if settings.stop_words else ()
    return Model(settings.method, policy_for(settings), stop_words)


class Snapshot:
    """The committed counts, as any process may read them."""

    def __init__(self, state: State, model: Model) -> None:
        self.path = state.root / f"counts-{model.fingerprint}"
        self.problem = ""  # why the file could last not be used
        self._name = str(self.path)
        self._counts: Counts | None = None
        self._inode = 0

    def current(self) -> Counts | None:
        """Those in the file; until there is a whole file again, the last that there were; or None."""
        try:
            if os.stat(self._name).st_ino != self._inode:
                counts, inode = _mapped(self.path, mmap.ACCESS_READ)
                if counts.token is None:
                    raise ValueError("half written")
                self._counts, self._inode = counts, inode
        except (OSError, ValueError) as error:
            self.problem = cause(error)
        return self._counts


class Workbench:
    """Where the holder of the store's lock changes the counts. Nobody else sees a change before `publish`."""

    def __init__(self, state: State, model: Model) -> None:
        self._state, self._model = state, model
        self._snapshot = Snapshot(state, model)
        self.path, self._draft_path = self._snapshot.path, state.root / "counts-draft"
        self._working: Counts | None = None
        self._twins: tuple[Counts, Counts, int] | None = None  # a copy-on-write view, the file itself, and its inode
        self._drafting = False
        self.has_drifted = False  # a lesson was not there to be taken out

    @property
    def counts(self) -> Counts:
        """With the changes in hand, if there are any."""
        counts = self._working or self._snapshot.current()
        assert counts is not None, "the store builds the counts before it hands them out"
        return counts

    def token(self) -> int | None:
        """Of the ledger state that the file reflects; None if it is missing or not whole."""
        self._snapshot.problem = ""
        counts = self._snapshot.current()
        return counts.token if counts and not self._snapshot.problem else None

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
        """Start from the counts in the file."""
        twins = self._twins
        if not (twins and twins[0].token == twins[1].token and twins[2] == self.path.stat().st_ino):
            twins = _mapped(self.path, mmap.ACCESS_COPY)[0], *_mapped(self.path, mmap.ACCESS_WRITE)
        self._twins, self._working = twins, twins[0]
        self._working.note_changes()

    def begin_empty(self) -> None:
        self._replace(self._draft(_FIRST_BUCKETS, secrets.randbits(64)))

    def publish(self, token: int) -> None:
        counts = self.counts
        counts.seal(token)
        if self._drafting:
            self._draft_path.replace(self.path)
        elif self._twins:
            counts.pass_changes(self._twins[1])
        self._working, self._drafting = None, False

    def abandon(self) -> None:
        """Also between changes, to give back the memory of the pages that they copied."""
        if self._drafting:
            self._draft_path.unlink(missing_ok=True)
        self._working = self._twins = None
        self._drafting = self.has_drifted = False

    def shrink(self) -> None:
        """If most of the features have gone, as after a rollback."""
        counts = self.counts
        if counts.token is not None and counts.buckets > 2 * _buckets_for(counts.vocabulary):
            try:
                self._move(counts, 0)
                self.publish(counts.token)
            except OSError:  # no room for the smaller beside the larger
                self.abandon()

    def add(
        self, features: Features, label: int, old: int | None, new: int | None, slots: Offsets | None = None
    ) -> None:
        """Move a lesson's part in the counts from weight `old` to `new`. None is absence."""
        contribution = self._model.method.contribution
        amounts, total = contribution(features, new if new is not None else old or 0)
        if new is None:
            amounts, total = -amounts, -total
        elif old is not None:
            before, total_before = contribution(features, old)
            amounts, total = amounts - before, total - total_before
        slots = self.admit(features.keys) if slots is None else slots
        try:
            self.counts.add(features.keys, slots, label, amounts, total, (old is None) - (new is None))
        except UnderflowError:
            self.has_drifted = True

    def admit(self, keys: Keys) -> Offsets:
        """A slot for each key. Earlier slots are void after this, since the table may have grown."""
        while True:
            counts = self.counts
            try:
                return counts.admit(keys)
            except TableFullError:
                self._move(counts, len(keys))

    def _move(self, old: Counts, room: int) -> None:
        buckets = _buckets_for(old.vocabulary + room)
        while True:
            new = self._draft(buckets, old.salt)  # which keeps the keys' order, and the copy in the cache
            try:
                old.copy_into(new)
                break
            except TableFullError:
                buckets += buckets // 4
        self._replace(new)

    def _replace(self, draft: Counts) -> None:
        self._working, self._twins, self._drafting = draft, None, True

    def _draft(self, buckets: int, salt: int) -> Counts:
        self._draft_path.unlink(missing_ok=True)
        size = buffer_size(buckets)
        with open(self._state.open(self._draft_path), "r+b") as file:
            try:
                # Written out, not left sparse: on a full disk, a store into a hole would kill the process.
                for at in range(0, size, 1 << 20):
                    file.write(bytes(min(1 << 20, size - at)))
                file.flush()
            except OSError:
                self._draft_path.unlink()
                raise
            mapped = mmap.mmap(file.fileno(), 0)
        with contextlib.suppress(OSError):
            mapped.madvise(_POPULATE_WRITE)
        return Counts.create(mapped, buckets, salt)


def _mapped(path: Path, access: int) -> tuple[Counts, int]:
    """With the file's inode."""
    with open(path, "r+b" if access == mmap.ACCESS_WRITE else "rb") as file:
        return Counts(mmap.mmap(file.fileno(), 0, access=access)), os.fstat(file.fileno()).st_ino


def _buckets_for(keys: int) -> int:
    # Doubling is quicker; smaller steps spare memory where there is much of it at stake.
    return max(_FIRST_BUCKETS, (keys * 3 if keys < 200_000 else keys * 3 // 2) // KEYS_A_BUCKET + 1)
