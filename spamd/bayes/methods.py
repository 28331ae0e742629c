"""What a lesson adds to the counts, and what the counts say about a message. docs/model.md has the formulas."""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import cython
from cython.cimports.libc.math import log, pow

from spamd.bayes.arrays import ZERO_16, ZERO_REAL, ZERO_SIGNED, Integers, Reals
from spamd.bayes.counts import HAM, SPAM, Counts
from spamd.bayes.features import Features
from spamd.bayes.fields import FIELDS, TEXTBOOK_FIELDS, Field
from spamd.bayes.verdict import Curve, Verdict, sigmoid

Shares = cython.typedef(cython.ushort[::1])  # type: ignore[misc]
Amounts = cython.typedef(cython.uint[::1])  # type: ignore[misc]
Changes = cython.typedef(cython.longlong[::1])  # type: ignore[misc]
Terms = cython.typedef(cython.double[::1])  # type: ignore[misc]

FULL_WEIGHT = 1 << 16  # of a lesson
UNREVIEWED_WEIGHT = FULL_WEIGHT // 4
WHOLE_SHARE = 1 << 15
_UNIT = 1 << 10  # of a weighted count

# Chosen by replaying the four public sets forwards, backwards, and with 3% of the labels flipped.
_DAMPING, _FALL = 40, -0.35
_GAIN = 1.5
_STEP = 20
_SMOOTHING = 2
_MARGIN = 2.0
_DOUBT = 0.1  # with half of this and of the prior: 7% fewer ranking errors on clean labels, 3 times more on flipped
_BALANCE_PRIOR = FULL_WEIGHT


class Reweighing(NamedTuple):
    """A lesson's weight under a label goes from `old` to `new`. None is absence."""

    label: int
    old: int | None
    new: int | None


class Method(ABC):
    fields: Sequence[Field]
    word_fields: dict[str, str]  # where a word can stand, and the name of the field that it is then in
    unit: int  # the amount that is shown as 1

    @abstractmethod
    def share_out(self, occurrences: Integers, sizes: list[int]) -> Integers: ...

    @abstractmethod
    def change(self, features: Features, old: int | None, new: int | None) -> tuple[Integers, int]:
        """What a lesson that goes from one weight to another adds to each feature, and to its class's total."""

    @abstractmethod
    def terms(self, counts: Counts, features: Features, ham: Integers, spam: Integers, totals: Sequence[int]) -> Reals:
        """Each feature's term in the score, from its amounts and the classes' totals."""

    @abstractmethod
    def prior(self, counts: Counts) -> float: ...

    @abstractmethod
    def curve(self, counts: Counts) -> Curve:
        """From the score to log-odds."""

    @abstractmethod
    def calibrated(self, present: Curve, ham: list[float], spam: list[float]) -> Curve:
        """The curve to keep, given the scores of lessons that were left out."""

    @abstractmethod
    def weigh(
        self, counts: Counts, features: Features, slots: Integers, label: int, present: int
    ) -> tuple[int, float | None]:
        """The weight of a lesson that now counts with `present`, and the score that it follows from, if any."""

    @abstractmethod
    def is_mistake(self, verdict: Verdict, label: int) -> bool | None:
        """None if it makes no difference to the lesson."""

    @abstractmethod
    def reviews(self, wanted: int) -> int:
        """How many of so many lessons would gain from being weighed again."""

    @cython.locals(amounts=Amounts, changes=Changes)
    def evidence(
        self, counts: Counts, features: Features, slots: Integers, supposing: Reweighing | None = None
    ) -> Reals:
        """Each feature's term in the score; as it would be after a change to this message's own lesson, if given."""
        classes, totals = [counts.amounts(slots, HAM), counts.amounts(slots, SPAM)], list(counts.totals)
        if supposing and supposing.old != supposing.new:
            amounts = classes[supposing.label]
            changes, total = self.change(features, supposing.old, supposing.new)
            # Never below zero: the counts may have drifted, which taking the lesson out will then show.
            totals[supposing.label] = max(0, totals[supposing.label] + total)
            for at in range(len(amounts)):
                amounts[at] = max(0, amounts[at] + changes[at])
        return self.terms(counts, features, classes[HAM], classes[SPAM], totals)

    @cython.locals(terms=Terms)
    def score(self, counts: Counts, features: Features, slots: Integers, supposing: Reweighing | None = None) -> float:
        terms, score = self.evidence(counts, features, slots, supposing), 0.0
        for at in range(len(terms)):
            score += terms[at]
        return self.prior(counts) + score


class Weighted(Method):
    """A lesson counts for as much as it surprised the model."""

    fields = FIELDS
    word_fields = {"body": "body word", "subject": "subject word"}  # noqa: RUF012
    unit = _UNIT

    @cython.locals(shares=Shares, size=cython.Py_ssize_t, share=cython.ushort, squares=cython.double)
    def share_out(self, occurrences: Integers, sizes: list[int]) -> Integers:
        """A feature's share falls with the size of its field. The squares of all shares add up to a whole."""
        squares = 0.0
        for size in sizes:
            squares += size * _unscaled(size) * _unscaled(size)
        found = ZERO_16 * len(occurrences)
        shares, start = found, 0
        for size in filter(None, sizes):
            share = round(WHOLE_SHARE * _unscaled(size) / math.sqrt(squares))
            for at in range(start, start + size):
                shares[at] = share
            start += size
        return found

    @cython.locals(shares=Shares, changes=Changes, before=cython.longlong, after=cython.longlong)
    def change(self, features: Features, old: int | None, new: int | None) -> tuple[Integers, int]:
        found = ZERO_SIGNED * len(features.shares)
        shares, changes = features.shares, found
        before, after = _STEP * _UNIT * (old or 0), _STEP * _UNIT * (new or 0)
        for at in range(len(shares)):
            changes[at] = _rounded(shares[at] * after) - _rounded(shares[at] * before)
        return found, (new or 0) - (old or 0)

    @cython.locals(ham=Amounts, spam=Amounts, shares=Shares, terms=Terms)
    def terms(self, counts: Counts, features: Features, ham: Integers, spam: Integers, totals: Sequence[int]) -> Reals:
        spam_part: float = (totals[SPAM] + _BALANCE_PRIOR) / (totals[HAM] + totals[SPAM] + 2 * _BALANCE_PRIOR)
        per_spam, per_ham = 1 / spam_part, 1 / (1 - spam_part)
        smoothing: float = _SMOOTHING * _UNIT
        gain: float = _GAIN / WHOLE_SHARE
        found = ZERO_REAL * len(ham)
        shares, terms = features.shares, found
        for at in range(len(terms)):
            terms[at] = gain * shares[at] * log((spam[at] * per_spam + smoothing) / (ham[at] * per_ham + smoothing))
        return found

    def prior(self, counts: Counts) -> float:
        return 0.0

    def curve(self, counts: Counts) -> Curve:
        return counts.calibration

    def calibrated(self, present: Curve, ham: list[float], spam: list[float]) -> Curve:
        from spamd.bayes.calibration import fit  # only now, so that judging mail never waits for numpy

        return fit(ham, spam)

    def weigh(
        self, counts: Counts, features: Features, slots: Integers, label: int, present: int
    ) -> tuple[int, float | None]:
        """High when the model had it wrong, and low again when it is so wrong that the label is suspect."""
        score = self.score(counts, features, slots, Reweighing(label, present, 0))
        margin = max(-30.0, score if label == SPAM else -score)
        return round(FULL_WEIGHT * sigmoid(_MARGIN - margin) * sigmoid(margin - math.log(_DOUBT))), score

    def is_mistake(self, verdict: Verdict, label: int) -> bool | None:
        return None if verdict == "untrained" else verdict != ("spam" if label == SPAM else "ham")

    def reviews(self, wanted: int) -> int:
        return wanted


@cython.cfunc
def _unscaled(size: float) -> float:
    return float(pow(size + _DAMPING, _FALL))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _rounded(product: cython.longlong) -> cython.longlong:
    """Divided by FULL_WEIGHT * WHOLE_SHARE."""
    return product + (1 << 30) >> 31


class Textbook(Method):
    """`set` counts a word once a message; `bag` counts every occurrence. Both pass over unknown words."""

    fields = TEXTBOOK_FIELDS
    word_fields = {"anywhere": "body word"}  # noqa: RUF012
    unit = 1

    def __init__(self, *, bag: bool) -> None:
        self._bag = bag

    def share_out(self, occurrences: Integers, sizes: list[int]) -> Integers:
        return occurrences if self._bag else array("H", [1]) * len(occurrences)

    def change(self, features: Features, old: int | None, new: int | None) -> tuple[Integers, int]:
        sign = (new is not None) - (old is not None)
        return array("q", [sign * share for share in features.shares]), sign * sum(features.shares)

    def denominator(self, counts: Counts, total: int) -> int:
        """A word's likelihood in a class is its count plus one, over this."""
        return total + (max(1, counts.vocabulary) if self._bag else 2)

    @cython.locals(ham=Amounts, spam=Amounts, shares=Shares, terms=Terms)
    def terms(self, counts: Counts, features: Features, ham: Integers, spam: Integers, totals: Sequence[int]) -> Reals:
        all_ham: float = self.denominator(counts, totals[HAM])
        all_spam: float = self.denominator(counts, totals[SPAM])
        found = ZERO_REAL * len(ham)
        shares, terms = features.shares, found
        for at in range(len(terms)):
            if ham[at] or spam[at]:
                terms[at] = shares[at] * (log((spam[at] + 1) / all_spam) - log((ham[at] + 1) / all_ham))
        return found

    def prior(self, counts: Counts) -> float:
        ham, spam = counts.lessons
        return math.log(spam / ham) if ham and spam else 0.0

    def curve(self, counts: Counts) -> Curve:
        return 1.0, 0.0

    def calibrated(self, present: Curve, ham: list[float], spam: list[float]) -> Curve:
        return present

    def weigh(
        self, counts: Counts, features: Features, slots: Integers, label: int, present: int
    ) -> tuple[int, float | None]:
        return UNREVIEWED_WEIGHT, None  # in case the site changes to a method that heeds it

    def is_mistake(self, verdict: Verdict, label: int) -> bool | None:
        return None

    def reviews(self, wanted: int) -> int:
        return 0


METHODS: dict[str, Method] = {"weighted": Weighted(), "set": Textbook(bag=False), "bag": Textbook(bag=True)}
