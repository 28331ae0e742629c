"""The files in a zip or tar. The limits hold for a file as a whole, however many archives are nested in it."""

import os
import posixpath
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import IO, NamedTuple, cast

from spamd.errors import NotMailError, TooMuchError
from spamd.mailboxes.names import is_leftover, is_skipped_folder

MOST_BYTES = 4 << 30
MOST_EXPANSION = 200  # times the file's own size
ALWAYS_ALLOWED_BYTES = 64 << 20
MOST_MEMBERS = 200_000
_MOST_DIRECTORY_BYTES = 48 << 20
_MOST_TAR_HEADER_BYTES = 16 << 10


class Allowance:
    def __init__(self, size: int) -> None:
        self._most = max(ALWAYS_ALLOWED_BYTES, size * MOST_EXPANSION)
        self._expanded = self._members = 0

    def spend(self, expanded: int, members: int = 0) -> None:
        self._expanded += expanded
        self._members += members
        if self._expanded > MOST_BYTES:
            raise TooMuchError(f"an archive that expands to more than {MOST_BYTES >> 30} GB; unpack it first")
        if self._expanded > self._most:
            raise TooMuchError(f"an archive that expands more than {MOST_EXPANSION} times")
        if self._members > MOST_MEMBERS:
            raise TooMuchError(f"an archive of more than {MOST_MEMBERS} files")


class Member(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]


class _Watched:
    """A file whose reads are first shown to `check`: the libraries load a table whole, whatever size it claims."""

    def __init__(self, file: IO[bytes], check: Callable[[int], None]) -> None:
        self.seek, self.tell, self.seekable, self._file, self.check = file.seek, file.tell, file.seekable, file, check

    def read(self, size: int = -1) -> bytes:
        self.check(size)
        return self._file.read(size)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6"))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def listed(file: IO[bytes], head: bytes, allowance: Allowance) -> Iterator[Member | None]:
    """The members that may hold mail, all within the limits. None while it is still looking, to let others work."""
    members: list[Member] = []
    folders: set[str] = set()
    for name, open_member in (_zip if is_zip(head) else _tar)(file, allowance):
        path = posixpath.normpath("/" + name.replace("\\", "/")[-512:]).lstrip("/")
        folders.add(posixpath.dirname(path) if open_member else path)
        if open_member and not is_leftover(posixpath.basename(path)):
            members.append(Member(path, open_member))
        yield None

    @lru_cache(maxsize=1024)
    def is_skipped(folder: str) -> bool:
        return bool(folder) and (is_skipped_folder(folder, folders.__contains__) or is_skipped(os.path.dirname(folder)))

    for member in members:
        yield None if is_skipped(posixpath.dirname(member.name)) else member


_Entries = Iterator[tuple[str, Callable[[], IO[bytes]] | None]]  # nothing opens a folder


def _zip(file: IO[bytes], allowance: Allowance) -> _Entries:
    import zipfile

    def check(size: int) -> None:
        if size > _MOST_DIRECTORY_BYTES:
            raise TooMuchError(f"an archive of more than {MOST_MEMBERS} files, or with very long names")
        if size > 1 << 20:
            at = file.tell()
            Allowance(0).spend(0, file.read(size).count(b"PK\1\2"))
            file.seek(at)

    watched = _Watched(file, check)
    archive = zipfile.ZipFile(cast(IO[bytes], watched))
    watched.check = lambda _: None
    members = archive.infolist()
    allowance.spend(sum(member.file_size for member in members), len(members))
    if not archive.NameToInfo.keys().isdisjoint(("[Content_Types].xml", "mimetype")):
        raise NotMailError("not mail but an office document")
    for member in members:
        if member.flag_bits & 1:
            raise NotMailError("a zip with a password")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # these expand without a bound
            raise NotMailError("a zip that is not compressed by deflate; unpack it first")
        yield member.filename, None if member.is_dir() else partial(archive.open, member)


def _tar(file: IO[bytes], allowance: Allowance) -> _Entries:
    import tarfile

    def check(size: int) -> None:
        if not 0 <= size <= _MOST_TAR_HEADER_BYTES:
            raise NotMailError(f"a tar with a header of more than {_MOST_TAR_HEADER_BYTES >> 10} kB")

    def open_member(offset: int) -> IO[bytes]:
        file.seek(offset)
        one = tarfile.TarFile(fileobj=file)
        return cast(IO[bytes], one.extractfile(cast(tarfile.TarInfo, one.next())))

    file.seek(0)
    archive = tarfile.TarFile(fileobj=cast(IO[bytes], _Watched(file, check)))
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]
        archive.pax_headers.clear()  # type: ignore[attr-defined]
        allowance.spend(member.size if member.issparse() else 0, 1)
        if member.isfile() or member.isdir():
            yield member.name, partial(open_member, member.offset) if member.isfile() else None
