"""The messages in a file, whatever its format. The format is told from the content, never from the name."""

import errno
import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from spamd.errors import NotMailError, cause
from spamd.mail.raw import with_crlf
from spamd.mail.stamp import unstamp
from spamd.mailboxes.archives import open_archive

MOST_MESSAGE_BYTES = 128 << 20
_MOST_NESTING = 3
_BLOCK = 1 << 20

_NOT_MAIL: dict[bytes | tuple[bytes, ...], str] = {
    b"%PDF-": "a PDF",
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"<svg"): "an image",
    b"{\\rtf": "an RTF document",
    b"!BDN": "an Outlook data file; export its messages as .msg or mbox",
    (b"Rar!\x1a", b"7z\xbc\xaf"): "an archive of a kind that is not read; use zip",
}
_HEADER = rb"[!-9;-~]{1,100}:"
_BINARY = re.compile(rb"[\x00-\x08\x10-\x19]")
_STARTS_AS_MAIL = re.compile(rb"(?:>?From [^\r\n]*[\r\n]+)?[A-Za-z][\w-]{1,60}:[ \t]")
_LEADING_BLANKS = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*[\r\n])*+")
_ENVELOPE = re.compile(rb"From (?![ \t]*:)[^\r\n]{0,500}\r?\n(?=>From |%b)" % _HEADER)
# A line of prose may start with "From " too: a separator has a date, or nothing, and a header follows it.
_SEPARATOR = re.compile(
    rb"\nFrom (?:[^\r\n]{0,300}(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [\w ]{4,13} \d\d?:\d\d[^\r\n]{0,40}|-? ?)\r?\n"
    rb"(?=>From |%b)" % _HEADER
)
# Thunderbird keeps what was deleted, or moved to Junk, until the mailbox is compacted.
_EXPUNGED = re.compile(rb"(?:X-[^\n]*\n){0,3}?X-Mozilla-Status: \w{3}[89a-fA-F]")
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=%b)" % _HEADER)


class Mail(NamedTuple):
    source: str  # the path, with #N inside a mailbox or archive
    raw: bytes  # as the relay saw it, or would
    verdict: str = ""  # what we stamped on it, if it came through the relay


class Unreadable(NamedTuple):
    source: str
    cause: str


Found = Mail | Unreadable


class _How(NamedTuple):
    single: bool
    ham: bool
    depth: int = 0


def read_mailbox(file: IO[bytes], source: str, *, single: bool = False, ham: bool = False) -> Iterator[Found]:
    """With `single`, the file is one message, whatever lines it holds. With `ham`, Junk in an archive is left out.

    Raises OSError if the machine fails; what is wrong with the file comes as Unreadable.
    """
    found = _guarded(file, _How(single, ham))
    first, second = next(found), next(found, None)
    if second is None:
        yield _named(first, source)
        return
    yield _named(first, f"{source}#1")
    yield _named(second, f"{source}#2")
    for number, content in enumerate(found, 3):
        yield _named(content, f"{source}#{number}")


def _named(content: bytes | NotMailError, source: str) -> Found:
    if isinstance(content, NotMailError):
        return Unreadable(source, str(content))
    if content.endswith(bytes(64)):
        return Unreadable(source, "incomplete: it ends in zeros, as a download does before it is done")
    return Mail(source, *unstamp(with_crlf(content)))


def _guarded(file: IO[bytes], how: _How) -> Iterator[bytes | NotMailError]:
    """At least one result."""
    empty = True
    try:
        for content in _contents(file, how):
            empty = False
            yield content
        if empty:
            raise NotMailError("an archive or mailbox with no messages")
    except NotMailError as error:
        yield error
    except Exception as error:  # each unpacker has exceptions of its own for damaged input
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        yield NotMailError(f"damaged or unreadable: {cause(error)}")


def _contents(file: IO[bytes], how: _How) -> Iterator[bytes | NotMailError]:
    head = file.read(_BLOCK)
    start = blanks.end() if (blanks := _LEADING_BLANKS.match(head)) else 0
    if not _STARTS_AS_MAIL.match(head, start):
        if not head[start:].strip():
            raise NotMailError("an empty file")
        if unpacked := _unpack(file, head, how):
            yield from unpacked
            return
        if emlx := _EMLX.match(head, start):
            rest = _whole(file, head)[emlx.end() :]
            plist = rest.rfind(b"<?xml")
            yield rest[:plist] if rest.rstrip().endswith(b"</plist>") and plist > 0 else rest[: int(emlx[1])]
            return
    if head.startswith(b"From ", start) and b"\n" not in head and b"\r" in head:  # the line ends of old Macs
        file, head, start = io.BytesIO(), with_crlf(_whole(file, head)[start:]), 0
    envelope = _ENVELOPE.match(head, start)
    if envelope and not how.single:
        messages = _split_mbox(file, head[envelope.end() :])
        yield from (each for each in messages if not (how.ham and isinstance(each, bytes) and _EXPUNGED.match(each)))
    else:
        yield _whole(file, head[envelope.end() if envelope else start :])


def _too_large() -> NotMailError:
    return NotMailError(f"a message of more than {MOST_MESSAGE_BYTES >> 20} MB")


def _whole(file: IO[bytes], head: bytes) -> bytes:
    blocks = [head]
    while block := file.read(_BLOCK):
        blocks.append(block)
        if len(blocks) * _BLOCK > MOST_MESSAGE_BYTES:
            raise _too_large()
    return b"".join(blocks)


def _split_mbox(file: IO[bytes], head: bytes) -> Iterator[bytes | NotMailError]:
    pending = bytearray(head)
    searched, oversized = 0, False
    while True:
        while separator := _SEPARATOR.search(pending, searched):
            yield _too_large() if oversized else bytes(pending[: separator.start()])
            del pending[: separator.end()]
            searched, oversized = 0, False
        if len(pending) > MOST_MESSAGE_BYTES:
            del pending[:-1024]
            oversized = True
        searched = max(0, len(pending) - 1024)
        if not (block := file.read(_BLOCK)):
            break
        pending += block
    yield _too_large() if oversized else bytes(pending)


def _unpack(file: IO[bytes], head: bytes, how: _How) -> Iterator[bytes | NotMailError] | None:
    """The contents of a container, or None for plain text."""
    for magic, what in _NOT_MAIL.items():
        if head.startswith(magic):
            raise NotMailError(f"not mail but {what}")
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        from spamd.mailboxes.outlook import from_outlook

        return iter([from_outlook(_whole(file, head))])
    members = open_archive(file, head, how.ham)
    if members is None:
        if len(_BINARY.findall(head, 0, 4096)) > 1 + min(len(head), 4096) // 200:
            raise NotMailError("not mail but binary data")
        return None
    if how.depth == _MOST_NESTING:
        raise NotMailError(f"archives nested more than {_MOST_NESTING} deep")
    return (content for member in members for content in _guarded(member, how._replace(depth=how.depth + 1)))
