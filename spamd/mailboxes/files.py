"""The messages at a path. `train`, `check`, `forget` and the feedback folder all read through here."""

import contextlib
import io
import math
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import IO, NamedTuple

from spamd.errors import cause
from spamd.mailboxes.found import Found, LeftOut, Unreadable
from spamd.mailboxes.mailbox import PEEKED_BYTES, PEEKED_FILES, Reading, holds_mail, read_mailbox
from spamd.mailboxes.names import is_hidden_folder, is_leftover, is_skipped_folder
from spamd.mailboxes.place import Folder, Place

LEADS_OUT = "a link that leads out of the folder; name its target instead"


class Source(NamedTuple):
    """One file."""

    path: str
    named: str = ""  # the folder that the user named, if it was found in one
    within: str = ""  # links must not lead out of this
    label: str = ""  # "spam" or "ham", if it is to be taught
    everything: bool = False  # nothing is left out
    listed_in: str = ""  # an index, whose lines each mean one message, and the message itself
    is_hidden: bool = False  # a folder, which is not entered

    @property
    def reading(self) -> Reading:
        named = self.named or self.path
        teaching = "" if self.everything or self.listed_in else self.label
        return Reading(Place.of(self.path, named), teaching, bool(self.listed_in), partial(has_mail, named))

    def read(self) -> Iterator[Found]:
        how = self.reading
        if self.is_hidden:
            yield from [LeftOut(self.path, "a hidden folder", Folder(self.path))] if self.label else []
            return
        if how.place.in_maildir and (objection := how.place.objection(how.teaching)):
            yield LeftOut(self.path, objection, how.place.folder(how.teaching, is_mailbox=False))
            return
        try:
            with _spooled(sys.stdin.buffer) if self.path == "-" else open_regular(self.path, self.within) as file:
                for found in filter(None, read_mailbox(file, self.path, how)):
                    yield found._replace(folder=Folder(self.listed_in)) if self.listed_in else found
        except OSError as error:
            yield Unreadable(self.path, describe(error), how.place.folder(how.teaching, is_mailbox=False))


def open_regular(path: str, within: str = "") -> IO[bytes]:
    """Never waits for a FIFO, opens a device, or follows a link out of `within`. Raises OSError."""
    if not within:
        _require_regular(os.stat(path).st_mode)
        return io.FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    # Held by its place first, so that what is checked is what is opened, whatever is swapped meanwhile.
    held = f"/proc/self/fd/{(descriptor := os.open(path, os.O_PATH))}"
    try:
        if not os.readlink(held).startswith(within.rstrip(os.sep) + os.sep):
            raise OSError(LEADS_OUT)
        _require_regular(os.fstat(descriptor).st_mode)
        return io.FileIO(held)
    finally:
        os.close(descriptor)


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise OSError("a folder that cannot be listed, or a link to a folder")
    if not stat.S_ISREG(mode):
        raise OSError("not a regular file")


def describe(error: OSError) -> str:
    return error.strerror or cause(error)


def list_files(
    named: str, apart: Collection[str] = (), *, most_entries: int | None = None, most_folders: float = math.inf
) -> Iterator[Source]:
    """Each file at a path that a user named. Nothing at or below the real paths in `apart`.

    With limits on the entries of each folder, and on the folders, it gives a sample.
    """
    if not os.path.isdir(named):
        yield Source(named)
        return
    root = os.path.realpath(named)
    folders = [(named, root)]
    while folders and (most_folders := most_folders - 1) >= 0:
        folder, real = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in islice(listing, most_entries)}
        except OSError:
            yield Source(folder, named, root)
            continue
        inner = []
        for name, entry in sorted(entries.items()):
            if apart and os.path.join(real, name) in apart:
                continue
            if entry.is_dir(follow_symlinks=False):
                if is_skipped_folder(entry.path):
                    continue
                if is_hidden_folder(entry.path):
                    yield Source(entry.path, named, is_hidden=True)
                else:
                    inner.append((entry.path, os.path.join(real, name)))
            elif not is_leftover(name) or (entry.is_symlink() and os.path.isdir(f"{entry.path}/cur")):
                yield Source(entry.path, named, root if entry.is_symlink() else "")
        folders += reversed(inner)


def has_mail(folder: str) -> bool:
    """As opposed to bare texts. The answer is kept only for a moment, since a folder can fill."""
    return _has_mail(folder, int(time.monotonic()) // 2)


@lru_cache(maxsize=16)
def _has_mail(folder: str, _moment: int) -> bool:
    """By the first few files of each of its folders."""
    heads = []
    for source in islice(list_files(folder, most_entries=PEEKED_FILES // 4, most_folders=PEEKED_FILES), PEEKED_FILES):
        if not source.within:
            with contextlib.suppress(OSError), open_regular(source.path) as file:
                heads.append(file.read(PEEKED_BYTES))
    return holds_mail(heads)


def _spooled(stream: IO[bytes]) -> IO[bytes]:
    copy = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy
