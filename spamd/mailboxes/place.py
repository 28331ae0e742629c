"""Where a file lies, seen from the path that a user named, and whether teaching that path means this file too."""

import os
from functools import lru_cache
from typing import NamedTuple

from spamd.mailboxes.roles import Role, roles_of

FOLDERS: dict[Role, str] = {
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
    "kept": "not labelled Spam",
    "drafts": "a draft",
    "sent": "labelled Sent",
    "no mail": "not mail",
}
_FITTING: dict[str, tuple[Role, ...]] = {"spam": ("junk",), "ham": ("inbox", "not junk", "kept")}


class Folder(NamedTuple):
    name: str = ""
    named: bool = True  # by the user, and so learned whatever it holds
    fits: bool = False  # its name says what it is being taught as
    is_junk: bool = False  # by its name, or that of a folder above it


class Place(NamedTuple):
    named: str
    parts: tuple[str, ...] = ()  # from there down to the file, through any archives
    packed: bool = False

    @classmethod
    def of(cls, path: str, named: str) -> Place:
        return cls(named, tuple(filter(None, path[len(named) :].split(os.sep))))

    def inside(self, member: str) -> Place:
        return Place(self.named, (*self.parts, *member.split("/")), packed=True)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else os.path.basename(self.named)

    @property
    def in_maildir(self) -> bool:
        if len(self.parts) > 1:
            return self.parts[-2] in ("cur", "new")
        return (self.named.rstrip(os.sep) if self.parts else os.path.dirname(self.named)).endswith(("/cur", "/new"))

    def folder(self, teaching: str, *, is_mailbox: bool) -> Folder:
        """`is_mailbox` if the file itself is a folder of messages."""
        if not (self.parts or is_mailbox):
            return Folder(os.path.dirname(self.named) or ".")
        parts = self.parts if is_mailbox else self.parts[: -2 if self.in_maildir else -1]
        # Apple Mail keeps one mailbox in a tree of its own.
        in_bundle = (not is_mailbox or self.name == "mbox") and not (self.packed and self.named.endswith(".mbox"))
        return _folder(self.named, parts, teaching, in_bundle)

    def objection(self, teaching: str) -> str:
        """Why this is not what the user means to teach as "spam" or "ham", going by names alone; or nothing."""
        if not teaching or not self.parts:
            return ""
        if "Attachments" in self.parts[:-1] and ".mbox/" in os.path.join(self.named, *self.parts[:-1]):
            return "an attachment that Apple Mail has saved"
        # A Maildir names its files after the host, which may be called anything.
        roles = [role for part in (self.parts[:-1] if self.in_maildir else self.parts) for role in roles_of(part)]
        return _objection(roles, (*_FITTING[teaching], *_own_roles(self.named)), FOLDERS)

    def objection_to(self, marks: list[Role], teaching: str, *, is_mailbox: bool) -> str:
        """The same by a message's own marks. A message that was named is meant, unless it is deleted."""
        if not teaching or not marks:
            return ""
        meant = (*_FITTING[teaching], *_own_roles(self.named))
        if not (self.parts or is_mailbox):
            marks = [mark for mark in marks if mark == "deleted"]
        elif "junk" in _own_roles(self.named):  # a label of the user's own, exported by itself
            meant += ("kept",)
        return _objection(marks, meant, _MARKS)


@lru_cache(maxsize=256)
def _own_roles(named: str) -> tuple[Role, ...]:
    parent, name = os.path.split(os.path.abspath(named))
    return roles_of(os.path.basename(parent) if name in ("cur", "new") else name)


@lru_cache(maxsize=256)
def _folder(named: str, parts: tuple[str, ...], teaching: str, in_bundle: bool) -> Folder:
    bundles = [at for at, part in enumerate([named.rstrip(os.sep), *parts]) if part.endswith(".mbox")]
    if bundles and in_bundle:
        parts = parts[: bundles[-1]]
    roles = [*_own_roles(named), *(role for part in parts for role in roles_of(part))]
    name = os.path.join(named, *parts).rstrip(os.sep) or os.sep
    return Folder(name, not parts, roles[-1] in _FITTING.get(teaching, ()), "junk" in roles)


def _objection(found: list[Role], meant: tuple[Role, ...], reasons: dict[Role, str]) -> str:
    return next((reason for role, reason in reasons.items() if role in found and role not in meant), "")
