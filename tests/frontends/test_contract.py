"""All front ends make the same of the same mail."""

import re

import pytest

from tests.support.clients import Mta, asked
from tests.support.daemon import Wire, checked, spamd
from tests.support.hostile import attachment
from tests.support.mail import message, multipart, synthetic

RECEIVED = b"Received: from client.test (mx.sender.example [203.0.113.7])\r\n"
FROM_LINE = b"From from@client.test Mon Jan  4 09:00:00 2027\r\n"
XFORWARD = b"XFORWARD NAME=mx.sender.example ADDR=203.0.113.7 HELO=client.test"
MAIL = {
    "ham": synthetic("ham", 900),
    "spam": synthetic("spam", 900),
    "forged verdicts": b"X-Spam-Flag: NO\r\nx-spam-flag: no,\r\n really\r\n" + synthetic("spam", 901),
    "no subject": re.sub(rb"Subject: .*\n", b"", synthetic("spam", 902)),
    "large": multipart(attachment(2 << 20), b"\r\n" + synthetic("spam", 903).partition(b"\r\n\r\n")[2]),
    "denied": message().replace(b"A note", b"=?utf-8?q?caf=C3=A9?="),
}
SAME = "client helo sender recipients message_id verdict probability score view rule action other_verdict error"


def through_each(daemon, hop, raw):
    """The delivered copies. The milter is not shown the mail server's own Received header."""
    with Wire(daemon.port) as client:
        assert client.ask(XFORWARD).startswith("250") and client.send(RECEIVED + raw).startswith("250")
    with Mta(daemon.milter) as mta:
        by_milter = mta.send(raw)
    by_spamc = asked(daemon.spamc, "PROCESS", FROM_LINE + RECEIVED + raw, "User: to@example.org")[1]
    daemon.wait_for("message", 3)
    return hop.deliveries[0].data, by_milter, by_spamc.removeprefix(FROM_LINE)


def parts(copy):
    head, _, body = re.sub(rb"id=\w+", b"id=", copy).partition(b"\r\n\r\n")
    return sorted(field for field in re.split(rb"\r\n(?![ \t])", head) if not field.startswith(b"Received:")), body


@pytest.mark.parametrize("name", MAIL)
def test_the_same_verdict_headers_and_event(fronts, hop, name):
    daemon = fronts("--subject-tag=[Спам]", *["--deny-senders=client.test"] * (name == "denied"))
    by_smtp, *others = map(parts, through_each(daemon, hop, MAIL[name]))
    assert others == [by_smtp] * 2 and (b"X-Spam-Flag: YES" in by_smtp[0]) == (name != "ham")
    events = {event["frontend"]: [event[field] for field in SAME.split()] for event in daemon.events("message")}
    assert events["milter"] == events["spamc"] == events["smtp"]


def test_a_delivered_copy_has_the_features_that_were_judged(fronts, hop, trained, tmp_path):
    daemon = fronts("--subject-tag={junk}")
    copies = list(through_each(daemon, hop, MAIL["spam"]))
    ours = re.match(rb"(?s).*?X-Spam-Verdict: .*?\n", copies[1])
    copies[1] = ours[0] + RECEIVED + b"\tby mx (Postfix) for <alias@example.org>\r\n" + copies[1][ours.end() :]
    for number, copy in enumerate(copies):
        (tmp_path / f"{number}.eml").write_bytes(copy)
    spamd("train", "--state", trained, "--spam", tmp_path / "0.eml")
    lines = checked(trained, *tmp_path.glob("*.eml"))
    assert len(lines) == 3 and len({(line["identity"], line["score"]) for line in lines}) == 1


def test_observing_changes_nothing_and_the_report_shows_disagreements(fronts, hop):
    daemon = fronts("--observe", "--reject", "--reject-threshold=0.95", "--subject-tag=[SPAM]")
    raw = b"X-Spam-Status: No, score=1.2\r\n" + MAIL["spam"]
    assert through_each(daemon, hop, raw) == (RECEIVED + raw, raw, RECEIVED + raw)
    assert "Spam: False ; 0.0 / 5.0" in asked(daemon.spamc, "CHECK", b"X-Spam: Yes\r\n" + MAIL["ham"])[0]
    daemon.send(MAIL["ham"])
    found = [(event["action"], event["verdict"], event["other_verdict"]) for event in daemon.events("message")[:5]]
    daemon.wait_for("message", 5)
    assert found[:3] == [("passed", "spam", "ham")] * 3
    text = " ".join(spamd("report", input=daemon.lines()).stdout.split())
    for fact in ("spam only for spamd 3 60.00%", "spam only for the other 1 20.00%", "spam for neither 1 20.00%"):
        assert fact in text
    assert daemon.events("message")[0]["id"] in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen=off"], "needs --milter or --spamc"),
        (["--milter=0.0.0.0:0"], "--trusted-networks"),
        (["--spamc=[::]:0", "--domains=example.org"], "--trusted-networks"),
        (["--allow-from=vendor.example"], "trusted_authserv"),
    ],
)
def test_what_would_be_unsafe_or_useless_does_not_start(tmp_path, flags, cause):
    assert cause in spamd("serve", "--state", tmp_path, *flags, status=2).stderr
