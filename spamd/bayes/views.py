"""Views: a message with only a part of its text for a body, so that padding and hiding do not help a sender.

A view has all the other fields, and shares of its own. It decides if it scores higher than the whole by its margin.
"""

from typing import NamedTuple

import cython

from spamd.bayes.arrays import ZERO_16, ZERO_REAL
from spamd.bayes.features import OWN_PART, Features, Text
from spamd.bayes.fields import FIELDS
from spamd.bayes.methods import Evidence
from spamd.bayes.sections import BODY
from spamd.bayes.shares import field_shares

Keys = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Short = cython.typedef(cython.ushort[::1])  # type: ignore[misc]
Places = cython.typedef(cython.uint[::1])  # type: ignore[misc]
Sums = cython.typedef(cython.double[::1])  # type: ignore[misc]

# Lengths in chunks, and margins in the raw score. Chosen on spamassassin, enron1 and enron4: the smallest margins
# that cost unpadded mail no more than 2% in ranking errors.
_OPENINGS = cython.declare(tuple, ((25, 0.9), (75, 0.8)))
_PASSAGE = cython.declare(cython.Py_ssize_t, 40)
_PASSAGE_MARGIN = cython.declare(cython.double, 1.5)
_UNSEEN_MARGIN = cython.declare(cython.double, 1.5)  # if it is the least part of the text; if it is all, it has none
# Short views of good mail score near zero. So that they lift nothing, a margin grows while its view is in doubt.
_SURE = cython.declare(cython.double, 0.5)
_GROWTH = cython.declare(cython.double, 3.0)

_IN_EVERY_VIEW = cython.declare(list, [False, *[field.section not in (BODY, "size") for field in FIELDS]])
# What a score is broken down into for the log. The last is for features that only corrections give weight to.
PARTS = ("headers", "subject", "body", "markup", "corrections")
_PART_OF_SECTION = {"headers": 0, "client": 0, "subject": 1, BODY: 2, "size": 2, "markup": 3, "tricks": 3}
_PART_OF_FIELD = cython.declare(bytes, bytes([0, *[_PART_OF_SECTION.get(field.section, 4) for field in FIELDS]]))
_FIELDS = cython.declare(cython.Py_ssize_t, len(_IN_EVERY_VIEW))


class View(NamedTuple):
    name: str
    score: float  # less its margin
    parts: list[float]  # of its score before that
    margin: float = 0.0
    text: Text | None = None
    first: int = 0  # its chunks in that text
    end: int = 0


WHOLE = "whole"


def deciding_view(features: Features, site: Evidence, own: Evidence | None = None) -> View:
    """Its score is the message's final one. `own` is the evidence of an owner's features."""
    if not features.texts or len(features.texts[0].runs) == 1:  # a textbook method has no views
        return View(WHOLE, site.score + (own.score if own else 0.0), [])
    return Views(features, site, own).deciding()


@cython.cclass
class Views:
    """Those of one message."""

    _features: Features
    _keys = cython.declare(Keys)  # and unseen keys
    _ratios = cython.declare(Sums)
    _members = cython.declare(Places)
    _chunks = cython.declare(Short)
    _taken = cython.declare(Short)  # for each key, the last view that had it
    _count: cython.ushort  # of views so far
    # For each field, its size and its sum of ratios: first in the view at hand, then of what is in every view.
    _tallies = cython.declare(Sums)
    _shares: list[float]  # by field, in the view at hand
    _rest: cython.double  # what the features that stand apart add
    _best: View
    _best_score: cython.double

    @cython.locals(shares=Short, owners=Sums, field=cython.Py_ssize_t, rest=cython.double)
    def __init__(self, features: Features, site: Evidence, own: Evidence | None) -> None:
        self._features, self._keys = features, features.keys + features.unseen
        self._members, self._chunks = features.members, features.chunks
        self._ratios = site.ratios[:] if own else site.ratios
        self._best_score = site.score + (own.score if own else 0.0)
        self._taken, self._count, self._tallies = ZERO_16 * len(self._keys), 0, ZERO_REAL * (4 * _FIELDS)
        keys, ratios, tallies, shares = self._keys, self._ratios, self._tallies, features.shares
        if own:
            owners = own.ratios
            part: float = 1 / OWN_PART
            for at in range(len(ratios)):
                ratios[at] += part * owners[at]
        for at in range(len(shares)):
            field = keys[at] >> 56
            tallies[2 * field] = shares[at]
            tallies[2 * (_FIELDS + field)] += 1
            tallies[2 * (_FIELDS + field) + 1] += ratios[at]
        parts, rest = [0.0] * len(PARTS), self._best_score
        for field in range(_FIELDS):
            term: float = tallies[2 * field] * tallies[2 * (_FIELDS + field) + 1]
            parts[_PART_OF_FIELD[field]] += term
            rest -= term
            if not _IN_EVERY_VIEW[field]:
                tallies[2 * (_FIELDS + field)] = tallies[2 * (_FIELDS + field) + 1] = 0
        parts[-1] = rest
        self._rest, self._best = rest, View(WHOLE, self._best_score, parts)

    @cython.locals(length=cython.Py_ssize_t, seen=cython.Py_ssize_t, end=cython.Py_ssize_t, margin=cython.double)
    def deciding(self) -> View:
        seen = self._features.texts[0].length
        for text in self._features.texts:
            length, least = text.length, 0.0
            if text.name != BODY and length:
                least = _UNSEEN_MARGIN * seen / (seen + length)
                self._try(text.name, text, 0, length, least)
            for end, margin in _OPENINGS:
                if end < length:
                    self._try("opening", text, 0, end, max(least, margin))
            if length > _PASSAGE:
                first = self._worst_passage(text.runs[0], text.runs[-1], length)
                self._try("passage", text, first, first + _PASSAGE, max(least, _PASSAGE_MARGIN))
        return self._best

    def shares_in(self, view: View) -> list[float]:
        """Of each key, and then of each unseen key."""
        if not view.text:
            return [*self._features.shares, *[0] * len(self._features.unseen)]
        self._score(view.text.runs, view.first, view.end)
        fields = [key >> 56 for key in self._keys]
        return [
            self._shares[fields[at]] if _IN_EVERY_VIEW[fields[at]] or self._taken[at] == self._count else 0
            for at in range(len(fields))
        ]

    @cython.cfunc
    def _try(self, name: str, text: Text, first: cython.int, end: cython.int, margin: cython.double) -> None:
        score = self._score(text.runs, first, end)
        margin *= 1 + _GROWTH * max(0.0, _SURE + margin - score)
        if score - margin > self._best_score:
            self._best_score = score - margin
            parts = [0.0] * (len(PARTS) - 1) + [self._rest]
            for at in range(_FIELDS):
                parts[_PART_OF_FIELD[at]] += self._shares[at] * self._tallies[2 * at + 1]
            self._best = View(name if text.name == BODY else text.name, score - margin, parts, margin, text, first, end)

    @cython.cfunc
    @cython.locals(field=cython.Py_ssize_t, share=cython.double, stop=cython.Py_ssize_t, member=cython.Py_ssize_t)
    def _score(self, runs: list[int], first: cython.int, end: cython.int) -> cython.double:
        """With those chunks of a text for a body."""
        members, keys, ratios = self._members, self._keys, self._ratios
        taken, tallies, count = self._taken, self._tallies, self._count + 1
        for at in range(2 * _FIELDS):
            tallies[at] = tallies[2 * _FIELDS + at]
        for run in range(len(runs) - 1):
            stop = runs[run + 1]
            for at in range(self._first_from(first, runs[run], stop), self._first_from(end, runs[run], stop)):
                member = members[at]
                if taken[member] != count:
                    taken[member], field = count, keys[member] >> 56
                    tallies[2 * field] += 1
                    tallies[2 * field + 1] += ratios[member]
        self._count, self._shares = count, field_shares([tallies[2 * at] for at in range(_FIELDS)])
        score = self._rest
        for at in range(_FIELDS):
            share = self._shares[at]
            score += share * tallies[2 * at + 1]
        return score

    @cython.cfunc
    def _first_from(self, chunk: cython.int, start: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Where in one field's run that chunk's features begin."""
        while start < stop:
            middle = (start + stop) // 2
            start, stop = (middle + 1, stop) if self._chunks[middle] < chunk else (start, middle)
        return start

    @cython.cfunc
    @cython.locals(sums=Sums, best=cython.Py_ssize_t)
    def _worst_passage(
        self, start: cython.Py_ssize_t, stop: cython.Py_ssize_t, length: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        """Where the passage begins whose features are most like spam."""
        members, chunks, ratios = self._members, self._chunks, self._ratios
        sums = ZERO_REAL * (length + 1)  # of all before each chunk
        for at in range(start, stop):
            sums[chunks[at] + 1] += ratios[members[at]]
        for at in range(length):
            sums[at + 1] += sums[at]
        best = 0
        for at in range(length + 1 - _PASSAGE):
            if sums[at + _PASSAGE] - sums[at] > sums[best + _PASSAGE] - sums[best]:
                best = at
        return best
