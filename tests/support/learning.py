"""Shorthand for teaching a store directly, and for checking its counts."""

import time

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.methods import Reweighing
from spamd.config import Settings
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.snapshot import model_for
from spamd.learning.teaching import Act, study, teach
from spamd.mail.identity import identity_of
from spamd.mail.message import Message, read_message
from spamd.mailboxes.found import Mail

EXTRACTOR = model_for(Settings()).extractor


def word_key(word, extractor=EXTRACTOR):
    return extractor.word_key(word, "body word")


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
    keys, slots = counts.entries(0, counts.size)
    columns = [column(slots, label) for column in (counts.amounts, counts.held) for label in (HAM, SPAM)]
    cells = dict(zip(keys, zip(*columns, strict=True), strict=True))
    return cells, counts.lessons, counts.totals, counts.vocabulary, counts.digest


def count(store, features, label, weight):
    """Past the ledger."""
    store.workbench.reweigh(features, store.workbench.admit(features.keys), Reweighing(label, None, weight))


def live_lessons(store):
    return [lesson for lesson in store.local.all_lessons() if lesson.label is not None]


def assert_counts_equal_ledger(store):
    with scratch(store.settings) as fresh:
        fresh.workbench.begin_empty()
        for lesson, text in (pair for batch in store.local.live() for pair in batch):
            count(fresh, store.model.extractor.features(Message.unpack(text)), lesson.label, lesson.weight)
        assert contents(store.counts) == contents(fresh.counts)
