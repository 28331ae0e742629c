"""A client's pipelined commands go to the next hop together, and each gets its own reply."""

import pytest

from tests.support.daemon import Wire
from tests.support.hop import EXTENSIONS, HANG_UP, Hop
from tests.support.mail import message


def pipeline(client, recipients, sender=b"a@client.test", data=True):
    """The code of each reply."""
    commands = [b"MAIL FROM:<%b>" % sender, *(b"RCPT TO:%b" % each for each in recipients), *[b"DATA"] * data]
    client.socket.sendall(b"\r\n".join([*commands, b""]))
    return [int(client.reply()[:3]) for _ in commands]


def addresses(count):
    return [b"<%d@example.org>" % number for number in range(count)]


def delivered_to(hop):
    return [[line.removeprefix(b"RCPT TO:") for line in each.recipients] for each in hop.deliveries]


@pytest.mark.parametrize(("offered", "round_trips"), [(EXTENSIONS, 1), (EXTENSIONS[1:], 101)])
def test_a_hundred_recipients_take_one_round_trip_if_the_next_hop_allows(serve, closing, offered, round_trips):
    hop = closing(Hop(offered))
    with Wire(serve(next_hop=hop.address).port) as client:
        before = hop.waits
        assert pipeline(client, addresses(100)) == [250] * 101 + [354]
        assert hop.waits - before == round_trips
        assert client.ask(message() + b".").startswith("250")
    assert delivered_to(hop) == [addresses(100)]


def test_each_reply_is_that_to_its_own_command(serve, hop):
    hop.script["RCPT"] = lambda line: {b"1": "550 5.1.1 unknown", b"2": "450 4.2.2 full"}.get(line[9:10])
    ours, daemon = addresses(6), serve("--domains=example.org", "--max-recipients=3")
    with Wire(daemon.port) as client:
        codes = pipeline(client, [*ours[:3], b"<a@other.example>", b"<broken", *ours[3:]])
        assert codes == [250, 250, 550, 450, 554, 501, 250, 250, 452, 354]
        assert client.ask(message() + b".").startswith("250")
    assert delivered_to(hop) == [[ours[0], ours[3], ours[4]]] and b"other" not in b"".join(hop.commands)
    assert len(daemon.wait_for("message")["refused"]) == 4


def test_recipients_behind_a_refused_sender_are_never_accepted(serve, hop):
    hop.script["MAIL"] = lambda line: b"bad@" in line and "550 5.7.1 not you"
    daemon = serve()
    with Wire(daemon.port) as client:
        assert pipeline(client, addresses(3), b"bad@client.test") == [550, 503, 503, 503, 503]
        assert pipeline(client, addresses(1)) == [250, 250, 354] and client.ask(message() + b".").startswith("250")
    assert delivered_to(hop) == [addresses(1)]
    assert daemon.wait_for("message", 2) and [each["action"] for each in daemon.events("message")] == [
        "refused",
        "passed",
    ]


@pytest.mark.parametrize(("failures", "codes"), [(1, [250] * 6 + [354]), (9, [250] * 3 + [451] * 4)])
def test_a_next_hop_that_hangs_up_in_the_middle(serve, hop, failures, codes):
    left = [HANG_UP] * failures
    hop.script["RCPT"] = lambda line: b"<2@" in line and left and left.pop()
    with Wire(serve().port) as client:
        assert pipeline(client, addresses(5)) == codes
        if codes[-1] == 354:
            assert client.ask(message() + b".").startswith("250")
    assert delivered_to(hop) == [addresses(5)] * (codes[-1] == 354)


def test_a_parameter_that_was_not_offered_stays_out_of_the_batch(serve, closing):
    hop = closing(Hop(["PIPELINING"]))
    with Wire(serve(next_hop=hop.address).port) as client:
        assert pipeline(client, [b"<a@b>", b"<c@d> NOTIFY=NEVER"], data=False) == [250, 250, 451]
    assert b"NOTIFY" not in b"".join(hop.commands)


def test_a_client_that_leaves_in_the_middle_passes_no_reply_on_to_the_next(serve, hop):
    daemon = serve()
    for _ in range(20):
        with Wire(daemon.port) as client:
            client.socket.sendall(b"MAIL FROM:<gone@b>\r\n" + b"RCPT TO:<gone@b>\r\n" * 150)
        with Wire(daemon.port) as client:
            assert client.send(message()).startswith("250")
    assert delivered_to(hop) == [[b"<to@example.org>"]] * 20
