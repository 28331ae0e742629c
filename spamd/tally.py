"""Counters in memory that the daemon's processes share. Each process writes its own row; anyone sums a column."""

import mmap
from bisect import bisect_left

from spamd.bayes.verdict import VERDICTS

ACTIONS = ("passed", "tagged", "rejected", "deferred", "refused", "abandoned")
LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, float("inf"))
_GAUGES = (
    "connections",
    "workers",
    "learner_ready",
    "ledger_failing",
    "feedback_waiting",
    "waiting_since",
    "unwatched",
)
_MOMENTS = ("unscored_at", "learner_seen_at", "learner_relapsed_at")  # by the monotonic clock
_NAMES = (
    *_GAUGES,
    *_MOMENTS,
    *("next_hop_failures", "log_events_dropped", "restarts", "lessons_learned", "corrections", "latency"),
    *("mistakes", "lessons_taken_back", "released", "sure", "rescued"),  # for the last two see filter/safety.py
    *("arrived", "arrived_spam"),  # messages that the model judged, and the sum of their probabilities
    *(f"action:{action}" for action in ACTIONS),
    *(f"verdict:{verdict}" for verdict in VERDICTS),
    *(f"latency:{bound}" for bound in LATENCY_BOUNDS),
)
_COLUMNS = {name: column for column, name in enumerate(_NAMES)}
_FIRST_BUCKET = len(_NAMES) - len(LATENCY_BOUNDS)


class Tally:
    def __init__(self, rows: int = 1) -> None:
        self._cells = memoryview(mmap.mmap(-1, 8 * rows * len(_NAMES))).cast("d")
        self._row = 0

    def claim(self, row: int) -> None:
        self._row = row * len(_NAMES)

    def vacate(self, row: int) -> None:
        """Its process is gone. What it counted stays."""
        for name in _GAUGES:
            self._cells[row * len(_NAMES) + _COLUMNS[name]] = 0

    def add(self, name: str, amount: float = 1) -> None:
        self._cells[self._row + _COLUMNS[name]] += amount

    def set(self, name: str, value: float) -> None:
        self._cells[self._row + _COLUMNS[name]] = value

    def observe(self, seconds: float) -> None:
        self.add("latency", seconds)
        self._cells[self._row + _FIRST_BUCKET + bisect_left(LATENCY_BOUNDS, seconds)] += 1

    def total(self, name: str) -> float:
        return sum(self._cells[_COLUMNS[name] :: len(_NAMES)])

    def latest(self, name: str) -> float:
        return max(self._cells[_COLUMNS[name] :: len(_NAMES)])
