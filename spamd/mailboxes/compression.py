"""Decompresses in small steps, so that the caller can stop a bomb, and can let other work have its turn."""

import codecs
import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import webencodings

from spamd.errors import NotMailError
from spamd.mailboxes.archives import is_tar, is_zip

_BLOCK = 1 << 20
_MOST_MEMORY = 128 << 20
_DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
_CHARSET = re.compile(r'charset="?([\w-]+)', re.I)

Unpacker = Callable[[IO[bytes]], Iterator[bytes]]


def unpacker_for(head: bytes) -> Unpacker | None:
    return next((unpacker for magic, unpacker in _UNPACKERS.items() if re.match(magic, head)), None)


def is_packed(head: bytes) -> bool:
    """Compressed, or an archive."""
    return is_zip(head) or is_tar(head) or unpacker_for(head) not in (None, _utf16)


def _streams(file: IO[bytes], begin: Callable[[], Any], step: int) -> Iterator[bytes]:
    """Streams laid end to end. `step` is the most input whose output is sure to be small."""
    stream = begin()
    while True:
        if stream.eof:
            data = stream.unused_data or file.read(step)
            if not data.strip(b"\0"):  # the end, or a tape's padding
                return
            stream = begin()
        elif getattr(stream, "needs_input", True):
            if not (data := file.read(step)):
                raise EOFError("it ends before its compressed data does")
        else:
            data = b""
        yield stream.decompress(data, _BLOCK) if hasattr(stream, "needs_input") else stream.decompress(data)


def _gzip(file: IO[bytes]) -> Iterator[bytes]:
    import zlib

    return _streams(file, partial(zlib.decompressobj, 16 + zlib.MAX_WBITS), 8192)


def _bzip2(file: IO[bytes]) -> Iterator[bytes]:
    import bz2

    return _streams(file, bz2.BZ2Decompressor, 8192)


def _xz(file: IO[bytes]) -> Iterator[bytes]:
    import lzma

    return _streams(file, partial(lzma.LZMADecompressor, memlimit=_MOST_MEMORY), 8192)


def _zstd(file: IO[bytes]) -> Iterator[bytes]:
    import zstandard

    return _streams(file, zstandard.ZstdDecompressor(max_window_size=_MOST_MEMORY).decompressobj, 512)


def _lz4(file: IO[bytes]) -> Iterator[bytes]:
    import lz4.frame

    return _streams(file, lz4.frame.LZ4FrameDecompressor, 8192)


def _dovecot_lz4(file: IO[bytes]) -> Iterator[bytes]:
    """Dovecot's own framing: the most that a chunk expands to, then each chunk behind its length."""
    import lz4.block

    most = int.from_bytes(file.read(len(_DOVECOT_LZ4) + 4)[-4:])
    while length := file.read(4):
        if max(most, size := int.from_bytes(length)) > 2 * _BLOCK:
            raise NotMailError("damaged or unreadable: an LZ4 chunk larger than Dovecot writes")
        yield lz4.block.decompress(file.read(size), most)


def _utf16(file: IO[bytes]) -> Iterator[bytes]:
    first = file.read(_BLOCK)
    if len(first) < _BLOCK:
        yield _as_declared(first.decode("utf-16", "replace"))
        return
    file.seek(0)
    yield from map(str.encode, codecs.iterdecode(iter(partial(file.read, _BLOCK), b""), "utf-16", "replace"))


def _as_declared(text: str) -> bytes:
    """An editor that saves a message as UTF-16 leaves its Content-Type as it was."""
    labels = {label.lower() for label in _CHARSET.findall(text)}
    encoding = webencodings.lookup(labels.pop()) if len(labels) == 1 else None
    with contextlib.suppress(UnicodeError):
        if encoding and not encoding.name.startswith("utf-16"):
            return bytes(webencodings.encode(text, encoding))
    return text.encode()


_UNPACKERS: dict[bytes, Unpacker] = {
    rb"\x1f\x8b": _gzip,
    rb"BZh[1-9]1AY&SY": _bzip2,
    rb"\xfd7zXZ\0": _xz,
    rb"\x28\xb5\x2f\xfd": _zstd,
    rb"\x04\x22\x4d\x18": _lz4,
    re.escape(_DOVECOT_LZ4): _dovecot_lz4,
    rb"\xff\xfe|\xfe\xff": _utf16,
}
