"""The review: scores each lesson with itself left out, gives it its new weight, then calibrates and expires.

What is owed stands in the ledger, so a review that was cut short is finished by whoever comes next, on any host.
"""

import random
import secrets
import time
from typing import get_args

from spamd.bayes.counts import HAM, SPAM, Counts
from spamd.bayes.methods import FULL_WEIGHT, WHOLE_SHARE
from spamd.learning.edit import Edit
from spamd.learning.store import Store
from spamd.ledger.lesson import Head, Kind, Lesson

_AT_LEAST = 200  # lessons reviewed for one correction, however large the ledger
_FOR_EACH = 2  # and for each further lesson
_MOST_PASSES = 2
_SLICE = 750  # lessons a transaction; a correction waits for one slice at most
_SLICE_BYTES = 2 << 20  # of stored text, since a few lessons can be as much work as hundreds
_LEASE = 5.0  # seconds of silence after which another process takes over
_CALIBRATION_SAMPLE = 2500  # of each class
_FRESH_CORRECTIONS = 16  # of each class
_CONTRADICTION = 2.0  # fall in a correction's raw score that makes the review look for a reason
_RIVALS = 50
_ALIKE = 0.5  # cosine of two messages' shares
_NEGLIGIBLE = FULL_WEIGHT // 200


def owe(edit: Edit, counts: Counts, lessons: int) -> None:
    if lessons:
        owed = max(edit.head.owed, _AT_LEAST) + _FOR_EACH * lessons
        edit.head = edit.head._replace(owed=min(owed, max(1, _MOST_PASSES * sum(counts.lessons))))


def _is_contradicted(edit: Edit, correction: Lesson) -> bool:
    """Whether a message much like it has since been taught with the other label."""
    rivals = [later.identity for later in edit.ledger.heaviest_rivals(correction, _RIVALS)]
    edit.fetch(rivals)
    shares = dict(zip(*edit.features(correction.identity), strict=True))
    for rival in map(edit.features, rivals):
        if sum(shares.get(key, 0) * share for key, share in zip(*rival, strict=True)) > _ALIKE * WHOLE_SHARE**2:
            return True
    return False


class Review:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._name = secrets.token_hex(6)
        self._plan: list[str] = []
        self.is_nearly_done = False  # only the conclusion is left
        self.conclusions = 0
        self._random = random.Random(0)

    @property
    def owed(self) -> int:
        return self._store.local.head().owed

    def is_due(self, head: Head) -> bool:
        taken = head.reviewer not in ("", self._name) and abs(time.time() - head.time) < _LEASE
        return head.owed > 0 and not taken

    def adopt(self) -> bool:
        """Owe a review of the lessons that a textbook method learned: they have no weight of their own yet."""
        store = self._store
        if not (store.model.method.reviews(sum(store.counts.lessons)) and store.local.has_unscored()):
            return False
        with store.editing() as edit:
            owe(edit, store.counts, sum(store.counts.lessons))
        return True

    def finish(self) -> None:
        """Do all that is owed, taking over from any other reviewer."""
        while self.step(insist=True):
            pass

    def step(self, *, insist: bool = False) -> int:
        """Review one slice. Returns how much of what was owed it paid."""
        store = self._store
        with store.editing() as edit:
            owed = edit.head.owed
            if not owed or not (insist or self.is_due(edit.head)):
                return 0
            if edit.head.reviewer != self._name or not (self._plan or self.is_nearly_done):
                self._plan = edit.ledger.longest_unreviewed(store.model.method.reviews(owed))
                self._random.shuffle(self._plan)
            batch = self._next_slice(edit)
            self._reweigh(edit, batch)
            # One more step is owed after the last slice, which sees the slices' scores in the ledger.
            left = max(1, owed - len(batch))
            if concluding := not batch or owed == 1:
                self._conclude(edit)
                # Lessons that came meanwhile have their own review to come, but do not put off this one's end.
                left = max(int(self._expire(edit)), owed - 1 if self.is_nearly_done else 0)
                self._plan = []
            self.is_nearly_done = not (concluding or self._plan)
            edit.head = edit.head._replace(owed=left, reviewer=self._name if left else "")
        self.conclusions += concluding
        return max(1, owed - left)

    def _next_slice(self, edit: Edit) -> list[str]:
        edit.fetch(batch := self._plan[-_SLICE:])
        size = 0
        for count, lesson in enumerate(map(edit.get, reversed(batch)), 1):
            size += len(edit.text(lesson.identity)) if lesson and lesson.label is not None else 0
            if size > _SLICE_BYTES:
                batch = batch[-count:]
                break
        del self._plan[len(self._plan) - len(batch) :]
        return batch

    def _reweigh(self, edit: Edit, identities: list[str]) -> None:
        model = self._store.model
        edit.fetch(identities)
        for lesson in map(edit.get, identities):
            if not lesson or lesson.label is None:
                continue
            found = features, slots = edit.features_and_slots(lesson.identity)
            counts, kind, anchor = self._store.counts, lesson.kind, lesson.anchor
            weight, score = model.method.weigh(counts, features, slots, lesson.label, lesson.weight)
            assert score is not None, "a method that reviews gives scores"
            if kind == "correction" and (anchor - score) * (1 if lesson.label == SPAM else -1) > _CONTRADICTION:
                # Older lessons that push back are what the user was correcting, and no evidence against it.
                kind, anchor = "doubted" if _is_contradicted(edit, lesson) else kind, score
            if kind == "correction":
                weight = model.corrective_weight(counts, features, slots, lesson.label, lesson.weight, weight)
            if abs(weight - lesson.weight) < _NEGLIGIBLE:
                weight = lesson.weight
            turn = edit.head.revision + self._random.random()
            edit.put(lesson._replace(weight=weight, score=score, kind=kind, anchor=anchor, turn=turn), found)

    def _conclude(self, edit: Edit) -> None:
        method, counts = self._store.model.method, self._store.counts
        scores = {
            kind: [edit.ledger.latest_scores(kind, label, _CALIBRATION_SAMPLE) for label in (HAM, SPAM)]
            for kind in get_args(Kind)
        }
        sizes = {kind: len(ham) + len(spam) for kind, (ham, spam) in scores.items()}
        # Users who teach only the mistakes give no fair sample, and a curve fitted to it would lie flat.
        fair = sizes["single"] >= 5 * (sizes["correction"] + sizes["doubted"])
        samples = list(scores.values()) if fair else [scores["bulk"]]
        ham, spam = ([score for sample in samples for score in sample[label]] for label in (HAM, SPAM))
        counts.calibration = slope, offset = method.calibrated(counts.calibration, ham, spam)
        edit.head = edit.head._replace(slope=slope, intercept=offset)
        for label in (HAM, SPAM):
            fresh = edit.ledger.latest_corrections(label, method.reviews(_FRESH_CORRECTIONS))
            self._reweigh(edit, [lesson.identity for lesson in reversed(fresh)])

    def _expire(self, edit: Edit) -> bool:
        """Drop the lightest of the older half of the larger class. Returns whether more must go."""
        counts, limit = self._store.counts, self._store.settings.max_lessons
        policy = self._store.model.policy
        floor = max(policy.min_lessons, min(policy.min_lessons_to_reject, limit // 2))
        sizes = counts.lessons
        label = SPAM if sizes[SPAM] > sizes[HAM] else HAM
        going = min(sum(sizes) - limit, sizes[label] - floor, sizes[label] - sizes[1 - label] + limit // 50 + 1)
        going = min(going, _SLICE, sizes[label] // 4 + 1)
        if going <= 0:
            return False
        lessons = edit.ledger.lightest_of_oldest(label, sizes[label] // 2 + 1, going)
        edit.fetch(lesson.identity for lesson in lessons)
        for lesson in lessons:
            edit.put(Lesson(lesson.identity, None, acted=lesson.acted))
        return sum(self._store.counts.lessons) > limit
