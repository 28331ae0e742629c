"""TLS, Unix sockets, LMTP, and the ways of naming the original client."""

import os
import signal
import socket
import ssl
import struct
import time

import pytest
import trustme

from tests.support.daemon import Wire, eventually
from tests.support.hop import EXTENSIONS, HANG_UP, Hop
from tests.support.mail import message, without_ours

HAM = message()


def trusting(authority):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    return context


def issue(path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    return trusting(authority)


def test_starttls_and_a_new_certificate_on_reload(serve, hop, tmp_path):
    first, large = issue(pem := tmp_path / "relay.pem"), message("line\n" * 500_000)
    daemon = serve("--tls-cert", pem)
    with daemon.client() as client:
        client.starttls(context=first)
        assert client.docmd("MAIL FROM:<a@b>")[0] == 503
        client.ehlo()
        assert not client.has_extn("STARTTLS")
        second = issue(pem)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for("reloaded")
        client.sendmail("a@b", "c@d", large)
    assert b"with ESMTPS id" in hop.deliveries[0].data and without_ours(hop.deliveries[0].data) == large
    with pytest.raises(ssl.SSLCertVerificationError):
        daemon.client().starttls(context=first)
    with daemon.client() as client:
        assert client.starttls(context=second)[0] == 220 and client.noop()[0] == 250


def test_tls_keeps_the_proxied_client_and_drops_injected_commands(serve, tmp_path):
    context = issue(pem := tmp_path / "relay.pem")
    daemon = serve(
        "--tls-cert", pem, "--proxy-networks=127.0.0.1", "--trusted-networks=127.0.0.1", "--domains=example.org"
    )
    with Wire(daemon.port, first=b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 25\r\n") as client:
        assert client.ask(b"STARTTLS\r\nVRFY injected").startswith("220")
        client.secure(context)
        assert client.ask(b"EHLO again").startswith("250") and client.begin(b"a@other.example").startswith("554")
    assert daemon.wait_for("message")["client"] == "192.0.2.7"


@pytest.mark.parametrize(
    ("name", "action"), [("127.0.0.1", "passed"), ("other.example", "deferred"), (None, "deferred")]
)
def test_tls_to_the_next_hop_is_verified(serve, closing, tmp_path, name, action):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name or "unused.example").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    hop = closing(Hop(tls=name and context))
    daemon = serve("--next-hop-tls", "--next-hop-ca", tmp_path / "ca.pem", next_hop=hop.address)
    assert daemon.send(HAM)["action"] == action
    assert any(command.startswith(b"MAIL") for command in hop.commands) == (action == "passed")


def test_lmtp_on_unix_sockets_answers_for_each_recipient(serve, closing, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    hop = closing(Hop(lmtp=True, path=folder / "out"))
    hop.script["DOT"] = {b"RCPT TO:<full@b>": "552 5.2.2 over quota", b"RCPT TO:<crash@b>": HANG_UP}.get
    daemon = serve(f"--listen=lmtp:unix:{folder}/in", next_hop=hop.address)
    with Wire(folder / "in", hello=b"LHLO client.test") as client:
        for recipients, codes in (([b"full@b", b"a@b"], "552 250"), ([b"a@b", b"crash@b", b"c@b"], "250 451 451")):
            replies = [client.send(HAM, *recipients), *(client.reply() for _ in recipients[1:])]
            assert " ".join(reply[:3] for reply in replies) == codes
    assert daemon.wait_for("message")["refused"]["full@b"].startswith("552 5.2.2")
    assert daemon.stop() == 0 and not (folder / "in").exists()


def test_lmtp_in_and_smtp_out(serve, hop):
    with Wire(serve("--listen=lmtp:127.0.0.1:0").port, hello=b"LHLO client.test") as client:
        assert [client.send(HAM, b"a@b", b"c@d")[:3], client.reply()[:3], client.ask(b"NOOP")] == [
            "250",
            "250",
            "250 OK",
        ]


def test_smtp_in_and_lmtp_out_takes_one_recipient_at_a_time(serve, closing):
    event = serve(next_hop=closing(Hop(lmtp=True)).address).send(HAM, recipients=["a@b", "c@d"])
    assert event["recipients"] == ["a@b"] and event["refused"]["c@d"].startswith("452 4.5.3")


def test_xforward_is_passed_on_and_grants_nothing(serve, closing):
    hop = closing(Hop([*EXTENSIONS, "XFORWARD NAME ADDR HELO"]))
    daemon = serve("--trusted-networks=127.0.0.1", "--domains=example.org", next_hop=hop.address)
    with Wire(daemon.port) as client:
        assert client.ask(b"XFORWARD HELO=a+0D+0ARSET").startswith("501")
        for command in (b"XFORWARD ADDR=IPv6:2001:db8::1 PORT=1", b"XFORWARD HELO=a+20b"):
            assert client.ask(command).startswith("250")
        client.send(HAM)
        client.send(HAM)
    daemon.wait_for("message", 2)
    assert [event["client"] for event in daemon.events("message")] == ["2001:db8::1", "127.0.0.1"]
    assert [line for line in hop.commands if b"XFORWARD" in line] == [b"XFORWARD ADDR=IPv6:2001:db8::1 HELO=a+20b"]
    with Wire(daemon.port, source="127.0.0.2") as client:
        assert "XFORWARD" not in client.offers and client.ask(b"XFORWARD ADDR=127.0.0.1").startswith("550")


def test_proxy_protocol_and_xclient(serve, closing):
    hop = closing(Hop([*EXTENSIONS, "XCLIENT NAME ADDR PORT HELO"]))
    rules = ["--proxy-networks=127.0.0.2", "--trusted-networks=127.0.0.2", "--domains=example.org"]
    daemon = serve("--xclient", *rules, next_hop=hop.address)
    magic = b"\r\n\r\n\0\r\nQUIT\n"
    binary = magic + struct.pack("!BBH4s4sHH", 0x21, 0x11, 12, socket.inet_aton("192.0.2.9"), bytes(4), 4000, 25)
    with Wire(daemon.port, first=binary, source="127.0.0.2") as client:
        assert client.send(HAM).startswith("250")
    assert b"XCLIENT NAME=[TEMPUNAVAIL] HELO=client.test PORT=4000 ADDR=192.0.2.9" in hop.commands
    assert b"([192.0.2.9])" in hop.deliveries[0].data
    with Wire(daemon.port, first=magic + b"\x20\0\0\0", source="127.0.0.2") as nameless:
        assert nameless.begin(b"a@other.example").startswith("554")
    local = magic + struct.pack("!BBH4s4sHH", 0x20, 0x11, 12, socket.inet_aton("127.0.0.2"), bytes(4), 4000, 25)
    with Wire(daemon.port, first=local, source="127.0.0.2") as balancer:
        assert balancer.begin(b"a@other.example").startswith("554")
    with Wire(daemon.port, first=b"EHLO no header\r\n", source="127.0.0.2") as client:
        assert client.greeting == ""
    with Wire(daemon.port) as stranger:
        assert stranger.ask(b"PROXY TCP4 127.0.0.2 127.0.0.1 1 25").startswith("500")
    daemon.wait_for("message", 3)
    hop.extensions = EXTENSIONS
    hop.drop_connections()
    assert "XCLIENT" in daemon.send(HAM)["error"]


def test_clients_that_vanish_or_stall_in_the_handshake_free_their_places(serve, tmp_path, closing):
    issue(pem := tmp_path / "relay.pem")
    daemon = serve("--tls-cert", pem, "--max-connections=2")
    for _ in range(200):
        socket.create_connection(("127.0.0.1", daemon.port)).close()
    eventually(lambda: closing(Wire(daemon.port)).greeting.startswith("220"), 5)
    daemon.stop()
    daemon = serve("--tls-cert", pem, "--max-connections=2", "--idle-timeout=0.5")
    for _ in range(2):
        assert closing(Wire(daemon.port)).ask(b"STARTTLS").startswith("220")
    eventually(lambda: closing(Wire(daemon.port)).greeting.startswith("220"), 5)


def test_a_worker_that_is_restarted_keeps_the_last_good_certificate(serve, tmp_path):
    context = issue(pem := tmp_path / "relay.pem")
    daemon = serve("--tls-cert", pem)
    pem.write_text("half a certificate")
    os.kill(daemon.pids("worker")[0], signal.SIGKILL)
    daemon.wait_for("started", 2, role="worker")
    with daemon.client() as client:
        assert client.starttls(context=context)[0] == 220


def test_a_pipelined_quit_and_close_under_tls_lose_nothing(serve, hop, tmp_path):
    context = issue(pem := tmp_path / "relay.pem")
    hop.script["DATA"] = lambda _: time.sleep(0.3)
    daemon = serve("--tls-cert", pem)
    with Wire(daemon.port) as client:
        client.ask(b"STARTTLS")
        client.secure(context)
        client.ask(b"EHLO again")
        client.begin()
        client.socket.sendall(HAM + b".\r\nQUIT\r\n")
    assert daemon.wait_for("message")["action"] == "passed" and without_ours(hop.deliveries[0].data) == HAM
