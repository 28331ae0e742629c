"""The messages in a file, whatever its format. The format is told from the content, never from the name."""

import errno
import io
import os
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from spamd.errors import NotMailError, TooMuchError, cause
from spamd.mail.original import original_of
from spamd.mail.raw import with_crlf
from spamd.mailboxes import archives, formats, marks
from spamd.mailboxes.compression import is_packed, unpacker_for
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable
from spamd.mailboxes.mbox import ENVELOPE, Mbox
from spamd.mailboxes.place import Place

MOST_MESSAGE_BYTES = 128 << 20
PEEKED_FILES, PEEKED_BYTES = 200, 8192
_MOST_NESTING = 3
_BLOCK = 1 << 20


class Reading(NamedTuple):
    """What a file is read for."""

    place: Place
    teaching: str = ""  # "spam" or "ham"; with neither, nothing is left out
    single: bool = False  # one message, whatever lines it holds
    lies_among_mail: Callable[[], bool] = lambda: False
    depth: int = 0


def read_mailbox(
    file: IO[bytes], source: str, how: Reading, *, offset: int = 0, number: int = 1
) -> Iterator[Found | None]:
    """None stands for a pause, at which the caller can let other work have its turn.

    To go on in an mbox, give the `offset` and `number` of one of its messages. Raises OSError if the machine fails;
    what is wrong with the file comes as Unreadable.
    """
    reader = _Reader(archives.Allowance(file.seek(0, os.SEEK_END)))
    file.seek(offset)
    held: Found | None = None  # the first, until it is known whether there are more
    several = number > 1
    for found in reader.whole(file, how, offset):
        if found is None:
            yield None
        elif not (several or held):
            held = found
        else:
            several = True
            for each in filter(None, (held, found)):
                yield (each._replace(alone=False) if isinstance(each, Mail) else each)._replace(
                    source=f"{source}#{number}"
                )
                number += 1
            held = None
    if held:
        yield held._replace(source=source)


def holds_mail(heads: Iterable[bytes]) -> bool:
    """Whether files that begin so are mail, among which a bare text is a stray; or a collection of bare texts."""
    mail = texts = 0
    for head in heads:
        start = formats.LEADING_BLANKS.match(head).end()  # type: ignore[union-attr]
        if (
            is_packed(head)
            or head.startswith(formats.OUTLOOK)
            or formats.EMLX.match(head)
            or formats.has_headers(head[start:])
        ):
            mail += 1
        else:
            texts += 1
    return mail * 10 > texts


class _Reader:
    def __init__(self, allowance: archives.Allowance) -> None:
        self._allowance = allowance

    def whole(self, file: IO[bytes], how: Reading, offset: int) -> Iterator[Found | None]:
        try:
            yield from self._guarded(file, how, offset)
        except TooMuchError as error:
            yield _refused(how, str(error))

    def _guarded(self, file: IO[bytes], how: Reading, offset: int = 0) -> Iterator[Found | None]:
        """At least one result."""
        empty = True
        try:
            for found in self._contents(file, how, offset):
                empty &= found is None
                yield found
            if empty:
                raise NotMailError("an archive or mailbox with no messages")
        except TooMuchError:
            raise
        except NotMailError as error:
            yield _refused(how, str(error))
        except Exception as error:  # each unpacker has exceptions of its own for damaged input
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            yield _refused(how, f"damaged or unreadable: {cause(error)}")

    def _contents(self, file: IO[bytes], how: Reading, offset: int) -> Iterator[Found | None]:
        head = file.read(_BLOCK)
        start = formats.LEADING_BLANKS.match(head).end()  # type: ignore[union-attr]
        if refusal := formats.refusal(head):
            raise NotMailError(refusal)
        if not formats.STARTS_AS_MAIL.match(head, start) or archives.is_tar(head):
            if not head[start:].strip():
                if how.teaching and how.place.parts:  # as a mailbox is that has only subfolders
                    yield LeftOut("", "an empty file", how.place.folder(how.teaching, is_mailbox=False))
                    return
                raise NotMailError("an empty file")
            if unpacked := self._unpacked(file, head, how):
                yield from unpacked
                return
            if formats.is_binary(head):
                raise NotMailError("not mail but binary data")
            if emlx := formats.EMLX.match(head, start):
                yield from _from_emlx(_whole(file, head)[emlx.end() :], int(emlx[1]), how)
                return
        is_plain = how.depth == 0
        if head.startswith(b"From ", start) and b"\n" not in head and b"\r" in head:  # the line ends of old Macs
            file, head, start, is_plain = io.BytesIO(), with_crlf(_whole(file, head)[start:]), 0, False
        envelope = ENVELOPE.match(head, start)
        in_mbox = bool(envelope) and not (how.single or (how.place.in_maildir and how.place.name[:1].isdigit()))
        if not in_mbox or (not offset and len(head) < _BLOCK and head.find(b"\nFrom ", start) < 0):
            content = _whole(file, head[envelope.end() if envelope else start :])
            yield from _message(content, how, in_mbox=in_mbox)
            return
        for entry in Mbox(file, head[start:], offset + start, MOST_MESSAGE_BYTES).entries():
            if entry is None:
                yield None
            elif entry.content is None:
                yield _refused(how, too_large(), is_mailbox=True)
            else:
                several = not entry.is_last or entry.offset > start
                at = entry.offset if is_plain and several else 0
                for found in _message(entry.content, how, in_mbox=True, is_mailbox=several):
                    yield found._replace(offset=at, is_last=entry.is_last) if isinstance(found, Mail) else found

    def _unpacked(self, file: IO[bytes], head: bytes, how: Reading) -> Iterator[Found | None] | None:
        """The contents of a container, or None for plain text."""
        if head.startswith(formats.OUTLOOK):
            from spamd.mailboxes.outlook import from_outlook

            return _message(from_outlook(_whole(file, head)), how)
        unpacker = unpacker_for(head)
        if not (unpacker or archives.is_zip(head) or archives.is_tar(head)):
            return None
        # A tar only lays files end to end, so with its compression it is one level.
        if how.depth >= _MOST_NESTING + archives.is_tar(head):
            raise NotMailError(f"archives nested more than {_MOST_NESTING} deep")
        file.seek(0)
        if unpacker:
            return self._decompressed(unpacker(file), how._replace(depth=how.depth + 1))
        is_level = archives.is_zip(head) or not isinstance(file, tempfile.SpooledTemporaryFile)
        return self._members(file, head, how._replace(depth=how.depth + is_level))

    def _decompressed(self, blocks: Iterator[bytes], how: Reading) -> Iterator[Found | None]:
        with tempfile.SpooledTemporaryFile(8 * _BLOCK) as plain:
            yield from _copied(blocks, plain, self._allowance.spend)
            yield from self._guarded(plain, how)

    def _members(self, file: IO[bytes], head: bytes, how: Reading) -> Iterator[Found | None]:
        with tempfile.SpooledTemporaryFile(8 * _BLOCK) as copy:
            if type(file).__name__ == "ZipExtFile":  # each step back in it would decompress it anew
                yield from _copied(iter(partial(file.read, _BLOCK), b""), copy, lambda _: None)
                file = copy
            members: list[archives.Member] = []
            for member in archives.listed(file, head, self._allowance):
                members += [member] if member else []
                yield None
            among_mail = bool(how.teaching) and holds_mail(map(_head_of, members[:: len(members) // PEEKED_FILES + 1]))
            for member in members:
                inner = how._replace(place=how.place.inside(member.name), lies_among_mail=lambda: among_mail)
                with member.open() as content:
                    for found in self._guarded(content, inner):
                        yield found._replace(alone=False) if isinstance(found, Mail) and len(members) > 1 else found


def _copied(blocks: Iterable[bytes], target: IO[bytes], spend: Callable[[int], None]) -> Generator[None]:
    for block in blocks:
        spend(len(block))
        target.write(block)
        yield None
    target.seek(0)


def _head_of(member: archives.Member) -> bytes:
    try:
        with member.open() as content:
            return content.read(PEEKED_BYTES)
    except Exception:  # reported when its turn comes
        return b""


def too_large() -> str:
    return f"a message of more than {MOST_MESSAGE_BYTES >> 20} MB"


def _whole(file: IO[bytes], head: bytes) -> bytes:
    if not (second := file.read(_BLOCK)):
        return head
    whole = io.BytesIO()
    for block in chain([head, second], iter(partial(file.read, _BLOCK), b"")):
        if whole.write(block) and whole.tell() > MOST_MESSAGE_BYTES:
            raise NotMailError(too_large())
    return whole.getvalue()


def _from_emlx(rest: bytes, length: int, how: Reading) -> Iterator[Found | None]:
    plist = rest.rfind(b"<?xml")
    end = plist if rest[-100:].rstrip().endswith(b"</plist>") and plist > 0 else length
    return _message(rest[:end], how, plist=rest[end:])


def _refused(how: Reading, problem: str, *, is_mailbox: bool = False) -> Found:
    """What would be left out anyway is no failure."""
    objection = how.place.objection(how.teaching)
    folder = how.place.folder(how.teaching, is_mailbox=is_mailbox)
    return LeftOut("", objection, folder) if objection else Unreadable("", problem, folder)


def _message(
    content: bytes, how: Reading, *, in_mbox: bool = False, is_mailbox: bool = False, plist: bytes = b""
) -> Iterator[Found | None]:
    """One result, after any pauses."""
    place, teaching = how.place, how.teaching
    folder = place.folder(teaching, is_mailbox=is_mailbox)
    noted = marks.of_headers(content, mbox=in_mbox) + marks.of_emlx(plist) if teaching else []
    if teaching and place.in_maildir:
        maildir = "" if place.packed else os.path.join(place.named, *place.parts[:-1], "..")
        noted += marks.of_maildir_name(place.name, maildir)
    if objection := place.objection(teaching) or place.objection_to(noted, teaching, is_mailbox=is_mailbox):
        yield LeftOut("", objection, folder)
    elif content.endswith(bytes(64)):
        yield Unreadable("", "incomplete: it ends in zeros, as a download does before it is done", folder)
    else:
        raw, verdict, delivered, trail = original_of((yield from _with_crlf(content)))
        if teaching and not formats.has_headers(raw) and _is_stray(raw, how):
            yield LeftOut("", "not mail: it has no mail headers", folder)
        else:
            yield Mail("", raw, verdict, b"" if delivered is raw else delivered, folder, in_mbox=in_mbox, trail=trail)


def _with_crlf(content: bytes) -> Generator[None, None, bytes]:
    if len(content) <= _BLOCK:
        return with_crlf(content)
    whole, at = io.BytesIO(), 0
    while at < len(content):
        end = at + _BLOCK + content.startswith(b"\r\n", at + _BLOCK - 1)
        whole.write(with_crlf(content[at:end]))
        at = end
        yield None
    return whole.getvalue()


def _is_stray(text: bytes, how: Reading) -> bool:
    return formats.is_data(how.place.name, text) or how.lies_among_mail()
