"""Relay rules, lists, rejection and the quarantine."""

import os

import pytest

from tests.support.daemon import Wire, eventually, spamd, status_of
from tests.support.hop import Hop
from tests.support.mail import synthetic, without_ours

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)
REJECTING = ("--reject", "--reject-threshold=0.95")


@pytest.mark.parametrize(
    "flags", [["--listen=0.0.0.0:0"], ["--proxy-networks=127.0.0.1"], ["--trusted-networks=0.0.0.0/0"]]
)
def test_it_will_not_start_as_an_open_relay(tmp_path, flags):
    assert "open relay" in spamd("serve", "--state", tmp_path, *flags, status=2).stderr


def test_other_clients_are_held_to_our_domains(serve):
    daemon = serve("--domains=ours.example,.sub.example,bücher.example,strasse.example", "--trusted-networks=127.0.0.2")
    ours = [
        "a@ours.example",
        "A+b@OURS.example",
        '"a b"@ours.example',
        "a@x.sub.example",
        "Postmaster",
        "a@bücher.example",
    ]
    others = ["a@other.example", "a%other.example@ours.example", "other.example!a@ours.example", "a@notours.example"]
    others += ['"a@other.example"@ours.example', "a@other.example@ours.example", "@ours.example:a@other.example", "a"]
    others += ["@other.example:a@ours.example", "a@ours.example.other.example", "a@[127.0.0.1]", "a@sub.example", ""]
    others += ["a@straße.example"]
    others += ["a％other.example@ours.example", "=?utf-8?q?a=40b?=@ours.example", "a@other.example(@ours.example"]
    for source, refusal in (("127.0.0.1", "554"), ("127.0.0.2", "250")):
        with Wire(daemon.port, source=source) as client:
            client.ask(b"MAIL FROM:<a@ours.example>")
            replies = {address: client.ask(f"RCPT TO:<{address}>".encode())[:3] for address in ours + others}
        assert replies == dict.fromkeys(ours, "250") | dict.fromkeys(others, refusal)
    daemon.wait_for("message", 2)
    assert daemon.send(HAM, recipients=["a@other.example"])["action"] == "refused"


def test_lists(serve):
    lists = [
        "--allow-senders=friend@a.test",
        "--deny-senders=.bad.test",
        "--deny-clients=127.0.0.3",
        "--allow-clients=127.0.0.4",
    ]
    daemon = serve(*REJECTING, *lists, "--allow-recipients=raw@b.test", "--deny-recipients=trap.test")
    for raw, sender, recipients, source, action, rule in [
        (SPAM, "Friend+x@A.test", ["u@b.test"], 1, "passed", "allow_senders:friend@a.test"),
        (HAM, "x@mail.bad.test", ["u@b.test"], 1, "rejected", "deny_senders:.bad.test"),
        (HAM, "friend@a.test", ["u@b.test"], 3, "rejected", "deny_clients:127.0.0.3/32"),
        (SPAM, "x@mail.bad.test", ["u@b.test"], 4, "passed", "allow_clients:127.0.0.4/32"),
        (SPAM, "x@a.test", ["raw@b.test"], 3, "passed", "allow_recipients:raw@b.test"),
        (SPAM, "x@a.test", ["raw@b.test", "u@b.test"], 1, "tagged", "allow_recipients:raw@b.test"),
        (HAM, "x@a.test", ["u@trap.test"], 1, "rejected", "deny_recipients:trap.test"),
        (HAM, "x@a.test", ["u@trap.test", "u@b.test"], 1, "passed", None),
        (SPAM, "x@a.test", ["u@b.test", "PostMaster@b.test"], 1, "tagged", "never_reject:postmaster"),
        (HAM, "x@a.test", ["abuse@b.test"], 3, "tagged", "deny_clients:127.0.0.3/32"),
    ]:
        event = daemon.send(raw, sender, recipients, source_address=(f"127.0.0.{source}", 0))
        assert (event["action"], event["rule"]) == (action, rule)


def test_nothing_is_rejected_unasked_or_on_little_training(serve):
    for flags in (REJECTING[1:], [*REJECTING, "--min-lessons-to-reject=201"]):
        with serve(*flags) as daemon:
            assert daemon.send(SPAM)["action"] == "tagged"


def test_reject_quarantine_release(serve, hop):
    daemon, raw = serve(*REJECTING), SPAM.replace(b"Subject: ", b"Subject: \x1b[2J")
    with Wire(daemon.port) as client:
        for command in (b"MAIL FROM:<a@b> ENVID=Kept", b"RCPT TO:<c@d> NOTIFY=NEVER", b"DATA"):
            client.ask(command)
        reply = client.ask(raw + b".")
        assert client.send(HAM).startswith("250")
    id = daemon.wait_for("message", action="rejected")["id"]
    assert reply.startswith("550 5.7.1") and id in reply and hop.commands.count(b"DATA") == 1 and hop.connections == 1

    def quarantine(*words, **options):
        return spamd("quarantine", *words, "--state", daemon.state, "--next-hop", hop.address, **options)

    listing = quarantine("list").stdout
    assert id in listing and "\x1b" not in listing and quarantine("show", id).stdout.encode() == raw
    assert "no message" in quarantine("show", "../ledger.sqlite", status=2).stderr
    hop.script["DOT"] = "451 4.3.0 later"
    assert "stays in the quarantine" in quarantine("release", id, status=2).stderr
    hop.script = {}
    quarantine("release", id)
    released = hop.deliveries[1]
    assert (released.mail, released.recipients) == (b"MAIL FROM:<a@b> ENVID=Kept", [b"RCPT TO:<c@d> NOTIFY=NEVER"])
    assert without_ours(released.data) == raw and b"X-Spam-Flag" not in released.data
    assert status_of(daemon.state)["lessons"]["ham"] == 201 and daemon.send(raw)["verdict"] == "ham"
    assert id not in quarantine("list").stdout


def test_the_quarantine_is_bounded_and_what_it_cannot_keep_is_tagged(serve):
    daemon = serve(*REJECTING, "--quarantine-size=4k")
    folder = daemon.state / "quarantine"
    for _ in range(8):
        daemon.send(SPAM)
    eventually(lambda: 0 < len(os.listdir(folder)) <= 3)
    assert daemon.send(SPAM + b" " * 3000 + b"\r\n")["action"] == "tagged"
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    eventually(lambda: not os.listdir(folder))
    folder.rmdir()
    assert daemon.send(SPAM)["action"] == "tagged"


def test_a_release_is_kept_for_just_the_recipients_that_did_not_get_it(serve, closing):
    id = (daemon := serve(*REJECTING)).send(SPAM, recipients=["a@b", "full@b"])["id"]
    hop = closing(Hop(lmtp=True))
    hop.script["DOT"] = lambda line: b"full" in line and "552 5.2.2 over quota"
    release = ["quarantine", "release", id, "--state", daemon.state, "--next-hop", hop.address]
    assert spamd(*release, status=2).stderr.endswith("quarantine for full@b\n")
    hop.script = {}
    spamd(*release)
    assert [line[8:] for each in hop.deliveries for line in each.recipients] == [b"<a@b>", b"<full@b>"]
