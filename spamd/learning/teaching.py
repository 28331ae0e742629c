"""Teaching. The feedback folder, `train`, `forget` and `evaluate` all learn through `teach`."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from spamd.bayes.features import Extractor, Features
from spamd.learning.edit import Edit
from spamd.learning.history import history_with
from spamd.learning.review import owe
from spamd.learning.store import Store
from spamd.learning.weighing import Weighing
from spamd.ledger.lesson import Fate, Kind, Lesson
from spamd.mail.delivery import aliases_of
from spamd.mail.identity import former_identity, identity_of
from spamd.mail.message import Message
from spamd.mail.stamp import verdict_in
from spamd.mailboxes.found import Mail
from spamd.users import SITE

BULK = 100  # more messages than this at once are training, not corrections
BATCH_WORK = 1_000_000  # for one transaction: about 900 ordinary messages, or 20 of the longest
_LARGE = 16 << 20  # bytes; the former identity would take seconds, and the stored text finds such a lesson too

Change = Literal["learned", "relabelled", "reinforced", "forgotten", "known", "unknown", "superseded", "repeated"]
NO_CHANGE = ("known", "unknown", "superseded", "repeated")


class Sighting(NamedTuple):
    """How the log knows a message. All but the first come from a copy that was delivered."""

    message_id: str = ""
    recipient: str = ""
    verdict: str = ""
    probability: float | None = None
    id: str = ""


class Study(NamedTuple):
    """The costly part of a lesson, which needs no lock and can be made in another process."""

    identity: str
    text: bytes
    features: Features
    former: str = ""  # its identity in release 0.1
    owner: str = SITE
    aliases: str = ""  # by which it came to its owner
    sighting: Sighting = Sighting()


class Act(NamedTuple):
    study: Study
    label: int | None  # None takes the lesson back
    origin: str
    acted: float
    fate: Fate = ""  # given if nobody taught it, but it was found settled in its owner's mailbox
    # For a feedback file, which can turn up again without anyone meaning it:
    receipts: tuple[str, ...] = ()  # to be stored
    signs: tuple[str, ...] = ()  # receipts that would show that it has been heeded before
    again: bool = False  # that is known already
    relabels: bool = False  # whatever the signs, it changes a lesson that is there; it only brings none back


class Outcome(NamedTuple):
    change: Change
    before: float | None  # the probability of spam
    after: float | None
    correction: bool  # the model had it wrong


def study(mail: Mail, extractor: Extractor, owner: str = SITE, *, former: bool = True) -> Study:
    """`former` can be false if the ledger has nothing from release 0.1."""
    message = mail.read()
    old = former_identity(mail.delivered or mail.raw) if former and len(mail.raw) < _LARGE else ""
    aliases = aliases_of(mail.trail, mail.raw, owner) if owner or mail.trail else ""
    sighting = Sighting(message.header("message-id")[:250], aliases.partition(" ")[0], *verdict_in(mail.trail))
    return Study(
        identity_of(message), message.pack(), extractor.features(message), old, owner, owner and aliases, sighting
    )


def work_of(study: Study) -> int:
    """Its share of BATCH_WORK."""
    return 300 + len(study.features.keys) + len(study.features.unseen)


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
            features, owner = act.study.features, act.study.owner
            before = store.model.judge(store.counts, features, owner).probability if measure else None
            change = change or _heed(store, edit, act, bulk)
            after = store.model.judge(store.counts, features, owner).probability if measure else None
            correction = change not in NO_CHANGE and edit.get(act.study.identity, owner).kind == "correction"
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
        if present.acted < old.acted or (present.label is None and old.label is not None):
            if old.label is not None:
                # If the stored text is not this message's, it is that of another filter's wrapper or tag.
                is_own = identity_of(Message.unpack(stored := edit.text(former))) == identity
                edit.offer(identity, stored if is_own else studies[identity].text)
            moved = old._replace(identity=identity)
            edit.put(moved._replace(kind="withdrawn", learned=0.0) if old.is_withdrawn else moved)
        if old.label is not None:
            edit.put(Lesson(former, None))


def _objections(store: Store, edit: Edit, acts: Sequence[Act]) -> list[Change | None]:
    """Of two acts on one message the later wins, and a file that turns up again is no later act."""
    now, repeats = time.time(), store.truth.receipts_among(each for act in acts for each in act.signs)
    store.truth.store_receipts(each for act in acts for each in act.receipts)
    latest: dict[tuple[str, str], float] = {}
    objections: list[Change | None] = []
    for act in acts:
        key = act.study.identity, act.study.owner
        old = edit.get(*key)
        # A time in the future came from a wrong clock, and must not make a lesson unchangeable.
        earlier = [old, of_site] if (of_site := edit.get(key[0])).is_withdrawn else [old]
        rivals = [each.acted for each in earlier if each.kind != "settled" and each.acted <= now]
        if act.fate:
            objections.append(None)
        elif act.again or not ((act.relabels and old.label is not None) or repeats.isdisjoint(act.signs)):
            objections.append("repeated" if act.label != old.label else "unknown" if act.label is None else "known")
        elif act.acted < latest.get(key, max(rivals, default=0.0)):
            objections.append("superseded")
        else:
            latest[key] = act.acted
            objections.append(None)
    return objections


def _heed(store: Store, edit: Edit, act: Act, bulk: bool) -> Change:
    identity, owner = act.study.identity, act.study.owner
    if act.fate:
        return _settle(store, edit, act)
    if act.label is None:
        return _take_back(edit, act)
    edit.offer(identity, act.study.text, act.study.features)
    old = edit.get(identity, owner)
    kind = "bulk" if bulk else _kind_of(store, edit.features(identity), act.label, owner)
    if act.label == old.label and (kind != "correction" or old.kind == "correction"):
        known = old._replace(acted=act.acted, aliases=act.study.aliases or old.aliases)
        if old.kind == "settled":  # it becomes the user's own act
            known = known._replace(
                kind=kind, origin=_printable(act.origin), learned=time.time(), history=history_with(old)
            )
        edit.put(known)
        return "known"
    # Whoever reported it to the site may have left it where it was, so it overrules what was read off mailboxes.
    others = (
        [] if owner else [each for each in edit.live(identity) if each.kind == "settled" and each.label != act.label]
    )
    _learn(store, edit, [_taught(old, act, kind), *(_taught(each, act, "settled") for each in others)])
    return "learned" if old.label is None else "reinforced" if old.label == act.label else "relabelled"


def _settle(store: Store, edit: Edit, act: Act) -> Change:
    """A person's act always beats a settled label."""
    identity = act.study.identity
    old, of_site = edit.get(identity, act.study.owner), edit.get(identity)
    is_taught = old.label is not None and old.kind != "settled"
    if act.label is None:
        if is_taught or old.label is None:
            return "unknown"
        edit.remove(Lesson(identity, None, kind="settled", owner=old.owner))
        return "forgotten"
    if act.label == old.label:
        edit.put(old._replace(fate=act.fate, aliases=act.study.aliases or old.aliases))
        return "known"
    if is_taught or old.is_withdrawn or of_site.is_withdrawn or of_site.label not in (None, act.label):
        return "superseded"
    edit.offer(identity, act.study.text, act.study.features)
    _learn(store, edit, [_taught(old, act, "settled")])
    return "learned" if old.label is None else "relabelled"


def _take_back(edit: Edit, act: Act) -> Change:
    """Without an owner, it is taken from everyone."""
    identity, owner = act.study.identity, act.study.owner
    going = [each for each in edit.live(identity) if owner in (SITE, each.owner)]
    for old in {each.owner: each for each in (edit.get(identity, owner), *going)}.values():
        learned = old.learned if old.label is None else time.time()
        edit.remove(Lesson(identity, None, kind="withdrawn", acted=act.acted, learned=learned, owner=old.owner))
    return "forgotten" if going else "unknown"


def _taught(old: Lesson, act: Act, kind: Kind) -> Lesson:
    """The lesson that takes the place of `old`, yet to be weighed."""
    return Lesson(
        old.identity,
        act.label,
        kind=kind,
        origin=_printable(act.origin),
        acted=act.acted,
        learned=time.time(),
        history="[]" if old.label is None else history_with(old),
        owner=old.owner,
        fate=act.fate or old.fate,
        aliases=act.study.aliases or old.aliases,
    )


def _learn(store: Store, edit: Edit, lessons: list[Lesson]) -> None:
    """They are copies of one message."""
    identity, owners = lessons[0].identity, {lesson.owner for lesson in lessons}
    found, counted = edit.features_and_slots(identity), edit.live(identity)
    copies = [*lessons, *(each for each in counted if each.owner not in owners)]
    weighing = Weighing(store.model, store.counts, found, counted, edit.text(identity), edit.head.doubt)
    copies = weighing.weighed(copies, owners)
    edit.put_copies([new._replace(anchor=new.score or 0.0) if new.owner in owners else new for new in copies], found[1])


def _kind_of(store: Store, features: Features, label: int, owner: str) -> Kind:
    """For a message that is taught alone."""
    is_mistake = store.model.method.is_mistake(store.model.judge(store.counts, features, owner).verdict, label)
    return "bulk" if is_mistake is None else "correction" if is_mistake else "single"


def retract(store: Store, made: dict[str, tuple[str, ...]], path: str, owner: str) -> list[str]:
    """Take back the lessons of a file that was incomplete, with their receipts; but none that was taught since."""
    with store.editing() as edit:
        edit.fetch(made)
        file = _printable(path)
        origins = {identity: edit.get(identity, owner).origin for identity in made}
        still = [identity for identity, origin in origins.items() if file in (origin, origin.rpartition("#")[0])]
        for identity in still:
            edit.remove(Lesson(identity, None, owner=owner))
        store.truth.withdraw_receipts(each for identity in still for each in made[identity])
    return still


def _printable(path: str) -> str:
    return path.encode("utf-8", "replace").decode()
