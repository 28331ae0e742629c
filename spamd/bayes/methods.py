"""What a lesson adds to the counts, and what the counts say about a message. docs/model.md has the formulas."""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import cython
from cython.cimports.libc.math import log, sqrt

from spamd.bayes.arrays import ZERO_16, ZERO_REAL, ZERO_SIGNED, Integers, Reals
from spamd.bayes.counts import HAM, SPAM, Counts
from spamd.bayes.features import Features
from spamd.bayes.fields import FIELDS, GROUPS, TEXTBOOK_FIELDS, Field
from spamd.bayes.shares import WHOLE_SHARE, field_shares
from spamd.bayes.verdict import Curve, Verdict
from spamd.bayes.weights import FULL_WEIGHT, Reweighing, Weights

Keys = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Shares = cython.typedef(cython.ushort[::1])  # type: ignore[misc]
Amounts = cython.typedef(cython.uint[::1])  # type: ignore[misc]
Changes = cython.typedef(cython.longlong[::1])  # type: ignore[misc]
Terms = cython.typedef(cython.double[::1])  # type: ignore[misc]

_UNIT = 1 << 10  # of a weighted count

# Chosen on spamassassin, enron1 and enron4, in their own order and shuffled.
_GAIN = 2.2
_STEP = 20
_SMOOTHING = 2
_BALANCE_PRIOR = FULL_WEIGHT // 20

_TRICK = cython.declare(cython.ulonglong, [field.section for field in FIELDS].index("tricks") + 1)
_WHOLE = cython.declare(cython.ushort, WHOLE_SHARE)
_ABSENT = Weights()


class Evidence(NamedTuple):
    score: float  # of the whole message
    ratios: Reals  # what each key says for a share of 1, and then each unseen key


class Method(ABC):
    fields: Sequence[Field]
    word_fields: dict[str, str]  # where a word can stand, and the name of the field that it is then in
    unit: int  # the amount that is shown as 1
    heeds_weights: bool  # or else every lesson counts alike: there is no review, calibration or owner

    @abstractmethod
    def share_out(self, occurrences: Integers, sizes: list[int]) -> Integers: ...

    @abstractmethod
    def change(self, features: Features, old: Weights | None, new: Weights | None) -> tuple[Integers, int]:
        """What a lesson that goes from one weight to another adds to each feature, and to its class's total."""

    @abstractmethod
    def ratios(self, counts: Counts, keys: Integers, ham: Integers, spam: Integers, totals: Sequence[int]) -> Reals:
        """What each feature adds to the score for a share of 1, from its amounts and the classes' totals."""

    @abstractmethod
    def prior(self, counts: Counts) -> float: ...

    @abstractmethod
    def curve(self, counts: Counts) -> Curve:
        """From the score to log-odds."""

    @abstractmethod
    def is_mistake(self, verdict: Verdict, label: int) -> bool | None:
        """None if it makes no difference to the lesson."""

    @cython.locals(amounts=Amounts, changes=Changes, shares=Shares, ratios=Terms)
    def evidence(
        self, counts: Counts, features: Features, slots: Integers, supposing: Sequence[Reweighing] = ()
    ) -> Evidence:
        """As it would be after those changes to this message's own lessons."""
        classes, totals = [counts.amounts(slots, HAM), counts.amounts(slots, SPAM)], list(counts.totals)
        for label, old, new, is_own in supposing:
            if old != new:
                amounts = classes[label]
                changes, total = self.change(features, old, new)
                # Never below zero: the counts may have drifted, which taking the lesson out will then show.
                totals[label] = max(0, totals[label] + (0 if is_own else total))
                for at in range(len(amounts)):
                    amounts[at] = max(0, amounts[at] + changes[at])
        ratios = found = self.ratios(counts, features.keys, classes[HAM], classes[SPAM], totals)
        shares, score = features.shares, 0.0
        for at in range(len(shares)):
            score += (shares[at] or _WHOLE) * ratios[at]
        if features.unseen:
            slots = counts.find(features.unseen)
            found = found + self.ratios(
                counts, features.unseen, counts.amounts(slots, HAM), counts.amounts(slots, SPAM), totals
            )
        return Evidence(self.prior(counts) + score, found)


class Weighted(Method):
    """A lesson counts for as much as it surprised the model."""

    fields = FIELDS
    word_fields = {"body": "body word", "subject": "subject word"}  # noqa: RUF012
    unit = _UNIT
    heeds_weights = True

    @cython.locals(shares=Shares, size=cython.Py_ssize_t, share=cython.ushort)
    def share_out(self, occurrences: Integers, sizes: list[int]) -> Integers:
        found, of_fields = ZERO_16 * len(occurrences), field_shares([0, *sizes])
        shares, start = found, 0
        for number, size in enumerate(sizes, 1):
            share = int(of_fields[number] + 0.5)
            for at in range(start, start + size):
                shares[at] = share
            start += size
        return found

    @cython.locals(keys=Keys, shares=Shares, changes=Changes, before=cython.longlong, after=cython.longlong)
    @cython.locals(field=cython.ulonglong, share=cython.longlong)
    def change(self, features: Features, old: Weights | None, new: Weights | None) -> tuple[Integers, int]:
        found = ZERO_SIGNED * len(features.shares)
        keys, shares, changes = features.keys, features.shares, found
        old, new, field, before, after = old or _ABSENT, new or _ABSENT, 0, 0, 0
        for at in range(len(shares)):
            if keys[at] >> 56 != field:
                field = keys[at] >> 56
                before, after = _STEP * _UNIT * old[GROUPS[field]], _STEP * _UNIT * new[GROUPS[field]]
            share = shares[at] or _WHOLE
            changes[at] = _rounded(share * after) - _rounded(share * before)
        return found, new.general - old.general

    @cython.locals(keys=Keys, ham=Amounts, spam=Amounts, ratios=Terms)
    def ratios(self, counts: Counts, keys: Integers, ham: Integers, spam: Integers, totals: Sequence[int]) -> Reals:
        """By the counts' roots, so that one lesson says much and a hundred not much more: 10% fewer ranking errors."""
        spam_part: float = (totals[SPAM] + _BALANCE_PRIOR) / (totals[HAM] + totals[SPAM] + 2 * _BALANCE_PRIOR)
        per_spam: float = 1 / spam_part / _UNIT
        per_ham: float = 1 / (1 - spam_part) / _UNIT
        smoothing: float = _SMOOTHING
        gain: float = _GAIN / WHOLE_SHARE
        ratios = found = ZERO_REAL * len(ham)
        for at in range(len(ratios)):
            if ham[at] or spam[at]:
                ratio = gain * log((sqrt(spam[at] * per_spam) + smoothing) / (sqrt(ham[at] * per_ham) + smoothing))
                # A trick cannot help its sender, however much good mail uses it.
                ratios[at] = 0 if ratio < 0 and keys[at] >> 56 & 0x7F == _TRICK else ratio
        return found

    def prior(self, counts: Counts) -> float:
        return 0.0

    def curve(self, counts: Counts) -> Curve:
        return counts.calibration

    def is_mistake(self, verdict: Verdict, label: int) -> bool | None:
        return None if verdict == "untrained" else verdict != ("spam" if label == SPAM else "ham")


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
    heeds_weights = False

    def __init__(self, *, bag: bool) -> None:
        self._bag = bag

    def share_out(self, occurrences: Integers, sizes: list[int]) -> Integers:
        return occurrences if self._bag else array("H", [1]) * len(occurrences)

    def change(self, features: Features, old: Weights | None, new: Weights | None) -> tuple[Integers, int]:
        sign = (new is not None) - (old is not None)
        return array("q", [sign * share for share in features.shares]), sign * sum(features.shares)

    def denominator(self, counts: Counts, total: int) -> int:
        """A word's likelihood in a class is its count plus one, over this."""
        return total + (max(1, counts.vocabulary) if self._bag else 2)

    @cython.locals(ham=Amounts, spam=Amounts, ratios=Terms)
    def ratios(self, counts: Counts, keys: Integers, ham: Integers, spam: Integers, totals: Sequence[int]) -> Reals:
        all_ham: float = self.denominator(counts, totals[HAM])
        all_spam: float = self.denominator(counts, totals[SPAM])
        ratios = found = ZERO_REAL * len(ham)
        for at in range(len(ratios)):
            if ham[at] or spam[at]:
                ratios[at] = log((spam[at] + 1) / all_spam) - log((ham[at] + 1) / all_ham)
        return found

    def prior(self, counts: Counts) -> float:
        ham, spam = counts.lessons
        return math.log(spam / ham) if ham and spam else 0.0

    def curve(self, counts: Counts) -> Curve:
        return 1.0, 0.0

    def is_mistake(self, verdict: Verdict, label: int) -> bool | None:
        return None


METHODS: dict[str, Method] = {"weighted": Weighted(), "set": Textbook(bag=False), "bag": Textbook(bag=True)}
