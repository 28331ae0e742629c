"""Holds one message while it is scored: in memory if small, otherwise in a file that has no name."""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from spamd.errors import cause
from spamd.mail.raw import Raw

IN_MEMORY = 1 << 20
_ALL_IN_MEMORY = 16 << 20  # for one worker; past that only small messages stay there
_SMALL = 32 << 10
_CHUNK = 1 << 17


class Spool:
    _held_by_all = 0

    def __init__(self, folder: Path, most_bytes: float) -> None:
        self._folder, self.most_bytes = folder, most_bytes
        self.error = ""  # why it could not be written
        self._pieces: list[bytes] = []
        self._file: IO[bytes] | None = None
        self.size = self._held = 0

    @property
    def is_too_large(self) -> bool:
        return self.size > self.most_bytes

    def write(self, data: bytes) -> None:
        """After a failure the rest is only counted: the client must finish before it can be told."""
        self.size += len(data)
        if not (self.is_too_large or self.error):
            try:
                return self._hold(data)
            except OSError as error:
                self.error = cause(error)
        return self.close()

    def _hold(self, data: bytes) -> None:
        self._pieces.append(data)
        self._held += len(data)
        Spool._held_by_all += len(data)
        if self._file or self.size > (IN_MEMORY if Spool._held_by_all < _ALL_IN_MEMORY else _SMALL):
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.writelines(self._pieces)
            self._file.flush()
            self._let_go()

    def _let_go(self) -> None:
        Spool._held_by_all -= self._held
        self._held = 0
        self._pieces.clear()

    def _joined(self) -> bytes:
        self._pieces = [b"".join(self._pieces)]
        return self._pieces[0]

    def view(self) -> contextlib.AbstractContextManager[Raw]:
        if self._file:
            return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return contextlib.nullcontext(self._joined())

    def chunks(self) -> Iterator[bytes]:
        """Each ends at a line end, unless it has none."""
        at = 0
        while at < self.size:
            chunk = os.pread(self._file.fileno(), _CHUNK, at) if self._file else self._joined()[at : at + _CHUNK]
            if not chunk:
                raise OSError("the spool file was cut short")
            chunk = chunk[: chunk.rfind(b"\n") + 1 or None]
            at += len(chunk)
            yield chunk

    def close(self) -> None:
        self._let_go()
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
