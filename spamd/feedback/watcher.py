"""Events from the feedback folder. Each is only a reason to look: the scanner finds everything without them, later."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from spamd.errors import cause
from spamd.log import log

_LONGEST_PAUSE = 10.0  # seconds that a writer may keep a file open and silent before it is read as it is
_SHORT_WALK = 0.2  # seconds
_MOST_EVENTS = 100_000
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class Watcher(events.FileSystemEventHandler):
    def __init__(self, folder: Path | None, wake: Callable[[], None]) -> None:
        """Without a folder there are no events."""
        self._folder = folder
        self._wake = wake
        self._observer: BaseObserver | None = None
        self._watched: tuple[int, int] | None = None
        self._touched: deque[str] = deque(maxlen=_MOST_EVENTS)
        self._writing: dict[str, float] = {}
        self._lost = False
        self._starting = threading.Thread()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path or event.src_path)
        if isinstance(event, events.EventsLostEvent):
            self._lost = True
            self._writing.clear()
        else:
            if type(event) is events.FileModifiedEvent:
                self._writing[path] = time.monotonic()
            elif isinstance(event, events.FileClosedEvent | events.FileDeletedEvent | events.FileMovedEvent):
                self._writing.pop(os.fsdecode(event.src_path), None)
            self._lost |= len(self._touched) == _MOST_EVENTS
            self._touched.append(path)
        self._wake()

    def is_being_written(self, path: str) -> bool:
        return time.monotonic() - self._writing.get(path, float("-inf")) < _LONGEST_PAUSE

    def take(self) -> tuple[list[str], bool]:
        """The paths that were touched, and whether events were missed."""
        lost, self._lost = self._lost, False
        return [self._touched.popleft() for _ in range(len(self._touched))], self._renew() or lost

    def _renew(self) -> bool:
        """A watched folder that is deleted and made again goes silent, while its observer seems well."""
        if not self._folder or self._starting.is_alive():
            return False
        try:
            facts = self._folder.stat()
        except OSError:
            return False
        if self._watched == (facts.st_ino, facts.st_ctime_ns):
            return False
        self._watched = (facts.st_ino, facts.st_ctime_ns)
        # In a thread, since it walks the whole tree.
        self._starting = threading.Thread(target=self._start, daemon=True)
        self._starting.start()
        self._starting.join(_SHORT_WALK)
        return True

    def _start(self) -> None:
        self.stop()
        try:
            self._observer = Observer()
            self._observer.schedule(self, str(self._folder), recursive=True, event_filter=_WANTED)
            self._observer.start()
        except (OSError, RecursionError) as error:
            self.report_failure(error)

    def report_failure(self, error: BaseException) -> None:
        log.warning("watch_failed", folder=str(self._folder), error=cause(error))

    def stop(self) -> None:
        if self._observer:
            self._observer.stop()
