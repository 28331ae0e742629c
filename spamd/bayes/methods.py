"""What a lesson adds to the counts, and what the counts say about a message. docs/model.md has the formulas."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.counts import HAM, SPAM, Amounts, Counts
from spamd.bayes.features import WHOLE_SHARE, Features
from spamd.bayes.verdict import sigmoid

Reals = NDArray[np.floating]

FULL_WEIGHT = 1 << 16
UNIT = 1 << 10  # of a weighted count

# Chosen by replaying the four public sets forwards, backwards, and with 3% of the labels flipped.
_GAIN = 1.5
_STEP = 20
_SMOOTHING = 2
_MARGIN = 2.0
_DOUBT = 0.1  # with half of this and of the prior: 7% fewer ranking errors on clean labels, 3 times more on flipped
_BALANCE_PRIOR = FULL_WEIGHT


class Method(Protocol):
    weighted: bool
    unit: int

    def contribution(self, features: Features, weight: int) -> tuple[Amounts, int]:
        """What a lesson adds to each feature, and to its class's total."""

    def evidence(self, features: Features, amounts: Reals, totals: tuple[int, int], counts: Counts) -> Reals:
        """Each feature's term in the score."""

    def prior(self, counts: Counts) -> float: ...


class Weighted:
    weighted = True
    unit = UNIT

    def contribution(self, features: Features, weight: int) -> tuple[Amounts, int]:
        whole = FULL_WEIGHT * WHOLE_SHARE
        scaled = features.shares.astype(np.int64)
        scaled *= _STEP * UNIT * weight
        scaled += whole // 2
        scaled >>= whole.bit_length() - 1
        return scaled, weight

    def evidence(self, features: Features, amounts: Reals, totals: tuple[int, int], counts: Counts) -> Reals:
        spam_share = (totals[SPAM] + _BALANCE_PRIOR) / (totals[HAM] + totals[SPAM] + 2 * _BALANCE_PRIOR)
        ratios = amounts[:, SPAM] + _SMOOTHING * UNIT * spam_share
        ratios /= amounts[:, HAM] + _SMOOTHING * UNIT * (1 - spam_share)
        ratios *= (1 - spam_share) / spam_share
        terms: Reals = np.log(ratios.astype(np.float32))  # four times quicker, and good to seven digits
        terms *= features.shares
        terms *= _GAIN / WHOLE_SHARE
        return terms

    def prior(self, counts: Counts) -> float:
        return 0.0


class Textbook:
    """`set` counts a word once a message; `bag` counts every occurrence. Both pass over unknown words."""

    weighted = False
    unit = 1

    def __init__(self, *, bag: bool) -> None:
        self._bag = bag

    def contribution(self, features: Features, weight: int) -> tuple[Amounts, int]:
        amounts = features.shares.astype(np.int64) if self._bag else np.ones(len(features.keys), np.int64)
        return amounts, int(amounts.sum())

    def log_likelihoods(self, amounts: Reals, totals: tuple[int, int], counts: Counts) -> Reals:
        logs: Reals = np.log((amounts + 1) / (np.array(totals) + (max(1, counts.vocabulary) if self._bag else 2)))
        return logs

    def evidence(self, features: Features, amounts: Reals, totals: tuple[int, int], counts: Counts) -> Reals:
        logs = self.log_likelihoods(amounts, totals, counts)
        terms: Reals = (logs[:, SPAM] - logs[:, HAM]) * self.contribution(features, 0)[0] * amounts.any(axis=1)
        return terms

    def prior(self, counts: Counts) -> float:
        ham, spam = counts.lessons
        return math.log(spam / ham) if ham and spam else 0.0


METHODS: dict[str, Method] = {"weighted": Weighted(), "set": Textbook(bag=False), "bag": Textbook(bag=True)}


def surprise(score: float, label: int) -> int:
    """A lesson's weight: high when the model had it wrong, low again when it is so wrong that the label is suspect."""
    margin = max(-30.0, score if label == SPAM else -score)
    return round(FULL_WEIGHT * sigmoid(_MARGIN - margin) * sigmoid(margin - math.log(_DOUBT)))
