"""The mistakes at a simulated site, whose user reports only some of them. docs/accuracy.md has the protocol."""

import argparse
import dataclasses
import multiprocessing
import os
import random
import time
import zlib
from collections import Counter, deque
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.common import ALL_SETS, public_sets, table, workplace
from spamd.batches import batches
from spamd.config import Settings
from spamd.filter.decision import Knowledge, decide
from spamd.learning.arrivals import Arrivals
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.teaching import Act, study, teach
from spamd.ledger.lesson import LABELS
from spamd.mail.message import read_message
from spamd.mailboxes.found import Mail
from spamd.settling.mailbox import one_message
from spamd.settling.maildir import maildirs
from spamd.settling.run import Run
from spamd.settling.survey import Period
from tests.support.mail import on_the_wire, read_index

DAILY, DAYS_TO_SETTLE, TAG_COST = 100, 3, 9


class Habits(NamedTuple):
    """Shares of the mail in question. They are assumptions, not measurements."""

    junks_missed: float = 0.3
    rescues_tagged: float = 0.7
    keeps_ham: float = 0.5
    keeps_spam: float = 0.05  # of what was missed and not reported
    users: int = 1  # who share the mail at random

    def outcome(self, label, is_tagged, luck):
        """Whether it is reported, and the label of where it settles, if anywhere."""
        if is_tagged:
            return (True, "ham") if label == "ham" and luck < self.rescues_tagged else (False, "spam")
        if label == "spam" and luck < self.junks_missed:
            return True, "spam"
        kept = self.keeps_ham if label == "ham" else self.keeps_spam * (1 - self.junks_missed)
        return False, "ham" if luck > 1 - kept else None


HABITS = {
    "usual": Habits(),
    "half the reports": Habits(junks_missed=0.15, rescues_tagged=0.35),
    "twice the spam kept": Habits(keeps_spam=0.1),
    "ten users": Habits(users=10),
    "every mistake reported": Habits(junks_missed=1, rescues_tagged=1),
}


class Ours:
    """The production code in one process, on real Maildirs."""

    def __init__(self, store, folder, users):
        """With one user, corrections go to the site's folder. With more, each is its user's own."""
        self._store, self._arrivals, self._totals = store, Arrivals(store), [0, 0.0]
        self._folder, self._users, self._filed = folder, users, 0

    def _user_of(self, raw):
        return f"user{zlib.crc32(raw[-200:].rstrip()[-40:]) % self._users}@site.test"

    def deliver(self, day):
        store, delivered = self._store, []
        known = Knowledge(store.model, store.counts, store.users())
        for raw in day:
            decision = decide(None, read_message(raw), known, store.settings, self._user_of(raw))
            self._totals = [self._totals[0] + 1, self._totals[1] + decision.judgement.probability]
            delivered.append((decision.action == "tag", b"".join(decision.applied("1", "by site.test", [raw]))))
        self._arrivals.take(*self._totals)
        return delivered

    def teach(self, lessons, *, bulk):
        acts = []
        for label, raw in lessons:
            mail = found if isinstance(found := one_message(raw, ""), Mail) else Mail("", raw)
            owner = "" if bulk or self._users == 1 else self._user_of(raw)
            acts.append(Act(study(mail, self._store.model.extractor, owner), LABELS.index(label), "", time.time()))
        teach(self._store, acts, bulk=bulk)
        Review(self._store).finish()

    def settle(self, lessons):
        for label, raw in lessons:
            self._filed += 1
            for name in ("cur", ".Junk/cur"):
                (self._folder / self._user_of(raw) / name).mkdir(parents=True, exist_ok=True)
            path = self._folder / self._user_of(raw) / (".Junk" * (label == "spam")) / f"cur/{self._filed}:2,S"
            path.write_bytes(raw)
            os.utime(path, (self._filed, self._filed))
        run = Run(self._store, maildirs(f"{self._folder}/{{user}}", ""), Period(0, time.time()), self._store.truth)
        deque(run.survey(), 0)
        run.choose()
        deque(run.teach(), 0)
        Review(self._store).finish()


class Bogofilter:
    def __init__(self, peer, cutoff):
        self._peer, self._cutoff = peer, cutoff

    def deliver(self, day):
        return [(self._peer.classify(raw) >= self._cutoff, raw) for raw in day]

    def teach(self, lessons, *, bulk):
        for label, raw in lessons:
            self._peer.learn(raw, label)

    def settle(self, lessons):
        self.teach(lessons, bulk=True)


def live(site, rows, habits, nightly, seed):
    chance, seen, waiting = random.Random(seed), Counter(), deque([[]] * DAYS_TO_SETTLE)
    start = 500
    while min(sum(label == name for label, _ in rows[:start]) for name in LABELS) < 100:
        start += 1
    site.teach([(label, on_the_wire(path)) for label, path in rows[:start]], bulk=True)
    for day in batches(rows[start:], DAILY):
        reports, settling = [], []
        for (label, _), (is_tagged, copy) in zip(day, site.deliver([on_the_wire(p) for _, p in day]), strict=True):
            seen[label, is_tagged] += 1
            is_reported, place = habits.outcome(label, is_tagged, chance.random())
            reports += [(label, copy)] * is_reported
            settling += [(place, copy)] * bool(place)
        site.teach(reports, bulk=False)
        waiting.append(settling)
        settled = waiting.popleft()
        if nightly:
            site.settle(settled)
    return seen


def one_run(index, cutoff, habits, nightly, seed):
    with workplace() as folder:
        if cutoff:
            with peers.PEERS["bogofilter"](folder / "peer") as peer:
                return live(Bogofilter(peer, cutoff), read_index(index), HABITS[habits], nightly, seed)
        with scratch(dataclasses.replace(Settings(), workers=1)) as store:
            return live(Ours(store, folder, HABITS[habits].users), read_index(index), HABITS[habits], nightly, seed)


def cost(seen):
    return f"{1000 * (TAG_COST * seen['ham', True] + seen['spam', False]) / seen.total():.1f}"


def tagged(seen, label, digits):
    return f"{100 * seen[label, True] / (seen[label, True] + seen[label, False]):.{digits}f}%"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", nargs="*", type=Path, help="default: the five public sets")
    parser.add_argument("--habits", nargs="+", choices=HABITS, default=list(HABITS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--bogofilter", type=float, metavar="CUTOFF", help="run it in place of spamd")
    args = parser.parse_args()
    with workplace() as folder, multiprocessing.get_context("fork").Pool() as pool:
        indexes = args.indexes or [root / name / "index" for root in [public_sets(folder)] for name in ALL_SETS]

        def row(habits, nightly):
            jobs = [(index, args.bogofilter, habits, nightly, seed) for index in indexes for seed in range(args.seeds)]
            each = [sum(runs, Counter()) for runs in batches(pool.starmap(one_run, jobs, 1), args.seeds)]
            pooled, learns = sum(each, Counter()), "And mailboxes" if nightly else "Corrections only"
            return [habits, learns, *map(cost, [*each, pooled]), tagged(pooled, "ham", 2), tagged(pooled, "spam", 1)]

        titles = [
            "Habits",
            "Learns from",
            *(index.parent.name for index in indexes),
            "Pooled",
            "Ham tagged",
            "Spam caught",
        ]
        table(titles, (row(habits, nightly) for habits in args.habits for nightly in (False, True)))


if __name__ == "__main__":
    main()
