"""`spamd train`, `forget` and `rollback`."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from spamd import values
from spamd.bayes.features import Extractor
from spamd.cli.common import Failures, labelled_sources, opened, sources
from spamd.cli.output import plural, progress, say, table
from spamd.errors import SpamdError
from spamd.learning.ledger import batches
from spamd.learning.lesson import LABELS
from spamd.learning.review import Review
from spamd.learning.store import Store
from spamd.learning.teaching import BULK, Act, roll_back, study_each, teach
from spamd.mailboxes.mailbox import Mail, Unreadable
from spamd.mailboxes.reports import meant_by
from spamd.parallel import Source, each_message, portions

_BATCH = 500
_WORDING = {
    "learned": "learned",
    "relabelled": "relabelled",
    "reinforced": "reinforced",
    "forgotten": "forgotten",
    "known": "already known",
    "unknown": "never learned",
    "superseded": "overruled by a later act",
    "attached": "taken from attachments",
}


def train(args: Namespace) -> int:
    return _teach(args, labelled_sources(args)[0], bulk=bool(args.index))


def forget(args: Namespace) -> int:
    return _teach(args, sources(args.paths), bulk=True)


def _teach(args: Namespace, wanted: list[Source], *, bulk: bool) -> int:
    failures, changes = Failures(), Counter[str]()
    with opened(args, writing=True) as store:
        read = each_message(wanted, partial(_acts, store.model.extractor), store.settings.processes)
        for batch in batches(failures.without(progress(read, "reading", len(wanted))), _BATCH):
            bulk |= len(batch) > BULK
            now = time.time()
            outcomes = teach(store, [act._replace(acted=now) for act, _ in batch], bulk=bulk)
            changes.update(outcome.change for outcome in outcomes)
            changes["attached"] += sum(attached for _, attached in batch)
        _review(store)
        parts = [f"{changes[change]:,} {wording}" for change, wording in _WORDING.items() if changes[change]]
        say(", ".join(parts + [f"{failures.count:,} unreadable"] * failures.status) or "No messages found")
        say_lessons(store)
    return failures.status or int(not parts)


def _acts(extractor: Extractor, given: list[tuple[Mail, Source]]) -> Iterator[tuple[Act, bool] | Unreadable]:
    """Each with whether it was taken from an attachment."""
    meant = (
        ((found, source.label, found is not mail), len(found[1]))
        for mail, source in given
        for found in ([mail] if source.single else meant_by(mail, forgetting=source.label is None))
    )
    for some in portions(meant):  # a small report can hold a great deal
        studies = iter(study_each([found.raw for found, _, _ in some if isinstance(found, Mail)], extractor))
        for found, label, attached in some:
            yield (Act(next(studies), label, found.source, 0.0), attached) if isinstance(found, Mail) else found


def _review(store: Store) -> None:
    review = Review(store)
    steps = iter(lambda: review.step(insist=True), 0)
    for _ in progress((lesson for paid in steps for lesson in range(paid)), "reviewing", store.local.head().owed):
        pass


def say_lessons(store: Store) -> None:
    ham, spam = store.counts.lessons
    needed = store.model.policy.still_needed((ham, spam))
    say(f"The model has {spam:,} spam and {ham:,} ham lessons" + (f", and {needed}" if needed else ""))


def rollback(args: Namespace) -> None:
    since = _moment(args.since)
    if since > time.time() + 60:
        raise SpamdError(f"--since: {args.since} is in the future")
    with opened(args, writing=True) as store:
        reversals, forgotten = roll_back(store, since, dry_run=args.dry_run)
        if args.dry_run and reversals:
            rows = [
                (f"{datetime.fromtimestamp(lesson.learned):%F %T}", _name(lesson.label), _name(label), lesson.origin)
                for lesson, label in reversals
            ]
            table([("taught", "as", "back to", "from"), *rows], "<<<<")
        relabelled = sum(label is not None for _, label in reversals)
        verbs = ("Would remove", "restore") if args.dry_run else ("Removed", "restored")
        say(f"{verbs[0]} {plural(len(reversals) - relabelled, 'lesson')} and {verbs[1]} {plural(relabelled, 'label')}")
        if forgotten:
            say(f"{plural(forgotten, 'lesson')} forgotten since then cannot come back: the text is erased")
        if not args.dry_run:
            _review(store)
            say_lessons(store)


def _name(label: int | None) -> str:
    return "nothing" if label is None else LABELS[label]


def _moment(text: str) -> float:
    try:
        if (span := text.removesuffix("ago").strip())[-1:].isalpha() and "-" not in span:
            return time.time() - values.duration(span)
        if text.replace(".", "", 1).lstrip("@").isdecimal() and len(text) > 8:
            return float(text.lstrip("@"))
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise SpamdError(
            f"--since: expected a time such as 2027-01-31T14:00, or an age such as 2h, not {text!r}"
        ) from None
