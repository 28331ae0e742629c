"""Gives the copies of one message their weights. Each copy is one owner's lesson, and all are left out together."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from spamd.bayes.arrays import Integers
from spamd.bayes.counts import HAM, SPAM, Counts
from spamd.bayes.features import Features, owned
from spamd.bayes.methods import Evidence
from spamd.bayes.model import Model
from spamd.bayes.views import deciding_view
from spamd.bayes.weights import (
    FIRST_DOUBT,
    FULL_WEIGHT,
    UNREVIEWED_WEIGHT,
    Reweighing,
    Weights,
    own_weight,
    site_weight,
)
from spamd.ledger.lesson import Lesson
from spamd.mail.message import Message
from spamd.users import SITE

# How far past the threshold a correction puts its message, in log-odds. Near copies score lower than it does.
_CLEARANCE = 3.0
# For its owner it goes further, by so many times the site's error: mail that shares a third of it then follows.
_OVERSHOOT = 2.0
_SHORT_OF_IT = 0.5  # log-odds
_LEAST = FULL_WEIGHT // 4096
_MOST_EXTRA, _MOST_OWN_EXTRA, _MOST_FOR_SENDER = 40 * FULL_WEIGHT, 2000 * FULL_WEIGHT, 400 * FULL_WEIGHT
_AMONG_MANY = ("bulk", "settled")  # the other kinds are taught alone
# One good message says little about its markup, which all mail from the same tools has too.
_MARKUP_TAUGHT_ALONE = 0.01
_DOUBT_IN_ONE_USER = 0.3  # at 0.04, one who junked 200 good messages had the others' tagged nearly three times as often
_NEGLIGIBLE = FULL_WEIGHT // 200


def site_weights(lesson: Lesson) -> Weights:
    extra = 0 if lesson.owner else lesson.extra
    particular = min(extra, _MOST_EXTRA)
    return Weights(lesson.weight, lesson.weight - lesson.spared, lesson.weight + particular, 0, extra - particular)


def own_weights(lesson: Lesson) -> Weights | None:
    """None if it adds no features for its owner."""
    # A short text has only so much to give. Past that, the weight goes to this one message.
    itself = max(0, lesson.extra - _MOST_OWN_EXTRA // 2) // 10
    weights = Weights(lesson.own, 0, lesson.own + lesson.extra, lesson.sender, itself)
    return weights if lesson.owner and any(weights) else None


def towards(lesson: Lesson, score: float) -> float:
    return score if lesson.label == SPAM else -score


class Weighing:
    """It changes no count, and is void once one has changed."""

    def __init__(
        self,
        model: Model,
        counts: Counts,
        found: tuple[Features, Integers],
        counted: Sequence[Lesson],
        text: bytes,
        doubt: float,
    ):
        """`counted` are the copies as they stand in the counts."""
        self._model, self._counts, self._found, self._text = model, counts, found, text
        self._doubt = doubt or FIRST_DOUBT
        self._counted = {lesson.owner: lesson for lesson in counted}
        self._own: dict[str, tuple[Features, Integers, Evidence]] = {}

    @cached_property
    def _site(self) -> Evidence:
        return self._site_with([])

    def _site_with(self, copies: Sequence[Lesson]) -> Evidence:
        changes = []
        for lessons, is_new in ((self._counted.values(), False), (copies, True)):
            for lesson in lessons:
                if lesson.label is not None and any(weights := site_weights(lesson)):
                    changes.append(Reweighing(lesson.label, *((None, weights) if is_new else (weights, None))))
        return self._model.method.evidence(self._counts, *self._found, changes)

    def _own_with(self, owner: str, features: Features, slots: Integers, copy: Lesson | None) -> Evidence:
        changes = []
        if (old := self._counted.get(owner)) and old.label is not None:
            changes.append(Reweighing(old.label, own_weights(old), None, is_own=True))
        if copy and copy.label is not None:
            changes.append(Reweighing(copy.label, None, own_weights(copy), is_own=True))
        return self._model.method.evidence(self._counts, features, slots, changes)

    def _of_owner(self, owner: str) -> Evidence | None:
        if owner and owner not in self._own:
            features = owned(self._found[0], owner)
            slots = self._counts.find(features.keys)
            self._own[owner] = features, slots, self._own_with(owner, features, slots, None)
        return self._own[owner][2] if owner else None

    def _final(self, site: Evidence, own: Evidence | None = None) -> float:
        return deciding_view(self._found[0], site, own).score

    def score(self, owner: str) -> float:
        """The final one of the message for that owner, with its copies left out."""
        return self._final(self._site, self._of_owner(owner))

    def weighed(self, copies: Sequence[Lesson], owners: Collection[str]) -> list[Lesson]:
        """All with their part in the site's weight. Those of `owners` also get their score and their own weights."""
        if not self._model.method.heeds_weights:  # but the site may change to a method that does
            return [each._replace(weight=UNREVIEWED_WEIGHT) if each.owner in owners else each for each in copies]
        copies = self._with_site_weights(copies)
        return [self._with_own_weights(each, copies) if each.owner in owners else each for each in copies]

    def _with_site_weights(self, copies: Sequence[Lesson]) -> list[Lesson]:
        """The site learns a message once. Its owners vote on the label, unless the site has a lesson of its own."""
        voters = [each for each in copies if not each.owner] or copies
        weights = {}
        for label in {each.label for each in voters}:
            side = [each for each in voters if each.label == label]
            first = min(side, key=lambda each: (each.kind == "settled", each.owner))
            is_rescue = label == HAM and first.kind == "correction"
            is_one_users = label == SPAM and len(side) == 1 and bool(first.owner)
            doubt = max(self._doubt, _DOUBT_IN_ONE_USER) if is_one_users and first.is_overruling else self._doubt
            # By the whole message, which is what it teaches. By its final score, ranking errors rose by a tenth.
            weight = (
                site_weight(towards(first, self._site.score), doubt, is_rescue=is_rescue) * len(side) // len(voters)
            )
            weight = first.weight if abs(weight - first.weight) < _NEGLIGIBLE else weight
            if is_one_users and (first.is_overruling or first.fate == "tagged"):
                weight = self._on_one_users_word(first, weight)
            weights[first.owner] = weight
        found = []
        for each in copies:
            weight = weights.get(each.owner, 0)
            spared = 0 if each.label == SPAM or each.kind in _AMONG_MANY else round(weight * (1 - _MARKUP_TAUGHT_ALONE))
            is_same = weight == each.weight and spared == each.spared
            found.append(each if is_same else each._replace(weight=weight, spared=spared))
        return found

    def _on_one_users_word(self, spam: Lesson, weight: int) -> int:
        """A newsletter may be only unwanted. One user can bring it near the site's threshold, but not past it."""
        if not weight or self._clearance(spam, self.score(SITE)) >= 0 or not _is_subscription(self._text):
            return weight

        def is_too_much(tried: int) -> bool:
            score = self._final(self._site_with([spam._replace(weight=tried, spared=0)]))
            return self._clearance(spam, score) > -_SHORT_OF_IT

        return _least(weight, is_too_much) * 4 // 5 if is_too_much(weight) else weight

    def _with_own_weights(self, lesson: Lesson, copies: Sequence[Lesson]) -> Lesson:
        owner, score = lesson.owner, self.score(lesson.owner)
        own = own_weight(towards(lesson, score), self._doubt) if owner else 0
        is_alone = lesson.kind not in _AMONG_MANY
        lesson = lesson._replace(score=score, own=0 if is_alone else own, extra=own if is_alone else 0, sender=0)
        if not lesson.is_overruling:
            return lesson
        if not owner:
            return self._cleared_for_the_site(lesson)
        site, (features, slots, _) = self._site_with(copies), self._own[owner]

        def is_clear(further: float, tried: Lesson) -> bool:
            return self._is_clear(lesson, self._final(site, self._own_with(owner, features, slots, tried)), further)

        # Each would do by itself: the next message may have only the same sender, or only much of the same text.
        further = _OVERSHOOT * max(0.0, -self._clearance(lesson, self._final(site)))
        bare = lesson._replace(own=0, extra=0)
        extra = _least(_MOST_OWN_EXTRA, lambda tried: is_clear(further, lesson._replace(extra=tried)))
        sender = _least(_MOST_FOR_SENDER, lambda tried: is_clear(further / 2, bare._replace(sender=tried)))
        return lesson._replace(extra=max(extra, lesson.extra), sender=sender)

    def _cleared_for_the_site(self, lesson: Lesson) -> Lesson:
        def is_clear(tried: Lesson) -> bool:
            return self._is_clear(tried, self._final(self._site_with([tried])))

        def heavier(more: int) -> Lesson:
            return lesson._replace(weight=lesson.weight + more, spared=lesson.spared + more)

        lesson = lesson._replace(extra=_least(_MOST_EXTRA, lambda tried: is_clear(lesson._replace(extra=tried))))
        # A message with hardly any text has too little that is particular. One with nothing of its own is given up.
        whole = heavier(_least(_MOST_EXTRA, lambda more: is_clear(heavier(more))))
        if whole == lesson or is_clear(whole):
            return whole
        if not self._found[0].unseen:
            return lesson
        # Unseen text is never learned, so if that decides, the weight must go to this one message.
        more = _least(_MOST_FOR_SENDER, lambda tried: is_clear(lesson._replace(extra=_MOST_EXTRA + tried)))
        return lesson._replace(extra=_MOST_EXTRA + more)

    def _clearance(self, lesson: Lesson, score: float) -> float:
        """How far that score is on the lesson's side, in log-odds."""
        log_odds = self._model.log_odds(self._counts, score) + self._model.prior_shift(self._counts)
        return log_odds - self._model.policy.tag_log_odds if lesson.label == SPAM else -log_odds

    def _is_clear(self, lesson: Lesson, score: float, further: float = 0.0) -> bool:
        return self._clearance(lesson, score) >= _CLEARANCE + further


def _is_subscription(text: bytes) -> bool:
    """By RFC 2369 and RFC 2919. With all mail held back so, ten users who shared a site made a sixth more mistakes."""
    return any(name in ("list-unsubscribe", "list-id") for name, _ in Message.unpack(text).headers)


def _least(most: int, will_do: Callable[[int], bool]) -> int:
    """The least weight that will do, to within a quarter; or else the most."""
    if will_do(0):
        return 0
    low, high = _LEAST, most
    while high > low * 5 // 4:
        middle = math.isqrt(low * high)
        low, high = (low, middle) if will_do(middle) else (middle, high)
    return high
