"""A time limit that is put off again and again."""

import asyncio
from collections.abc import Callable

LONGEST_MESSAGE = 3600.0  # seconds, so that a dribbling client does not keep its place for ever
_CLOCK_STEP = 0.002  # how early the loop can fire a timer


class Deadline:
    """One timer that is moved on when it fires, in place of a new one for each reply."""

    def __init__(self, expire: Callable[[], None]) -> None:
        self._loop, self._expire = asyncio.get_running_loop(), expire
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._timer_due = 0.0

    def allow(self, seconds: float) -> None:
        """From now on."""
        self._due = self._loop.time() + seconds
        if not self._timer or self._due < self._timer_due:
            self._set_timer()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _set_timer(self) -> None:
        self.cancel()
        self._timer, self._timer_due = self._loop.call_at(self._due, self._check), self._due

    def _check(self) -> None:
        self._timer = None
        if self._due - self._loop.time() > _CLOCK_STEP:
            self._set_timer()
        else:
            self._expire()
