"""How much a lesson counts. docs/model.md has the formulas."""

import math
from typing import NamedTuple

from spamd.bayes.verdict import sigmoid

FULL_WEIGHT = 1 << 16
UNREVIEWED_WEIGHT = FULL_WEIGHT // 4

# Chosen by replaying public sets in several orders, and with 3% of the labels flipped.
_MARGIN = 1.0
_DOUBT = 0.1  # with half of this and of the prior: 7% fewer ranking errors on clean labels, 3 times more on flipped

# Chosen at the simulated site on spamassassin, enron1 and enron4.
_OWN_MARGIN = 0.0
_OWN_STEP = 70
_LEAST_OWN = 0.05  # nine lessons in ten fall below it, and so add no features for their owner


class Weights(NamedTuple):
    """For each group of fields, in the order of their numbers in fields.py."""

    general: int = 0
    markup: int = 0
    particular: int = 0
    sender: int = 0
    itself: int = 0


class Reweighing(NamedTuple):
    """A lesson's weights under a label go from `old` to `new`. None is absence."""

    label: int
    old: Weights | None
    new: Weights | None
    is_own: bool = False  # of an owner's features, which add nothing to the classes' totals


def site_weight(margin: float, *, is_rescue: bool) -> int:
    """`margin` is the score with the lesson left out, counted towards its label.

    A rescue is never doubted, so that where users disagree the site sides with the one who wants the mail.
    """
    return round(FULL_WEIGHT * (sigmoid(_MARGIN - margin) if is_rescue else _surprise(margin, _MARGIN)))


def own_weight(margin: float) -> int:
    surprise = _surprise(margin, _OWN_MARGIN)
    return round(FULL_WEIGHT * _OWN_STEP * surprise) if surprise >= _LEAST_OWN else 0


def _surprise(margin: float, wanted: float) -> float:
    """High when the model had it wrong, and low again when it is so wrong that the label is suspect."""
    return sigmoid(wanted - margin) * sigmoid(margin - math.log(_DOUBT))
