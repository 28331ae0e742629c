"""Where a file lies, seen from the path that a user named, and whether teaching that path means this file too."""

import os
from typing import NamedTuple

from spamd.mailboxes.roles import Role, roles_of

_FOLDERS: dict[Role, str] = {
    "junk": "a Junk folder",
    "not junk": "a folder of good mail",
    "trash": "a Trash folder",
    "drafts": "a folder of drafts",
    "sent": "a Sent folder",
    "no mail": "not a mail folder",
}
_MARKS: dict[Role, str] = {
    "deleted": "marked as deleted",
    "trash": "labelled Trash",
    "junk": "marked as junk",
    "not junk": "labelled as good mail",
    "inbox": "labelled Inbox",
    "drafts": "a draft",
    "sent": "labelled Sent",
    "no mail": "not mail",
}
_FITTING: dict[str, tuple[Role, ...]] = {"spam": ("junk",), "ham": ("inbox", "not junk")}


class Folder(NamedTuple):
    name: str = ""
    named: bool = True  # by the user, and so learned whatever it holds
    fits: bool = False  # its name says what it is being taught as


class Place(NamedTuple):
    named: str
    parts: tuple[str, ...] = ()  # from there down to the file, through any archives
    packed: bool = False

    @classmethod
    def of(cls, path: str, named: str) -> "Place":
        return cls(named, tuple(filter(None, path[len(named) :].split(os.sep))))

    def inside(self, member: str) -> "Place":
        return Place(self.named, (*self.parts, *member.split("/")), packed=True)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else os.path.basename(self.named)

    @property
    def in_maildir(self) -> bool:
        return os.path.dirname(os.path.join(self.named, *self.parts)).rpartition(os.sep)[2] in ("cur", "new")

    @property
    def _own_roles(self) -> tuple[Role, ...]:
        parent, name = os.path.split(os.path.abspath(self.named))
        return roles_of(os.path.basename(parent) if name in ("cur", "new") else name)

    @property
    def _roles(self) -> list[Role]:
        # A Maildir names its files after the host, which may be called anything.
        return [role for part in (self.parts[:-1] if self.in_maildir else self.parts) for role in roles_of(part)]

    def folder(self, teaching: str, *, is_mailbox: bool) -> Folder:
        """`is_mailbox` if the file itself is a folder of messages."""
        parts = list(self.parts if is_mailbox else self.parts[:-1])
        if not is_mailbox and self.in_maildir:
            del parts[-1:]
        # Apple Mail keeps one mailbox in a tree of its own.
        bundles = [at for at, part in enumerate([self.named.rstrip(os.sep), *parts]) if part.endswith(".mbox")]
        if bundles and (not is_mailbox or self.name == "mbox") and not (self.packed and bundles == [0]):
            del parts[bundles[-1] :]
        name = os.path.join(self.named, *parts) if self.parts or is_mailbox else os.path.dirname(self.named)
        lowest = roles_of(parts[-1]) if parts else self._own_roles
        known = [*self._own_roles, *self._roles] if teaching == "spam" else lowest
        # Below the inbox, a folder can be anything: .INBOX.Offers.
        fits = bool(known) and known[-1] in _FITTING.get(teaching, ())
        fits &= teaching == "spam" or not parts or "." not in parts[-1].strip(".").removesuffix(".mbox")
        return Folder(name.rstrip(os.sep) or ".", not parts, fits)

    def objection(self, teaching: str) -> str:
        """Why this is not what the user means to teach as "spam" or "ham", going by names alone; or nothing."""
        if not teaching or not self.parts:
            return ""
        if "Attachments" in self.parts[:-1] and ".mbox/" in os.path.join(self.named, *self.parts[:-1]):
            return "an attachment that Apple Mail has saved"
        return _objection(self._roles, (*_FITTING[teaching], *self._own_roles), _FOLDERS)

    def objection_to(self, marks: list[Role], teaching: str, *, is_mailbox: bool) -> str:
        """The same by a message's own marks. A message that was named is meant, whatever they are."""
        if not teaching or not marks or not (self.parts or is_mailbox):
            return ""
        return _objection(marks, (*_FITTING[teaching], *self._own_roles), _MARKS)


def _objection(found: list[Role], meant: tuple[Role, ...], reasons: dict[Role, str]) -> str:
    return next((reason for role, reason in reasons.items() if role in found and role not in meant), "")
