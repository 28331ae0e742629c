"""Teaches a long stream of acts in transactions of a bounded size, and keeps account of what became of them."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from spamd.learning.events import Fields, is_mistake, learned, taken_back
from spamd.learning.outbox import post
from spamd.learning.store import Store
from spamd.learning.teaching import BATCH_WORK, NO_CHANGE, Act, Outcome, teach, work_of


@dataclass
class Account:
    """Of one folder under one label."""

    changes: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)  # by cause
    waiting: list[int] = field(default_factory=list)  # places in a temporary file
    named: str = ""
    is_unchecked: bool = False  # a subfolder that was learned before the model could judge it


class Batch:
    def __init__(self, store: Store, *, bulk: bool) -> None:
        self._store, self.bulk = store, bulk
        self._acts: list[tuple[Act, Account]] = []
        self._work = 0

    def add(self, act: Act, account: Account) -> None:
        """An act without a time gets that of its transaction."""
        self._acts.append((act, account))
        self._work += work_of(act.study)
        if self._work > BATCH_WORK:
            self.flush()

    def flush(self) -> None:
        if self._acts:
            now = time.time()
            acts = [act._replace(acted=act.acted or now) for act, _ in self._acts]
            outcomes = teach(self._store, acts, bulk=self.bulk, measure=not self.bulk)
            for (_, account), outcome in zip(self._acts, outcomes, strict=True):
                account.changes[outcome.change] += 1
            post(self._store.state, self._events(acts, outcomes))
        self._acts, self._work = [], 0

    def _events(self, acts: list[Act], outcomes: list[Outcome]) -> Iterator[Fields]:
        """Of many lessons, only those that show a mistake have an event of their own."""
        by, others, forgotten = "mailboxes" if acts[0].fate else "train", 0, []
        for act, outcome in zip(acts, outcomes, strict=True):
            if outcome.change == "forgotten":
                forgotten.append((act.study.identity, act.study.owner or None))
            elif outcome.change not in NO_CHANGE:
                if not self.bulk or outcome.change == "relabelled" or is_mistake(act, outcome):
                    yield learned(act, outcome, by)
                else:
                    others += 1
        if others:
            yield {"event": "taught", "by": by, "lessons": others}
        yield from taken_back(forgotten, "mailboxes" if acts[0].fate else "forget")
