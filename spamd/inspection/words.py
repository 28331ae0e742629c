"""What the model knows of words. The counts hold only hashes, so the strongest words' text comes from the ledger."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import Features
from spamd.learning.store import Store
from spamd.mail.message import Message

_SLOTS_AT_ONCE = 1 << 18


class Counted(NamedTuple):
    spam: int  # lessons
    ham: int
    spam_weight: float
    ham_weight: float


def counted(store: Store, key: int) -> Counted:
    counts, unit = store.counts, store.model.method.unit
    slots = counts.find(array("Q", [key]))
    (spam,), (ham,) = counts.held(slots, SPAM), counts.held(slots, HAM)
    return Counted(spam, ham, counts.amounts(slots, SPAM)[0] / unit, counts.amounts(slots, HAM)[0] / unit)


def of_word(store: Store, word: str) -> dict[str, Counted]:
    """For each place where a word can stand."""
    fields = store.model.method.word_fields
    return {place: counted(store, store.model.extractor.word_key(word, field)) for place, field in fields.items()}


def strongest(store: Store, top: int) -> dict[str, list[tuple[str, Counted]]]:
    """The words of the body that say most for each class."""
    import numpy as np

    counts, field = store.counts, store.model.extractor.number_of("body word")
    keys = array("Q")
    for start in range(0, counts.size, _SLOTS_AT_ONCE):
        some = np.asarray(counts.entries(start, start + _SLOTS_AT_ONCE)[0])
        keys.frombytes(some[some >> 56 == field].tobytes())
    alike = Features(keys, array("H", [1]) * len(keys))
    points = np.asarray(store.model.method.evidence(counts, alike, counts.find(keys)))
    order = np.lexsort((np.asarray(keys), points))
    sides = {
        "spam": [keys[at] for at in order[::-1][:top] if points[at] > 0],
        "ham": [keys[at] for at in order[:top] if points[at] <= 0],
    }
    names = _names(store, [*sides["spam"], *sides["ham"]])
    return {name: [(names.get(key, "?"), counted(store, key)) for key in side] for name, side in sides.items()}


def _names(store: Store, keys: Sequence[int]) -> dict[int, str]:
    extractor, unnamed, names = store.model.extractor, set(keys), dict[int, str]()
    for batch in store.local.live():
        for _, text in batch:
            if not unnamed:
                return names
            message = Message.unpack(text)
            if here := unnamed.intersection(extractor.features(message).keys):
                named = extractor.names(message)
                names |= {key: named[key][1] for key in here}
                unnamed -= here
    return names
