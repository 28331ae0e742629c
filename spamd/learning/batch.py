"""Teaches a long stream of acts in transactions of a bounded size, and keeps account of what became of them."""

import time
from collections import Counter
from dataclasses import dataclass, field

from spamd.learning.store import Store
from spamd.learning.teaching import BATCH_WORK, Act, teach, work_of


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
            outcomes = teach(
                self._store, [act._replace(acted=act.acted or now) for act, _ in self._acts], bulk=self.bulk
            )
            for (_, account), outcome in zip(self._acts, outcomes, strict=True):
                account.changes[outcome.change] += 1
        self._acts, self._work = [], 0
