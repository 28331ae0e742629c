"""Whether rejecting is safe at this site, by what its users have rescued of the mail that would have been rejected."""

import contextlib
import json
import math
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from spamd.rates import Rate, Z
from spamd.state import State
from spamd.wording import plural

DAYS = 90  # so that a model's first weeks do not count against it for ever
_DAY = 86400


class Safety(NamedTuple):
    sure: int = 0  # messages that were judged to be at or above the reject threshold
    rescued: int = 0  # of those, taught as good mail since
    mistakes: int = 0  # of any kind, that users have reported

    def answer(self, threshold: float) -> tuple[bool, str]:
        """It is safe if the share of good mail among them is surely no more than the threshold allows."""
        allowed = 1 - threshold
        if not (estimate := Rate(min(self.rescued, self.sure), self.sure).estimate):
            return False, "Not yet: no mail has been above the reject threshold"
        most = float(f"{estimate.high:.2g}")
        facts = (
            f"{self.rescued:,} rescued of {plural(self.sure, 'message')} above the reject threshold."
            f" With 95% confidence at most {most:g}% of such mail is good; the limit is {100 * allowed:.2g}%"
        )
        if estimate.high > 100 * allowed:
            needed = f". It takes {math.ceil(Z**2 * threshold / allowed):,} with none rescued" * (not self.rescued)
            return False, f"Not yet: {facts}{needed}"
        if not self.mistakes:
            return (
                False,
                f"Not yet: {facts}. But nobody has reported any mistake, so corrections may not be reaching spamd",
            )
        return True, f"Yes: {facts}. This counts on users who notice missing mail, and rescue it"


def _days(state: State) -> dict[tuple[int, float], Safety]:
    """By day and threshold: what was counted under another says nothing."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        rows, first = json.loads(state.safety.read_text()), time.time() // _DAY - DAYS
        return {(day, threshold): Safety(*counts) for day, threshold, *counts in rows if day > first}
    return {}


def _total(each: Iterable[Safety]) -> Safety:
    return Safety(*map(sum, zip(*each, strict=True)))


def recorded(state: State, threshold: float) -> Safety:
    """By the daemon of this host, in the last DAYS."""
    return _total(counts for (_, counted_at), counts in _days(state).items() if counted_at == threshold)


def record(state: State, threshold: float, more: Safety) -> None:
    days, today = _days(state), (int(time.time() // _DAY), threshold)
    days[today] = _total([days.get(today, Safety()), more])
    draft = state.safety.with_suffix(".new")
    with open(state.open(draft, os.O_TRUNC), "w") as file:
        json.dump([[*key, *counts] for key, counts in days.items()], file)
    draft.replace(state.safety)
