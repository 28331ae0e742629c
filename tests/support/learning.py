"""Shorthand for teaching a store directly, and for checking its counts."""

import time

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.weights import Reweighing, Weights
from spamd.config import Settings
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.snapshot import model_for
from spamd.learning.teaching import Act, study, teach
from spamd.ledger.lesson import LABELS, Lesson
from spamd.mail.identity import identity_of
from spamd.mail.message import Message, read_message
from spamd.mailboxes.found import Mail
from tests.support.mail import synthetic

EXTRACTOR = model_for(Settings()).extractor


def word_key(word, extractor=EXTRACTOR):
    return extractor.word_key(word, "body word")


def identity(raw):
    return identity_of(read_message(raw))


def act(raw, label, extractor=EXTRACTOR, owner="", fate=""):
    return Act(study(Mail("test", raw), extractor, owner), label, "test", time.time(), fate)


def train(store, acts):
    teach(store, acts, bulk=True)
    Review(store).finish()


def lessons(count, start=0):
    return [act(synthetic(name, n), label) for n in range(start, count) for label, name in enumerate(LABELS)]


def changes(store, *acts, bulk=False):
    return [outcome.change for outcome in teach(store, acts, bulk=bulk)]


def judged(store, raw, owner=""):
    return store.model.judge(store.counts, study(Mail("test", raw), store.model.extractor).features, owner)


def contents(counts):
    keys, slots = counts.entries(0, counts.size)
    columns = [column(slots, label) for column in (counts.amounts, counts.held) for label in (HAM, SPAM)]
    cells = dict(zip(keys, zip(*columns, strict=True), strict=True))
    return cells, counts.lessons, counts.totals, counts.vocabulary, counts.digest


def count(store, features, label, weight):
    """Past the ledger."""
    store.workbench.reweigh(
        features, store.workbench.admit(features.keys), Reweighing(label, None, Weights(weight, weight, weight))
    )


def live_lessons(store):
    return [lesson for lesson in store.local.all_lessons() if lesson.label is not None]


def assert_counts_equal_ledger(store):
    with scratch(store.settings) as fresh:
        fresh.workbench.begin_empty()
        for lesson, text in (pair for batch in store.local.live() for pair in batch):
            features = store.model.extractor.features(Message.unpack(text))
            fresh.workbench.recount(Lesson(lesson.identity, None), lesson, lambda features=features: features)
        assert contents(store.counts) == contents(fresh.counts)
