"""Why a message gets its verdict. The counts hold only hashes, so the features' text comes from the message."""

from typing import NamedTuple

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import owned
from spamd.bayes.verdict import Judgement
from spamd.filter.decision import Knowledge, decide
from spamd.learning.store import Store
from spamd.mail.message import Message
from spamd.users import Users


class Clue(NamedTuple):
    """A feature that lessons have held."""

    points: float
    spam: int  # lessons
    ham: int
    field: str
    text: str


class Explanation(NamedTuple):
    judgement: Judgement
    owner: str  # whose lessons counted beside the site's
    features: int
    clues: list[Clue]  # from the most like spam to the most like ham

    def strongest(self, top: int) -> list[Clue]:
        """So many of each side."""
        spam, ham = [clue for clue in self.clues if clue.points > 0], [clue for clue in self.clues if clue.points < 0]
        return spam[:top] + ham[-top:]


def explanation(store: Store, message: Message, users: Users, user: str) -> Explanation:
    model, counts = store.model, store.counts
    features, names = model.extractor.features(message), model.extractor.names(message)
    judge = model.judging(counts, features)
    owner = min(users.owners_of(user), key=lambda owner: judge(owner).score)  # an alias can reach several
    clues = []
    for whose, layer in {"": features, **({"own ": owned(features, owner)} if owner else {})}.items():
        slots = counts.find(layer.keys)
        columns = features.keys, model.points(counts, layer, slots), counts.held(slots, SPAM), counts.held(slots, HAM)
        for share, key, points, spam, ham in zip(layer.shares, *columns, strict=True):
            if (spam or ham) and (points or (share and not whose)):
                clues.append(Clue(points, spam, ham, whose + names[key][0], names[key][1]))
    judgement = decide(None, message, Knowledge(model, counts, users), store.settings, user).judgement
    return Explanation(judgement, owner, len(features.keys), sorted(clues, reverse=True))
