"""What is not working in a running daemon. The log, /health, `status` and `doctor` all say what is found here."""

import contextlib
import os
import time

from spamd.log import log
from spamd.state import State
from spamd.tally import Tally

PATIENCE = 10.0  # seconds for which the learner may be silent, and a file may wait
_REMEMBERED = 300.0  # seconds for which a failure that may recur is still a problem
_REMIND_EVERY = 60.0
_FILE_BYTES = 2048


def problems(tally: Tally) -> dict[str, str]:
    """Under "scoring", or under a kind of failure to learn."""
    now, found = time.monotonic(), {}

    def age(name: str) -> float:
        return now - (tally.latest(name) or float("-inf"))

    if age("unscored_at") < _REMEMBERED:
        found["scoring"] = f"Mail is passing unscored ({tally.total('verdict:unscored'):,.0f} so far); the log says why"
    if age("learner_relapsed_at") < _REMIND_EVERY:
        found["dying"] = "The learner keeps dying, so corrections wait; see `died` and `fault` in the log"
    elif age("learner_seen_at") > PATIENCE:
        found["silent"] = "The learner is rebuilding the counts or is stuck, so corrections wait"
    if tally.total("ledger_failing"):
        found["ledger"] = "The learner cannot use the ledger, so corrections wait; see `ledger_failed` in the log"
    if tally.latest("waiting_since") and age("waiting_since") > PATIENCE:
        found["waiting"] = f"Feedback files are waiting to be learned: {tally.total('feedback_waiting'):,.0f}"
    if unwatched := tally.total("unwatched"):
        found["unwatched"] = (
            f"Watched folders or files that cannot be read: {unwatched:,.0f}; `spamd status` lists them"
        )
    return found


def reported(state: State) -> list[str]:
    """By the daemon that is serving, if there is one."""
    with contextlib.suppress(OSError):
        if state.is_served():
            if not (state.health.exists() or state.is_read_only()):
                return ["The daemon that is running is of an earlier release: restart it"]
            return list(filter(None, state.health.read_text().rstrip().split("\n")))
    return []


class Monitor:
    """The supervisor's: it outlives whatever fails."""

    def __init__(self, tally: Tally, state: State) -> None:
        self._tally, self._state = tally, state
        self._kinds: set[str] = set()
        self._next_reminder = 0.0
        self._last_death = float("-inf")
        tally.set("learner_seen_at", time.monotonic())
        self._write([])

    def note_learners_death(self) -> None:
        now = time.monotonic()
        if now - self._last_death < _REMEMBERED:
            self._tally.set("learner_relapsed_at", now)
        self._last_death = now

    def check(self) -> None:
        found = problems(self._tally)
        if found or self._kinds:
            self._write(list(found.values()))
        if found and (found.keys() - self._kinds or time.monotonic() > self._next_reminder):
            log.warning("unhealthy", problems=list(found.values()))
            self._next_reminder = time.monotonic() + _REMIND_EVERY
        elif self._kinds and not found:
            log.info("healthy")
        self._kinds = set(found)

    def _write(self, lines: list[str]) -> None:
        # Always as long, and in place, so that it also works when the disk is full.
        with contextlib.suppress(OSError), open(self._state.open(self._state.health), "r+b") as file:
            os.pwrite(file.fileno(), "\n".join(lines).encode().ljust(_FILE_BYTES), 0)
