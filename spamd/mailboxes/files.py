"""The messages at a path. `train`, `check`, `forget` and the feedback folder all read through here."""

import io
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from spamd.errors import SpamdError, cause
from spamd.mailboxes.mailbox import Found, Unreadable, read_mailbox
from spamd.mailboxes.names import is_leftover, is_skipped_folder


def open_regular(path: str, within: str = "") -> IO[bytes]:
    """Never waits for a FIFO, opens a device, or follows a link out of `within`. Raises OSError."""
    flags = os.O_RDONLY | os.O_NONBLOCK
    if within:
        path, flags = os.path.realpath(path), flags | os.O_NOFOLLOW
        if not path.startswith(within + os.sep):
            raise OSError("a link that leads out of the folder")
    if stat.S_ISDIR(mode := os.stat(path).st_mode):
        raise OSError("a folder that cannot be listed, or a link to a folder")
    if not stat.S_ISREG(mode):
        raise OSError("not a regular file")
    return io.FileIO(os.open(path, flags))


def describe(error: OSError) -> str:
    return error.strerror or cause(error)


def list_files(path: str, *, ham: bool = False) -> Iterator[tuple[str, str]]:
    """Each file at a path that a user named, with the folder that it must stay within."""
    if not os.path.isdir(path):
        yield path, ""
        return
    root = os.path.realpath(path)
    folders = [path]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            yield folder, root
            continue
        inner = []
        for name, entry in sorted(entries.items()):
            if entry.is_dir(follow_symlinks=False):
                if not is_skipped_folder(entry.path, ham=ham):
                    inner.append(entry.path)
            elif not is_leftover(name, ham=ham):
                yield entry.path, root if entry.is_symlink() else ""
        folders += reversed(inner)


def read_file(path: str, within: str = "", *, single: bool = False, ham: bool = False) -> Iterator[Found]:
    try:
        with _spooled(sys.stdin.buffer) if path == "-" else open_regular(path, within) as file:
            yield from read_mailbox(file, path, single=single, ham=ham)
    except OSError as error:
        yield Unreadable(path, describe(error))


def _spooled(stream: IO[bytes]) -> IO[bytes]:
    copy = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def require(paths: list[str]) -> None:
    for path in paths:
        if path != "-" and not os.path.exists(path):
            raise SpamdError(f"{path}: no such file or folder")


def read_index(index: Path, text: str) -> list[tuple[str, str, str]]:
    """The label, the path as written and the path to open, for each line of a TREC index."""
    rows = []
    folder = os.path.dirname(index)
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split(None, 1)
        if not words or words[0].startswith("#"):
            continue
        if len(words) < 2 or words[0].lower() not in ("spam", "ham"):
            raise SpamdError(f"{index}, line {number}: expected 'spam PATH' or 'ham PATH', not {line[:60]!r}")
        written = words[1].strip()
        for name in (written, written.strip('"').replace("\\", "/")):
            if os.path.isfile(path := os.path.join(folder, name)):
                break
        else:
            raise SpamdError(f"{index}, line {number}: {written}: no such file")
        rows.append((words[0].lower(), written, path))
    if not rows:
        raise SpamdError(f"{index}: lists no messages")
    return rows
