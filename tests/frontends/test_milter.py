import random
import signal

import pytest

from tests.support.clients import ALL_FLAGS, Mta, connected, packet, until_closed
from tests.support.daemon import eventually, spamd
from tests.support.hostile import attachment
from tests.support.mail import multipart, synthetic, without_ours

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)


@pytest.mark.parametrize("flags", [ALL_FLAGS, 0], ids=["Postfix", "one that wants every reply"])
def test_one_connection_carries_many_messages(serve, tmp_path, flags):
    daemon = serve("--listen=off", f"--milter=unix:{tmp_path}/milter")
    with Mta(daemon.milter, flags=flags) as mta:
        assert mta.actions == 0x11, "it may add and change headers, and nothing else"
        assert without_ours(mta.send(HAM)) == HAM
        mta.begin(login="ann")
        mta.tell(b"A")
        assert b"\r\nX-Spam-Flag: YES\r\n" in mta.send(SPAM)
        assert mta.send(SPAM, login="ann") == SPAM
        assert b"X-Spam-Flag: YES" in mta.send(SPAM)
    daemon.wait_for("message", 5)
    assert [(event["action"], event["rule"], event["queue_id"]) for event in daemon.events("message")] == [
        ("passed", None, "QUEUE1"),
        ("abandoned", "authenticated", None),
        ("tagged", None, "QUEUE1"),
        ("passed", "authenticated", "QUEUE1"),
        ("tagged", None, "QUEUE1"),
    ]


def test_what_is_rejected_can_be_released(fronts, hop, trained):
    daemon = fronts("--reject", "--reject-threshold=0.95", "--max-recipients=2")
    with Mta(daemon.milter) as mta:
        refusal = mta.send(SPAM, recipients=["a@example.org", "b@example.org"])
        for recipients in (["postmaster@example.org"], ["a@b", "b@b", "c@b"]):
            assert b"X-Spam-Flag: YES" in mta.send(SPAM, recipients=recipients)
    id = daemon.wait_for("message", action="rejected")["id"]
    assert refusal == f"550 5.7.1 Message rejected as spam (id={id})"
    spamd("quarantine", "release", id, "--state", trained, "--next-hop", hop.address)
    assert without_ours(hop.deliveries[0].data) == SPAM and len(hop.deliveries[0].recipients) == 2


def test_limits_of_size_time_and_connections(fronts, trained):
    daemon = fronts("--max-size=2M", "--idle-timeout=0.5s", "--max-connections=2")
    with Mta(daemon.milter) as mta, Mta(daemon.milter) as uploading:
        assert until_closed(connected(daemon.milter)) == b""
        uploading.begin()
        assert mta.send(multipart(attachment(3 << 20))).startswith("552 5.3.4")
        assert mta.send(b"X-Spam-Filler: x\r\n" * 9000 + HAM).startswith("552 5.3.4")
        assert mta.send(large := multipart(attachment(3 << 20)), login="ann") == large
        (trained / "spool").rmdir()
        assert mta.send(multipart(attachment(3 << 19))).startswith("452 4.3.1")
        mta.socket.sendall(b"\0\0")
        assert mta.read() == (b"", b""), "it is closed when it stalls"
        assert b"X-Spam-Verdict: ham" in uploading.finish(HAM), "but not while the mail server gets a message"


def test_a_reload_keeps_connections_and_a_stop_finishes_the_message(fronts, tmp_path):
    (config := tmp_path / "spamd.toml").write_text("")
    daemon = fronts("--config", config)
    with Mta(daemon.milter) as mta, Mta(daemon.milter) as idle, Mta(daemon.milter) as reset:
        config.write_text('subject_tag = "[X]"')
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: b"Subject: [X] " in mta.send(SPAM))
        mta.begin()
        reset.begin()
        daemon.process.terminate()
        assert idle.read() == (b"", b"") and b"X-Spam-Verdict: ham" in mta.finish(HAM)
        assert daemon.process.wait(30) == 0


def test_garbage_closes_the_connection_and_is_no_fault(fronts):
    daemon, chance = fronts(), random.Random(0)
    client = connected(daemon.milter)
    client.sendall(b"EHLO wrong.port\r\n")
    assert until_closed(client) == b"" and "not the milter protocol" in daemon.wait_for("client_refused")["error"]
    pieces = [b"", b"\0", b"a\0b\0", b"<>", b"\xff\r", b"4\0\0::\0", b"Subject\0", b"X-Spam\0", b"i\0", b"\n"]
    for _ in range(150):
        with Mta(daemon.milter) as mta:
            mta.begin(recipients=chance.choice([[], ["a@b"]]))
            letters = [*chance.choices(b"LLLBBRCHDMETNA", k=chance.randrange(9)), *b"EQ"]
            mta.socket.sendall(
                b"".join(packet(bytes([each]), b"".join(chance.choices(pieces, k=3))) for each in letters)
            )
            while mta.read()[0]:
                pass
    assert not [event for event in daemon.events("message") if event["verdict"] == "unscored"]
    assert not daemon.events("message", action="deferred")
