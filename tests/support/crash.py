"""kill -9 at random moments of learning."""

import contextlib
import os
import random
import signal
import time
from collections import Counter

from spamd.config import Settings
from spamd.learning.store import Store
from tests.support.daemon import Daemon, eventually, status_of
from tests.support.learning import assert_counts_equal_ledger, live_lessons
from tests.support.mail import synthetic

_EACH = 30


def crash_while_learning(state, kills, seed=0):
    """Asserts that no logged lesson is lost and none counts twice. Returns how many left the counts behind."""
    chance, logged, torn = random.Random(seed), Counter(), 0
    for turn in range(kills):
        daemon = Daemon(state, "127.0.0.1:9")
        for number in range(turn * _EACH, (turn + 1) * _EACH):
            label = "spam" if number % 2 else "ham"
            daemon.drop(label, str(number), synthetic(label, number))
        time.sleep(chance.choice([chance.uniform(0.12, 0.22), chance.uniform(0.1, 0.7)]))
        os.kill(eventually(lambda started=daemon: started.pids("learner"))[0], signal.SIGKILL)
        daemon.kill()
        logged.update(event["identity"] for event in daemon.events("learned"))
        with contextlib.closing(Store(Settings(state=state))) as store:
            torn += store.workbench.nonce() != store.local.head().nonce
            assert {lesson.identity for lesson in live_lessons(store)} >= logged.keys()
    with Daemon(state, "127.0.0.1:9") as daemon:
        eventually(lambda: sum(status_of(state)["lessons"].values()) == kills * _EACH)
    logged.update(event["identity"] for event in daemon.events("learned"))
    assert set(logged.values()) == {1}
    with contextlib.closing(Store(Settings(state=state))) as store:
        store.load()
        assert_counts_equal_ledger(store)
    return torn
