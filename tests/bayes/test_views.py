"""Padding and hidden text cannot help a sender."""

import contextlib
import random
import re
from array import array

import pytest

from spamd.bayes.counts import HAM, SPAM
from spamd.config import Settings
from spamd.learning.store import Store
from tests.support.daemon import checked, spamd
from tests.support.learning import act, changes, judged, word_key
from tests.support.mail import WORDS, message, multipart, synthetic

HTML = "Content-Type: text/html\n"
_CHANCE = random.Random(0)
PITCH, GOOD = (" ".join(_CHANCE.choices(WORDS[label], k=count)) for label, count in (("spam", 45), ("ham", 500)))
SHORT_PITCH = " ".join(PITCH.split()[:22])
TRICKS = {
    "opening": message(f"{SHORT_PITCH} {GOOD}"),
    "passage": message(f"{GOOD} {PITCH} {GOOD}"),
    "hidden text": message(f"{GOOD}<p style='display:none'>{PITCH}", headers=HTML),
    "comments": message(f"{GOOD}<!--[if mso]><p>{PITCH}</p><![endif]-->", headers=HTML),
    "unused alternative": multipart(
        f"\r\n{PITCH}".encode(), f"Content-Type: text/html\r\n\r\n{GOOD}".encode(), kind="alternative"
    ),
}


@pytest.fixture
def store(trained):
    with contextlib.closing(Store(Settings(state=trained))) as opened:
        yield opened


@pytest.mark.parametrize("view", TRICKS)
def test_the_pitch_is_found_wherever_it_is(store, view):
    assert judged(store, TRICKS[view])[::4] == ("spam", view)
    assert judged(store, re.sub(rb"offer\d+", b"", TRICKS[view]))[::4] == ("ham", "whole")


def test_unseen_padding_never_lowers_a_score(store):
    plain = judged(store, message(f"<p hidden></p>{PITCH}", headers=HTML)).score
    for page in (f"<p hidden>{GOOD}</p>{PITCH}", f"<p hidden></p><!-- {GOOD} -->{PITCH}"):
        assert judged(store, message(page, headers=HTML)).score >= plain - 0.5


def test_unseen_text_is_not_learned(store):
    changes(store, act(message("seen<p hidden>planted", headers=HTML), SPAM))
    slots = store.counts.find(array("Q", [word_key("seen"), word_key("planted")]))
    assert list(store.counts.held(slots, SPAM)) == [1, 0]


@pytest.mark.parametrize("owner", ["", "u@example.org"])
@pytest.mark.parametrize("view", TRICKS)
def test_a_correction_holds_against_the_view_that_decided(store, view, owner):
    changes(store, act(TRICKS[view], HAM, owner=owner))
    assert judged(store, TRICKS[view], owner).verdict != "spam"
    assert judged(store, synthetic("spam", 900).replace(b"From: a@example", b"From: b@other"), owner).verdict == "spam"


def test_the_log_check_and_explain_give_one_score_and_name_the_view(serve, trained, tmp_path):
    (path := tmp_path / "padded.eml").write_bytes(TRICKS["opening"])
    event, (line,) = serve().send(TRICKS["opening"]), checked(trained, path)
    assert (event["view"], event["score"]) == (line["view"], round(line["score"], 2)) and line["view"] == "opening"
    shown = spamd("explain", "--state", trained, path).stdout
    assert f"score {line['score']:.1f}" in shown and "view 'opening'" in shown and PITCH[:40] in shown
