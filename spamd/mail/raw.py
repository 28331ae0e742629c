"""Work on a message's bytes in steps so short that no single call holds the interpreter for long."""

import mmap

import cython

Raw = bytes | mmap.mmap
Codes = cython.typedef(cython.const[cython.uchar][::1])

WINDOW = 1 << 18
_BLOCK = 4096


def with_crlf(data: bytes) -> bytes:
    """Make every bare CR and bare LF a CRLF. Everything in `mail` expects this form."""
    if b"\r" in data:
        if not _has_bare_line_end(data):
            return data
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.replace(b"\n", b"\r\n")


class LineEnds:
    """As `with_crlf`, for a stream."""

    def __init__(self) -> None:
        self._was_at_cr = False

    def feed(self, data: bytes) -> bytes:
        rest = data[1:] if self._was_at_cr and data.startswith(b"\n") else data
        self._was_at_cr = data.endswith(b"\r") if data else self._was_at_cr
        return with_crlf(rest)


@cython.cfunc
@cython.locals(codes=Codes, is_bare=cython.uchar)
def _has_bare_line_end(data: bytes) -> cython.bint:
    codes = data
    is_bare = codes[0] == ord("\n") or codes[-1] == ord("\r")
    for at in range(1, len(codes)):  # to the end, since a loop with no exit is done many bytes at a time
        is_bare |= (codes[at - 1] == ord("\r")) != (codes[at] == ord("\n"))
    return is_bare


@cython.locals(codes=Codes, is_found=cython.uchar, first=cython.uchar, second=cython.uchar)
def has_pair(data: bytes, pair: bytes) -> bool:
    """As `pair in data` for two bytes, but ten times as quick."""
    codes, is_found = data, False
    first, second = pair
    for at in range(1, len(codes)):
        is_found |= (codes[at - 1] == first) & (codes[at] == second)
    return bool(is_found)


def find(raw: Raw, needle: bytes, start: int, end: int) -> int:
    for at in range(start, end, WINDOW):
        found = raw.find(needle, at, min(end, at + WINDOW + len(needle)))
        if found >= 0:
            return found
    return -1


def rfind(raw: Raw, needle: bytes, start: int, end: int) -> int:
    for at in range(end, start, -WINDOW):
        found = raw.rfind(needle, max(start, at - WINDOW - len(needle)), at)
        if found >= 0:
            return found
    return -1


def excerpt(raw: Raw, start: int, end: int, budget: int) -> bytes:
    """About `budget` bytes of a stretch: half from each end, passing over filler that only repeats itself."""
    if end - start <= budget:
        return raw[start:end]
    step = min(_BLOCK, max(256, budget // 8 * 4))
    front: list[bytes] = []
    back: list[bytes] = []
    while start < end and (len(front) + len(back)) * step < budget:
        # Blocks are cut at line ends, which keeps base64 in step.
        if len(front) <= len(back):
            stop = min(end, start + step)
            cut = raw.rfind(b"\n", (start + stop) // 2, stop) + 1 or stop
            side, block, start = front, raw[start:cut], cut
        else:
            stop = max(start, end - step)
            cut = raw.find(b"\n", stop, (stop + end - 1) // 2) + 1 or stop
            side, block, end = back, raw[cut:end], cut
        if not side or step < _BLOCK or not _repeats(block):
            side.append(block)
    return b"".join(front + back[::-1])


def _repeats(block: bytes) -> bool:
    period = block.find(block[:128], 1, len(block) // 2)
    return period > 0 and block.startswith(block[period:])
