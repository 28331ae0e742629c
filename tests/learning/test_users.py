"""Lessons with owners. Every test runs on SQLite and on PostgreSQL."""

import random
import time

from spamd.bayes.counts import HAM, SPAM
from spamd.learning.review import Review
from spamd.learning.rollback import roll_back
from spamd.learning.teaching import teach
from tests.support.learning import (
    act,
    assert_counts_equal_ledger,
    changes,
    contents,
    identity,
    judged,
    lessons,
    live_lessons,
    train,
)
from tests.support.mail import message, newsletter, synthetic

ANN, BOB, CY = (f"{name}@example.org" for name in ("ann", "bob", "cy"))


def correct(store, *acts):
    teach(store, acts, bulk=False)
    Review(store).finish()


def test_two_users_who_disagree_each_get_their_way(open_store):
    store, wrong = open_store(), []
    train(store, lessons(100))
    for raw in map(newsletter, range(12)):
        mistaken = [user for user in (ANN, BOB, CY) if (judged(store, raw, user).verdict == "spam") != (user == ANN)]
        correct(store, *(act(raw, SPAM if user == ANN else HAM, owner=user) for user in mistaken if user != CY))
        wrong += mistaken
    assert 1 <= wrong.count(ANN) <= 2 and wrong.count(BOB) <= 2 and wrong.count(CY) <= 1
    assert_counts_equal_ledger(store)


def test_one_users_word_does_not_junk_a_newsletter_for_the_others_but_two_do(open_store):
    store = open_store()
    train(store, lessons(100))
    correct(store, act(newsletter(0), SPAM, owner=ANN))
    train(store, [act(newsletter(n), SPAM, owner=ANN, fate="tagged") for n in range(1, 6)])
    assert [judged(store, newsletter(9), user).verdict == "spam" for user in (ANN, CY)] == [True, False]
    correct(store, act(newsletter(0), SPAM, owner=BOB))
    assert judged(store, newsletter(9), CY).verdict == "spam"


def test_a_correction_holds_for_the_site_even_with_no_text(open_store):
    store, route = open_store(), b"X-Route: " + b" ".join(b"hop%d" % n for n in range(40)) + b"\r\n"
    train(store, [*lessons(100), *(act(route + message("", "", n), HAM) for n in range(30))])
    correct(store, act(raw := route + message("", "", "odd", "X-Mailer: bulk sender 9 of the usual kind\n"), SPAM))
    assert (judged(store, raw).verdict, judged(store, synthetic("ham", 900)).verdict) == ("spam", "ham")


def test_a_correction_holds_for_its_owner_even_with_no_sender_and_few_words(open_store):
    store, raw = open_store(), b"Subject: meeting1\r\n\r\n" + b" ".join(b"meeting%d" % n for n in range(25))
    train(store, lessons(100))
    correct(store, act(raw, SPAM, owner=ANN))
    assert (judged(store, raw, ANN).verdict, judged(store, synthetic("ham", 900), ANN).verdict) == ("spam", "ham")


def test_a_user_who_junks_good_mail_costs_the_others_none(open_store):
    store = open_store()
    train(store, lessons(100))
    for start in range(1000, 1200, 50):
        correct(store, *(act(synthetic("ham", n), SPAM, owner=ANN) for n in range(start, start + 50)))
    assert judged(store, synthetic("ham", 1199), ANN).verdict == "spam"
    assert not any(judged(store, synthetic("ham", n), BOB).verdict == "spam" for n in range(2000, 2100))


def test_a_message_to_everyone_counts_once_for_the_site_and_its_text_goes_with_the_last(open_store):
    store, raw, owners = open_store(), newsletter(0), [f"user{n}" for n in range(30)]
    train(store, lessons(20))
    train(store, [act(raw, SPAM, owner=owner) for owner in owners])
    for left in (owners, owners[1:]):
        copies = [lesson for lesson in live_lessons(store) if lesson.owner]
        assert len(copies) == len(left) and sum(lesson.weight > 0 for lesson in copies) == 1
        correct(store, act(raw, None, owner=left[0]))
    assert store.truth.texts([identity(raw)])
    assert changes(store, act(raw, None)) == ["forgotten"]
    assert not store.truth.texts([identity(raw)]) and store.counts.lessons == (20, 20) and not store.users().reached


def test_a_rollback_for_one_user_touches_nobody_else(open_store):
    store, raw = open_store(), message()
    train(store, [act(raw, HAM, owner=ANN)])
    since = time.time()
    train(store, [act(each, SPAM, owner=owner) for each in (raw, newsletter(0)) for owner in ("", ANN, BOB)])
    roll_back(store, since, dry_run=False, owner=ANN)
    assert sorted((lesson.owner, lesson.label) for lesson in live_lessons(store)) == sorted(
        [(ANN, HAM), *[("", SPAM), (BOB, SPAM)] * 2]
    )
    assert changes(store, act(newsletter(0), SPAM, owner=ANN, fate="passed")) == ["superseded"]
    assert_counts_equal_ledger(store)


def test_any_order_of_acts_keeps_the_counts_exact_on_every_host(open_store, tmp_path):
    store, chance = open_store(max_lessons=60), random.Random(1)
    other = open_store(state=tmp_path / "other") if store.shared else store
    train(store, lessons(25))
    for step in range(150):
        acts = []
        for _ in range(chance.randint(1, 3)):
            raw, owner = newsletter(chance.randrange(6)), chance.choice(["", ANN, BOB, CY])
            fate = chance.choice(["", "passed"]) if owner else ""
            header = b"X-Route: %d\r\n" % chance.randrange(3)
            acts.append(act(header + raw, chance.choice([HAM, SPAM, None]), owner=owner, fate=fate))
        teach(chance.choice([store, store, store, other]), acts, bulk=chance.random() < 0.3)
        if step % 20 == 0:
            Review(store).finish()
        if step % 50 == 49:
            roll_back(store, time.time() - 0.05, dry_run=False, owner=chance.choice([None, ANN]))
    for each in (store, other):
        each.follow()
        assert_counts_equal_ledger(each)
    assert contents(store.counts) == contents(other.counts) and store.rebuilds == other.rebuilds == 1


def test_a_textbook_method_keeps_owners_but_judges_for_all_alike(open_store):
    store = open_store()
    train(store, lessons(20))
    correct(store, act(newsletter(0), SPAM, owner=ANN))
    textbook = open_store(method="bag")
    assert judged(textbook, newsletter(1), ANN) == judged(textbook, newsletter(1))
    assert changes(textbook, act(newsletter(0), None, owner=ANN)) == ["forgotten"]
    assert_counts_equal_ledger(textbook)


def test_a_correction_leaves_mail_alone_that_shares_only_its_markup(open_store):
    def styled(words, id):
        style = " ".join(f"data-layout{n}=grid{n}" for n in range(100))
        return message(f"<div {style}>{words}</div>", id=id, headers="Content-Type: text/html\n")

    store, receipts = open_store(), [styled(f"offer{n} offer{n + 1} receipt{n} offer{n + 2}", n) for n in range(13)]
    train(store, lessons(100))
    scam = styled(" ".join(f"offer{n}" for n in range(50, 80)), "scam")
    for receipt in receipts:
        correct(store, act(receipt, HAM))
    assert {judged(store, raw).verdict for raw in receipts} == {"ham"} and judged(store, scam).verdict == "spam"
