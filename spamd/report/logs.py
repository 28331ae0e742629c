"""Reads the daemon's log: files, gzip, standard input or the journal."""

import contextlib
import gzip
import shutil
import subprocess
import sys
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from io import BufferedReader
from typing import Any, cast

import orjson

from spamd.errors import SpamdError, cause

type Event = dict[str, Any]

MALFORMED = (ValueError, KeyError, TypeError, AttributeError, OverflowError)
_LONGEST_LINE = 4 << 20
_JOURNAL = ("journalctl", "--unit=spamd-relay", "--output=cat", "--all", "--no-pager")


def lines_of(paths: Sequence[str], *, journal: bool, since: float | None) -> Iterator[bytes]:
    """With no path, standard input; or the journal, if that is a terminal."""
    if journal or not (paths or not sys.stdin.isatty()):
        yield from _journal(since)
    elif not paths:
        paths = ["-"]
    for path in paths:
        try:
            with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
                is_packed = cast(BufferedReader, file).peek(2).startswith(b"\x1f\x8b")
                reader = BufferedReader(gzip.GzipFile(fileobj=file), 1 << 18) if is_packed else file
                yield from iter(partial(reader.readline, _LONGEST_LINE), b"")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SpamdError(f"{path}: damaged gzip: {cause(error)}") from None


def _journal(since: float | None) -> Iterator[bytes]:
    if not shutil.which(_JOURNAL[0]):
        raise SpamdError("this machine has no journalctl: name a log file, or give the log on standard input")
    with subprocess.Popen(
        [*_JOURNAL, *[f"--since=@{since or 0:.0f}"] * bool(since)], stdout=subprocess.PIPE
    ) as process:
        yield from process.stdout or ()
    if process.returncode:
        raise SpamdError("journalctl could not read the journal: run this as root, or in the group systemd-journal")


def event_in(line: bytes) -> Event:
    """From the first brace on, so that a syslog prefix or a byte-order mark does no harm. Raises one of MALFORMED."""
    return cast(Event, orjson.loads(line[line.index(b"{") :]))


def time_of(event: Event) -> float:
    """A command's events can have waited for the daemon."""
    return datetime.fromisoformat(event.get("done_at") or event["timestamp"]).timestamp()
