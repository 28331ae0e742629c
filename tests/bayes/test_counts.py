from collections import Counter

import numpy as np
import pytest

from spamd.bayes.counts import Counts, TableFullError, buffer_size


def table(buckets, salt=0x9E3779B97F4A7C15):
    buffer = bytearray(buffer_size(buckets))
    return Counts.create(buffer, buckets, salt), buffer


def add(counts, keys, label, amounts, sign=1):
    counts.add(keys, counts.admit(keys), label, sign * amounts, sign * int(amounts.sum()), sign)


def test_the_table_is_exact_up_to_full_and_through_a_copy():
    chance, (counts, _) = np.random.default_rng(0), table(512)
    universe = chance.integers(1, 1 << 63, 5000, np.uint64)
    expected, lessons = Counter(), []
    with pytest.raises(TableFullError):
        while True:
            lesson = chance.choice(universe, 40, replace=False), int(chance.integers(2)), chance.integers(0, 999, 40)
            add(counts, *lesson)
            lessons.append(lesson)
            expected.update({(key, lesson[1]): amount for key, amount in zip(lesson[0], lesson[2], strict=True)})
    assert counts.vocabulary == len({key for key, _ in expected}) > 3400
    larger, _ = table(1024, salt=0xD6E8FEB86659FD93)
    counts.copy_into(larger)
    for each in (counts, larger):
        assert each.amounts(each.find(universe)).tolist() == [[expected[key, 0], expected[key, 1]] for key in universe]
    assert larger.digest == counts.digest
    for lesson in lessons:
        add(larger, *lesson, sign=-1)
    assert larger.digest == table(1)[0].digest and not len(larger.entries()[0])


def test_damage_anywhere_is_noticed():
    counts, buffer = table(16)
    add(counts, np.arange(1, 118, 2, dtype=np.uint64) * np.uint64(0x1234567), 1, np.arange(59))
    counts.seal(7)
    assert not counts.is_damaged()
    for at in [*range(8, 112), *range(248, len(buffer), 7)]:
        buffer[at] ^= 0x10
        assert counts.is_damaged(), at
        buffer[at] ^= 0x10
