"""Tells from a file's first bytes whether it is mail, and if not, what it is and how to get at any mail in it."""

import re

from spamd.mail.message import MAIL_HEADERS

HEADER = rb"[!-9;-~]{1,100}:"
OUTLOOK = b"\xd0\xcf\x11\xe0"
EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=%b)" % HEADER)
STARTS_AS_MAIL = re.compile(rb"(?:>?From [^\r\n]*[\r\n]+)?[A-Za-z][\w-]{1,60}:[ \t]")
LEADING_BLANKS = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*[\r\n])*+")

_COPY = "copy the mail out with `doveadm backup -u USER mbox:FOLDER`, and name that folder"
_EXPORT = "export its messages as mbox"
_REFUSED = {
    rb"%PDF-": "not mail but a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|<svg": "not mail but an image",
    rb"\{\\rtf": "not mail but an RTF document",
    rb"SQLite format 3\0": "not mail but a database",
    rb"!BDN": "not mail but an Outlook data file; export its messages as .msg or mbox",
    rb"Rar!\x1a|7z\xbc\xaf": "not mail but an archive of a kind that is not read; use zip",
    # Only Dovecot's index knows which folder such a message is in, and whether it has been deleted.
    rb"[12] (?:[A-Z][0-9a-f]+ ?){1,5}\n(?:\x01\x02|\Z)": f"a file of Dovecot's mdbox or sdbox store; {_COPY}",
    rb"CRYPTED\x03\x07": f"encrypted by Dovecot's mail_crypt; {_COPY}",
    rb"(?:[a-z.-]+: .*\n){0,20}(?:text|hdr|body)(?:\.utf8)?:\n": f"the output of `doveadm fetch`; {_COPY}",
    rb'(?:\[\{.{0,999}?"|(?:[a-z.-]+=.{0,200}? )?)(?:text|hdr)(?:":"|=)'
    rb"|(?:[a-z.-]+\t){0,20}(?:text|hdr)(?:\t[a-z.-]+){0,20}\n[^\s]{0,200}[:\t]": (
        f"the output of `doveadm fetch`; {_COPY}"
    ),
    rb"VERSION\tdsync\t": f"a stream of Dovecot's dsync; {_COPY}",
    rb"\x01\x01\x01\x01\r?\n": f"an MMDF mailbox; {_EXPORT}",
    rb"BABYL OPTIONS:": f"a Babyl mailbox; {_EXPORT}",
    rb"\*mbx\*\r\n": f"a mailbox in UW IMAP's mbx format; {_EXPORT}",
    rb"\xcf\xad\x12\xfe": f"a mailbox of Outlook Express; {_EXPORT}",
}
_ANY_REFUSED = re.compile(b"|".join(b"(%b)" % pattern for pattern in _REFUSED))
_BINARY = re.compile(rb"[\x00-\x08\x10-\x19]")
_FIELDS = re.compile(rb"(?:>?From .*\n)?(?:[!-9;-~]++[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+)*+")
_MAIL_HEADER = re.compile(rb"^(%b)[ \t]*:" % "|".join(sorted(MAIL_HEADERS)).encode(), re.I | re.M)
_DATA = re.compile(rb"BEGIN:V(?:CALENDAR|CARD)|<\?xml|#!/|\[?\{\s*\"")
_DATA_NAME = re.compile(
    r"(?:readme|licen[cs]e)\b|.*\.(?:csv|tsv|ics|vcf|json|xml|ya?ml|ini|conf|log|md|sieve|sh|py)\Z", re.I
)


def refusal(head: bytes) -> str:
    found = _ANY_REFUSED.match(head)
    return list(_REFUSED.values())[found.lastindex - 1] if found and found.lastindex else ""


def is_binary(head: bytes) -> bool:
    return len(_BINARY.findall(head, 0, 4096)) > 1 + min(len(head), 4096) // 200


def mail_headers(data: bytes | bytearray, start: int = 0, most: int = 1 << 16) -> int:
    """How many of the headers that only mail has stand in the block at `start`."""
    block = _FIELDS.match(data, start, start + most)
    return len({name.lower() for name in _MAIL_HEADER.findall(block[0])}) if block else 0


def has_headers(raw: bytes) -> bool:
    return bool(_MAIL_HEADER.match(raw) or mail_headers(raw))


def is_data(name: str, text: bytes) -> bool:
    """Whether a text without headers is surely no message's body."""
    return bool(_DATA_NAME.match(name) or _DATA.match(text))
