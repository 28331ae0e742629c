"""The contract of a ledger: every test runs on SQLite and on PostgreSQL."""

import random
import statistics
import time

import pytest

from spamd.bayes import model
from spamd.bayes.counts import HAM, SPAM
from spamd.config import Settings
from spamd.errors import LedgerError, SpamdError
from spamd.learning.review import Review
from spamd.learning.rollback import roll_back
from spamd.learning.scratch import scratch
from spamd.learning.snapshot import Snapshot
from spamd.learning.teaching import teach
from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import LABELS, Lesson
from tests.support.learning import (
    act,
    assert_counts_equal_ledger,
    changes,
    contents,
    judged,
    lessons,
    live_lessons,
    train,
)
from tests.support.mail import message, synthetic


def test_learn_relabel_forget(open_store):
    store, raw = open_store(), message("a secret recipe")
    train(store, lessons(20))
    before = contents(store.counts)
    assert changes(store, act(raw, SPAM), act(raw, SPAM)) == ["learned", "known"]
    assert store.counts.lessons == (20, 21)
    assert changes(store, act(raw, HAM)) == ["relabelled"] and store.counts.lessons == (21, 20)
    assert changes(store, act(raw, None), act(raw, None)) == ["forgotten", "unknown"]
    assert contents(store.counts) == before


def test_the_later_act_wins_whatever_the_order_of_arrival(open_store):
    store, raw = open_store(), message()
    first, second, third = act(raw, SPAM), act(raw, HAM), act(raw, None)
    assert changes(store, second, first) == ["learned", "superseded"]
    assert changes(store, third, second) == ["forgotten", "superseded"]


def test_a_superseded_copy_does_not_lend_its_text(open_store):
    store = open_store()
    early, late = (act(message(headers=f"Received: by route{number}\n"), SPAM) for number in (1, 2))
    acts = early._replace(label=None, acted=5), early._replace(acted=1), late._replace(acted=9)
    assert changes(store, *acts) == ["unknown", "superseded", "learned"]
    assert list(store.local.texts([late.study.identity]).values()) == [late.study.text]


def test_a_copy_with_other_headers_subtracts_what_the_first_added(open_store):
    store = open_store()
    empty = contents(store.counts)
    changes(store, act(message(headers="Received: by one route\n"), SPAM))
    changes(store, act(message(headers="Received: by quite another\n"), HAM))
    assert changes(store, act(message(), None)) == ["forgotten"] and contents(store.counts) == empty


def test_forget_erases_the_text_from_the_disk(open_store):
    store, lesson = open_store(), act(message("a secret recipe " * 9), SPAM)
    train(store, [*lessons(20), lesson])

    def on_disk():
        return any(lesson.study.text[20:60] in path.read_bytes() for path in store.state.root.glob("*.sqlite*"))

    assert on_disk()
    changes(store, lesson._replace(label=None))
    assert not on_disk() and store.truth.texts([lesson.study.identity]) == {}


@pytest.mark.parametrize("seed", range(3))
def test_counts_equal_the_ledger_after_any_sequence(open_store, seed, tmp_path):
    chance, times = random.Random(seed), [time.time()]
    hosts = [{"max_lessons": 30}, {"max_lessons": 30} | ({"state": tmp_path / "other"} if open_store().shared else {})]
    stores = [open_store(**host) for host in hosts]
    for _ in range(70):
        store = stores[at := chance.randrange(2)]
        step = chance.choice(["teach"] * 4 + ["review", "slice", "rollback", "restart"])
        if step == "teach":
            raws = [b"X-Route: %d\r\n" % chance.randrange(3) + synthetic("ham", chance.randrange(60)) for _ in range(6)]
            teach(
                store,
                [act(raw, chance.choice([HAM, SPAM, HAM, SPAM, None])) for raw in raws],
                bulk=chance.random() < 0.5,
            )
            times.append(time.time())
        elif step == "review":
            Review(store).finish()
        elif step == "slice":
            Review(store).step(insist=True)
        elif step == "rollback":
            roll_back(store, chance.choice(times[-3:]), dry_run=False)
        else:
            stores[at] = store = open_store(**hosts[at])
        assert_counts_equal_ledger(store)
    for store in stores:
        store.follow()
    assert contents(stores[0].counts) == contents(stores[1].counts)
    assert stores[0].counts.calibration == stores[1].counts.calibration
    assert stores[0].rebuilds <= 1


def test_a_failed_transaction_leaves_no_trace(open_store, monkeypatch):
    store = open_store()
    train(store, lessons(20))
    before = contents(store.counts)

    def fail(*_):
        raise LedgerError("disk full")

    with monkeypatch.context() as patched, pytest.raises(LedgerError):
        patched.setattr(Ledger, "advance", fail)
        teach(store, [*lessons(400, 20), act(synthetic("ham", 0), SPAM), act(synthetic("ham", 1), None)], bulk=True)
    assert contents(store.counts) == before == contents(open_store().counts)
    assert changes(store, act(message(), HAM)) == ["learned"] and store.rebuilds == 1


def test_rollback(open_store):
    store = open_store()
    train(store, lessons(20))
    since = time.time()
    train(store, [*lessons(25, 20), act(synthetic("ham", 0), SPAM), act(synthetic("ham", 1), None)])
    train(store, [act(synthetic("ham", 20), SPAM)])
    before = contents(store.counts)
    reversals, forgotten = roll_back(store, since, dry_run=True)
    assert (len(reversals), forgotten, contents(store.counts)) == (11, 1, before)
    roll_back(store, since, dry_run=False)
    Review(store).finish()
    assert store.counts.lessons == (19, 20) and judged(store, synthetic("ham", 0)).verdict == "ham"


@pytest.mark.parametrize("damage", ["flip", "truncate", "garbage", "delete", "stale"])
def test_a_bad_snapshot_is_rebuilt(open_store, damage):
    store = open_store()
    train(store, lessons(10))
    path, stale = store.workbench.path, store.workbench.path.read_bytes()
    train(store, lessons(20, 10))
    before, data = contents(store.counts), path.read_bytes()
    path.unlink()
    bad = {"flip": data[:-8] + b"\xff" * 8, "truncate": data[:5000], "garbage": b"x", "stale": stale}
    if damage in bad:
        path.write_bytes(bad[damage])
    assert contents((reopened := open_store()).counts) == before and reopened.rebuilds == 1


def test_another_method_or_tokenizer_loses_no_lesson(open_store, monkeypatch):
    textbook = open_store(method="bag")
    train(
        textbook,
        [
            act(synthetic(name, n), label, textbook.model.extractor)
            for n in range(20)
            for label, name in enumerate(LABELS)
        ],
    )
    store = open_store()
    assert store.counts.lessons == (20, 20) and Review(store).adopt()
    Review(store).finish()
    assert not Review(store).adopt() and judged(store, synthetic("spam", 99)).verdict == "spam"
    monkeypatch.setattr(model, "TOKENIZER_VERSION", 99)
    later = open_store()
    assert later.rebuilds == 1 and contents(later.counts) == contents(store.counts)


def test_a_newer_ledger_is_refused_untouched(open_store):
    store = open_store()
    train(store, lessons(2))
    store.truth.database.query("UPDATE ledger_format SET version = version + 1")
    store.close()
    before = {path: path.read_bytes() for path in store.state.root.glob("*.sqlite")}
    with pytest.raises(SpamdError, match="newer release"):
        train(open_store(), lessons(3))
    assert {path: path.read_bytes() for path in before} == before


def test_the_review_makes_the_order_of_training_unimportant():
    def scores(order, reviewed):
        with scratch(Settings()) as store:
            for label in order:
                teach(store, [act(synthetic(LABELS[label], n), label) for n in range(150)], bulk=True)
            if reviewed:
                Review(store).finish()
            return [judged(store, synthetic(name, n)).score for n in range(900, 920) for name in LABELS]

    def mean_gap(reviewed):
        pairs = zip(scores((SPAM, HAM), reviewed), scores((HAM, SPAM), reviewed), strict=True)
        return statistics.mean(abs(first - second) for first, second in pairs)

    assert mean_gap(reviewed=True) < 0.25 and mean_gap(reviewed=False) > 1


def test_a_correction_holds_until_it_is_contradicted(open_store):
    store, raw = open_store(), synthetic("ham", 999)
    train(store, lessons(150))
    assert judged(store, raw).verdict == "ham"
    assert teach(store, [act(raw, SPAM)], bulk=False)[0].correction and judged(store, raw).verdict == "spam"
    review, paid = Review(store), 0
    while step := review.step():
        paid += step
    assert paid < 250 and judged(store, raw).verdict == "spam"
    for n in range(4):
        teach(store, [act(raw + b"again %d\r\n" % n, HAM)], bulk=False)
        review.finish()
    assert judged(store, raw).verdict == "ham" and [each.kind for each in live_lessons(store)].count("doubted") == 1


def test_the_size_limit_takes_old_light_lessons_and_starves_no_class(open_store):
    store = open_store(max_lessons=100)
    train(store, [act(synthetic("ham", n), HAM) for n in range(15)])
    train(store, spam := [act(synthetic("spam", n), SPAM) for n in range(300)])
    assert store.counts.lessons == (15, 85)
    kept = {lesson.identity for lesson in live_lessons(store) if lesson.label == SPAM}
    assert {lesson.study.identity for lesson in spam[-40:]} <= kept
    assert_counts_equal_ledger(store)


def test_a_correction_outweighs_older_lessons_that_resemble_it(open_store):
    store, raw = open_store(), synthetic("ham", 999)
    train(store, [*lessons(60), *(act(raw + b"issue %d\r\n" % n, HAM) for n in range(4))])
    teach(store, [act(raw, SPAM)], bulk=False)
    for n in range(3):
        train(store, [act(synthetic("ham", 500 + n), HAM)])
        assert judged(store, raw).verdict == "spam"


def test_no_reader_sees_a_change_before_it_is_committed(open_store):
    store = open_store()
    train(store, lessons(20))
    reader, before = Snapshot(store.state, store.model), contents(store.counts)
    for count in (21, 2000):  # the second outgrows the table
        with pytest.raises(LedgerError), store.editing() as edit:
            for each in lessons(count, 20):
                edit.fetch([each.study.identity])
                edit.offer(each.study.identity, each.study.text)
                edit.put(Lesson(each.study.identity, each.label, 999))
            assert store.counts.lessons == (count, count) and contents(reader.current()) == before
            raise LedgerError("disk full")
        assert contents(reader.current()) == contents(store.counts) == before
    train(store, lessons(21, 20))
    assert reader.current().lessons == (21, 21)


def test_counts_that_would_go_below_zero_are_rebuilt(open_store):
    store, (ham, spam) = open_store(), lessons(1)
    train(store, [ham, spam])
    store.local.database.query("UPDATE lessons SET weight = weight * 9")
    store.truth.database.query(
        "UPDATE lessons SET weight = ? WHERE label = 1",
        store.local.copies([spam.study.identity])[0].weight,
    )
    assert changes(store, spam._replace(label=None)) == ["forgotten"] and store.rebuilds == 2
    assert_counts_equal_ledger(store)


def test_the_counts_shrink_after_a_rollback(open_store):
    store = open_store()
    train(store, lessons(20))
    size, since = store.workbench.path.stat().st_size, time.time()
    train(store, [act(message(" ".join(f"w{m}q{n}" for n in range(9000))), SPAM) for m in range(9)])
    assert store.workbench.path.stat().st_size > 5 * size
    roll_back(store, since, dry_run=False)
    assert store.workbench.path.stat().st_size == size
    assert_counts_equal_ledger(store)


def test_a_site_with_wrong_labels_comes_to_doubt_them_more(open_store):
    store = open_store()
    train(store, lessons(100))
    clean = store.truth.head().doubt
    train(store, [act(synthetic("spam", 500 + number), HAM) for number in range(8)])
    assert 0 < 3 * clean < store.truth.head().doubt
