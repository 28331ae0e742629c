"""The folders that are watched, and what a file in each of them means."""

import contextlib
import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from spamd.config import Settings
from spamd.mailboxes.files import LEADS_OUT
from spamd.mailboxes.patterns import as_glob, closed_folders, owner_in
from spamd.mailboxes.roles import roles_of
from spamd.state import LABEL_OF_FOLDER, USERS_FOLDER, State
from spamd.users import SITE, user_name

_SHUT = "the daemon's user may not look for mail here; let it in, or narrow the glob"


class Root(NamedTuple):
    path: str
    label: str  # spam, ham, or nothing to forget
    within: str  # links must not lead out of it
    filed: bool = False  # a user's own mailbox, where mail also lands without anyone's doing
    refusal: str = ""  # why nothing in it is learned
    is_barred: bool = False  # it is not even entered
    owner: str = SITE

    def named(self, path: str) -> str:
        """What the user chose: the very thing that was dropped, unless it is part of a store."""
        name = path[len(self.path) + 1 :].partition("/")[0]
        if self.filed or not name:
            return self.path
        signs = ("Inbox", "INBOX", "cur") if name.startswith(".") else ("Inbox", "INBOX")
        is_store = any(os.path.lexists(f"{self.path}/{sign}") for sign in signs)
        return self.path if is_store else f"{self.path}/{name}"

    def holds_reports(self, path: str, *, is_junk: bool) -> bool:
        """Whether this is where a report is put or delivered, and not part of a mailbox that was copied here."""
        if os.path.dirname(path) == self.path:
            return True
        maildir, kind = os.path.split(os.path.dirname(path))
        only_reports = self.label != "ham" and not is_junk  # as far as the names tell
        if kind != "new":
            return only_reports and kind != "cur"
        # A Maildir that takes reports has no subfolders, and mostly nobody has read mail in it.
        if os.path.basename(maildir).startswith(".") or _has_entry(maildir, hidden_folder=True):
            return False
        return only_reports or not _has_entry(f"{maildir}/cur", hidden_folder=False)


def _has_entry(folder: str, *, hidden_folder: bool) -> bool:
    try:
        with os.scandir(folder) as listing:
            return any(not hidden_folder or (entry.name.startswith(".") and entry.is_dir()) for entry in listing)
    except OSError:
        return False


def find_roots(settings: Settings) -> Iterator[Root]:
    for label, patterns in (("spam", settings.watch_spam), ("ham", settings.watch_ham)):
        for pattern in patterns:
            for root in _matching(Path(as_glob(str(pattern))), label):
                yield root._replace(owner=owner_in(root.path, str(pattern)))
    feedback = str(State(settings).feedback)
    whole = os.path.realpath(feedback)
    yield Root(feedback, "", whole, refusal="not in the spam, ham or forget folder")
    yield from _labelled(feedback, whole, SITE)
    users = f"{feedback}/{USERS_FOLDER}"
    if os.path.isdir(users) and not os.path.islink(users):
        yield Root(users, "", whole, refusal="not in a folder such as users/ADDRESS/spam, ham or forget")
        with contextlib.suppress(OSError):  # the scanner reports a folder that cannot be listed
            for name in os.listdir(users):
                with contextlib.suppress(ValueError):
                    yield from _labelled(f"{users}/{name}", whole, user_name(name))


def _labelled(parent: str, whole: str, owner: str) -> Iterator[Root]:
    for name, label in LABEL_OF_FOLDER.items():
        path = f"{parent}/{name}"
        if not owner:
            leads_out = not os.path.realpath(path).startswith(whole + os.sep)
            yield Root(path, label, whole, refusal=LEADS_OUT * leads_out, is_barred=leads_out)
        elif os.path.isdir(path) and not (os.path.islink(path) or os.path.islink(parent)):
            yield Root(path, label, whole, owner=owner)


def root_of(path: str, roots: Mapping[str, Root]) -> Root | None:
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return roots.get(path)


def _matching(pattern: Path, label: str) -> Iterator[Root]:
    own = _own_part(pattern)
    for path in map(os.path.normpath, glob.glob(str(pattern), recursive=True)):
        place = os.path.normpath(os.path.join(os.path.realpath(own), os.path.relpath(path, own)))
        if os.path.isdir(path):
            leads_out = os.path.realpath(path) != place
            yield Root(path, label, place, True, LEADS_OUT * leads_out, leads_out)
        elif any(roles_of(os.path.basename(path))):
            yield Root(path, label, place, True, "an mbox, which cannot be watched: give it to `spamd train`", True)
    for path in closed_folders(pattern):
        yield Root(path, label, path, True, _SHUT, True)


def _own_part(pattern: Path) -> Path:
    """The part of a glob whose links are the postmaster's. Below it, a user could point one at somebody else's mail."""
    own = Path(pattern.anchor)
    for name in pattern.parts[1:-1]:
        step = own / name
        is_foreign = os.path.islink(step) and os.lstat(step).st_uid not in (0, os.geteuid())
        if glob.has_magic(name) or is_foreign or (name.startswith(".") and os.path.islink(step)):
            break
        own = step
    return own
