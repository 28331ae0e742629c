"""`spamd train --mailboxes`."""

import os
import re
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spamd.cli.accounts import DRY_RUN, finish_review, say_folders, say_lessons, summary
from spamd.cli.output import progress, say, warn
from spamd.config import Settings, read_text
from spamd.errors import SpamdError
from spamd.learning.batch import Account
from spamd.learning.opening import for_training
from spamd.learning.review import Review
from spamd.settling.last_run import last_run, record
from spamd.settling.mailbox import UNCLEAR, Mailbox
from spamd.settling.maildir import maildirs
from spamd.settling.run import Run
from spamd.settling.survey import Period
from spamd.state import State
from spamd.wording import plural

_MOST_PROBLEMS = 1000


class Request(NamedTuple):
    """The options that go with --mailboxes, as they were given."""

    mailboxes: Sequence[str]
    settle: float | None
    since: float | None
    users: Path | None
    password_file: Path | None
    imap_ca: Path | None
    reread: bool

    @property
    def period(self) -> Period:
        now = time.time()
        since = now - 90 * 86400 if self.since is None else self.since
        until = now - (3 * 86400 if self.settle is None else self.settle)
        if since >= until:
            raise SpamdError("no mail is both older than --settle and newer than --since")
        return Period(since, until, self.reread)


def _mailboxes(where: str, request: Request, user: str) -> Sequence[Mailbox]:
    scheme, _, rest = where.partition(":")
    if not (where == "doveadm" or re.match(r"doveadm:|\w+://", where)):
        if scheme.lower() in ("imap", "imaps"):  # not shown, since it may hold a password
            raise SpamdError(f"expected {scheme}://LOGIN@HOST")
        if request.users:
            raise SpamdError("--users is for IMAP; a path says by itself which users there are")
        return maildirs(where, user)
    from spamd.settling.servers import Access, on_server, through_doveadm

    lines = [line.strip() for line in read_text(request.users).split("\n")] if request.users else []
    logins = [user] if user else list(dict.fromkeys(line for line in lines if line and not line.startswith("#")))
    if request.users and not logins:
        raise SpamdError(f"{request.users}: lists no users")
    if scheme == "doveadm":
        return through_doveadm(rest, logins)
    if scheme.lower() not in ("imap", "imaps"):
        raise SpamdError(f"--mailboxes takes a path, doveadm:, imaps:// or imap://, not {scheme}://")
    password = read_text(request.password_file) if request.password_file else os.environ.get("SPAMD_IMAP_PASSWORD", "")
    return on_server(where, logins, Access(password.partition("\n")[0], request.imap_ca))


def _all_mailboxes(request: Request, user: str) -> list[Mailbox]:
    mailboxes: dict[str, Mailbox] = {}
    for where in request.mailboxes:
        if not (found := _mailboxes(where, request, user)):
            raise SpamdError(f"{where}: no mailbox found" + (f" for {user}" if user else ""))
        mailboxes |= {mailbox.name: mailbox for mailbox in found}
    return list(mailboxes.values())


def train_from_mailboxes(request: Request, user: str, settings: Settings, *, dry_run: bool) -> int:
    period = request.period
    try:
        mailboxes = _all_mailboxes(request, user)
    except SpamdError as error:
        if not (dry_run or user) and last_run(state := State(settings)):
            record(state, [str(error)])
        raise
    with (
        for_training(settings, warn, dry_run=dry_run) as (store, real),
        store.state.lock("mailboxes", wait=False) as got,
    ):
        if not got:
            raise SpamdError("another `spamd train --mailboxes` is still running")
        if not dry_run:
            store.migrate(store.truth)
        store.cache.halve()  # a first run is too large for any cache, and needs the memory
        run = Run(store, mailboxes, period, real.truth if real.truth.is_prepared() else None)
        deque(progress(run.survey(), "looking", len(mailboxes)), 0)
        total = run.choose()
        deque(progress(run.teach(), "learning", total), 0)
        if dry_run:
            say(DRY_RUN)
        else:
            finish_review(Review(store))
            if not user:
                record(store.state, run.problems)
        count = f"{len(mailboxes):,} mailbox{'' if len(mailboxes) == 1 else 'es'}"
        say(f"{summary(run.accounts.values()) or 'Nothing new'}, in {count}")
        say_lessons(store)
    _say_folders(run, each=dry_run)
    for problem in run.problems[:_MOST_PROBLEMS]:
        warn(problem)
    if run.problems:
        warn(f"{plural(len(run.problems), 'problem')} in all. What could not be read is tried again next time")
    return int(bool(run.problems))


def _say_folders(run: Run, *, each: bool) -> None:
    """Unless `each`, those of one kind together: their names are the users' own business."""
    merged: defaultdict[tuple[str, str], Account] = defaultdict(Account)
    for (owner, folder), account in run.accounts.items():
        name = "INBOX" if folder.is_inbox else "Junk" if folder.label == "spam" else "others"
        row = merged[f"{owner}: {folder.name}" if each else name, folder.label or "-"]
        row.changes.update(account.changes)
        row.left_out.update(account.left_out)
    if each or summary(merged.values()):
        say_folders((name, label, account) for (name, label), account in sorted(merged.items()))
        if any(UNCLEAR in account.left_out for account in merged.values()):
            say()
            say(
                "To learn a folder that is unclear, give it to --spam or --ham, with --user."
                + " --dry-run names it." * (not each)
            )
