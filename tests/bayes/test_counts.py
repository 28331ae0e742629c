import random
from array import array
from collections import Counter

import pytest

from spamd.bayes.counts import HAM, HEADER_BYTES, SPAM, Counts, TableFullError, UnderflowError, buffer_size


def table(size, salt=0x9E3779B97F4A7C15):
    buffer = bytearray(buffer_size(size))
    return Counts.create(buffer, size, salt), buffer


def add(counts, keys, label, amounts, sign=1):
    changes = array("q", [sign * amount for amount in amounts])
    counts.add(counts.admit(array("Q", keys)), label, changes, sign)
    counts.add_to_class(label, sum(changes), sign)


@pytest.mark.parametrize("salt", [0x9E3779B97F4A7C15, 1], ids=["scattered", "all at one home"])
def test_the_table_is_exact_up_to_full_and_through_a_copy(salt):
    chance, (counts, _) = random.Random(0), table(1000, salt)
    universe = array("Q", [(1 << 64) - 1 - chance.getrandbits(64 if salt > 1 else 30) for _ in range(1500)])
    expected, lessons = Counter(), []
    with pytest.raises(TableFullError):
        while True:
            lesson = chance.sample(universe, 20), chance.randrange(2), chance.choices(range(999), k=20)
            add(counts, *lesson)
            lessons.append(lesson)
            expected.update({(key, lesson[1]): amount for key, amount in zip(lesson[0], lesson[2], strict=True)})
    assert counts.vocabulary == len({key for key, _ in expected}) > 700
    larger, _ = table(2000, salt=0xD6E8FEB86659FD93)
    counts.move_into(larger)
    for each in (counts, larger):
        for label in (HAM, SPAM):
            assert list(each.amounts(each.find(universe), label)) == [expected[key, label] for key in universe]
    assert larger.digest == counts.digest
    for lesson in lessons:
        add(larger, *lesson, sign=-1)
    assert larger.digest == table(2)[0].digest and not larger.entries(0, 2000)[0]


def test_more_than_is_there_is_not_taken_out():
    counts, buffer = table(100)
    add(counts, [3, 5], SPAM, [9, 1])
    before = bytes(buffer)
    for label, amounts in ((SPAM, [1, 2]), (HAM, [0, 0])):
        with pytest.raises(UnderflowError):
            add(counts, [3, 5], label, amounts, sign=-1)
    assert buffer == before


def test_the_changes_are_all_that_a_twin_needs():
    chance, (counts, buffer) = random.Random(1), table(50_000)
    twin = bytearray(buffer)
    for _ in range(9):
        add(counts, [chance.getrandbits(64) for _ in range(9)], chance.randrange(2), range(9))
        changes = counts.changes()
        assert 0 < sum(end - start for start, end in changes) < len(buffer) / 10
        for start, end in [(0, HEADER_BYTES), *changes]:
            twin[start:end] = buffer[start:end]
        assert twin == buffer


def test_damage_anywhere_is_noticed():
    counts, buffer = table(100)
    add(counts, [n * 0x1234567 for n in range(1, 60)], SPAM, range(59))
    counts.seal(7)
    assert not counts.is_damaged()
    for at in [*range(8, 128), *range(HEADER_BYTES, len(buffer), 7)]:
        buffer[at] ^= 0x10
        assert counts.is_damaged(), at
        buffer[at] ^= 0x10


def test_a_search_in_a_ruined_table_ends():
    counts, buffer = table(100)
    buffer[HEADER_BYTES:] = b"\xff" * (len(buffer) - HEADER_BYTES)
    with pytest.raises(ValueError, match="damaged"):
        counts.find(array("Q", [5]))
