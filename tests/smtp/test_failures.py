"""No mail is lost: what the client hears when the next hop, the client or we ourselves fail."""

import asyncio
import socket
import threading
import time

import pytest

from spamd.address import Address
from spamd.bayes.model import Model
from spamd.config import Settings
from spamd.frontends import server
from spamd.frontends.context import Context, Setup
from spamd.frontends.listening import listen
from spamd.frontends.screening import Screening
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.forward import Forward
from spamd.learning.snapshot import model_for
from spamd.mail.stamp import Stamp
from spamd.state import State
from spamd.tally import Tally
from tests.support.daemon import Wire, eventually, free_port
from tests.support.hop import HANG_UP, STALL, Hop
from tests.support.mail import message, without_ours

HAM = message()


@pytest.mark.parametrize("fault", [HANG_UP, STALL, "421 4.3.2 closing", "not SMTP", "399 what"])
def test_a_failing_next_hop_gives_4xx_at_every_stage(serve, hop, fault):
    daemon = serve("--next-hop-timeout=0.5", "--next-hop-data-timeout=0.5")
    stages = ["CONNECT", "EHLO", "MAIL", "RCPT", "DATA", "DOT", *["BODY"] * (fault in (HANG_UP, STALL))]
    for stage in stages:
        hop.script = {stage: fault}
        with Wire(daemon.port) as client:
            assert client.send(message("line\n" * 600_000) if stage == "BODY" else HAM).startswith("451 4.4.1"), stage
    daemon.wait_for("message", len(stages))
    assert [event["action"] for event in daemon.events("message")] == ["deferred"] * len(stages) and not hop.deliveries
    hop.script = {}
    assert daemon.send(HAM)["action"] == "passed"


def test_a_next_hop_that_is_down_or_unwelcoming(serve, closing):
    daemon = serve(next_hop=f"127.0.0.1:{(port := free_port())}")
    with Wire(daemon.port) as client:
        assert "SMTPUTF8" in client.offers and client.send(HAM).startswith("451")
        hop = closing(Hop(port=port))
        hop.script["CONNECT"] = "554 5.7.1 go away"
        assert client.send(HAM).startswith("451")
        hop.script = {"EHLO": "502 5.5.1 only HELO"}
        assert client.send(HAM).startswith("250")


@pytest.mark.parametrize("reply", ["450 4.2.0 later", "550 5.7.1 never"])
def test_refusals_come_back(serve, hop, reply):
    with Wire(serve().port) as client:
        for stage in ("MAIL", "RCPT", "DATA", "DOT"):
            hop.script = {stage: reply}
            assert client.send(HAM).startswith(reply) and client.ask(b"RSET").startswith("250")
        hop.script = {"DATA": "250 2.0.0 but nothing was sent"}
        assert client.send(HAM).startswith("451")
    assert not hop.deliveries


def test_one_recipient_of_three_is_refused(serve, hop):
    hop.script["RCPT"] = lambda line: b"nobody" in line and "550-5.1.1 no such\r\n550 5.1.1 user"
    event = serve().send(HAM, recipients=["a@b", "nobody@b", "c@b"])
    assert (event["recipients"], event["refused"]) == (["a@b", "c@b"], {"nobody@b": "550 5.1.1 no such 5.1.1 user"})
    assert [line[8:] for line in hop.deliveries[0].recipients] == [b"<a@b>", b"<c@b>"]


def test_a_stale_connection_costs_the_client_nothing(serve, hop):
    with Wire(serve().port) as client:
        assert client.send(HAM).startswith("250")
        faults = iter([HANG_UP])
        hop.script["MAIL"] = lambda _: next(faults, None)
        assert client.begin(b"a@b", b"c@d").startswith("354")
        hop.drop_connections()
        assert client.ask(HAM + b".").startswith("250")
        client.begin(b"a@b", b"c@d")
        hop.drop_connections()
        hop.script["RCPT"] = lambda line: b"c@d" in line and "550 5.1.1 gone meanwhile"
        assert client.ask(HAM + b".").startswith("451")
    assert [len(each.recipients) for each in hop.deliveries] == [1, 2]


def test_a_client_that_leaves(serve, hop):
    daemon = serve()
    with Wire(daemon.port) as client:
        client.begin(b"first@b")
        client.socket.sendall(HAM)
    assert daemon.wait_for("message")["action"] == "abandoned"
    hop.script["RCPT"] = lambda _: time.sleep(0.5) or "550 5.1.1 a late reply"
    with Wire(daemon.port) as client:
        client.ask(b"MAIL FROM:<>")
        client.socket.sendall(b"RCPT TO:<second@b>\r\n")
        time.sleep(0.1)
    assert daemon.wait_for("message", 2)["action"] == "abandoned"
    heard = threading.Event()
    hop.script = {"DOT": lambda _: heard.set() or time.sleep(0.5)}
    with Wire(daemon.port) as client:
        client.begin(b"third@b")
        client.socket.sendall(HAM + b".\r\n")
        assert heard.wait(10)
    assert daemon.wait_for("message", 3)["action"] == "passed"
    assert [each.recipients for each in hop.deliveries] == [[b"RCPT TO:<third@b>"]]


def test_a_spool_that_cannot_be_written_gives_4xx(serve):
    daemon = serve()
    (daemon.state / "spool").rmdir()
    with Wire(daemon.port) as client:
        assert client.send(message("line\n" * 400_000)).startswith("452 4.3.1") and client.send(HAM).startswith("250")


@pytest.fixture
def in_process(hop, trained):
    """A relay in this process, so that faults can be put into it."""
    listener, stops = listen(Address("127.0.0.1", 0)), []

    settings = Settings(state=trained, next_hop=Address.parse(hop.address))
    screening = Screening(model_for(settings), State(settings), tally := Tally())

    async def run():
        stops.append((asyncio.get_running_loop(), asyncio.Event()))
        await server.serve(
            {"listen": listener}, Context(Setup(settings, tls.load(settings)), screening, tally), stops[0][1]
        )

    port, thread = listener.getsockname()[1], threading.Thread(target=lambda: asyncio.run(run()))
    thread.start()
    yield port
    loop, stop = eventually(lambda: stops)[0]
    loop.call_soon_threadsafe(stop.set)
    thread.join()


def test_a_scoring_fault_passes_the_message_unscored(in_process, hop, monkeypatch):
    monkeypatch.setattr(Model, "judging", lambda *_: 1 / 0)
    with Wire(in_process) as client:
        assert client.send(raw := message(subject="poison")).startswith("250")
    assert b"X-Spam-Verdict: unscored;" in hop.deliveries[0].data and without_ours(hop.deliveries[0].data) == raw


@pytest.mark.parametrize(("owner", "method"), [(Stamp, "headers"), (Forward, "answer")])
def test_any_other_fault_is_a_plain_451_and_leaves_no_envelope(in_process, hop, monkeypatch, owner, method):
    def fail(*_):
        raise ConnectionResetError("secret detail") if method == "headers" else RuntimeError("secret detail")

    with Wire(in_process) as client:
        with monkeypatch.context() as patched:
            patched.setattr(owner, method, fail)
            reply = client.send(HAM, b"first@b")
        assert reply.startswith("451 4.3.0") and "secret" not in reply
        assert client.ask(b"DATA").startswith("503") and client.send(HAM, b"second@b").startswith("250")
    assert [each.recipients for each in hop.deliveries] == [[b"RCPT TO:<second@b>"]]


def test_a_connection_needs_no_name_lookup_and_no_nagle(in_process, monkeypatch):
    monkeypatch.setattr(socket, "getfqdn", pytest.fail)
    with Wire(in_process) as client:
        assert client.greeting.startswith("220")
    with listen(Address("127.0.0.1", 0)) as listener:
        assert listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_parameter_that_the_next_hop_did_not_offer_is_deferred(serve, closing):
    daemon = serve(next_hop=f"127.0.0.1:{(port := free_port())}")
    with Wire(daemon.port) as misled:
        hop = closing(Hop(["8BITMIME"], port=port))
        assert misled.ask(b"MAIL FROM:<a@b> SIZE=10").startswith("451 4.5.4")
        assert misled.ask(b"MAIL FROM:<a@b> BODY=8BITMIME").startswith("250")
        assert misled.ask(b"RCPT TO:<c@d> ORCPT=rfc822;c@d").startswith("421") and misled.reply() == ""
    with Wire(daemon.port) as proxy:
        assert proxy.ask(b"MAIL FROM:<a@b> REQUIRETLS").startswith("451 4.5.4")
        assert proxy.ask(b'MAIL FROM:<"a SIZE=1"@b> SIZE=10 BODY=8BITMIME AUTH=<>').startswith("250")
    passed_on = [line for line in hop.commands if line.startswith((b"MAIL", b"RCPT"))]
    assert passed_on == [b"MAIL FROM:<a@b> BODY=8BITMIME", b'MAIL FROM:<"a SIZE=1"@b> BODY=8BITMIME']


def test_the_reply_to_the_final_dot_has_a_longer_wait_of_its_own(serve, hop):
    hop.script["DOT"] = lambda _: time.sleep(1.5)
    with Wire(serve("--next-hop-timeout=0.5").port) as client:
        assert client.send(HAM).startswith("250")
        hop.script["MAIL"] = STALL
        client.socket.settimeout(20)
        assert client.send(HAM).startswith("451")


@pytest.mark.parametrize("pause", [0, 0.2])
def test_a_pipelined_quit_and_half_close_lose_nothing(serve, hop, pause):
    hop.script["DATA"] = lambda _: time.sleep(0.4)
    with Wire(serve().port) as client:
        client.begin()
        client.socket.sendall(HAM + b".\r\nQUIT\r\n")
        time.sleep(pause)
        client.socket.shutdown(socket.SHUT_WR)
        assert [client.reply()[:3] for _ in range(3)] == ["250", "221", ""]
    assert [without_ours(each.data) for each in hop.deliveries] == [HAM]
