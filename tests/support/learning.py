"""Shorthand for teaching a store directly, and for checking its counts."""

import time

from spamd.bayes.features import Extractor
from spamd.evaluation.replay import scratch
from spamd.learning.review import Review
from spamd.learning.teaching import Act, study, teach

EXTRACTOR = Extractor(words_only=False)


def act(raw, label, extractor=EXTRACTOR):
    return Act(study(raw, extractor), label, "test", time.time())


def train(store, acts):
    teach(store, acts, bulk=True)
    Review(store).finish()


def judged(store, raw):
    return store.model.judge(store.counts, study(raw, store.model.extractor).features)


def contents(counts):
    keys, slots = counts.entries()
    order = keys.argsort()
    cells = (keys[order].tobytes(), counts.amounts(slots[order]).tobytes(), counts.held(slots[order]).tobytes())
    return cells, counts.lessons, counts.totals, counts.vocabulary, counts.digest


def assert_counts_equal_ledger(store):
    with scratch(store.settings) as fresh:
        for lesson, features in store.lessons_with_features():
            fresh.snapshot.add(features, lesson.label, None, lesson.weight)
        assert contents(store.counts) == contents(fresh.counts)
