"""Integer counts for each feature and class, in one flat buffer that processes can share.

It is an exact hash table: a key lives in the first free slot from its home on. Keys never move, so one writer needs no
lock against readers. The buffer has three parts:

    header    the totals and the checksums
    cells     for each slot, its key and its amounts of ham and spam: side by side, so a feature costs one cache miss
    held      for each slot, how many lessons of ham and of spam held it; scoring never reads these
"""

import mmap
from collections.abc import Iterator

import cython
import xxhash

from spamd.bayes.arrays import ZERO_32, ZERO_64, Integers
from spamd.bayes.verdict import USUAL_SPAM_SHARE

Wide = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Narrow = cython.typedef(cython.uint[::1])  # type: ignore[misc]
Signed = cython.typedef(cython.longlong[::1])  # type: ignore[misc]
Flags = cython.typedef(cython.uchar[::1])  # type: ignore[misc]
# A reader maps the buffer read-only.
ReadWide = cython.typedef(cython.const[cython.ulonglong][::1])
ReadNarrow = cython.typedef(cython.const[cython.uint][::1])

HAM, SPAM = 0, 1
FULLEST = 0.8  # past this, the search for an unknown key grows long
HEADER_BYTES = 1 << 16  # a whole number of pages on every machine

_MAGIC = int.from_bytes(b"counts04", "little")
# The words of the header. The seal is a hash of those before it.
_FORMAT, _SIZE, _SALT, _USED, _KEY_SUM, _VOCABULARY, _CHECKSUM, _NONCE, _SLOPE, _OFFSET, _SPAM_SHARE = range(11)
_LESSONS, _TOTALS, _SEAL = 11, 13, 15  # the first two have a word for each class
_64_BITS = cython.declare(cython.ulonglong, 0xFFFFFFFFFFFFFFFF)
_32_BITS = cython.declare(cython.longlong, 0xFFFFFFFF)


class TableFullError(Exception):
    """No count was changed. Copy the counts into a larger table."""


class UnderflowError(Exception):
    """No count was changed. More was to be taken out than is there, so the counts are not the sum of the lessons."""


def buffer_size(size: int) -> int:
    """For a table of so many slots."""
    return HEADER_BYTES + (16 + 8) * size


class Counts:
    """Slot 0 is always empty, and stands for every unknown feature. Raises ValueError on a foreign buffer."""

    def __init__(self, buffer: mmap.mmap | bytearray) -> None:
        if len(buffer) < HEADER_BYTES:
            raise ValueError("not a table of counts")
        self.buffer = memoryview(buffer)
        self.header = self.buffer[: 8 * (_SEAL + 1)]
        self._head, self._reals = self.header.cast("Q"), self.header.cast("d")
        self.size, self.salt = self._head[_SIZE], self._head[_SALT]
        if self._head[_FORMAT] != _MAGIC or len(buffer) != buffer_size(self.size):
            raise ValueError("not a table of counts")
        self._held_at = HEADER_BYTES + 16 * self.size
        cells, held = self.buffer[HEADER_BYTES : self._held_at], self.buffer[self._held_at :]
        self._keys = cells.cast("Q")  # at 2 * slot
        self._amounts = cells.cast("I")  # at 4 * slot + 2 + label
        self._held = held.cast("I")  # at 2 * slot + label
        # For each block of 256 slots, whether it has changed since `changes` was last asked.
        self._changed_cells, self._changed_held = bytearray(self.size // 256 + 1), bytearray(self.size // 256 + 1)

    @classmethod
    def create(cls, zeroed: mmap.mmap | bytearray, size: int, salt: int) -> Counts:
        """The salt keeps a sender from choosing words that all have one home."""
        head = memoryview(zeroed)[:HEADER_BYTES].cast("Q")
        head[_FORMAT], head[_SIZE], head[_SALT] = _MAGIC, size, salt | 1
        return cls(zeroed)

    @property
    def lessons(self) -> tuple[int, int]:
        return self._head[_LESSONS], self._head[_LESSONS + 1]

    @property
    def totals(self) -> tuple[int, int]:
        return self._head[_TOTALS], self._head[_TOTALS + 1]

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
    def spam_share(self) -> float:
        """Of the mail that arrives."""
        return self._reals[_SPAM_SHARE] or USUAL_SPAM_SHARE

    @spam_share.setter
    def spam_share(self, share: float) -> None:
        self._reals[_SPAM_SHARE] = share

    @property
    def digest(self) -> str:
        """Equal for equal counts, in whatever order they were learned."""
        facts = (self._head[_CHECKSUM], self.vocabulary, self.lessons, self.totals)
        return xxhash.xxh3_64_hexdigest(repr(facts).encode())

    @cython.locals(wanted=Wide, table=ReadWide, slots=Narrow, occupants=Wide, salt=cython.ulonglong, size=cython.uint)
    def _search(self, keys: Integers) -> Integers:
        """For each key its slot, or the free slot at which the search for it ends."""
        found = ZERO_32 * len(keys)
        wanted, slots, table, salt, size = keys, found, self._keys, self.salt, self.size
        # First only each key's home. This loop has no branch, so the processor waits for many cache misses at once.
        occupants = ZERO_64 * len(keys)
        for at in range(len(wanted)):
            slots[at] = 1 + (((wanted[at] * salt & _64_BITS) >> 32) * (size - 1) >> 32)
            occupants[at] = table[2 * slots[at]]
        for at in range(len(wanted)):
            slot, occupant = slots[at], occupants[at]
            while occupant and occupant != wanted[at]:
                slot = _next(slot, size)
                occupant = table[2 * slot]
                if slot == slots[at]:
                    raise ValueError("the table of counts is damaged: it has no free slot")
            slots[at] = slot
        return found

    @cython.locals(wanted=Wide, table=ReadWide, slots=Narrow)
    def find(self, keys: Integers) -> Integers:
        """The slot of each key."""
        found = self._search(keys)
        wanted, slots, table = keys, found, self._keys
        for at in range(len(slots)):
            slots[at] = slots[at] if table[2 * slots[at]] == wanted[at] else 0
        return found

    @cython.locals(wanted=Wide, table=Wide, slots=Narrow, changed=Flags, size=cython.uint, key_sum=cython.ulonglong)
    def admit(self, keys: Integers) -> Integers:
        """As `find`, but an unknown key is given a slot. Raises TableFullError."""
        if self._head[_USED] + len(keys) > FULLEST * (self.size - 1):
            raise TableFullError
        found = self._search(keys)
        wanted, slots, table, changed, size = keys, found, self._keys, self._changed_cells, self.size
        admitted, key_sum = 0, self._head[_KEY_SUM]
        for at in range(len(slots)):
            key, slot = wanted[at], slots[at]
            while table[2 * slot] and table[2 * slot] != key:  # an earlier one of these keys has taken it
                slots[at] = slot = _next(slot, size)
            if not table[2 * slot]:
                table[2 * slot] = key
                changed[slot // 256] = 1
                admitted += 1
                key_sum = key_sum + key & _64_BITS
        self._head[_USED] += admitted
        self._head[_KEY_SUM] = key_sum
        return found

    def amounts(self, slots: Integers, label: int) -> Integers:
        """The weighted count of each slot in that class."""
        return _picked(self._amounts, slots, 4, 2 + label)

    def held(self, slots: Integers, label: int) -> Integers:
        """How many lessons of that class held each slot's feature."""
        return _picked(self._held, slots, 2, label)

    @cython.locals(table=ReadWide, held=ReadNarrow, keys=Wide, slots=Narrow)
    def entries(self, start: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> tuple[Integers, Integers]:
        """The key and the slot of each feature in that range of slots that a lesson holds."""
        stop = min(stop, self.size)
        found_keys, found_slots = ZERO_64 * (stop - start), ZERO_32 * (stop - start)
        table, held, keys, slots, count = self._keys, self._held, found_keys, found_slots, 0
        for slot in range(start, stop):
            if held[2 * slot] or held[2 * slot + 1]:
                keys[count], slots[count] = table[2 * slot], slot
                count += 1
        return found_keys[:count], found_slots[:count]

    @cython.locals(slots=Narrow, changes=Signed, table=Wide, amounts=Narrow, held=Narrow, checksum=cython.ulonglong)
    @cython.locals(changed_cells=Flags, changed_held=Flags, holders=cython.longlong)
    def add(self, slots: Integers, label: cython.int, changes: Integers, lessons: cython.int) -> None:
        """Add a lesson (`lessons` 1), take one out (-1) or change its weight (0). Every key must have a slot."""
        table, amounts, held = self._keys, self._amounts, self._held
        for at in range(len(slots)):
            slot = slots[at]
            if amounts[4 * slot + 2 + label] + changes[at] < 0 or (lessons < 0 and not held[2 * slot + label]):
                raise UnderflowError
        changed_cells, changed_held = self._changed_cells, self._changed_held
        checksum, new_features = self._head[_CHECKSUM], 0
        for at in range(len(slots)):
            slot = slots[at]
            amounts[4 * slot + 2 + label] = amounts[4 * slot + 2 + label] + changes[at] & _32_BITS
            changed_cells[slot // 256] = 1
            checksum = checksum + _part_in_checksum(table[2 * slot], label, changes[at], lessons) & _64_BITS
        for at in range(len(slots) if lessons else 0):
            slot = slots[at]
            holders = held[2 * slot] + held[2 * slot + 1]
            if holders == 0 or holders + lessons == 0:  # the feature comes, or goes
                new_features += lessons
            held[2 * slot + label] += lessons
            changed_held[slot // 256] = 1
        self._head[_CHECKSUM] = checksum
        self._head[_VOCABULARY] += new_features

    def add_to_class(self, label: int, total: int, lessons: int) -> None:
        if self.totals[label] + total < 0 or self.lessons[label] + lessons < 0:
            raise UnderflowError
        self._head[_LESSONS + label] += lessons
        self._head[_TOTALS + label] += total

    @cython.locals(old=Narrow, new=Narrow, my_amounts=ReadNarrow, my_held=ReadNarrow, amounts=Narrow, held=Narrow)
    def move_into(self, empty: Counts) -> None:
        """These counts are of no use afterwards. Features that no lesson holds any more are left behind."""
        my_amounts, my_held, amounts, held = self._amounts, self._held, empty._amounts, empty._held
        for start in range(0, self.size, 4096):
            keys, old = self.entries(start, start + 4096)
            new = empty.admit(keys)
            for at in range(len(old)):
                for label in range(2):
                    amounts[4 * new[at] + 2 + label] = my_amounts[4 * old[at] + 2 + label]
                    held[2 * new[at] + label] = my_held[2 * old[at] + label]
            if isinstance(memory := self.buffer.obj, mmap.mmap):  # so that the two are never in memory whole
                memory.madvise(mmap.MADV_DONTNEED, HEADER_BYTES + 16 * start, 16 * min(4096, self.size - start))
        empty._head[_VOCABULARY:_SEAL] = self._head[_VOCABULARY:_SEAL]

    def changes(self) -> list[tuple[int, int]]:
        """The stretches of the buffer, past the header, that have changed since this was last asked."""
        stretches = []
        for changed, first, width in ((self._changed_cells, HEADER_BYTES, 16), (self._changed_held, self._held_at, 8)):
            for start, stop in _runs(changed):
                stretches.append((first + 256 * start * width, first + min(256 * stop, self.size) * width))
            changed[:] = bytes(len(changed))
        return stretches

    def seal(self, nonce: int) -> None:
        """Mark the counts as whole, and as those of the ledger's state `nonce`."""
        self._head[_NONCE] = nonce
        self._head[_SEAL] = self._header_hash()

    def unseal(self) -> None:
        self._head[_SEAL] = 0

    @property
    def nonce(self) -> int | None:
        """None while a change is being copied in, or if its writer died."""
        return self._head[_NONCE] if self._head[_SEAL] else None

    @cython.locals(table=ReadWide, amounts=ReadNarrow, held=ReadNarrow, key_sum=cython.ulonglong)
    @cython.locals(checksum=cython.ulonglong)
    def is_damaged(self) -> bool:
        """Reads the whole table. Only sealed counts can be checked."""
        if self.nonce is None:
            return False
        table, amounts, held = self._keys, self._amounts, self._held
        key_sum = checksum = 0
        for slot in range(len(held) // 2):
            key_sum = key_sum + table[2 * slot] & _64_BITS
            for label in range(2):
                part = _part_in_checksum(table[2 * slot], label, amounts[4 * slot + 2 + label], held[2 * slot + label])
                checksum = checksum + part & _64_BITS
        expected = self._head[_SEAL], self._head[_KEY_SUM], self._head[_CHECKSUM]
        return (self._header_hash(), key_sum, checksum) != expected

    def _header_hash(self) -> int:
        return xxhash.xxh3_64_intdigest(self._head[:_SEAL].tobytes()) | 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _next(slot: cython.uint, size: cython.uint) -> cython.uint:
    return slot + 1 if slot + 1 < size else 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _part_in_checksum(
    key: cython.ulonglong, label: cython.int, amount: cython.longlong, held: cython.longlong
) -> cython.ulonglong:
    """Linear in the counts, so that the checksum follows each lesson at the lesson's own cost."""
    return (4 * key + 2 * label + 1) * (amount + 1_000_003 * held) & _64_BITS


@cython.cfunc
@cython.locals(numbers=ReadNarrow, slots=Narrow, picked=Narrow)
def _picked(part: memoryview, slots: Integers, step: cython.Py_ssize_t, first: cython.int) -> Integers:
    found = ZERO_32 * len(slots)
    numbers, picked = part, found
    for at in range(len(slots)):
        picked[at] = numbers[step * slots[at] + first]
    return found


def _runs(flags: bytearray) -> Iterator[tuple[int, int]]:
    stop = 0
    while (start := flags.find(1, stop)) >= 0:
        stop = flags.find(0, start)
        stop = len(flags) if stop < 0 else stop
        yield start, stop
