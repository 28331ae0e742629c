"""`spamd train`, `forget` and `rollback`."""

import contextlib
from collections import Counter
from datetime import datetime
from functools import partial

import click

from spamd import values
from spamd.cli.failures import Failures
from spamd.cli.options import Flags, LabelledCommand, settings_of, with_labelled_mail, with_settings
from spamd.cli.output import progress, say, table, warn
from spamd.learning.opening import for_judging, for_teaching
from spamd.learning.review import Review
from spamd.learning.scratch import copy_of
from spamd.learning.store import Store
from spamd.learning.teaching import roll_back
from spamd.learning.traces import copies_in_feedback, erase
from spamd.learning.training import Training, studied
from spamd.ledger.lesson import LABELS
from spamd.mailboxes.files import Source
from spamd.mailboxes.given import labelled_sources, sources
from spamd.mailboxes.reports import MAY_BE_REPORT
from spamd.parallel import each_message
from spamd.wording import plural

Paths = tuple[str, ...]

_REPORTS = "The folders hold users' reports: take the messages that are attached to them"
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


@click.command(cls=LabelledCommand)
@with_labelled_mail
@click.option("--dry-run", is_flag=True, help="Only say what each folder would teach")
@click.option("--reports", is_flag=True, help=_REPORTS)
@with_settings()
def train(spam: Paths, ham: Paths, index: Paths, everything: bool, dry_run: bool, reports: bool, **flags: Flags) -> int:
    wanted, settings = labelled_sources(spam, ham, index, everything=everything)[0], settings_of(flags)
    with (
        for_judging(settings, warn) if dry_run else for_teaching(settings) as real,
        copy_of(real) if dry_run else contextlib.nullcontext(real) as store,
    ):
        training, failures = _teach(store, wanted, bulk=bool(index), reports=reports)
        if dry_run:
            say("A dry run, which has changed nothing. The result would be:")
        else:
            _review(Review(store))
        found = _say_changes(training, failures)
        say_lessons(store)
    _say_folders(training, failures)
    return failures.status or int(not found)


@click.command
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--reports", is_flag=True, help=_REPORTS)
@with_settings()
def forget(paths: Paths, reports: bool, **flags: Flags) -> int:
    wanted = sources(paths)
    with for_teaching(settings_of(flags)) as store:
        training, failures = _teach(store, wanted, bulk=True, reports=reports)
        _review(Review(store))
        erase(store, training.identities)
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


@click.command
@click.option("--since", type=values.past_moment, required=True, metavar="TIME", help="Such as 2027-01-31T14:00, or 2h")
@click.option("--dry-run", is_flag=True, help="Only list what would be undone")
@with_settings()
def rollback(since: float, dry_run: bool, **flags: Flags) -> None:
    settings = settings_of(flags)
    with for_judging(settings, warn) if dry_run else for_teaching(settings) as store:
        reversals, forgotten = roll_back(store, since, dry_run=dry_run)
        if dry_run and reversals:
            rows = [
                (f"{datetime.fromtimestamp(lesson.learned):%F %T}", _name(lesson.label), _name(label), lesson.origin)
                for lesson, label in reversals
            ]
            table([("taught", "as", "back to", "from"), *rows], "<<<<")
        relabelled = sum(label is not None for _, label in reversals)
        verbs = ("Would remove", "restore") if dry_run else ("Removed", "restored")
        say(f"{verbs[0]} {plural(len(reversals) - relabelled, 'lesson')} and {verbs[1]} {plural(relabelled, 'label')}")
        if forgotten:
            say(f"{plural(forgotten, 'lesson')} forgotten since then cannot come back: the text is erased")
        if not dry_run:
            _review(Review(store))
            erase(store, ())
            say_lessons(store)


def _name(label: int | None) -> str:
    return "nothing" if label is None else LABELS[label]
