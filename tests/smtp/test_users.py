"""The relay at a site whose users differ, and whose share of spam it estimates."""

import re

import pytest

from spamd.bayes import prior
from spamd.mail.delivery import aliases_of
from spamd.users import Users
from tests.support.daemon import Wire, checked, eventually, spamd, status_of
from tests.support.hop import Hop
from tests.support.mail import message, newsletter, synthetic
from tests.support.maildirs import Site, labels_of

ANN, BOB = "ann@example.org", "bob@example.org"


@pytest.fixture
def divided(trained):
    """Ann junks the newsletter, and Bob wants it."""
    for number in range(3):
        for user, label in ((ANN, "--spam"), (BOB, "--ham")):
            spamd("train", "--state", trained, "--user", user, label, "-", input=newsletter(number))
    return trained


def test_over_smtp_it_is_spam_only_if_it_is_for_all_and_no_header_names_one(divided, serve, hop, tmp_path):
    daemon = serve()
    for recipients, action in (([ANN], "tagged"), (["Ann+news@EXAMPLE.org"], "tagged"), ([ANN, BOB], "passed")):
        event = daemon.send(newsletter(9), recipients=recipients)
        assert event["action"] == action and not re.search(rb"(?i)ann[@+]|bob@", hop.deliveries[-1].data)
    (path := tmp_path / "issue").write_bytes(newsletter(9))
    (line,) = checked(divided, "--user", BOB, path)
    assert round(line["score"], 2) == event["score"]
    explained = spamd("explain", path, "--state", divided, "--user", ANN).stdout
    assert f"{path}: spam" in explained and "own sender" in explained
    assert "bulletin" in spamd("words", "--state", divided, "--user", ANN).stdout
    assert "own body" in spamd("words", "bulletin1", "--state", divided, "--user", ANN).stdout
    assert "has no lessons" in spamd("check", path, "--state", divided, "--user=cy@example.org").stderr


@pytest.mark.parametrize("lmtp", [True, False])
def test_over_lmtp_each_recipient_gets_their_own_verdict_and_reply(divided, serve, closing, lmtp):
    hop = closing(Hop(lmtp=lmtp))
    daemon = serve("--listen=lmtp:127.0.0.1:0", "--allow-recipients=ann+all@example.org", next_hop=hop.address)
    recipients = [name.encode() for name in (ANN, BOB, "ann+x@example.org", "ann+all@example.org")]
    with Wire(daemon.port, hello=b"LHLO client.test") as client:

        def codes():
            return [client.send(newsletter(9), *recipients)[:3], *(client.reply()[:3] for _ in range(3))]

        assert codes() == ["250"] * 4
        tagged = {to[9:-1]: b"X-Spam-Flag" in each.data for each in hop.deliveries for to in each.recipients}
        assert tagged == dict(zip(recipients, [True, False, True, False], strict=True))
        assert daemon.wait_for("message")["tagged_for"] == [ANN, "ann+x@example.org"]
        hop.deliveries.clear()
        hop.script["DOT"] = lambda line: b"<ann@" in line and "hang up"
        assert codes() == ["451", "250", "451", "250"]
        assert sum(len(each.recipients) for each in hop.deliveries) == 2


def test_an_alias_is_judged_as_the_mailbox_that_a_copy_reached(divided, serve, hop, tmp_path):
    daemon, site = serve(), Site(tmp_path, divided)
    assert daemon.send(newsletter(9), recipients=["sales@example.org"])["action"] == "passed"
    daemon.send(synthetic("ham", 900), recipients=["sales@example.org"])
    site.put(
        "ann", "", b"Delivered-To: ann@example.org\r\nX-Original-To: sales@example.org\r\n" + hop.deliveries[-1].data
    )
    site.train()
    assert daemon.send(newsletter(9), recipients=["sales@example.org"])["action"] == "tagged"
    daemon.stop()
    (divided / "users").unlink()
    again = serve()
    eventually(lambda: again.send(newsletter(9), recipients=["sales@example.org"])["action"] == "tagged")


@pytest.mark.parametrize(
    ("trail", "raw", "aliases"),
    [
        (
            b"Received: by a\r\n\tfor <ann@example.org>; x\r\nReceived: by b for <Info+x@example.org>; x\r\n",
            b"",
            "info",
        ),
        (b"Received: by a\r\n", b"X-Original-To: forged@example.org\r\n", ""),
        (b"", b"X-Original-To: info@example.org\r\nReceived: by a\r\nX-Original-To: forged@example.org\r\n", "info"),
        (b"Delivered-To: ann@example.org\r\nDelivered-To: bob@example.org\r\nX-Original-To: a@b\r\n", b"", ""),
        (b"Delivered-To: sales@example.org\r\n", b"", "sales"),  # as /etc/aliases leaves it
        (
            b"",
            b"Received: by a with LMTP id 1\r\nReceived: by b for <info@example.org>\r\nReceived: for <c@d>\r\n",
            "info",
        ),
    ],
)
def test_only_the_sites_own_headers_show_an_alias(trail, raw, aliases):
    assert aliases_of(trail, raw + message(), ANN) == (aliases and f"{aliases}@example.org")


def test_whom_an_address_reaches():
    day = 86400
    users = Users.of(
        [(ANN, f"all@x.example {BOB} old@x.example", 0), (BOB, "all@x.example", day), ("cy", "old@x.example", 40 * day)]
    )
    reached = {"all@x.example": [ANN, BOB], BOB: [BOB], "old@x.example": ["cy"], '"Cy+a"@x.example': ["cy"], "": [""]}
    assert {address: users.owners_of(address) for address in reached} == reached and len(users.owners) == 3


def test_a_users_folder_is_picked_up_as_it_appears(serve):
    daemon = serve()
    daemon.drop("users/Ann@example.org/spam", "1.eml", newsletter(0))
    daemon.drop(f"users/{BOB}/ham", "1.eml", newsletter(0))
    daemon.wait_for("learned", 2)
    assert labels_of(daemon.state, newsletter(0)) == {"ann": "spam", "bob": "ham"}
    daemon.drop(f"users/{BOB}/forget", "1.eml", newsletter(0))
    assert daemon.wait_for("learned", 3)["user"] == BOB and labels_of(daemon.state, newsletter(0)) == {"ann": "spam"}
    assert not daemon.events("not_learned")
    for folder in ("users", f"users/{BOB}", f"users/{BOB}/junk", "users/two words/spam"):
        path = daemon.drop(folder, "stray.eml", newsletter(1))
        assert "users/ADDRESS/spam" in daemon.wait_for("not_learned", file=str(path))["cause"]


def test_a_watched_mailbox_can_name_its_owner(serve, tmp_path):
    site = Site(tmp_path)
    site.put("ann", ".Junk", newsletter(0))
    assert serve("--watch-spam", f"{site.pattern}/.Junk").wait_for("learned")["user"] == ANN


def test_the_share_of_spam_follows_the_mail_and_everyone_agrees_on_it(serve, tmp_path, trained):
    (path := tmp_path / "probe").write_bytes(synthetic("spam", 900))
    daemon, (before,) = serve("--workers=2"), checked(trained, path)
    with Wire(daemon.port) as client:
        for n in range(300):
            client.send(synthetic("spam", 1000 + n))
        assert status_of(trained)["spam_share"] == 1 / 3, "a flood"
        for n in range(30):
            client.send(synthetic("ham", 1000 + n))
    share = eventually(lambda: (share := status_of(trained)["spam_share"]) > 1 / 3 and share)
    assert share < 0.4 and f"{share:.0%} of arriving mail" in spamd("status", "--state", trained).stdout
    (after,) = checked(trained, path)
    assert after["score"] == pytest.approx(before["score"] + 0.15)
    assert daemon.send(path.read_bytes())["score"] == round(after["score"], 2)
    daemon.stop()
    for counts in trained.glob("counts-*"):
        counts.unlink()
    between = 1 / (1 + 9**-1 * 2.718281828 ** (5 - before["score"] - 0.07))
    event = serve("--reject", f"--reject-threshold={between:.15f}").send(path.read_bytes())
    assert (event["score"], event["action"]) == (round(after["score"], 2), "tagged")


@pytest.mark.parametrize(("spam", "end"), [(0, 1 / 3), (600, 0.6), (970, 0.9)])
def test_the_share_ends_at_the_truth_within_its_bounds(spam, end):
    share = 0.5
    for _ in range(40):
        share = prior.next_share(share, 1000, spam)
    assert share == pytest.approx(end, abs=0.001)
