"""Teaching. The feedback folder, `train`, `forget` and `evaluate` all learn through `teach`."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import orjson

from spamd.batches import batches
from spamd.bayes.features import Extractor, Features
from spamd.bayes.methods import UNREVIEWED_WEIGHT
from spamd.learning.edit import Edit
from spamd.learning.review import owe
from spamd.learning.store import Store
from spamd.ledger.lesson import Kind, Lesson
from spamd.mail.identity import former_identity, identity_of
from spamd.mail.message import Message, read_message
from spamd.mailboxes.found import Mail

BULK = 100  # more messages than this at once are training, not corrections
BATCH_WORK = 1_000_000  # for one transaction: about 900 ordinary messages, or 20 of the longest
_KEPT_ACTS = 16
_LARGE = 16 << 20  # bytes; the former identity would take seconds, and the stored text finds such a lesson too

Change = Literal["learned", "relabelled", "reinforced", "forgotten", "known", "unknown", "superseded", "repeated"]
NO_CHANGE = ("known", "unknown", "superseded", "repeated")


class Study(NamedTuple):
    """The costly part of a lesson, which needs no lock and can be made in another process."""

    identity: str
    text: bytes
    features: Features
    former: str = ""  # its identity in release 0.1


class Act(NamedTuple):
    study: Study
    label: int | None  # None takes the lesson back
    origin: str
    acted: float
    # For a feedback file, which can turn up again without anyone meaning it:
    receipts: tuple[str, ...] = ()  # to be stored
    signs: tuple[str, ...] = ()  # receipts that would show that it has been heeded before
    again: bool = False  # that is known already
    relabels: bool = False  # whatever the signs, it changes a lesson that is there; it only brings none back


class Outcome(NamedTuple):
    change: Change
    before: float  # the probability of spam
    after: float
    correction: bool  # the model had it wrong


def study(mail: Mail, extractor: Extractor, *, former: bool = True) -> Study:
    """`former` can be false if the ledger has nothing from release 0.1."""
    message = read_message(mail.raw)
    old = former_identity(mail.delivered or mail.raw) if former and len(mail.raw) < _LARGE else ""
    return Study(identity_of(message), message.pack(), extractor.features(message), old)


def work_of(study: Study) -> int:
    """Its share of BATCH_WORK."""
    return 300 + len(study.features.keys)


def teach(store: Store, acts: Sequence[Act], *, bulk: bool, measure: bool = False) -> list[Outcome]:
    """One transaction: all of the acts are in the ledger when this returns, or none. Probabilities if `measure`."""
    outcomes = []
    store.follow()
    renamed = store.former.of([act.study.identity for act in acts])
    with store.editing() as edit:
        edit.fetch([*(each for act in acts for each in (act.study.identity, act.study.former) if each), *renamed])
        _rename(edit, acts, renamed)
        objections = _objections(store, edit, acts)
        for act, change in zip(acts, objections, strict=True):
            before = store.model.judge(store.counts, act.study.features).probability if measure else 0.0
            if not change:
                change = _take_back(edit, act) if act.label is None else _learn(store, edit, act, bulk)
            after = store.model.judge(store.counts, act.study.features).probability if measure else 0.0
            lesson = edit.get(act.study.identity)
            correction = change not in NO_CHANGE and lesson is not None and lesson.kind == "correction"
            outcomes.append(Outcome(change, before, after, correction))
        owe(edit, store.counts, sum(outcome.change not in NO_CHANGE for outcome in outcomes))
    return outcomes


def _rename(edit: Edit, acts: Sequence[Act], renamed: dict[str, str]) -> None:
    """Bring what release 0.1 stored about these messages under their identities of today. The latest act stands."""
    studies = {act.study.identity: act.study for act in acts}
    for former, identity in (
        {each.former: each.identity for each in studies.values() if each.former} | renamed
    ).items():
        old, present = edit.get(former), edit.get(identity)
        if old and (not present or present.acted < old.acted or (present.label is None and old.label is not None)):
            if old.label is not None:
                # If the stored text is not this message's, it is that of another filter's wrapper or tag.
                is_own = identity_of(Message.unpack(stored := edit.text(former))) == identity
                edit.offer(identity, stored if is_own else studies[identity].text)
            edit.put(old._replace(identity=identity, learned=0.0 if old.label is None else old.learned))
        if old and old.label is not None:
            edit.put(Lesson(former, None))


def _objections(store: Store, edit: Edit, acts: Sequence[Act]) -> list[Change | None]:
    """Of two acts on one message the later wins, and a file that turns up again is no later act."""
    now, repeats = time.time(), store.truth.receipts_among(each for act in acts for each in act.signs)
    store.truth.store_receipts(each for act in acts for each in act.receipts)
    # A time in the future came from a wrong clock, and must not make a lesson unchangeable.
    latest = {old.identity: old.acted for act in acts if (old := edit.get(act.study.identity)) and old.acted <= now}
    objections: list[Change | None] = []
    for act in acts:
        identity = act.study.identity
        old = edit.get(identity)
        relabels = act.relabels and old is not None and old.label is not None
        if act.again or not (relabels or repeats.isdisjoint(act.signs)):
            objections.append(
                "repeated" if act.label != (old and old.label) else "unknown" if act.label is None else "known"
            )
        elif act.acted < latest.get(identity, act.acted):
            objections.append("superseded")
        else:
            latest[identity] = act.acted
            objections.append(None)
    return objections


def _take_back(edit: Edit, act: Act) -> Change:
    old = edit.get(act.study.identity) or Lesson(act.study.identity, None)
    edit.put(Lesson(old.identity, None, acted=act.acted, learned=old.learned if old.label is None else time.time()))
    return "unknown" if old.label is None else "forgotten"


def _learn(store: Store, edit: Edit, act: Act, bulk: bool) -> Change:
    identity, label, model = act.study.identity, act.label, store.model
    assert label is not None
    old = edit.get(identity) or Lesson(identity, None)
    edit.offer(identity, act.study.text, act.study.features)
    kind = "bulk" if bulk else _kind_of(store, edit.features(identity), label)
    if label == old.label and (kind != "correction" or old.kind == "correction"):
        edit.put(old._replace(acted=act.acted))
        return "known"

    found = features, slots = edit.features_and_slots(identity)
    history = "[]"
    if old.label is not None:
        history = _remember(old)
        edit.put(old._replace(weight=0), found)
    weight, score = model.method.weigh(store.counts, features, slots, label, 0)
    if kind == "correction":
        weight = model.corrective_weight(store.counts, features, slots, label, 0, weight)
    origin, now = _printable(act.origin), time.time()
    edit.put(Lesson(identity, label, weight, score, kind, score or 0.0, origin, act.acted, now, history=history), found)
    return "learned" if old.label is None else "reinforced" if old.label == label else "relabelled"


def _kind_of(store: Store, features: Features, label: int) -> Kind:
    """For a message that is taught alone."""
    is_mistake = store.model.method.is_mistake(store.model.judge(store.counts, features).verdict, label)
    return "bulk" if is_mistake is None else "correction" if is_mistake else "single"


def retract(store: Store, made: dict[str, tuple[str, ...]], path: str) -> list[str]:
    """Take back the lessons of a file that was incomplete, with their receipts; but none that was taught since."""
    with store.editing() as edit:
        edit.fetch(made)
        file = _printable(path)
        still = [
            old.identity for old in map(edit.get, made) if old and file in (old.origin, old.origin.rpartition("#")[0])
        ]
        for identity in still:
            edit.put(Lesson(identity, None))
        store.truth.withdraw_receipts(each for identity in still for each in made[identity])
    return still


def _printable(path: str) -> str:
    return path.encode("utf-8", "replace").decode()


def _remember(old: Lesson) -> str:
    acts = [*orjson.loads(old.history), (old.learned, old.label, old.kind, old.origin)]
    del acts[1:-_KEPT_ACTS]
    return orjson.dumps(acts).decode()


class Reversal(NamedTuple):
    lesson: Lesson  # as it was before the rollback
    label: int | None  # what it went back to


def roll_back(store: Store, since: float, *, dry_run: bool) -> tuple[list[Reversal], int]:
    """Undo what was taught from `since` on. Also counts the lessons forgotten since, whose text is gone for good."""
    recent = store.local.taught_since(since)
    live = [lesson for lesson in recent if lesson.label is not None]
    if dry_run:
        return [Reversal(lesson, _as_before(lesson, since).label) for lesson in live], len(recent) - len(live)
    reversals = []
    # In short transactions, which a shared ledger allows. A rollback that is cut short can be run again.
    for batch in batches((lesson.identity for lesson in live), 500):
        with store.editing() as edit:
            edit.fetch(batch)
            for lesson in map(edit.get, batch):
                if lesson and lesson.label is not None:
                    edit.put(restored := _as_before(lesson, since))
                    reversals.append(Reversal(lesson, restored.label))
            owe(edit, store.counts, sum(store.counts.lessons))  # the others were weighed against the bad ones
    return reversals, len(recent) - len(live)


def _as_before(lesson: Lesson, since: float) -> Lesson:
    earlier = [act for act in orjson.loads(lesson.history) if act[0] < since]
    if not earlier:
        return Lesson(lesson.identity, None, acted=time.time())
    learned, label, kind, origin = earlier.pop()
    restored = lesson._replace(label=label, kind=kind, origin=origin, learned=learned, acted=time.time(), turn=0.0)
    return restored._replace(weight=UNREVIEWED_WEIGHT, history=orjson.dumps(earlier).decode())
