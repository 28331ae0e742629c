"""The client counts as evidence wherever the relay stands, and a correction has what the relay saw."""

import pytest

from spamd.mail.message import read_message
from spamd.mail.origin import Origin, outsider
from tests.support.daemon import Wire, checked, spamd
from tests.support.mail import message

RAW = message("common1 common2 common3")
XFORWARD = b"XFORWARD NAME=mx.sender.example ADDR=203.0.113.7 HELO=out.sender.example"
POSTFIXS = b"Received: from out.sender.example (mx.sender.example [203.0.113.7])\r\n\tby mx.example.org (Postfix)\r\n"
NAMED = {"address: 203.0.113.7", "helo: out.sender.example"}
PLACEMENTS = {
    "in front": ([], {"source": "127.0.0.9"}, None, RAW, {"address: 127.0.0.9", "helo: out.sender.example"}),
    "behind a proxy": (
        ["--proxy-networks=127.0.0.1"],
        {"first": b"PROXY TCP4 203.0.113.7 127.0.0.1 4000 25\r\n"},
        None,
        RAW,
        NAMED,
    ),
    "before the queue": ([], {}, XFORWARD, RAW, NAMED | {"name: mx.sender.example"}),
    "after the queue": ([], {}, XFORWARD, POSTFIXS + RAW, NAMED | {"name: mx.sender.example"}),
}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_client_is_learned_and_judged_alike(serve, hop, trained, tmp_path, placement):
    flags, options, xforward, raw, evidence = PLACEMENTS[placement]
    daemon = serve("--domains=example.org", "--trusted-networks=127.0.0.1", *flags)

    def relayed(number):
        with Wire(daemon.port, hello=b"EHLO out.sender.example", **options) as client:
            assert not xforward or client.ask(xforward).startswith("250")
            assert client.send(raw).startswith("250")
        return daemon.wait_for("message", number)

    first = relayed(1)
    (path := tmp_path / "delivered.eml").write_bytes(b"Return-Path: <a@example.net>\r\n" + hop.deliveries[0].data)
    assert round(checked(trained, path)[0]["score"], 2) == first["score"]
    daemon.drop("spam", "it", path.read_bytes())
    daemon.wait_for("learned")
    shown = spamd("explain", "--state", trained, "--top=999", path).stdout
    assert evidence <= {line.partition("client")[2].strip() for line in shown.splitlines()}
    assert relayed(2)["verdict"] == "spam"


@pytest.mark.parametrize(
    ("received", "origin"),
    [
        ("from a.test (b.test [203.0.113.7]) by mx", ("a.test", "b.test", "203.0.113.7")),
        ("from a.test (unknown [IPv6:2001:db8::1]) by mx", ("a.test", "", "2001:db8::1")),
        ("from b.test ([203.0.113.7]:4000 helo=a.test) by mx", ("a.test", "b.test", "203.0.113.7")),
        ("from [203.0.113.7] (helo=a.test) by mx", ("a.test", "", "203.0.113.7")),
        ("from a.test (203.0.113.7) by mx", ("a.test", "", "203.0.113.7")),
    ],
)
def test_the_first_client_from_outside_counts_and_none_below_it(received, origin):
    hops = ["from localhost (localhost [127.0.0.1])", "from gate (gate [10.0.0.2])", received, "from x (y [192.0.2.1])"]
    assert outsider(read_message(message(headers="".join(f"Received: {hop}\n" for hop in hops)))) == Origin(*origin)
