"""Shorthand for teaching a store directly, and for checking its counts."""

import time

from spamd.bayes.features import Extractor
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.teaching import Act, study, teach
from spamd.mail.identity import identity_of
from spamd.mail.message import read_message
from spamd.mailboxes.found import Mail

EXTRACTOR = Extractor(words_only=False)


def identity(raw):
    return identity_of(read_message(raw))


def act(raw, label, extractor=EXTRACTOR):
    return Act(study(Mail("test", raw), extractor), label, "test", time.time())


def train(store, acts):
    teach(store, acts, bulk=True)
    Review(store).finish()


def judged(store, raw):
    return store.model.judge(store.counts, study(Mail("test", raw), store.model.extractor).features)


def contents(counts):
    keys, slots = counts.entries()
    order = keys.argsort()
    cells = (keys[order].tobytes(), counts.amounts(slots[order]).tobytes(), counts.held(slots[order]).tobytes())
    return cells, counts.lessons, counts.totals, counts.vocabulary, counts.digest


def assert_counts_equal_ledger(store):
    with scratch(store.settings) as fresh:
        fresh.workbench.begin_empty()
        for lesson, features in store.lessons_with_features():
            fresh.workbench.add(features, lesson.label, None, lesson.weight)
        assert contents(store.counts) == contents(fresh.counts)
