import json
import math
import os
from array import array
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from spamd.bayes import calibration
from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import Features
from spamd.bayes.tokens import text_parse
from spamd.bayes.verdict import Policy
from spamd.config import Settings
from spamd.learning.scratch import scratch
from spamd.ledger.lesson import LABELS
from tests.support.daemon import checked, spamd
from tests.support.learning import count, word_key
from tests.support.mail import read_index


def ready_made(store, text):
    counted = Counter(word_key(word, store.model.extractor) for word in text.split())
    return Features(array("Q", counted), store.model.method.share_out(array("H", counted.values()), [len(counted)]))


@pytest.fixture
def example(corpora, request):
    given = json.loads((Path(os.environ["SPAMD_CORPORA"]) / "textbook-examples.json").read_text())[request.param]
    with scratch(Settings(method=request.param, min_lessons=0)) as store:
        store.workbench.begin()
        for label, text in given["train"]:
            count(store, ready_made(store, text), LABELS.index(label), 1)

        def log_likelihoods(text):
            counts = store.counts
            slots = counts.find(ready_made(store, text).keys)
            amounts = np.array([counts.amounts(slots, label) for label in (HAM, SPAM)]).T
            return np.log((amounts + 1) / [store.model.method.denominator(counts, total) for total in counts.totals])

        yield given, store, log_likelihoods


@pytest.mark.parametrize("example", ["set"], indirect=True)
def test_set_gives_the_books_numbers(example):
    given, store, log_likelihoods = example
    assert store.model.method.prior(store.counts) == math.log(given["spam_prior"] / (1 - given["spam_prior"]))
    for label, words in given["log_likelihood"].items():
        for word, expected in words.items():
            assert log_likelihoods(word)[0, LABELS.index(label)] == pytest.approx(expected, abs=1e-8)
    for label, text in given["classify"]:
        assert (store.model.judge(store.counts, ready_made(store, text)).probability > 0.5) == (label == "spam")


@pytest.mark.parametrize("example", ["bag"], indirect=True)
def test_bag_gives_the_published_numbers(example):
    given, store, log_likelihoods = example
    joint = np.exp(log_likelihoods(given["message"]).sum(axis=0)) * store.counts.lessons / sum(store.counts.lessons)
    assert joint.tolist() == pytest.approx([given["prior_times_likelihood"][name] for name in LABELS], rel=2e-3)
    assert store.model.judge(store.counts, ready_made(store, given["message"])).probability == pytest.approx(
        joint[SPAM] / joint.sum()
    )


def test_bag_matches_scikit_learn_on_real_mail(corpora, tmp_path):
    rows = [row for row in read_index(corpora / "enron1/index")[:1500] if row[1].read_bytes().isascii()]
    texts = [path.read_text().replace("Content-Type: text/plain; charset=iso-8859-1", "", 1)[8:] for _, path in rows]
    (tmp_path / "index").write_text("".join(f"{label} {path}\n" for label, path in rows[:1000]))
    assert spamd("train", "--state", tmp_path / "s", "--method=bag", "--index", tmp_path / "index").stdout.startswith(
        "1,000 l"
    )
    vectorizer = CountVectorizer(analyzer=text_parse)
    theirs = MultinomialNB(alpha=1).fit(vectorizer.fit_transform(texts[:1000]), [label for label, _ in rows[:1000]])
    joint = theirs.predict_joint_log_proba(vectorizer.transform(texts[1000:]))
    ours = checked(tmp_path / "s", "--method=bag", "--tag-threshold=0.5", *(path for _, path in rows[1000:]))
    assert [line["score"] - 5 for line in ours] == pytest.approx(joint[:, SPAM] - joint[:, HAM], abs=1e-9)


def test_calibration_finds_a_known_curve_despite_wrong_labels():
    chance = np.random.default_rng(0)
    ham, spam = (list(map(calibration.Point, chance.normal(mean, 2, 2500))) for mean in (-3, 3))
    fit = partial(calibration.fit, is_cautious=True)
    clean = fit(ham, spam)
    assert clean == pytest.approx((1.5, math.log(1 / 2)), abs=0.5)
    assert fit(ham[50:] + spam[:50], spam[50:] + ham[:50]) == pytest.approx(clean, abs=0.4)

    # A mailbox has all the spam that was tagged, and a third of what was missed.
    found = [point for at, point in enumerate(spam) if point.score > 2 or at % 3 == 0]
    weighed = [point._replace(stands_for=1 if point.score > 2 else 3) for point in found]
    assert fit(ham, weighed) == pytest.approx(clean, abs=0.15) and fit(ham, found)[1] < clean[1] - 0.4


@pytest.mark.parametrize(
    ("probability", "lessons", "verdict", "rejectable"),
    [
        (0.4, (50, 50), "ham", False),
        (0.6, (50, 50), "unsure", False),
        (0.91, (200, 200), "spam", False),
        (0.9999, (199, 900), "spam", False),
        (0.9999, (200, 200), "spam", True),
        (0.9999, (49, 900), "untrained", False),
    ],
)
def test_verdicts(probability, lessons, verdict, rejectable):
    settings = Settings()
    judgement = Policy(settings.tag_at, settings.reject_at, 50, 200).judge(
        math.log(probability / (1 - probability)), lessons
    )
    assert (judgement.verdict, judgement.rejectable) == (verdict, rejectable)
    assert (judgement.score >= 5) == (probability >= 0.9)
