"""Users' Maildirs, found by a pattern. No link of a user's is followed: the reader may be root."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from spamd.errors import MailboxError, SpamdError, cause
from spamd.mailboxes import marks
from spamd.mailboxes.files import describe, open_regular
from spamd.mailboxes.found import LeftOut, Mail, Unreadable
from spamd.mailboxes.names import is_leftover
from spamd.mailboxes.patterns import as_glob, closed_folders, names_users, owner_in
from spamd.settling.mailbox import Folder, Item, folder_of, objection_to, one_message

_PARTS = ("cur", "new")
_READ = frozenset("SRF")  # seen, replied to, flagged
_MOST_DEPTH = 16


class Maildir(NamedTuple):
    owner: str
    name: str  # its path
    problem: str = ""

    @contextlib.contextmanager
    def open(self) -> Iterator[_Contents]:
        if self.problem:
            raise MailboxError(self.problem)
        with _translated():
            yield _Contents(self.name)


def maildirs(where: str, user: str) -> list[Maildir]:
    """With a `user`, only theirs."""
    pattern = os.path.abspath(os.path.expanduser(where))
    if unknown := re.search(r"\{(?!user\}|domain\})\w*\}|%[dnu]", pattern):
        raise SpamdError(f"{where}: only {{user}} and {{domain}} stand for a part of the path, not {unknown[0]}")
    if not (names_users(pattern) or (user and not glob.has_magic(as_glob(pattern)))):
        raise SpamdError(
            f"{where} does not say whose mail it is: put {{user}} in the path, or give one Maildir and --user"
        )
    found: dict[str, Maildir] = {}
    paths = filter(os.path.isdir, glob.glob(as_glob(pattern), recursive=True))
    # A second name for a mailbox, as a linked domain gives, is no second user.
    for path in sorted(paths, key=lambda path: (os.path.realpath(path) != path, path)):
        owner, real = owner_in(path, pattern) if names_users(pattern) else user, os.path.realpath(path)
        if not owner:
            found[path] = Maildir(owner, path, "its path gives no address or login")
        elif os.path.basename(path).startswith(".") and os.path.isdir(f"{os.path.dirname(path)}/cur"):
            found[path] = Maildir(owner, path, "one folder of a Maildir; give the Maildir itself")
        elif real not in found and _has_foreign_link(path):
            found[path] = Maildir(owner, path, "a user's link leads there; name its target instead")
        elif real not in found:
            found[real] = Maildir(owner, real)
    wanted = [maildir for maildir in found.values() if user in ("", maildir.owner)]
    closed = [] if user and wanted else closed_folders(Path(as_glob(pattern)))
    return wanted + [Maildir("", path, "Permission denied") for path in closed]


def _has_foreign_link(path: str) -> bool:
    steps = (Path(path), *Path(path).parents)
    return any(step.is_symlink() and step.lstat().st_uid not in (0, os.geteuid()) for step in steps)


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MailboxError(cause(error)) from None


def _objection(folder: Folder, name: str, flags: str) -> str | None:
    """None for what is deleted, or a draft."""
    roles = marks.of_maildir_name(name, folder.address)
    if "deleted" in roles or "drafts" in roles:
        return None
    keywords = {word.lower() for word in marks.keywords_of(flags, folder.address)}
    is_marked = "$notjunk" in keywords and "$junk" not in keywords if folder.label == "spam" else "junk" in roles
    return objection_to(folder, is_read=not _READ.isdisjoint(flags), is_marked=is_marked)


class _Contents:
    def __init__(self, root: str) -> None:
        self._root = root

    def folders(self) -> list[Folder]:
        with _translated():
            found = list(self._folders(self._root, ()))
        if not any(folder.is_inbox for folder in found) and (found or os.listdir(self._root)):
            raise MailboxError("no Maildir: it has no cur or new. For another format, use `--mailboxes doveadm:`")
        return found

    def _folders(self, path: str, levels: tuple[str, ...]) -> Iterator[Folder]:
        """As Maildir++ names them, such as .Archive.2026, or as plain folders within folders."""
        try:
            with os.scandir(path) as listing:
                inner = {entry.name: entry.is_symlink() for entry in listing if entry.is_dir()}
        except PermissionError:
            if not levels:
                raise
            yield folder_of(levels, path)  # it fails by itself, and the others go on
            return
        if any(part in inner for part in _PARTS):
            yield folder_of(levels, path)
        elif not levels and not any(name.upper() == "INBOX" for name in inner):
            return
        for name, is_link in sorted(inner.items()):
            below = (*levels, *name[1:].split(".")) if name.startswith(".") else (*levels, name)
            if name in (*_PARTS, "tmp") or len(levels) >= _MOST_DEPTH:
                continue
            if is_link:
                yield Folder("/".join(below), "", "", "a link, as to a shared folder")
            else:
                yield from self._folders(f"{path}/{name}", below)

    def items(self, folder: Folder) -> list[Item]:
        found = []
        objections: dict[str, str | None] = {}  # by flags
        for part in _PARTS:
            with _translated(), contextlib.suppress(FileNotFoundError):
                for name in os.listdir(f"{folder.address}/{part}"):
                    unique, flags = marks.parts_of_maildir_name(name)
                    if flags not in objections:
                        objections[flags] = _objection(folder, name, flags)
                    if (objection := objections[flags]) is not None and (name[0].isdigit() or not is_leftover(name)):
                        found.append(Item(unique, f"{part}/{name}", objection))
        return found

    def dates(self, folder: Folder, addresses: Sequence[str]) -> dict[str, float]:
        found = {}
        with _translated():
            for address in addresses:
                try:
                    found[address] = os.lstat(f"{folder.address}/{address}").st_mtime
                except FileNotFoundError:
                    continue
        return found

    def read(self, folder: Folder, addresses: Sequence[str]) -> Iterator[tuple[str, Mail | Unreadable | LeftOut]]:
        for address in addresses:
            path = f"{folder.address}/{address}"
            try:
                with open_regular(path, self._root) as file:
                    yield address, one_message(file, path)
            except FileNotFoundError:
                continue
            except OSError as error:  # without a number it is our own refusal, which tomorrow will not change
                yield address, (Unreadable if error.errno else LeftOut)(path, describe(error))
