"""The samples in fixtures/, and the guard on the tokenizer's version."""

import json

import pytest

from spamd.bayes import sections
from spamd.bayes.fields import TOKENIZER_VERSION
from tests.support import fixtures


@pytest.fixture(scope="module")
def expectations():
    return fixtures.expectations()


@pytest.mark.parametrize("path", fixtures.MAIL, ids=lambda path: path.stem)
def test_text_features_and_verdict(path, expectations):
    assert expectations[path] == json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def test_stored_messages_keep_their_features_while_the_version_stays():
    found = fixtures.digests()
    assert not fixtures.changed_under_one_version(found), fixtures.RAISE_IT
    assert json.loads(fixtures.RECORD.read_text()) == {"version": TOKENIZER_VERSION, "digests": found}, "make fixtures"
    assert len(fixtures.MAIL) >= 30


def test_that_guard_notices_a_change_that_no_sample_shows(monkeypatch):
    monkeypatch.setattr(sections, "_BODY_ROOM", 95_000)
    assert fixtures.changed_under_one_version(fixtures.digests()) == ["generated messages"]
