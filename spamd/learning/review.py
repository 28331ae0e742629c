"""The review: scores each lesson with itself left out, gives it its new weight, then calibrates and expires.

What is owed stands in the ledger, so a review that was cut short is finished by whoever comes next, on any host.
"""

import random
import secrets
import time

from spamd.bayes.counts import HAM, SPAM, Counts
from spamd.bayes.fields import TOKENIZER_VERSION
from spamd.bayes.shares import WHOLE_SHARE
from spamd.learning.edit import Edit
from spamd.learning.sample import fitted
from spamd.learning.store import Store
from spamd.learning.weighing import Weighing, towards
from spamd.ledger.lesson import Head, Lesson

_AT_LEAST = 200  # lessons reviewed for one correction, however large the ledger
_FOR_EACH = 2  # and for each further lesson
_MOST_PASSES = 2
_SLICE = 750  # lessons a transaction; a correction waits for one slice at most
_SLICE_BYTES = 2 << 20  # of stored text, since a few lessons can be as much work as hundreds
_LEASE = 5.0  # seconds of silence after which another process takes over
_FRESH_CORRECTIONS = 16  # of each class
_CONTRADICTION = 2.0  # fall in a correction's raw score that makes the review look for a reason
_RIVALS = 50
_ALIKE = 0.5  # cosine of two messages' shares


def owe(edit: Edit, counts: Counts, lessons: int) -> None:
    if lessons and edit.head.tokenizer < TOKENIZER_VERSION:  # every weight and score is of other features
        edit.head, lessons = edit.head._replace(tokenizer=TOKENIZER_VERSION), lessons + sum(counts.lessons)
    if lessons:
        owed = max(edit.head.owed, _AT_LEAST) + _FOR_EACH * lessons
        edit.head = edit.head._replace(owed=min(owed, max(1, _MOST_PASSES * sum(counts.lessons))))


def _is_contradicted(edit: Edit, correction: Lesson) -> bool:
    """Whether a message much like it has since been taught with the other label."""
    rivals = [later.identity for later in edit.ledger.heaviest_rivals(correction, _RIVALS)]
    edit.fetch(rivals)
    shares = dict(zip(*edit.features(correction.identity)[:2], strict=True))
    for rival in map(edit.features, rivals):
        if sum(shares.get(key, 0) * share for key, share in zip(*rival[:2], strict=True)) > _ALIKE * WHOLE_SHARE**2:
            return True
    return False


def _questioned(edit: Edit, lesson: Lesson, weighing: Weighing) -> Lesson:
    if lesson.kind != "correction" or towards(lesson, lesson.anchor - weighing.score(lesson.owner)) <= _CONTRADICTION:
        return lesson
    # Older lessons that push back are what the user was correcting, and no evidence against it.
    is_doubted = _is_contradicted(edit, lesson)
    return lesson._replace(kind="doubted" if is_doubted else lesson.kind, anchor=weighing.score(lesson.owner))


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
        """Owe a review of lessons that a textbook method learned, or an earlier release: their weights do not fit."""
        store = self._store
        is_stale = any(store.counts.lessons) and store.local.head().tokenizer < TOKENIZER_VERSION
        if not (store.model.method.heeds_weights and (is_stale or store.local.has_unscored())):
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
                self._plan = edit.ledger.longest_unreviewed(owed) if store.model.method.heeds_weights else []
                self._random.shuffle(self._plan)
            batch = self._next_slice(edit)
            reviewed = self._reweigh(edit, batch)
            # One more step is owed after the last slice, which sees the slices' scores in the ledger.
            left = max(1, owed - reviewed)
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
        for count, identity in enumerate(reversed(batch), 1):
            size += len(edit.text(identity)) if edit.live(identity) else 0
            if size > _SLICE_BYTES:
                batch = batch[-count:]
                break
        del self._plan[len(self._plan) - len(batch) :]
        return batch

    def _reweigh(self, edit: Edit, identities: list[str]) -> int:
        """Returns the number of lessons."""
        edit.fetch(identities)
        count = 0
        for identity in identities:
            if not (copies := edit.live(identity)):
                continue
            found = edit.features_and_slots(identity)
            weighing = Weighing(
                self._store.model, self._store.counts, found, copies, edit.text(identity), edit.head.doubt
            )
            turn = edit.head.revision + self._random.random()
            copies = [_questioned(edit, lesson, weighing)._replace(turn=turn) for lesson in copies]
            edit.put_copies(weighing.weighed(copies, {lesson.owner for lesson in copies}), found[1])
            count += len(copies)
        return count

    def _conclude(self, edit: Edit) -> None:
        if self._store.model.method.heeds_weights:
            counts = self._store.counts
            curve, doubt = fitted(edit.ledger, self._store.model.prior_shift(counts))
            counts.calibration, edit.head = curve, edit.head._replace(slope=curve[0], intercept=curve[1], doubt=doubt)
            for label in (HAM, SPAM):
                fresh = edit.ledger.latest_corrections(label, _FRESH_CORRECTIONS)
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
            edit.remove(Lesson(lesson.identity, None, kind=lesson.kind, acted=lesson.acted, owner=lesson.owner))
        return sum(self._store.counts.lessons) > limit
