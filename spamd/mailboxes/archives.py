"""Opens what wraps mail: compression, zip, tar and UTF-16. Past a limit, an archive is refused before it is used."""

import codecs
import contextlib
import importlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO

import webencodings

from spamd.errors import NotMailError
from spamd.mailboxes.names import is_leftover, is_skipped_folder

MOST_BYTES = 4 << 30
MOST_EXPANSION = 200  # times the archive's own size
ALWAYS_ALLOWED_BYTES = 64 << 20
MOST_MEMBERS = 200_000
_BLOCK = 1 << 20
_CHARSET = re.compile(r'charset="?([\w-]+)', re.I)
_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ\0": "lzma"}


def open_archive(file: IO[bytes], head: bytes, ham: bool) -> Iterator[IO[bytes]] | None:
    """Each file inside, or None if this is no archive. `file` must be seekable."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _unwrapped(file, "")
    for magic, module in _COMPRESSED.items():
        if head.startswith(magic):
            return _unwrapped(file, module)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _zip_members(file, ham)
    return _tar_members(file, ham) if head[257:262] == b"ustar" else None


def _rewind(file: IO[bytes]) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


def _check(packed: int, expanded: int, members: int = 1) -> None:
    if expanded > MOST_BYTES:
        raise NotMailError(f"an archive that expands to more than {MOST_BYTES >> 30} GB; unpack it first")
    if expanded > max(ALWAYS_ALLOWED_BYTES, packed * MOST_EXPANSION):
        raise NotMailError(f"an archive that expands more than {MOST_EXPANSION} times")
    if members > MOST_MEMBERS:
        raise NotMailError(f"an archive of more than {MOST_MEMBERS} files")


def _unwrapped(file: IO[bytes], module: str) -> Iterator[IO[bytes]]:
    packed = _rewind(file)
    source = importlib.import_module(module).open(file) if module else file
    blocks: Iterable[bytes] = iter(lambda: source.read(_BLOCK), b"")
    if not module:
        blocks = (
            _as_declared(text) if packed < _BLOCK else text.encode()
            for text in codecs.iterdecode(blocks, "utf-16", "replace")
        )
    with tempfile.SpooledTemporaryFile(8 * _BLOCK) as plain:
        for block in blocks:
            plain.write(block)
            _check(packed, plain.tell())
        plain.seek(0)
        yield plain


def _as_declared(text: str) -> bytes:
    """An editor that saves a message as UTF-16 leaves its Content-Type as it was."""
    labels = {label.lower() for label in _CHARSET.findall(text)}
    encoding = webencodings.lookup(labels.pop()) if len(labels) == 1 else None
    with contextlib.suppress(UnicodeError):
        if encoding and not encoding.name.startswith("utf-16"):
            return bytes(webencodings.encode(text, encoding))
    return text.encode()


def _zip_members(file: IO[bytes], ham: bool) -> Iterator[IO[bytes]]:
    import zipfile

    packed = _rewind(file)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        _check(packed, sum(member.file_size for member in members), len(members))
        names = archive.namelist()
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise NotMailError("not mail but an office document")
        if any(member.flag_bits & 1 for member in members):
            raise NotMailError("a zip with a password")
        wanted = _wanted(names, ham)
        for member in members:
            if member.filename in wanted and not member.is_dir():
                with archive.open(member) as content:
                    yield content


def _tar_members(file: IO[bytes], ham: bool) -> Iterator[IO[bytes]]:
    import tarfile

    packed = _rewind(file)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        members = archive.getmembers()
        _check(packed, sum(member.size for member in members), len(members))
        wanted = _wanted(archive.getnames(), ham)
        for member in members:
            if member.name in wanted and member.isfile() and (content := archive.extractfile(member)):
                yield content


def _wanted(names: list[str], ham: bool) -> set[str]:
    paths = {name: PurePosixPath(name.replace("\\", "/")[-1024:]) for name in names}
    folders = {str(parent) for path in {path.parent for path in paths.values()} for parent in (path, *path.parents)}
    skipped = {
        folder for folder in folders - {"."} if is_skipped_folder(folder, ham=ham, is_folder=folders.__contains__)
    }
    return {
        name
        for name, path in paths.items()
        if not is_leftover(path.name, ham=ham) and skipped.isdisjoint(map(str, path.parents))
    }
