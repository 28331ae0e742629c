"""A user's mailbox, wherever it is kept, and what each of its folders means."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol

from spamd.mailboxes import formats
from spamd.mailboxes.found import LeftOut, Mail, Unreadable
from spamd.mailboxes.mailbox import Reading, read_mailbox
from spamd.mailboxes.place import FOLDERS, Place
from spamd.mailboxes.roles import Role, decoded_name, is_surely_junk, role_of

UNCLEAR = "it may or may not be a Junk folder"
A_VIEW = "a view of other folders"
MARKED = "marked as junk outside Junk, or as not junk in it"
UNREAD = "not read, answered or flagged"
IN_DOUBT = (UNCLEAR, MARKED)  # these also take back what a message has taught
_ABOUT_JUNK = re.compile(r"spam|junk|\b(?:blocked|unwanted|blacklist(?:ed)?)\b", re.I)


class Folder(NamedTuple):
    name: str  # as a user sees it
    address: str  # as its mailbox finds it
    label: str  # "spam" for Junk and "ham" for a folder in which mail is kept, or nothing
    objection: str = ""  # why it has no label
    is_inbox: bool = False


class Item(NamedTuple):
    """A message that is neither deleted nor a draft."""

    id: str  # within the mailbox; it stays when the flags change
    address: str  # within the folder
    objection: str  # why it teaches nothing


def objection_to(folder: Folder, *, is_read: bool, is_marked: bool) -> str:
    """`is_marked` if a keyword contradicts its folder."""
    return MARKED if is_marked else "" if is_read or folder.label == "spam" else UNREAD


class Contents(Protocol):
    """Each method raises MailboxError. What has gone meanwhile is passed over."""

    def folders(self) -> list[Folder]: ...

    def items(self, folder: Folder) -> list[Item]: ...

    def dates(self, folder: Folder, addresses: Sequence[str]) -> dict[str, float]: ...

    def read(self, folder: Folder, addresses: Sequence[str]) -> Iterator[tuple[str, Mail | Unreadable | LeftOut]]: ...


class Mailbox(Protocol):
    @property
    def owner(self) -> str: ...

    @property
    def name(self) -> str:
        """Safe to show, and the same every night."""

    def open(self) -> AbstractContextManager[Contents]:
        """Only for reading. Raises MailboxError."""


def folder_of(levels: Sequence[str], address: str, uses: Sequence[Role | None] = ()) -> Folder:
    """`uses` has each level's role by its special-use flag, if it has one. A flag beats a name."""
    name, uses = "/".join(map(decoded_name, levels)) or "INBOX", uses or [None] * len(levels)
    roles = [role_of(level) if use is None else use for level, use in zip(levels, uses, strict=True)]
    if unwanted := next((role for role in roles if role in ("trash", "drafts", "sent", "no mail")), None):
        return Folder(name, address, "", FOLDERS[unwanted])
    if levels and uses[-1] is None and levels[-1].lower() == "all mail":
        return Folder(name, address, "", A_VIEW)
    hints = [not role and _ABOUT_JUNK.search(level) for role, level in zip(roles, levels, strict=True)]
    if not ("junk" in roles or any(hints)) or roles[-1] in ("not junk", "kept"):
        return Folder(name, address, "ham", is_inbox=name.upper() == "INBOX")
    is_on_top = all(role == "inbox" or level.startswith("[") for role, level in zip(roles[:-1], levels, strict=False))
    if uses[-1] == "junk" or (uses[-1] is None and is_on_top and is_surely_junk(levels[-1])):
        return Folder(name, address, "spam")
    return Folder(name, address, "", UNCLEAR)


def one_message(content: IO[bytes] | bytes, source: str) -> Mail | LeftOut:
    """Whatever is attached to it. Raises OSError."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    found = filter(None, read_mailbox(file, source, Reading(Place(""), single=True)))
    first = next(found)
    if not isinstance(first, Mail):
        return LeftOut(source, first.cause)
    return first if first.alone and formats.has_headers(first.raw) else LeftOut(source, "not one mail message")
