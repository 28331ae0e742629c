"""`spamd train`, `forget` and `rollback`."""

import contextlib
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from functools import partial

from spamd import values
from spamd.cli.common import Failures, labelled_sources, opened, sources
from spamd.cli.output import plural, progress, say, table
from spamd.errors import SpamdError
from spamd.learning.review import Review
from spamd.learning.scratch import copy_of
from spamd.learning.store import Store
from spamd.learning.teaching import roll_back
from spamd.learning.traces import copies_in_feedback, erase_from_unused_ledgers
from spamd.learning.training import Training, studied
from spamd.ledger.lesson import LABELS
from spamd.mailboxes.files import Source
from spamd.mailboxes.reports import MAY_BE_REPORT
from spamd.parallel import each_message

_ERASE_SECONDS = 10.0
_MOST_NAMED = 10
_UNCHECKED = "learned unchecked: the model has too few lessons to judge it"
_WORDING = {
    "learned": "learned",
    "relabelled": "relabelled",
    "reinforced": "reinforced",
    "forgotten": "forgotten",
    "known": "already known",
    "unknown": "never learned",
    "superseded": "overruled by a later act",
    "attached": "taken from attachments",
    "left out": "left out",
    "unreadable": "unreadable",
}


def train(args: Namespace) -> int:
    wanted = labelled_sources(args)[0]
    with (
        opened(args, writing=not args.dry_run) as real,
        copy_of(real) if args.dry_run else contextlib.nullcontext(real) as store,
    ):
        training, failures = _teach(store, wanted, bulk=bool(args.index), reports=args.reports)
        if args.dry_run:
            say("A dry run, which has changed nothing. The result would be:")
        else:
            _review(Review(store))
        found = _say_changes(training, failures)
        say_lessons(store)
    _say_folders(training, failures)
    return failures.status or int(not found)


def forget(args: Namespace) -> int:
    wanted = sources(args.paths)
    with opened(args, writing=True) as store:
        training, failures = _teach(store, wanted, bulk=True, reports=args.reports)
        _review(Review(store))
        _erase(store, training.identities)
        found = _say_changes(training, failures)
        say_lessons(store)
        if copies := copies_in_feedback(store, training.identities):
            say(f"The feedback folder still has {plural(len(copies), 'file')} with this mail, for you to delete:")
            for path in copies[:_MOST_NAMED]:
                say(f"  {path}")
        if store.shared:
            say("PostgreSQL keeps the text until its next vacuum, and other hosts until they have caught up")
    return failures.status or int(not found)


def _teach(store: Store, wanted: list[Source], *, bulk: bool, reports: bool) -> tuple[Training, Failures]:
    training, failures = Training(store, bulk=bulk, review=_review), Failures()
    work = partial(studied, store.model.extractor, store.former.exist, reports)
    for item in training.run(progress(each_message(wanted, work, store.settings.processes), "reading", len(wanted))):
        failures.report(item)
    return training, failures


def _erase(store: Store, identities: Collection[str]) -> None:
    with store.locked():
        store.file.vacuum()
    store.erase(_ERASE_SECONDS)
    if store.unerased:
        raise SpamdError(
            f"the lessons no longer count, but their text is still in {store.file.name}, which another program is"
            " reading. Run this again when that has ended"
        )
    for path in erase_from_unused_ledgers(store, identities, _ERASE_SECONDS):
        raise SpamdError(
            f"the lessons no longer count, but their text may still be in {path}. That file is unused: delete it"
        )


def _say_changes(training: Training, failures: Failures) -> bool:
    """Returns whether there was any message to teach."""
    accounts = training.accounts.values()
    changes = sum((account.changes for account in accounts), Counter[str]())
    left_out = sum(account.left_out.total() for account in accounts) - failures.count
    totals = changes + Counter({"attached": training.attached, "left out": left_out, "unreadable": failures.count})
    say(
        ", ".join(f"{totals[key]:,} {wording}" for key, wording in _WORDING.items() if totals[key])
        or "No messages found"
    )
    return bool(changes)


def _say_folders(training: Training, failures: Failures) -> None:
    rows: list[tuple[object, ...]] = []
    for (label, name), account in sorted(training.accounts.items(), key=lambda item: (item[0][0] == "ham", item[0][1])):
        causes = account.left_out
        lead: tuple[str, ...] = (name, label, f"{account.changes.total():,}")
        for cause, count in causes.most_common() or [("", 0)]:
            rows.append((*lead, f"{count:,}", cause or _UNCHECKED * account.is_unchecked))
            lead = ("", "", "")
    if rows:
        say()
        table([("folder", "as", "learned", "left out", "why"), *rows], "<<>><")
    if sum(account.left_out.total() for account in training.accounts.values()) > failures.count:
        say()
        say("To learn a folder or file that was left out, name it directly. --all leaves nothing out.")
    if any(cause == MAY_BE_REPORT for account in training.accounts.values() for cause in account.left_out):
        say("If a folder holds users' reports, --reports learns the messages that are attached to them.")


def _review(review: Review) -> None:
    steps = iter(lambda: review.step(insist=True), 0)
    for _ in progress((lesson for paid in steps for lesson in range(paid)), "reviewing", review.owed):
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
            _review(Review(store))
            _erase(store, ())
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
