"""How the last run on this host ended, for `status` and `doctor`: nobody watches a timer."""

import json
import os
import time
from typing import NamedTuple

from spamd.state import State


class LastRun(NamedTuple):
    time: float
    problems: int
    first_problem: str


def record(state: State, problems: list[str]) -> None:
    with open(state.open(state.last_mailbox_run, os.O_TRUNC), "w") as file:
        json.dump(LastRun(time.time(), len(problems), "".join(problems[:1])), file)


def last_run(state: State) -> LastRun | None:
    try:
        return LastRun(*json.loads(state.last_mailbox_run.read_text()))
    except OSError, ValueError, TypeError:
        return None
