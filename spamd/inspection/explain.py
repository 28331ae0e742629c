"""Why a message gets its verdict. The counts hold only hashes, so the features' text comes from the message."""

from typing import NamedTuple

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.verdict import Judgement
from spamd.filter.decision import decide
from spamd.learning.store import Store
from spamd.mail.message import Message


class Clue(NamedTuple):
    """A feature that lessons have held."""

    points: float
    spam: int  # lessons
    ham: int
    field: str
    text: str


class Explanation(NamedTuple):
    judgement: Judgement
    features: int
    clues: list[Clue]  # from the most like spam to the most like ham

    def strongest(self, top: int) -> list[Clue]:
        """So many of each side."""
        spam, ham = [clue for clue in self.clues if clue.points > 0], [clue for clue in self.clues if clue.points < 0]
        return spam[:top] + ham[-top:]


def explanation(store: Store, message: Message) -> Explanation:
    model, counts = store.model, store.counts
    features, names = model.extractor.features(message), model.extractor.names(message)
    slots = counts.find(features.keys)
    columns = features.keys, model.points(counts, features, slots), counts.held(slots, SPAM), counts.held(slots, HAM)
    clues = [
        Clue(points, spam, ham, *names[key]) for key, points, spam, ham in zip(*columns, strict=True) if spam or ham
    ]
    judgement = decide(None, message, model, counts, store.settings).judgement
    return Explanation(judgement, len(features.keys), sorted(clues, reverse=True))
