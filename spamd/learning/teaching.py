"""Teaching. The feedback folder, `train`, `forget` and `evaluate` all learn through `teach`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Literal, NamedTuple

import orjson

from spamd.bayes.counts import SPAM
from spamd.bayes.features import Extractor, Features
from spamd.bayes.methods import FULL_WEIGHT, surprise
from spamd.bayes.tokens import Offsets
from spamd.learning.edit import Edit
from spamd.learning.ledger import batches
from spamd.learning.lesson import Kind, Lesson
from spamd.learning.review import owe
from spamd.learning.store import Store
from spamd.mail.message import read_identified

BULK = 100  # more messages than this at once are training, not corrections
_KEPT_ACTS = 16

Change = Literal["learned", "relabelled", "reinforced", "forgotten", "known", "unknown", "superseded"]
NO_CHANGE = ("known", "unknown", "superseded")


class Study(NamedTuple):
    """The costly part of a lesson, which needs no lock and can be made in another process."""

    identity: str
    text: bytes
    features: Features


class Act(NamedTuple):
    study: Study
    label: int | None  # None takes the lesson back
    origin: str
    acted: float


class Outcome(NamedTuple):
    change: Change
    before: float  # the probability of spam
    after: float
    correction: bool  # the model had it wrong


def study(raw: bytes, extractor: Extractor) -> Study:
    return study_each([raw], extractor)[0]


def study_each(raws: Iterable[bytes], extractor: Extractor) -> list[Study]:
    read = list(map(read_identified, raws))
    features = extractor.features_of_each([message for _, message in read])
    return [Study(identity, message.pack(), its) for (identity, message), its in zip(read, features, strict=True)]


def teach(store: Store, acts: Sequence[Act], *, bulk: bool, measure: bool = False) -> list[Outcome]:
    """One transaction: all of the acts are in the ledger when this returns, or none. Probabilities if `measure`."""
    outcomes = []
    with store.editing() as edit:
        edit.fetch(act.study.identity for act in acts)
        heeded = list(_heeded(edit, acts))
        taught = [act.study for act in compress(acts, heeded) if act.label is not None]
        for identity, text, features in taught:
            edit.offer(identity, text, features)
        found = edit.with_slots([each.identity for each in taught])
        for act, heed in zip(acts, heeded, strict=True):
            before = store.model.judge(store.counts, act.study.features).probability if measure else 0.0
            change: Change = "superseded"
            if heed:
                change = _take_back(edit, act) if act.label is None else _learn(store, edit, act, bulk, *next(found))
            after = store.model.judge(store.counts, act.study.features).probability if measure else 0.0
            lesson = edit.get(act.study.identity)
            correction = change not in NO_CHANGE and lesson is not None and lesson.kind == "correction"
            outcomes.append(Outcome(change, before, after, correction))
        owe(edit, store.counts, sum(outcome.change not in NO_CHANGE for outcome in outcomes))
    return outcomes


def _heeded(edit: Edit, acts: Sequence[Act]) -> Iterator[bool]:
    """Of two acts on one message, the later wins."""
    latest = {act.study.identity: old.acted for act in acts if (old := edit.get(act.study.identity))}
    for act in acts:
        latest[act.study.identity] = max(act.acted, latest.get(act.study.identity, act.acted))
        yield act.acted == latest[act.study.identity]


def _take_back(edit: Edit, act: Act) -> Change:
    old = edit.get(act.study.identity) or Lesson(act.study.identity, None)
    edit.put(Lesson(old.identity, None, acted=act.acted, learned=old.learned if old.label is None else time.time()))
    return "unknown" if old.label is None else "forgotten"


def _learn(store: Store, edit: Edit, act: Act, bulk: bool, features: Features, slots: Offsets) -> Change:
    identity, label = act.study.identity, act.label
    assert label is not None
    old = edit.get(identity) or Lesson(identity, None)
    model, counts = store.model, store.counts
    kind: Kind = "bulk"
    if not bulk and model.method.weighted:
        verdict = model.judge(counts, features, slots).verdict
        if verdict != "untrained":
            kind = "single" if verdict == ("spam" if label == SPAM else "ham") else "correction"
    if label == old.label and (kind != "correction" or old.kind == "correction"):
        edit.put(old._replace(acted=act.acted))
        return "known"

    history = "[]" if old.label is None else _remember(old)
    origin = act.origin.encode("utf-8", "replace").decode()
    lesson = Lesson(identity, label, kind=kind, origin=origin, acted=act.acted, learned=time.time(), history=history)
    if old.label is not None:
        edit.put(old._replace(weight=0), slots)
    if model.method.weighted:
        score = model.score(counts, features, slots)
        weight = surprise(score, label)
        if kind == "correction":
            weight = model.corrective_weight(counts, features, slots, label, 0, weight)
        edit.put(lesson._replace(weight=weight, score=score, anchor=score), slots)
    else:
        edit.put(lesson._replace(weight=FULL_WEIGHT // 4), slots)
    return "learned" if old.label is None else "reinforced" if old.label == label else "relabelled"


def retract(store: Store, identities: Sequence[str]) -> None:
    """Take back what was learned from a file that turned out to be incomplete."""
    with store.editing() as edit:
        edit.fetch(identities)
        for identity in identities:
            edit.put(Lesson(identity, None))


def _remember(old: Lesson) -> str:
    acts = [*orjson.loads(old.history), (old.learned, old.label, old.kind, old.origin)]
    del acts[1:-_KEPT_ACTS]
    return orjson.dumps(acts).decode()


class Reversal(NamedTuple):
    lesson: Lesson  # as it was before the rollback
    label: int | None  # what it went back to


def roll_back(store: Store, since: float, *, dry_run: bool) -> tuple[list[Reversal], int]:
    """Undo what was taught from `since` on. Also counts the lessons forgotten since, whose text is gone for good."""
    recent = store.local.select("learned >= ? ORDER BY learned", since)
    reversals = []
    # In short transactions, which a shared ledger allows. A rollback that is cut short can be run again.
    for batch in batches((lesson.identity for lesson in recent if lesson.label is not None), 500):
        with store.editing() as edit:
            edit.fetch(batch)
            for lesson in map(edit.get, batch):
                if lesson and lesson.label is not None:
                    restored = _as_before(lesson, since)
                    reversals.append(Reversal(lesson, restored.label))
                    if not dry_run:
                        edit.put(restored)
            if not dry_run:
                owe(edit, store.counts, sum(store.counts.lessons))  # the others were weighed against the bad ones
    return reversals, sum(lesson.label is None for lesson in recent)


def _as_before(lesson: Lesson, since: float) -> Lesson:
    earlier = [act for act in orjson.loads(lesson.history) if act[0] < since]
    if not earlier:
        return Lesson(lesson.identity, None, acted=time.time())
    learned, label, kind, origin = earlier.pop()
    restored = lesson._replace(label=label, kind=kind, origin=origin, learned=learned, turn=0.0)
    return restored._replace(weight=FULL_WEIGHT // 4, history=orjson.dumps(earlier).decode())
