"""Paces the work that an idle daemon repeats."""

import time
from collections.abc import Callable

_REST = 400  # times as long as a chore took: each kind stays under 0.25% of a core


class Chore:
    """Work that is done as often as its own cost allows."""

    def __init__(self, least_pause: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._least_pause, self._clock = least_pause, clock
        self._next = self._began = 0.0

    def start(self, anyway: bool = False) -> bool:
        self._began = time.thread_time()
        return anyway or self._clock() >= self._next

    def done(self, still_to_spend: float = 0.0) -> None:
        """With the seconds of CPU that the work which it has only lined up will take."""
        cost = time.thread_time() - self._began + still_to_spend
        self._next = self._clock() + max(self._least_pause, _REST * cost)
