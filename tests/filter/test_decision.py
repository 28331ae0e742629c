"""The decision, with no daemon and no protocol."""

import dataclasses
from ipaddress import ip_address, ip_network

import pytest

from spamd.config import Settings
from spamd.filter.decision import Knowledge, decide
from spamd.filter.envelope import Envelope
from spamd.learning.store import Store
from spamd.mail.message import read_message
from tests.support.mail import synthetic

HAM, SPAM = (read_message(synthetic(name, 900)) for name in ("ham", "spam"))
ENVELOPE = Envelope(ip_address("192.0.2.1"), "client.test", "a@client.test", ["b@example.org"])
REJECT = {"reject": True}


@pytest.fixture
def decided(trained, closing):
    store = closing(Store(settings := Settings(state=trained)))
    store.load()

    def run(message, envelope=ENVELOPE, counts=store.counts, **changes):
        return decide(envelope, message, Knowledge(store.model, counts), dataclasses.replace(settings, **changes))

    return run


@pytest.mark.parametrize(
    ("message", "given", "expected"),
    [
        (HAM, REJECT, ("pass", "ham", "")),
        (SPAM, {}, ("tag", "spam", "")),
        (SPAM, REJECT, ("reject", "spam", "")),
        (SPAM, REJECT | {"envelope": ENVELOPE._replace(is_queued=True)}, ("tag", "spam", "never_reject:queued")),
        (SPAM, REJECT | {"envelope": ENVELOPE._replace(recipients=["abuse@x"])}, ("tag", "spam", "never_reject:abuse")),
        (SPAM, {"allow_clients": (ip_network("192.0.2.0/24"),)}, ("pass", "ham", "allow_clients:192.0.2.0/24")),
        (HAM, REJECT | {"deny_senders": ("client.test",)}, ("reject", "spam", "deny_senders:client.test")),
        (HAM, {"envelope": None, "deny_senders": ("client.test",)}, ("pass", "ham", "")),
        (SPAM, {"counts": None}, ("pass", "unscored", "")),
        (None, {"deny_senders": ("client.test",)}, ("tag", "spam", "deny_senders:client.test")),
    ],
)
def test_action_verdict_and_rule(decided, message, given, expected):
    decision = decided(message, **given)
    assert (decision.action, decision.judgement.verdict, decision.rule) == expected


def test_only_spam_gets_the_subject_tag(decided):
    def headers(message):
        return decided(message, subject_tag="[SPAM]").stamp("1", "by us").headers()

    assert b"[SPAM]" not in headers(HAM) and b"\nSubject: " not in headers(SPAM)
    assert b"\nSubject: [SPAM]" in headers(SPAM._replace(headers=SPAM.headers[:2]))
