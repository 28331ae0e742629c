"""What a mail client has noted about one message: deleted, a draft, junk, or under one of Gmail's labels."""

import os
import re
from functools import lru_cache

from spamd.mail.charset import Decoder
from spamd.mail.headers import HEADER_BUDGET
from spamd.mailboxes.roles import Role, role_of

_MAILDIR_FLAGS = re.compile(r"[:;!_\uf022]2,([A-Za-z]*)\Z")  # the colon is replaced where Windows forbids it
_FIELD = re.compile(
    rb"\n(X-(?:Status|Keywords|Mozilla-(?:Status2?|Keys)|Evolution|Gmail-Labels|IMAP)):(.*(?:\n[ \t].*)*)", re.I
)
_HEADER_END = re.compile(rb"\n\r?\n")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})")
_MAILDIR_ROLES: dict[str, Role] = {"T": "deleted", "D": "drafts"}
_STATUS_ROLES: dict[str, Role] = {"D": "deleted", "T": "drafts"}
_BITS: dict[str, dict[int, Role]] = {
    "x-mozilla-status": {0x8: "deleted"},
    "x-mozilla-status2": {0x200000: "deleted"},
    "x-evolution": {0x2: "deleted", 0x4: "drafts", 0x80: "junk"},
    "emlx": {1 << 1: "deleted", 1 << 6: "drafts", 1 << 24: "junk"},
}


def parts_of_maildir_name(name: str) -> tuple[str, str]:
    """What stays the same, and the flags."""
    return (name[: found.start()], found[1]) if (found := _MAILDIR_FLAGS.search(name)) else (name, "")


def of_maildir_name(name: str, maildir: str) -> list[Role]:
    """`maildir` is where Dovecot explains the lower-case flags; empty inside an archive."""
    flags = parts_of_maildir_name(name)[1]
    marks: list[Role] = [role for flag, role in _MAILDIR_ROLES.items() if flag in flags]
    return marks + _of_keywords(keywords_of(flags, maildir))


def keywords_of(flags: str, maildir: str) -> list[str]:
    if not maildir or flags.upper() == flags:
        return []
    try:
        path = os.path.join(maildir, "dovecot-keywords")
        facts = os.stat(path)
        keywords = _keywords(path, facts.st_mtime_ns) if 0 < facts.st_size < 1 << 16 else {}
    except OSError:
        keywords = {}
    return [keywords.get(flag, "") for flag in flags]


@lru_cache(maxsize=64)
def _keywords(path: str, _modified: int) -> dict[str, str]:
    with open(path, encoding="latin-1") as file:
        return {chr(ord("a") + int(number)): word for number, word in re.findall(r"(?m)^(\d\d?) (\S+)", file.read())}


def _of_keywords(keywords: list[str]) -> list[Role]:
    words = {word.lstrip("$").lower() for word in keywords}
    return ["junk"] if "junk" in words and words.isdisjoint(("nonjunk", "notjunk")) else []


def of_headers(stored: bytes, *, mbox: bool) -> list[Role]:
    """Outside an mbox, whose writer removes any that a sender forged, only those on the very top count."""
    if not mbox and stored[:2] != b"X-":
        return []
    block = b"\n" + stored[: end.start() if (end := _HEADER_END.search(stored, 0, HEADER_BUDGET)) else HEADER_BUDGET]
    if not mbox:
        block = re.split(rb"\n(?![X \t])", block, maxsplit=1)[0]
    marks: list[Role] = []
    for raw_name, raw_value in _FIELD.findall(block):
        name, value = raw_name.decode().lower(), " ".join(raw_value.decode("utf-8", "replace").split())
        if name == "x-status":
            marks += [role for flag, role in _STATUS_ROLES.items() if flag in value]
        elif name == "x-imap":  # the message in which an IMAP server keeps its own notes
            marks.append("no mail")
        elif name == "x-gmail-labels":
            marks += _of_labels(Decoder().words(value).split(",")[:100])
        elif name not in _BITS:
            marks += _of_keywords(value.replace(",", " ").split())
        elif digits := re.match(r"(?:\w{8}-)?([0-9a-fA-F]{1,8})", value):
            marks += _of_bits(name, int(digits[1], 16))
    return marks


def _of_labels(labels: list[str]) -> list[Role]:
    """Gmail's own labels are in the user's language, and so are known only by their names."""
    names = [re.sub(r"\A\[\w+\]/", "", label.strip(' "')[:100]) for label in labels]  # IMAP clients add [Imap]/Sent
    roles = [role_of(name) for name in names if "/" not in name]
    if "inbox" in roles and "spam" not in map(str.lower, names):
        roles = [role for role in roles if role in ("trash", "sent")]  # the others are labels of the user's own
    return [*filter(None, roles)] + ([] if "junk" in roles else ["kept"])


def of_emlx(plist: bytes) -> list[Role]:
    return _of_bits("emlx", int(flags[1])) if (flags := _EMLX_FLAGS.search(plist)) else []


def _of_bits(kind: str, bits: int) -> list[Role]:
    return [role for bit, role in _BITS[kind].items() if bits & bit]
