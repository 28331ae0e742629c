"""The counts as a mapped file: one copy in memory for all processes, and a snapshot that can be thrown away."""

import contextlib
import mmap
import os
import secrets
from collections.abc import Iterator

from spamd.bayes.counts import KEYS_A_BUCKET, Counts, TableFullError, buffer_size
from spamd.bayes.features import Features
from spamd.bayes.model import Model
from spamd.bayes.tokens import Keys, Offsets
from spamd.bayes.verdict import Policy
from spamd.config import Settings, read_text
from spamd.state import State

_FIRST_BUCKETS = 1 << 12
_POPULATE_WRITE = 23  # since Linux 5.14; six times quicker than a fault for each page


def policy_for(settings: Settings) -> Policy:
    return Policy(settings.tag_at, settings.reject_at, settings.min_lessons, settings.min_lessons_to_reject)


def model_for(settings: Settings) -> Model:
    stop_words = read_text(settings.stop_words).split() if settings.stop_words else ()
    return Model(settings.method, policy_for(settings), stop_words)


class Snapshot:
    """Anyone may call `current`. The rest is for the holder of the store's lock."""

    def __init__(self, state: State, model: Model) -> None:
        self._state = state
        self._model = model
        self.path = state.root / f"counts-{model.fingerprint}"
        self._counts: Counts | None = None
        self._inode = 0
        self._drafting = False
        self._draft_path = state.root / "counts-draft"

    def current(self) -> Counts | None:
        """None if there is no usable file."""
        if self._counts is None or self._counts.retired:
            try:
                with open(self.path, "r+b") as file:
                    self._inode = os.fstat(file.fileno()).st_ino
                    self._counts = Counts(mmap.mmap(file.fileno(), 0))
            except (OSError, ValueError):
                self._counts = None
        return self._counts

    @property
    def counts(self) -> Counts:
        counts = self.current()
        assert counts is not None, "the store builds the counts before it hands them out"
        return counts

    def is_in_place(self) -> bool:
        """False if someone deleted or replaced the file that we have mapped."""
        try:
            return not (counts := self.current()) or (self.path.stat().st_ino == self._inode and not counts.retired)
        except FileNotFoundError:
            return False

    def is_damaged(self) -> bool:
        # Through a mapping of its own, so that the parts which scoring never reads do not stay in this process.
        counts = Snapshot(self._state, self._model).current()
        return bool(counts and counts.is_damaged())

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        if self._counts:
            self._counts.retire()

    def discard_others(self) -> None:
        for path in self._state.root.glob("counts-*"):
            if path != self.path:
                path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def rebuilding(self) -> Iterator[None]:
        """Within it `counts` starts empty. Other processes keep the old counts until it ends well."""
        old, inode = self.current(), self._inode
        try:
            self._counts = self._draft(_FIRST_BUCKETS, secrets.randbits(64))
            self._drafting = True
            yield
            self._publish(old)
        except BaseException:
            self._counts, self._inode = old, inode
            self._draft_path.unlink(missing_ok=True)
            raise
        finally:
            self._drafting = False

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
        self.counts.add(features.keys, slots, label, amounts, total, (old is None) - (new is None))

    def admit(self, keys: Keys) -> Offsets:
        """A slot for each key. Earlier slots are void after this, since the table may have grown."""
        while True:
            counts = self.counts
            try:
                return counts.admit(keys)
            except TableFullError:
                self._grow(counts, len(keys))

    def _grow(self, old: Counts, room: int) -> None:
        keys = old.vocabulary + room
        # Doubling is quicker; smaller steps spare memory where there is much of it at stake.
        buckets = max(_FIRST_BUCKETS, _buckets_for(keys * 3 if keys < 200_000 else keys * 3 // 2))
        while True:
            new = self._draft(buckets, old.salt)  # which keeps the keys' order, and the copy in the cache
            try:
                old.copy_into(new)
                break
            except TableFullError:
                buckets += buckets // 4
        if not self._drafting:
            self._publish(old)
        self._counts = new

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

    def _publish(self, old: Counts | None) -> None:
        # Retired first: were we killed in between, readers would otherwise keep the old file for ever.
        if old:
            old.retire()
        self._draft_path.replace(self.path)
        self._inode = self.path.stat().st_ino


def _buckets_for(keys: int) -> int:
    return keys // KEYS_A_BUCKET + 1
