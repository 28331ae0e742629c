"""Whether rejecting is safe at this site, by what its users have rescued of the mail that would have been rejected."""

import contextlib
import json
import math
import os
import time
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
        facts = (
            f"{self.rescued:,} rescued of {plural(self.sure, 'message')} above the reject threshold."
            f" With 95% confidence at most {float(f'{estimate.high:.2g}'):g}% of such mail is good; the limit is {100 * allowed:.2g}%"
        )
        if estimate.high > 100 * allowed:
            needed = f". It takes {math.ceil(Z**2 * threshold / allowed):,} with none rescued" * (not self.rescued)
            return False, f"Not yet: {facts}{needed}"
        if not self.mistakes:
            return (
                False,
                f"Not yet: {facts}. But nobody has reported any mistake, so corrections may not be reaching spamd",
            )
        return True, f"Yes: {facts}"


def _days(state: State, threshold: float) -> dict[str, list[int]]:
    """What was counted under another threshold says nothing."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        counted_at, days = json.loads(state.safety.read_text())
        if counted_at == threshold:
            return {day: counts for day, counts in days.items() if int(day) > time.time() // _DAY - DAYS}
    return {}


def recorded(state: State, threshold: float) -> Safety:
    """By the daemon of this host, in the last DAYS."""
    return Safety(*map(sum, zip(*_days(state, threshold).values(), strict=True)))


def record(state: State, threshold: float, more: Safety) -> None:
    days, today = _days(state, threshold), str(int(time.time() // _DAY))
    days[today] = [before + new for before, new in zip(days.get(today, Safety()), more, strict=True)]
    draft = state.safety.with_suffix(".new")
    with open(state.open(draft, os.O_TRUNC), "w") as file:
        json.dump([threshold, days], file)
    draft.replace(state.safety)
