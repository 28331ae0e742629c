"""Integer counts for each feature and class, in one flat buffer that processes can share.

An exact hash table: a key lives in its bucket of the first level or, if that was full, of the second. A look-up is
so two vectorised steps whatever the size. Keys never move, so one writer needs no lock against readers.
"""

import mmap
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from spamd.bayes.tokens import Keys, Offsets, constant

HAM, SPAM = 0, 1
Amounts = NDArray[np.int64]

_HEADER_BYTES = 248  # with the empty slot, buckets then start at cache lines
_MAGIC = int.from_bytes(b"counts02", "little")
(_FORMAT, _BUCKETS, _SALT, _USED, _VOCABULARY, _CHECKSUM, _TOKEN, _SLOPE, _OFFSET) = range(9)
_LESSONS, _TOTALS = 9, 11  # two words each: ham, spam
_SEAL, _KEY_SUM = 13, 15
_WIDE, _NARROW = 32, 8
_NARROW_FOR_EACH_WIDE = 20
KEYS_A_BUCKET = 7  # past this the second level starts to overflow
AT_ONCE = 8  # messages; the rows of more would not fit the processor's cache
_HELD_FACTOR = 3  # in the checksum
_MASK = (1 << 64) - 1
_ODD = 0x9E3779B97F4A7C15
_HALF, _TOP_BYTE = constant(32), constant(56)
_PLACES = constant(0x0102030405060708)  # times eight flags of which one is set, it has that flag's place on top
_ROW, _NOWHERE = constant(3, np.intp), constant(0, np.intp)


class TableFullError(Exception):
    """No count was changed. Copy the counts into a larger table."""


class UnderflowError(Exception):
    """No count was changed. More was to be taken out than is there, so the counts are not the sum of the lessons."""


def buffer_size(buckets: int) -> int:
    return _HEADER_BYTES + 3 * 8 * (_slots(buckets) + 1)


def _slots(buckets: int) -> int:
    return buckets * _NARROW + _wide_buckets(buckets) * _WIDE


def _wide_buckets(buckets: int) -> int:
    return buckets // _NARROW_FOR_EACH_WIDE + 1


class _Level:
    def __init__(self, keys: Keys, first: int, buckets: int, shift: int, salt: int) -> None:
        self.first, self.shift, self.width = first, shift, 1 << shift
        self.rows = keys[first : first + (buckets << shift)].reshape(buckets, self.width)
        self._buckets, self._salt = constant(buckets), constant(salt & _MASK | 1)

    def homes(self, keys: Keys) -> Offsets:
        homes: Keys = keys * self._salt
        homes >>= _HALF
        homes *= self._buckets
        homes >>= _HALF
        return homes.view(np.intp)

    def place(self, keys: Keys) -> tuple[Offsets, Offsets]:
        """A free slot for each new key, and which of the keys found none."""
        homes = self.homes(keys)
        order = homes.argsort(kind="stable" if len(keys) > 4096 else None)  # a copy's keys are nearly in order
        homes = homes.take(order)
        taken = np.bitwise_count(self.rows.take(homes, axis=0).astype(np.bool_).view(np.uint64))
        places = np.add.reduce(taken, axis=1, dtype=np.intp)
        places += np.arange(len(keys))
        places -= homes.searchsorted(homes)
        homes <<= self.shift
        homes += places
        homes += self.first
        slots = np.empty_like(homes)
        slots[order] = homes
        return slots, order[places >= self.width]


class Counts:
    """Slot 0 is always empty, and stands for every unknown feature. Raises ValueError on a foreign buffer."""

    def __init__(self, buffer: mmap.mmap | bytearray) -> None:
        if len(buffer) < _HEADER_BYTES:
            raise ValueError("not a table of counts")
        header = memoryview(buffer)[:_HEADER_BYTES]
        self._head, self._reals = header.cast("Q"), header.cast("d")
        buckets, salt = self._head[_BUCKETS], self._head[_SALT]
        if self._head[_FORMAT] != _MAGIC or len(buffer) != buffer_size(buckets):
            raise ValueError("not a table of counts")
        # A cell holds ham in its low half and spam in its high half.
        self._keys, self._amounts, self._held = np.frombuffer(buffer, "<u8", offset=_HEADER_BYTES).reshape(3, -1)
        self._narrow = _Level(self._keys, 1, buckets, 3, salt)
        self._wide = _Level(self._keys, 1 + buckets * _NARROW, _wide_buckets(buckets), 5, salt * _ODD)
        self._reweighed: list[Offsets] | None = None  # slots whose amounts have changed, if that is being noted
        self._admitted: list[Offsets] = []  # and those whose keys or lessons have

    @classmethod
    def create(cls, zeroed: mmap.mmap | bytearray, buckets: int, salt: int) -> "Counts":
        """The salt keeps a sender from choosing words that all fall into one bucket."""
        head = memoryview(zeroed)[:_HEADER_BYTES].cast("Q")
        head[_FORMAT], head[_BUCKETS], head[_SALT] = _MAGIC, buckets, salt
        return cls(zeroed)

    @property
    def lessons(self) -> tuple[int, int]:
        return self._head[_LESSONS], self._head[_LESSONS + 1]

    @property
    def totals(self) -> tuple[int, int]:
        return self._head[_TOTALS], self._head[_TOTALS + 1]

    @property
    def buckets(self) -> int:
        return self._head[_BUCKETS]

    @property
    def salt(self) -> int:
        return self._head[_SALT]

    @property
    def vocabulary(self) -> int:
        return self._head[_VOCABULARY]

    @property
    def calibration(self) -> tuple[float, float]:
        return self._reals[_SLOPE], self._reals[_OFFSET]

    @calibration.setter
    def calibration(self, curve: tuple[float, float]) -> None:
        self._reals[_SLOPE], self._reals[_OFFSET] = curve

    @property
    def digest(self) -> str:
        """Equal for equal counts, in whatever order they were learned."""
        facts = (self._head[_CHECKSUM], self.vocabulary, self.lessons, self.totals)
        return xxhash.xxh3_64_hexdigest(repr(facts).encode())

    def find(self, keys: Keys) -> Offsets:
        slots = self._narrow.homes(keys)
        rows = self._narrow.rows.take(slots, axis=0)
        places = (rows.ravel() == keys.repeat(_NARROW)).view(np.uint64)
        places *= _PLACES
        places >>= _TOP_BYTE
        slots <<= _ROW
        slots += places.view(np.intp)
        absent = np.logical_not(places)
        np.putmask(slots, absent, _NOWHERE)
        spilled = np.logical_and(absent, rows[:, -1]).nonzero()[0]
        if len(spilled):
            keys = keys.take(spilled)
            homes = self._wide.homes(keys)
            hits = (self._wide.rows.take(homes, axis=0).ravel() == keys.repeat(_WIDE)).nonzero()[0]
            found, columns = np.divmod(hits, _WIDE)
            slots[spilled.take(found)] = homes.take(found) * _WIDE + columns + self._wide.first
        return slots

    def admit(self, keys: Keys) -> Offsets:
        """As `find`, but an unknown key is given a slot. Raises TableFullError."""
        slots = self.find(keys)
        new = (slots == _NOWHERE).nonzero()[0]
        if len(new):
            distinct, which = np.unique(keys.take(new), return_inverse=True)
            slots[new] = self._insert(distinct).take(which)
        return slots

    def amounts(self, slots: Offsets) -> NDArray[np.float64]:
        """The weighted counts: a row for each slot, a column for each class."""
        return _halves(self._amounts.take(slots)).astype(np.float64)

    def held(self, slots: Offsets) -> NDArray[np.uint32]:
        """How many lessons of each class held the feature."""
        return _halves(self._held.take(slots))

    def entries(self) -> tuple[Keys, Offsets]:
        slots = self._held.nonzero()[0]
        return self._keys.take(slots), slots

    def add(self, keys: Keys, slots: Offsets, label: int, amounts: Amounts, total: int, lessons: int) -> None:
        """Add a lesson (`lessons` 1), take one out (-1) or change its weight (0). Every key must have a slot."""
        shift, cells = 32 * label, self._amounts.take(slots)
        if (total < 0 or lessons < 0) and (
            self.totals[label] + total < 0
            or self.lessons[label] + lessons < 0
            or (_halves(cells)[:, label] + amounts).min(initial=0) < 0
            or (lessons and not self.held(slots)[:, label].all())
        ):
            raise UnderflowError
        change = (amounts << shift if shift else amounts).view(np.uint64)
        self._amounts[slots] = cells + change
        if self._reweighed is not None:
            (self._admitted if lessons else self._reweighed).append(slots)
        if lessons:
            held = self._held.take(slots)
            known = np.count_nonzero(held)
            held += lessons << shift & _MASK
            self._held[slots] = held
            self._head[_VOCABULARY] += int(np.count_nonzero(held)) - int(known)
            self._head[_LESSONS + label] += lessons
            change = change + (_HELD_FACTOR * lessons << shift & _MASK)
        self._head[_TOTALS + label] += total
        self._head[_CHECKSUM] = self._head[_CHECKSUM] + _weighed(keys, change) & _MASK

    def _insert(self, keys: Keys) -> Offsets:
        slots, spilled = self._narrow.place(keys)
        if len(spilled):
            places, left = self._wide.place(keys.take(spilled))
            slots[spilled], spilled = places, left
        if len(spilled) or self._head[_USED] + len(keys) > self._head[_BUCKETS] * KEYS_A_BUCKET:
            raise TableFullError
        self._keys[slots] = keys
        if self._reweighed is not None:
            self._admitted.append(slots)
        self._head[_USED] += len(keys)
        self._head[_KEY_SUM] = self._head[_KEY_SUM] + int(np.add.reduce(keys)) & _MASK
        return slots

    def copy_into(self, empty: "Counts") -> None:
        """Features that no lesson holds any more are left behind."""
        step = 1 << 14
        for start in range(0, len(self._keys), step):
            old = self._held[start : start + step].nonzero()[0] + start
            new = empty._insert(self._keys.take(old))
            empty._amounts[new], empty._held[new] = self._amounts.take(old), self._held.take(old)
        empty._head[_VOCABULARY:_SEAL] = self._head[_VOCABULARY:_SEAL]

    def note_changes(self) -> None:
        """From now on, for `pass_changes`."""
        self._reweighed, self._admitted = [], []

    def pass_changes(self, twin: "Counts") -> None:
        """To counts that were equal to these at `note_changes`. They are unsealed meanwhile."""
        assert self._reweighed is not None
        twin.unseal()
        every = ((self._keys, twin._keys), (self._amounts, twin._amounts), (self._held, twin._held))
        for changed, columns in ((self._admitted, every), (self._reweighed, every[1:2])):
            if changed:
                slots = np.concatenate(changed)
                is_much = len(slots) > len(self._keys) // 8  # then copying all is quicker than picking
                for mine, theirs in columns:
                    theirs[slice(None) if is_much else slots] = mine if is_much else mine.take(slots)
        twin._head[_KEY_SUM], twin._head[:_SEAL] = self._head[_KEY_SUM], self._head[:_SEAL]
        twin._head[_SEAL] = self._head[_SEAL]

    def seal(self, token: int) -> None:
        """Mark the counts as whole, and as those of the ledger's state `token`."""
        self._head[_TOKEN] = token
        self._head[_SEAL] = self._header_hash()

    def unseal(self) -> None:
        self._head[_SEAL] = 0

    @property
    def token(self) -> int | None:
        """None while a change is being copied in, or if its writer died."""
        return self._head[_TOKEN] if self._head[_SEAL] else None

    def is_damaged(self) -> bool:
        """Reads the whole table. Only sealed counts can be checked."""
        if self.token is None:
            return False
        checksum = _weighed(self._keys, self._amounts) + _HELD_FACTOR * _weighed(self._keys, self._held)
        return (
            self._head[_SEAL] != self._header_hash()
            or checksum & _MASK != self._head[_CHECKSUM]
            or int(self._keys.sum()) != self._head[_KEY_SUM]
        )

    def _header_hash(self) -> int:
        return xxhash.xxh3_64_intdigest(self._head[:_SEAL].tobytes()) | 1


def together(look_up: Callable[[Keys], Offsets], several: Sequence[Keys]) -> list[Offsets]:
    """One look-up for up to AT_ONCE messages, which is quicker than one for each."""
    slots = look_up(np.concatenate(several))
    return [slots[start:end] for start, end in pairwise([0, *accumulate(map(len, several))])]


def _halves(cells: Keys) -> NDArray[np.uint32]:
    halves: NDArray[np.uint32] = cells.view("<u4")
    return halves.reshape(-1, 2)


def _weighed(keys: Keys, cells: Keys) -> int:
    """Linear in the cells, so that the checksum follows each lesson at the lesson's own cost. Odd keys lose no bit."""
    return int(keys.dot(cells)) + 2 * _ODD * int(np.add.reduce(cells))
