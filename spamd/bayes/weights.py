"""How much a lesson counts. docs/model.md has the formulas."""

import math
from typing import NamedTuple

from spamd.bayes.verdict import sigmoid

FULL_WEIGHT = 1 << 16
UNREVIEWED_WEIGHT = FULL_WEIGHT // 4

# Chosen by replaying spamassassin, enron1 and enron4, as they are and with 3% of the labels flipped.
_MARGIN = 0.4
# No one doubt serves both: at 0.05 flipped labels double the ranking errors, and at 0.1 clean ones have a tenth more.
FIRST_DOUBT, _LEAST_DOUBT, _MOST_DOUBT = 0.1, 0.04, 0.3
_FAR = 1.0  # on the wrong side, in the raw score
_DOUBT_FOR_FAR = 8
_ASSUMED_RIGHT = 100  # lessons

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


def doubt_from(margins: list[float]) -> float:
    """The more lessons the others contradict, the more of this site's labels are wrong."""
    far = sum(margin < -_FAR for margin in margins) / (len(margins) + _ASSUMED_RIGHT)
    return min(_MOST_DOUBT, _LEAST_DOUBT + _DOUBT_FOR_FAR * far)


def site_weight(margin: float, doubt: float, *, is_rescue: bool) -> int:
    """`margin` is the score with the lesson left out, counted towards its label.

    A rescue is never doubted, so that where users disagree the site sides with the one who wants the mail.
    """
    return round(FULL_WEIGHT * (sigmoid(_MARGIN - margin) if is_rescue else _surprise(margin, _MARGIN, doubt)))


def own_weight(margin: float, doubt: float) -> int:
    surprise = _surprise(margin, _OWN_MARGIN, doubt)
    return round(FULL_WEIGHT * _OWN_STEP * surprise) if surprise >= _LEAST_OWN else 0


def _surprise(margin: float, wanted: float, doubt: float) -> float:
    """High when the model had it wrong, and low again when it is so wrong that the label is suspect."""
    return sigmoid(wanted - margin) * sigmoid(margin - math.log(doubt)) ** 2  # since the score takes the counts' roots
