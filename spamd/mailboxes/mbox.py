"""Splits an mbox as its writer meant it, whichever of the dialects that was (RFC 4155), in bounded memory."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from spamd.mail.headers import HEADER_BUDGET
from spamd.mailboxes.formats import HEADER, mail_headers

_BLOCK = 1 << 20
_AHEAD = 4096  # enough to judge a separator by
ENVELOPE = re.compile(rb"From (?![ \t]*:)([^\r\n]{0,500})\r?\n(?=>From |%b)" % HEADER)
_CANDIDATE = re.compile(rb"\n" + ENVELOPE.pattern)
_DATED = re.compile(rb".{0,300}(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [\w ]{4,13} \d\d?:\d\d.{0,40}|-? ?")
_GIT = re.compile(rb"[0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_SENDER = re.compile(rb"(?:[^\s@]++@\S++|MAILER-DAEMON|-)(?: (?=.*\d:\d\d).*+| *+)")
_LENGTH = re.compile(rb"\nContent-Length:[ \t]*(\d{1,10})[ \t]*\r?\n", re.I)
_HEADER_END = re.compile(rb"\n\r?\n")
_BLANK_LINES = re.compile(rb"(?:\r?\n){0,2}")


class Entry(NamedTuple):
    content: bytes | None  # None if it is too large
    offset: int  # of its From line
    is_last: bool


class Mbox:
    def __init__(self, file: IO[bytes], head: bytes, offset: int, most_bytes: int) -> None:
        """`head` has been read from `offset` on, and begins with a From line."""
        self._file, self._offset, self._most_bytes = file, offset, most_bytes
        self._pending = bytearray(head)
        self._ended = False
        first = ENVELOPE.match(head)
        assert first
        self._dated, self._patches = bool(_DATED.fullmatch(first[1])), bool(_GIT.fullmatch(first[1]))

    def entries(self) -> Iterator[Entry | None]:
        """None between the blocks of a long message, to let others work."""
        pending = self._pending
        while pending:
            offset = self._offset
            self._drop(pending.index(b"\n") + 1)
            searched, too_large = 0, False
            end = self._end_by_length()
            while end is None:
                sure = len(pending) if self._ended else len(pending) - _AHEAD
                stop = min(sure, searched + _BLOCK // 8)
                end = self._end_by_separator(searched, stop)
                if end is None and stop == len(pending):
                    end = stop
                elif end is None:
                    searched = max(searched, stop)
                    if searched > self._most_bytes:
                        self._drop(searched - 2)
                        searched, too_large = 2, True
                    self._fill(searched + _BLOCK // 8 + _AHEAD)
                    yield None
            content = None if too_large else bytes(memoryview(pending)[:end])
            self._drop(end)
            yield Entry(content, offset, not pending)

    def _drop(self, size: int) -> None:
        del self._pending[:size]
        self._offset += size

    def _fill(self, size: int) -> None:
        while len(self._pending) < size and not self._ended:
            self._pending += (block := self._file.read(_BLOCK))
            self._ended = not block

    def _end_by_length(self) -> int | None:
        """The dialect mboxcl2 quotes nothing. The length is believed only if the next message or the end lies there."""
        self._fill(HEADER_BUDGET)
        pending = self._pending
        body = _HEADER_END.search(pending, 0, HEADER_BUDGET)
        lengths = _LENGTH.findall(b"\n" + pending[: body.end()]) if body else []
        if not body or not lengths or (end := body.end() + int(lengths[-1])) > self._most_bytes:
            return None
        self._fill(end + _AHEAD)
        if end > len(pending):
            return None
        end = _BLANK_LINES.match(pending, end).end()  # type: ignore[union-attr]
        return end if end == len(pending) or _CANDIDATE.match(pending, end - 1) else None

    def _end_by_separator(self, start: int, stop: int) -> int | None:
        for line in _CANDIDATE.finditer(self._pending, start, stop + _AHEAD):
            if line.start() >= stop:
                break
            if self._separates(line):
                return line.start() + 1
        return None

    def _separates(self, line: re.Match[bytes]) -> bool:
        """A line of prose may start with "From " too, and so does a patch that git wrote."""
        if _GIT.fullmatch(line[1]):
            return self._patches
        if _DATED.fullmatch(line[1]):
            return True
        after_blank = self._pending.endswith((b"\n", b"\n\r"), 0, line.start())
        if not (after_blank and (not self._dated or _SENDER.fullmatch(line[1]))):
            return False
        return mail_headers(self._pending, line.end(), _AHEAD - 512) > 0
