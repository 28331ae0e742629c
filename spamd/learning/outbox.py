"""Events of commands, such as `train`, on their way to the daemon's log. They wait in a file until it runs."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from spamd.learning.events import Fields
from spamd.state import State

_MOST_BYTES = 32 << 20  # a state folder may never have a daemon
_AT_ONCE = 200 << 10  # bytes; far less than the log can queue


def post(state: State, events: Iterable[Fields]) -> None:
    """What they tell of has been done, so a full disk must not make it seem to have failed."""
    now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    if lines := "".join([json.dumps(event | {"done_at": now}) + "\n" for event in events]):
        with (
            contextlib.suppress(OSError),
            state.lock("outbox"),
            open(state.open(state.outbox, os.O_APPEND), "a") as file,
        ):
            if os.fstat(file.fileno()).st_size < _MOST_BYTES:
                file.write("\n" + lines)  # in case the last command was killed in the middle of a line


def collect(state: State) -> Iterator[Fields]:
    """Some of the oldest, which are then gone."""
    lines = []
    with contextlib.suppress(OSError):
        if state.outbox.exists():
            with state.lock("outbox"), open(state.outbox, "r+b") as file:
                lines, rest = file.readlines(_AT_ONCE), file.read()
                file.seek(0)
                file.truncate(file.write(rest))
                if not rest:
                    state.outbox.unlink()
    for line in lines:
        with contextlib.suppress(ValueError):
            yield json.loads(line)
