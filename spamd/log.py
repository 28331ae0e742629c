"""Structured logs. Logging never raises and never waits: when a blocked reader leaves no room, events are dropped."""

import contextlib
import fcntl
import json
import os
import re
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, MutableMapping
from typing import Any

_MOST_QUEUED_BYTES = 8 << 20
_LONGEST_LINE = 45_000  # journald splits a line at 48 kB, and neither half is JSON
_GATHER = 0.05  # seconds; one write for many events
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=str)
_NOT_ASCII = re.compile("[^\0-\x7f]+")

Event = MutableMapping[str, Any]


def _as_json(_logger: object, _level: str, event: Event) -> bytes:
    line, most = _encoded(event), 1024
    while len(line) > _LONGEST_LINE:
        line = _encoded({name: _cut(value, most) for name, value in event.items()} | {"shortened": True})
        most = most * 3 // 4
    return line


def _cut(value: object, most: int) -> object:
    """At most so many items, and characters in each; but never so few that an ordinary address is cut."""
    if isinstance(value, str):
        return value[: max(most, 256)]
    if isinstance(value, list):
        return [_cut(item, most) for item in value[:most]]
    if isinstance(value, dict):
        return {_cut(key, most): _cut(item, most) for key, item in list(value.items())[:most]}
    return value


def _encoded(event: Event) -> bytes:
    """ASCII only, so that nothing from a message can move a cursor or end a line."""
    line = _ENCODER.encode(event)
    if not line.isascii():
        line = _NOT_ASCII.sub(_escaped, line)
    return line.replace("\x7f", "\\u007f").encode()


def _escaped(run: re.Match[str]) -> str:
    # Bytes that were not UTF-8 become "?", since strict readers of JSON refuse half a surrogate pair.
    return json.dumps(run[0].encode("utf-8", "replace").decode())[1:-1]


class _Writer:
    def __init__(self, descriptor: int, turn: int | None, on_drop: Callable[[], None]) -> None:
        self._descriptor, self._turn, self._on_drop = descriptor, turn, on_drop
        self._lines: deque[bytes] = deque()
        self._waiting = threading.Event()
        # Each has one writing thread.
        self._queued = self._written = self._dropped = self._reported = 0
        threading.Thread(target=self._run, daemon=True, name="log").start()

    def msg(self, line: bytes | str) -> None:
        line = line if isinstance(line, bytes) else line.encode("utf-8", "replace")
        if self._queued - self._written > _MOST_QUEUED_BYTES:
            self._dropped += 1
            self._on_drop()
            return
        self._queued += len(line)
        self._lines.append(line)
        if not self._waiting.is_set():
            self._waiting.set()

    info = warning = error = msg

    def _run(self) -> None:
        while self._waiting.wait():
            time.sleep(_GATHER)
            self._waiting.clear()
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            with contextlib.suppress(OSError):
                self._write(lines)
            self._written += sum(map(len, lines))
            if dropped := self._dropped - self._reported:
                self._reported += dropped
                log.warning("events_dropped", count=dropped)

    def _write(self, lines: list[bytes]) -> None:
        data = memoryview(b"".join([line + b"\n" for line in lines]))
        # A pipe mixes writes of more than 4 kB from several processes.
        if self._turn is not None:
            fcntl.lockf(self._turn, fcntl.LOCK_EX)
        try:
            while data:
                try:
                    data = data[os.write(self._descriptor, data) :]
                except BlockingIOError:
                    select.select([], [self._descriptor], [])
        finally:
            if self._turn is not None:
                fcntl.lockf(self._turn, fcntl.LOCK_UN)

    def flush(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._queued > self._written and time.monotonic() < deadline:
            time.sleep(0.005)


class _Log:
    """Silent until `start`, which each process calls for itself."""

    def __init__(self) -> None:
        self._writer: _Writer | None = None
        self._logger: Any = None

    def start(self, form: str, turn: int | None = None, on_drop: Callable[[], None] = lambda: None) -> None:
        """`turn` is an open file, which the processes that share the output lock in turn."""
        import structlog  # only the daemon logs, and it would add a quarter to the time of a short command

        terminal = sys.stdout.isatty()
        render: Any = _as_json
        if form == "text" or (form == "auto" and terminal):
            render = structlog.dev.ConsoleRenderer(10, terminal, repr_native_str=True, sort_keys=False)
        self._writer = _Writer(sys.stdout.fileno(), turn, on_drop)
        processors = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), render]
        self._logger = structlog.make_filtering_bound_logger(0)(self._writer, processors, {})  # type: ignore[call-arg]

    def flush(self, seconds: float = 2) -> None:
        if self._writer:
            self._writer.flush(seconds)

    def _emit(self, level: str, event: str, fields: Event) -> None:
        if self._logger is not None:
            with contextlib.suppress(Exception):
                getattr(self._logger, level)(event, **fields)

    def info(self, event: str, **fields: Any) -> None:
        self._emit("info", event, fields)

    def warning(self, event: str, **fields: Any) -> None:
        self._emit("warning", event, fields)

    def error(self, event: str, **fields: Any) -> None:
        self._emit("error", event, fields)


def fault(error: BaseException) -> str:
    """An unexpected exception and where it arose, without its text, which may quote a message."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" at {os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno}" if frame else ""
    return type(error).__name__ + place + (f": {error.strerror}" if isinstance(error, OSError) else "")


log = _Log()
