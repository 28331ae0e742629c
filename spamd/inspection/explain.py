"""Why a message gets its verdict. The counts hold only hashes, so the features' text comes from the message."""

from typing import NamedTuple

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import OWN_PART, owned
from spamd.bayes.folding import FILLER
from spamd.bayes.sections import BODY, sections_of
from spamd.bayes.shares import WHOLE_SHARE
from spamd.bayes.verdict import Judgement
from spamd.bayes.views import View, Views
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
    view: View  # the one that decided, whose clues these are
    margin: float  # in points, which its score has been lowered by
    whole: float  # the score of the whole message
    quoted: str  # the text of the view

    def strongest(self, top: int) -> list[Clue]:
        """So many of each side."""
        spam, ham = [clue for clue in self.clues if clue.points > 0], [clue for clue in self.clues if clue.points < 0]
        return spam[:top] + ham[-top:]


def explanation(store: Store, message: Message, users: Users, user: str) -> Explanation:
    model, counts = store.model, store.counts
    features, names = model.extractor.features(message), model.extractor.names(message)
    judge = model.judging(counts, features)
    owner = min(users.owners_of(user), key=lambda owner: judge(owner).score)  # an alias can reach several
    layers = {"": features} | ({"own ": owned(features, owner)} if owner and model.method.heeds_weights else {})
    evidence = {whose: model.evidence(counts, layer) for whose, layer in layers.items()}
    views = Views(features, evidence[""], evidence.get("own "))
    view, slope = views.deciding(), model.method.curve(counts)[0]
    shares = views.shares_in(view)
    clues = []
    for whose, layer in layers.items():
        slots = counts.find(layer.keys + layer.unseen)
        columns = evidence[whose].ratios, counts.held(slots, SPAM), counts.held(slots, HAM)
        for at, (key, ratio, spam, ham) in enumerate(zip(features.keys + features.unseen, *columns, strict=True)):
            is_apart = at < len(features.keys) and not features.shares[at]
            share = WHOLE_SHARE if is_apart else shares[at] / (OWN_PART if whose else 1)
            if (spam or ham) and share and (ratio or not (whose or is_apart)):
                clues.append(Clue(slope * share * ratio, spam, ham, whose + names[key][0], names[key][1]))
    judgement = decide(None, message, Knowledge(model, counts, users), store.settings, user).judgement
    whole = judgement.score + slope * (sum(each.score for each in evidence.values()) - view.score)
    count, clues = sum(share > 0 for share in shares), sorted(clues, reverse=True)
    return Explanation(judgement, owner, count, clues, view, slope * view.margin, whole, _quoted(message, view))


def _quoted(message: Message, view: View) -> str:
    if not view.text:
        return ""
    sections = sections_of(message)
    text = dict(sections.unseen, **{BODY: sections.body[0][1]})[view.text.name]
    return " ".join(text.split()[view.first : view.end]).replace(FILLER, "")
