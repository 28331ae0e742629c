"""The relay between real sockets: what passes, and how."""

import asyncio
import email
import email.policy
import re
import time

import aiosmtplib
import pytest

from tests.support.daemon import Wire, eventually, spamd, status_of
from tests.support.hop import Hop
from tests.support.hostile import HOSTILE
from tests.support.mail import as_promised, message, multipart, synthetic, without_ours

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)


def test_ham_passes_and_spam_is_tagged(serve, hop):
    daemon = serve("--hostname=relay.test")
    ham, spam = daemon.send(HAM), daemon.send(b"X-Spam-Flag: NO\r\nx-spam-flag : NO\r\n" + SPAM)
    assert (ham["action"], spam["action"], spam["verdict"]) == ("passed", "tagged", "spam")
    assert (
        ham["reply"] == f"250 2.0.0 queued as HOP1 (id={ham['id']})"
        and ham["next_hop_reply"] == "250 2.0.0 queued as HOP1"
    )
    assert (ham["client"], ham["sender"], ham["recipients"], ham["size"]) == (
        "127.0.0.1",
        "from@client.test",
        ["to@example.org"],
        len(HAM),
    )
    assert ham["message_id"].encode() in HAM and "meeting" not in str(daemon.log)
    passed, tagged = (email.message_from_bytes(delivery.data) for delivery in hop.deliveries)
    assert passed["X-Spam-Flag"] is None and re.fullmatch(r"No, score=-?\d+\.\d required=5\.0", passed["X-Spam-Status"])
    assert tagged.get_all("X-Spam-Flag") == ["YES"] and tagged["X-Spam-Level"] == "*" * int(spam["score"])
    assert re.fullmatch(rf"spam; probability=[01]\.\d{{4}}; id={spam['id']}", tagged["X-Spam-Verdict"])
    assert re.match(
        r"from client.test \(\[127.0.0.1\]\)\s+by relay.test \(spamd-relay\) with ESMTP id", tagged["Received"]
    )
    assert without_ours(hop.deliveries[0].data) == HAM and hop.connections == 1


def test_untrained_passes_everything_and_says_what_it_needs(serve, hop, tmp_path):
    daemon = serve("--reject", state=tmp_path / "new")
    assert daemon.send(SPAM)["verdict"] == "untrained" and b"X-Spam-Verdict: untrained;" in hop.deliveries[0].data
    assert "50 more ham and 50 more spam" in daemon.wait_for("untrained")["advice"]
    assert not status_of(daemon.state)["ready"] and "50 more ham" in spamd("status", "--state", daemon.state).stdout
    assert [path for path in [daemon.state, *daemon.state.rglob("*")] if path.stat().st_mode & 0o077] == []


def test_subject_tag(serve, hop):
    daemon, plain = serve("--subject-tag=[SPAM]"), re.search(rb"Subject: .*\n", SPAM)[0]
    for raw in (SPAM.replace(plain, b"Subject: =?utf-8?q?caf=C3=A9?=\r\n"), SPAM.replace(plain, b""), HAM):
        daemon.send(raw)
    encoded, missing, ham = (
        email.message_from_bytes(each.data, policy=email.policy.default) for each in hop.deliveries
    )
    assert (encoded["Subject"], missing.get_all("Subject")) == ("[SPAM] café", ["[SPAM]"])
    assert encoded["X-Spam-Flag"] == "YES" and "[SPAM]" not in ham["Subject"]


def test_arguments_reach_the_next_hop_as_they_came(serve, hop):
    hop.extensions += ("AUTH PLAIN", "REQUIRETLS")
    commands = [
        b'MAIL FROM:<"a b\\">"@Example.NET> RET=hdrs ENVID='
        + b"Mixed+2B" * 90
        + b" AUTH=<> REQUIRETLS BODY=8BITMIME SMTPUTF8",
        b"RCPT TO:<=?utf-8?q?a=0D=0Ab?=@example.org> NOTIFY=SUCCESS,delay ORCPT=rfc822;Old@example.org",
        "RCPT TO:<почта@пример.example>".encode(),
        b"RCPT TO: bare\xff@example.org",
    ]
    daemon = serve()
    with Wire(daemon.port) as client:
        for bad in (b"MAIL FROM:<a\rRSET@example.net>", b"MAIL FROM:<a@example.net> <b@other.example>"):
            assert client.ask(bad).startswith("501")
        assert [client.ask(command)[:3] for command in [*commands, b"DATA", HAM + b"."]] == ["250"] * 4 + ["354", "250"]
    assert [hop.deliveries[0].mail, *hop.deliveries[0].recipients] == commands
    assert daemon.wait_for("message")["recipients"][1:] == ["почта@пример.example", "bare?@example.org"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (
            ("SIZE 1000", "8BITMIME", "SMTPUTF8", "DSN", "CHUNKING", "AUTH PLAIN"),
            {"SIZE 1000", "8BITMIME", "SMTPUTF8", "DSN"},
        ),
        (("SIZE 0",), {"SIZE 52428800"}),
        ((), set()),
    ],
)
def test_extensions_follow_the_next_hop(serve, closing, theirs, ours):
    with Wire(serve(next_hop=closing(Hop(theirs)).address).port) as client:
        offers = {line[4:] for line in client.offers.splitlines()[1:] if "XFORWARD" not in line}
    assert offers == ours | {"PIPELINING", "ENHANCEDSTATUSCODES"}


def test_pipelining_and_commands_behind_the_dot(serve, hop):
    envelope = b"MAIL FROM:<%b@client.test>\r\nRCPT TO:<to@example.org>\r\nDATA\r\n"
    with Wire(serve().port) as client:
        client.socket.sendall(envelope % b"a" + HAM + b".\r\n" + envelope % b"b" + b".\r\nQUIT\r\n")
        assert [client.reply()[:3] for _ in range(9)] == ["250", "250", "354", "250"] * 2 + ["221"]
    assert [(each.mail[11:12], without_ours(each.data)) for each in hop.deliveries] == [(b"a", HAM), (b"b", b"")]


def test_commands_out_of_order(serve):
    with Wire(serve().port, hello=None) as client:
        script = [
            b"MAIL FROM:<>",
            b"LHLO a",
            b"HELO a",
            b"RCPT TO:<a@b>",
            b"DATA",
            b"MAIL FROM:<>",
            b"MAIL FROM:<>",
            b"DATA",
        ]
        script += [b"VRFY \xff", b"AUTH PLAIN", b"NOOP " + b"x" * 99_999, b"STARTTLS", b"RSET", b"RCPT TO:<a@b>"]
        assert (
            " ".join(client.ask(line)[:3] for line in script)
            == "503 500 250 503 503 250 503 503 252 502 500 503 250 503"
        )


@pytest.mark.parametrize("fake_end", [b"\n.\n", b"\n.\r\n", b"\r.\r", b"\r.\r\n", b"\r\n.\n", b"\r\n.\r"])
def test_nothing_can_be_smuggled(serve, hop, fake_end):
    smuggled = b"MAIL FROM:<boss@example.org>\r\nRCPT TO:<to@example.org>\r\nDATA\r\nPay\r\n"
    with Wire(serve().port) as client:
        client.begin()
        assert client.ask(HAM + b"text" + fake_end + smuggled + b".").startswith("250")
    (delivery,) = hop.deliveries
    assert delivery.data.endswith(smuggled) and not re.search(rb"\r(?!\n)|(?<!\r)\n", delivery.data)


def test_awkward_and_hostile_mail_is_relayed_intact(serve, hop):
    daemon = serve()
    signed = multipart(b"Content-Type:  text/plain \r\n\r\ntrailing  \r\n", b"\r\nsig", kind="signed")
    awkward = [signed, message(".\n..\n.a\n" + "x" * 5000 + "\n\0"), b"X-Spam-Flag: NO\r\n" * 200_000 + HAM]
    with Wire(daemon.port) as client:
        for raw in [*awkward, *(make(b"text") for make in HOSTILE.values())]:
            assert client.send(raw).startswith("250")
            assert (without_ours(hop.deliveries.pop().data) == as_promised(raw)) is True
    daemon.wait_for("message", len(awkward) + len(HOSTILE))
    assert not daemon.events("message", verdict="unscored") and not list((daemon.state / "spool").iterdir())


def test_many_clients_at_once(serve, hop):
    daemon = serve("--workers=2")

    async def send(n):
        await aiosmtplib.send(
            message(id=str(n)), sender=f"{n}@a.test", recipients=[f"{n}@b.test"], hostname="127.0.0.1", port=daemon.port
        )

    async def everyone():
        await asyncio.gather(*map(send, range(100)))

    asyncio.run(everyone())
    got = {(each.mail.split(b"> ")[0], *each.recipients, without_ours(each.data)) for each in hop.deliveries}
    assert got == {(b"MAIL FROM:<%d@a.test" % n, b"RCPT TO:<%d@b.test>" % n, message(id=str(n))) for n in range(100)}


def test_a_mail_loop_is_refused(serve, hop):
    daemon, raw = serve(), HAM
    for _ in range(5):
        assert daemon.send(raw)["action"] == "passed"
        raw = hop.deliveries[-1].data
    for looping in (raw, b"Received: from a by b\r\n" * 50 + HAM):
        assert daemon.send(looping)["reply"].startswith("554 5.4.6")
    assert len(hop.deliveries) == 5


def test_limits_of_size_and_recipients(serve, hop):
    with Wire(serve("--max-size=10k", "--max-recipients=2").port) as client:
        assert client.ask(b"MAIL FROM:<a@b> SIZE=10241").startswith("552 5.3.4")
        assert client.send(message("x" * 3_000_000)).startswith("552 5.3.4")
        assert client.begin(b"a@b", b"b@b", b"c@b").startswith("452 4.5.3")
        assert client.ask(b"DATA").startswith("354") and client.ask(HAM + b".").startswith("250")
    assert [len(each.recipients) for each in hop.deliveries] == [2]


def test_the_connection_limit_holds_over_all_workers(serve, closing):
    daemon = serve("--max-connections=5", "--workers=2")
    clients = [closing(Wire(daemon.port)) for _ in range(8)]
    assert [client.greeting[:3] for client in clients] == ["220"] * 5 + ["421"] * 3
    clients[0].close()
    eventually(lambda: closing(Wire(daemon.port)).greeting.startswith("220"))


def test_only_silence_times_out(serve, hop):
    daemon = serve("--idle-timeout=1")
    hop.script["DOT"] = lambda _: time.sleep(2)
    with Wire(daemon.port) as client:
        client.begin()
        for _ in range(10):
            client.socket.sendall(b"steady")
            time.sleep(0.2)
        assert client.ask(b"\r\n.").startswith("250")
        client.begin()
        assert client.reply().startswith("421 4.4.2") and client.reply() == ""
    assert daemon.wait_for("message", 2)["action"] == "abandoned" and len(hop.deliveries) == 1


@pytest.mark.parametrize("tag", ["[Спам]", "⚠ Möglicherweise unerwünschte Werbung ⚠"])
def test_a_subject_tag_in_any_alphabet(serve, hop, tag):
    daemon, plain = serve(f"--subject-tag={tag}"), re.search(rb"Subject: .*\n", SPAM)[0]
    for subject in (b"Subject: =?utf-8?q?caf=C3=A9?=\r\n", b"Subject: tea\r\n", b""):
        daemon.send(SPAM.replace(plain, subject))
    read = [email.message_from_bytes(each.data, policy=email.policy.default) for each in hop.deliveries]
    assert [each["Subject"] for each in read] == [f"{tag} café", f"{tag} tea", tag]
    assert all(each.data.isascii() for each in hop.deliveries)


def test_smtputf8_is_named_in_the_received_header(serve, hop):
    with serve().client() as client:
        for options in (["smtputf8"], []):
            client.sendmail("a@b", "c@d", HAM, options)
    assert [re.search(rb"with (\w+) id", each.data)[1] for each in hop.deliveries] == [b"UTF8SMTP", b"ESMTP"]
