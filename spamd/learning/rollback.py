"""Takes lessons back to their earlier acts."""

import time
from typing import NamedTuple

import orjson

from spamd.batches import batches
from spamd.bayes.weights import UNREVIEWED_WEIGHT
from spamd.learning.events import taken_back
from spamd.learning.outbox import post
from spamd.learning.review import owe
from spamd.learning.store import Store
from spamd.ledger.lesson import Kind, Lesson


class Reversal(NamedTuple):
    lesson: Lesson  # as it was before the rollback
    label: int | None  # what it went back to


def roll_back(store: Store, since: float, *, dry_run: bool, owner: str | None = None) -> tuple[list[Reversal], int]:
    """Undo what was taught from `since` on. Also counts the lessons forgotten since, whose text is gone for good."""
    recent = [lesson for lesson in store.local.taught_since(since) if owner in (None, lesson.owner)]
    live = [lesson for lesson in recent if lesson.label is not None]
    if dry_run:
        of_site = {each.identity: each for each in store.local.copies(each.identity for each in live) if not each.owner}
        live = [
            each
            for each in live
            if not (owner and _follows_the_site(each, of_site.get(each.identity, Lesson("", None))))
        ]
        return [Reversal(lesson, _as_before(lesson, since).label) for lesson in live], len(recent) - len(live)
    reversals: list[Reversal] = []
    # In short transactions, which a shared ledger allows. A rollback that is cut short can be run again.
    for batch in batches(live, 500):
        done = len(reversals)
        with store.editing() as edit:
            edit.fetch(lesson.identity for lesson in batch)
            for lesson in [edit.get(each.identity, each.owner) for each in batch]:
                if lesson.label is not None and not (owner and _follows_the_site(lesson, edit.get(lesson.identity))):
                    restored = _as_before(lesson, since)
                    (edit.remove if restored.label is None else edit.put)(restored)
                    reversals.append(Reversal(lesson, restored.label))
            owe(edit, store.counts, sum(store.counts.lessons))  # the others were weighed against the bad ones
        for is_restored in (False, True):
            undone = [
                (each.identity, each.owner) for each, label in reversals[done:] if (label is not None) == is_restored
            ]
            post(store.state, taken_back(undone, "rollback", restored=is_restored))
    return reversals, len(recent) - len(live)


def _follows_the_site(lesson: Lesson, of_site: Lesson) -> bool:
    """Whether a correction for the site gave it its label, which it must keep while that stands."""
    return lesson.kind == "settled" and (lesson.label, lesson.origin) == (of_site.label, of_site.origin)


def _as_before(lesson: Lesson, since: float) -> Lesson:
    earlier = [act for act in orjson.loads(lesson.history) if act[0] < since]
    if not earlier:
        # What a user did by mistake may still lie in their Junk folder, and must not come back from there.
        trace: Kind = "withdrawn" if lesson.owner and lesson.kind != "settled" else lesson.kind
        return Lesson(lesson.identity, None, kind=trace, acted=time.time(), owner=lesson.owner)
    learned, label, kind, origin = earlier.pop()
    if kind == "settled" and lesson.kind != "settled" and label != lesson.label:
        kind = "bulk"  # so that the mailbox, where the message still lies as it was moved, cannot change it back
    restored = lesson._replace(label=label, kind=kind, origin=origin, learned=learned, acted=time.time(), turn=0.0)
    unweighed = restored._replace(weight=UNREVIEWED_WEIGHT, spared=0, own=0, extra=0, sender=0)
    return unweighed._replace(history=orjson.dumps(earlier).decode())
