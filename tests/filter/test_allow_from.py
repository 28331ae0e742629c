"""allow_from counts only on the word of the site's own verifier."""

from ipaddress import ip_address, ip_network

import pytest

from spamd.config import Settings
from spamd.filter.envelope import Envelope
from spamd.filter.lists import ruling
from spamd.filter.vouching import border_client
from spamd.mail.authentication import author_of
from spamd.mail.message import read_message
from spamd.mail.raw import with_crlf
from tests.support.mail import synthetic

SETTINGS = Settings(
    allow_from=("billing@vendor.example", ".shop.co.uk"),
    trusted_authserv=("mx.example.org",),
    trusted_networks=(ip_network("10.0.0.2"),),
)
OUTSIDE = "Received: from out.test (out.test [203.0.113.7]) by mx\n"
GATEWAY = "Received: from gate (gate [10.0.0.2]) by mx\n"
QUEUED = Envelope(ip_address("203.0.113.7"), "out.test", "bounce@bulk.test", ["u@example.org"], True, "out.test")
BY_MILTER = QUEUED._replace(is_queued=False)


def results(text="dmarc=pass header.from=vendor.example", by="mx.example.org"):
    return f"Authentication-Results: {by}; {text}\n"


def is_allowed(headers, envelope=QUEUED, author="Billing <billing@vendor.example>"):
    raw = with_crlf(f"{headers}From: {author}\n\nHello".encode("latin-1"))
    found = ruling(SETTINGS, envelope._replace(author=author_of(raw)), read_message(raw))
    return bool(found.verdict) if found.verdict or found.unauthenticated else None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dmarc=pass (p=reject dis=none) header.from=vendor.example", True),
        ("spf=fail;\n\tdkim = PASS (2048-bit key; unprotected) header.d=Vendor.Example header.b=ab/c=", True),
        ("dkim=fail header.d=vendor.example; dkim/1=pass header.i=@mail.vendor.example", True),
        ("dkim=pass header.d=bulk.test; spf=pass smtp.mailfrom=vendor.example", False),
        ("dkim=pass header.d=example", False),
        ("dkim=pass header.d=evilvendor.example header.i=@vendor.example", False),
        ("dmarc=pass header.from=other.example", False),
        ("dmarc=none header.from=vendor.example; arc=pass", False),
        ("spf=none (from ; dmarc=pass (nested) ; dmarc=pass )", False),
        ('spf=none smtp.mailfrom="a;dmarc=pass b"@evil.test', False),
        ('dkim=pass reason="header.d=vendor.example" header.d=evil.test', False),
        ("spf=none smtp.mailfrom==?utf-8?q?=3B_dmarc=3Dpass_?=@evil.test", False),
    ],
)
def test_what_the_verifier_says(text, expected):
    assert is_allowed(results(text) + OUTSIDE) is expected


def test_alignment_ends_at_the_public_suffix():
    signed = [results(f"dkim=pass header.d={domain}") + OUTSIDE for domain in ("em.shop.co.uk", "other.co.uk")]
    assert [is_allowed(each, author="a@news.shop.co.uk") for each in signed] == [True, False]


@pytest.mark.parametrize(
    ("headers", "envelope", "expected"),
    [
        (results("dmarc=none") + results() + OUTSIDE, QUEUED, True),
        (results(by="mx.example.org.evil.test") + OUTSIDE, QUEUED, False),
        (OUTSIDE + results(), QUEUED, False),
        (OUTSIDE + results() + GATEWAY, QUEUED, False),
        (GATEWAY + results() + OUTSIDE, QUEUED._replace(client=ip_address("10.0.0.2")), True),
        (results(), BY_MILTER, True),
        (results("dkim=none") + results(), BY_MILTER, False),
        (results("dmarc=none") + results("dkim=pass header.d=vendor.example") + "DKIM-Signature: x\n", BY_MILTER, True),
        (results("dmarc=none") + results("dkim=pass header.d=vendor.example"), BY_MILTER, False),
        (results("spf=none") + results() + "DKIM-Signature: x\n", BY_MILTER, False),
        ("X-B: charset=utf7\nX-A: \xe9+AAo-" + results(), BY_MILTER, False),
        (OUTSIDE.replace("out.test", "=?utf-8?b?eCAoeCBbMTI3LjAuMC4xXSk=?=", 1) + results(), QUEUED, False),
        (GATEWAY + results(), BY_MILTER, False),
        (results("dkim=none") + results() + OUTSIDE, BY_MILTER, False),
        (results() + OUTSIDE, BY_MILTER._replace(is_direct=True), False),
    ],
)
def test_where_the_header_lies(headers, envelope, expected):
    assert is_allowed(headers, envelope) is expected


@pytest.mark.parametrize(
    "author",
    [
        '"billing@vendor.example" <evil@vendor.example>',
        "billing@vendor.example, evil@evil.test",
        "billing@vendor.example\nFrom: evil@evil.test",
        '=?utf-8?q?billing=40vendor.example_=28?= "=?utf-8?b?" <eve@vendor.example> (?=)',
        "=?utf-8?q?=28?= evil@vendor.example =?utf-8?q?=29_=3Cbilling=40vendor.example=3E?=",
    ],
)
def test_a_from_header_that_could_mean_another_matches_nothing(author):
    assert is_allowed(results() + OUTSIDE, author=author) is None


@pytest.mark.parametrize(
    ("top", "address"),
    [
        (GATEWAY, "203.0.113.7"),
        ("Received: from [192.0.2.9]\n\tby mx\n", "192.0.2.9"),
        ("Received: from odd\n", None),
        (GATEWAY.replace(".2]", ".3]"), "10.0.0.3"),
    ],
)
def test_without_an_envelope_the_client_is_the_first_that_is_not_ours(top, address):
    hop = border_client(read_message(with_crlf(f"{top}{OUTSIDE}\n".encode())), SETTINGS)
    assert (hop and hop.address) == address


@pytest.mark.parametrize(
    ("field", "address"),
    [
        ('"Doe, J. <x@y>" <j.doe+a@example.org>', "j.doe+a@example.org"),
        ("<a@evil.example> (<ceo@bank.example>)", "a@evil.example"),
        ('"ceo@bank.example" <"x y"@evil.example>', '"x y"@evil.example'),
    ],
)
def test_the_author_is_the_address_and_not_what_stands_beside_it(field, address):
    assert author_of(f"From: {field}\r\n\r\n".encode()) == address


def test_the_log_tells_both_outcomes(serve):
    daemon = serve("--allow-from=example.net", "--trusted-authserv=mx.example.org")
    spam, header = synthetic("spam", 900), with_crlf(results("dmarc=pass header.from=example.net").encode())
    found = [daemon.send(raw) for raw in (header + spam, spam)]
    assert [(event["action"], event["rule"], event["unauthenticated"]) for event in found] == [
        ("passed", "allow_from:example.net", None),
        ("tagged", None, "allow_from:example.net"),
    ]
