"""What the model knows of words. The counts hold only hashes, so the strongest words' text comes from the ledger."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from spamd.bayes.arrays import Integers
from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import Features, owned
from spamd.bayes.shares import WHOLE_SHARE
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


def of_word(store: Store, word: str, owner: str) -> dict[str, Counted]:
    """For each place where a word can stand."""
    keys = {
        place: store.model.extractor.word_key(word, field) for place, field in store.model.method.word_fields.items()
    }
    found = {place: counted(store, key) for place, key in keys.items()}
    if owner:
        own = owned(_alike(array("Q", keys.values())), owner).keys
        found |= {f"own {place}": counted(store, key) for place, key in zip(keys, own, strict=True)}
    return found


def _alike(keys: Integers) -> Features:
    return Features(keys, array("H", [WHOLE_SHARE]) * len(keys))


def strongest(store: Store, top: int, owner: str) -> dict[str, list[tuple[str, Counted]]]:
    """The words of the body that say most for each class; for an owner, by their own lessons, and word pairs too."""
    import numpy as np

    counts = store.counts
    fields = ["body word", "body pair"] if owner and store.model.method.heeds_weights else ["body word"]
    keys = array("Q")
    for start in range(0, counts.size, _SLOTS_AT_ONCE):
        some = np.asarray(counts.entries(start, start + _SLOTS_AT_ONCE)[0])
        keys.frombytes(some[np.isin(some >> 56, [*map(store.model.extractor.number_of, fields)])].tobytes())
    alike = owned(_alike(keys), owner) if owner else _alike(keys)
    points = np.asarray(store.model.method.evidence(counts, alike, counts.find(alike.keys)).ratios)
    order = np.lexsort((np.asarray(keys), points))
    sides = {
        "spam": [at for at in order[::-1][:top] if points[at] > 0],
        "ham": [at for at in order[:top] if points[at] < 0 or (points[at] == 0 and not owner)],
    }
    names = _names(store, [keys[at] for side in sides.values() for at in side])
    return {
        name: [(names.get(keys[at], "?"), counted(store, alike.keys[at])) for at in side]
        for name, side in sides.items()
    }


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
