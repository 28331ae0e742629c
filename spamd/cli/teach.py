"""`spamd train`, `forget` and `rollback`."""

from datetime import datetime
from functools import partial
from pathlib import Path

import click

from spamd import values
from spamd.cli.accounts import DRY_RUN, finish_review, say_folders, say_lessons, summary
from spamd.cli.failures import Failures
from spamd.cli.options import Flags, LabelledCommand, settings_of, with_labelled_mail, with_settings, with_user
from spamd.cli.output import progress, say, table, warn
from spamd.config import flag
from spamd.errors import SpamdError
from spamd.feedback.roots import find_roots, root_of
from spamd.learning.opening import for_judging, for_teaching, for_training
from spamd.learning.review import Review
from spamd.learning.rollback import roll_back
from spamd.learning.store import Store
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
_WHERE = "Learn what users have sorted: /var/vmail/{domain}/{user}/Maildir, doveadm: or imaps://LOGIN@HOST; repeats"
_FOR_MAILBOXES = ("mailboxes", "settle", "since", "users", "password_file", "imap_ca", "reread")


@click.command(cls=LabelledCommand)
@with_labelled_mail
@click.option("--reports", is_flag=True, help=_REPORTS)
@click.option("--mailboxes", multiple=True, metavar="WHERE", help=_WHERE)
@click.option("--settle", type=values.age, metavar="AGE", help="With --mailboxes: wait so long for users (default 3d)")
@click.option("--since", type=values.past_moment, metavar="AGE", help="With --mailboxes: no older mail (default 90d)")
@click.option("--reread", is_flag=True, help="With --mailboxes: also take what earlier runs have dealt with")
@click.option("--users", type=Path, metavar="FILE", help="For IMAP: the users whose mail to read, one a line")
@click.option("--password-file", type=Path, metavar="FILE", help="For IMAP, in place of SPAMD_IMAP_PASSWORD")
@click.option("--imap-ca", type=Path, metavar="FILE", help="Authorities to verify the server with, if not the system's")
@with_user("Teach the mail as this user's; with --mailboxes, read only theirs")
@click.option("--dry-run", is_flag=True, help="Only say what each folder would teach")
@with_settings()
def train(
    spam: Paths, ham: Paths, index: Paths, everything: bool, dry_run: bool, reports: bool, user: str, **flags: Flags
) -> int:
    asked = {name: flags.pop(name) for name in _FOR_MAILBOXES}
    if asked["mailboxes"]:
        from spamd.cli.mailboxes import Request, train_from_mailboxes

        if spam or ham or index or everything or reports:
            raise SpamdError("--mailboxes goes without --spam, --ham, --index, --all and --reports")
        return train_from_mailboxes(Request(**asked), user, settings_of(flags), dry_run=dry_run)
    if stray := [name for name, value in asked.items() if value is not None and value is not False and value != ()]:
        raise SpamdError(f"{flag(stray[0])} needs --mailboxes")
    if not (spam or ham or index):
        raise SpamdError("this needs --spam, --ham or --index, or else --mailboxes")
    wanted = labelled_sources(spam, ham, index, everything=everything)[0]
    with for_training(settings_of(flags), warn, dry_run=dry_run) as (store, _):
        training, failures = _teach(store, wanted, user, bulk=bool(index), reports=reports)
        if dry_run:
            say(DRY_RUN)
        else:
            finish_review(Review(store))
        found = _say_changes(training, failures)
        say_lessons(store)
    _say_folders(training, failures)
    return failures.status or int(not found)


@click.command
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--reports", is_flag=True, help=_REPORTS)
@with_user("Only this user's lessons; without it, everyone's")
@with_settings()
def forget(paths: Paths, reports: bool, user: str, **flags: Flags) -> int:
    wanted = sources(paths)
    with for_teaching(settings_of(flags)) as store:
        training, failures = _teach(store, wanted, user, bulk=True, reports=reports)
        finish_review(Review(store))
        erase(store, training.identities)
        found = _say_changes(training, failures)
        say_lessons(store)
        if kept := len(store.local.texts(training.identities)):
            say(f"The text of {plural(kept, 'message')} stays, as a lesson of others. Without --user it goes for all")
        copies = copies_in_feedback(store, training.identities)
        if user and copies:
            roots = {root.path: root for root in find_roots(store.settings)}
            copies = [path for path in copies if (root := root_of(path, roots)) and root.owner == user]
        if copies:
            say(f"The feedback folder still has {plural(len(copies), 'file')} with this mail, for you to delete:")
            for path in copies[:_MOST_NAMED]:
                say(f"  {path}")
        if store.shared:
            say("PostgreSQL keeps the text until its next vacuum, and other hosts until they have caught up")
    return failures.status or int(not found)


def _teach(store: Store, wanted: list[Source], owner: str, *, bulk: bool, reports: bool) -> tuple[Training, Failures]:
    training, failures = Training(store, bulk=bulk, review=finish_review), Failures()
    work = partial(studied, store.model.extractor, owner, store.former.exist, reports)
    for item in training.run(progress(each_message(wanted, work, store.settings.processes), "reading", len(wanted))):
        failures.report(item)
    return training, failures


def _say_changes(training: Training, failures: Failures) -> bool:
    """Returns whether there was any message to teach."""
    accounts = training.accounts.values()
    say(summary(accounts, attached=training.attached, unreadable=failures.count) or "No messages found")
    return any(account.changes for account in accounts)


def _say_folders(training: Training, failures: Failures) -> None:
    ordered = sorted(training.accounts.items(), key=lambda item: (item[0][0] == "ham", item[0][1]))
    say_folders((name, label, account) for (label, name), account in ordered)
    if sum(account.left_out.total() for account in training.accounts.values()) > failures.count:
        say()
        say("To learn a folder or file that was left out, name it directly. --all leaves nothing out.")
    if any(cause == MAY_BE_REPORT for account in training.accounts.values() for cause in account.left_out):
        say("If a folder holds users' reports, --reports learns the messages that are attached to them.")


@click.command
@click.option("--since", type=values.past_moment, required=True, metavar="TIME", help="Such as 2027-01-31T14:00, or 2h")
@click.option("--dry-run", is_flag=True, help="Only list what would be undone")
@with_user("Only this user's lessons; without it, everyone's")
@with_settings()
def rollback(since: float, dry_run: bool, user: str, **flags: Flags) -> None:
    settings = settings_of(flags)
    with for_judging(settings, warn) if dry_run else for_teaching(settings) as store:
        if user and user not in store.users().owners:
            warn(f"no user called {user} has lessons")
        reversals, forgotten = roll_back(store, since, dry_run=dry_run, owner=user or None)
        if dry_run and reversals:
            rows = [("taught", "as", "back to", "user", "from")]
            for lesson, label in reversals:
                taught = f"{datetime.fromtimestamp(lesson.learned):%F %T}"
                rows.append((taught, _name(lesson.label), _name(label), lesson.owner or "-", lesson.origin))
            table(rows, "<<<<<")
        relabelled = sum(label is not None for _, label in reversals)
        verbs = ("Would remove", "restore") if dry_run else ("Removed", "restored")
        say(f"{verbs[0]} {plural(len(reversals) - relabelled, 'lesson')} and {verbs[1]} {plural(relabelled, 'label')}")
        if forgotten:
            say(f"{plural(forgotten, 'lesson')} forgotten since then cannot come back: the text is erased")
        if not dry_run:
            finish_review(Review(store))
            erase(store, ())
            say_lessons(store)


def _name(label: int | None) -> str:
    return "nothing" if label is None else LABELS[label]
