"""Real Postfix, from the snippets in deploy/postfix."""

import pytest

from tests.support.daemon import Wire, eventually, free_port, shipped
from tests.support.mail import synthetic
from tests.support.postfix import Postfix

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)
CLIENT = "127.0.0.9"


@pytest.fixture
def site(serve, hop, open_folder, needs, closing):
    needs("postfix", root=True)
    public, ours, back = free_port(), free_port(), free_port()

    def start(snippet, *flags):
        master = shipped(
            f"postfix/{snippet}.master.cf", {"\nsmtp inet": f"\n127.0.0.1:{public} inet", "10025": ours, "10026": back}
        )
        postfix = closing(Postfix(open_folder / "postfix", back, hop.port, master, "relay_domains = example.org"))
        return postfix, public, lambda: serve(f"--listen=127.0.0.1:{ours}", *flags, next_hop=f"127.0.0.1:{back}")

    return start


def assert_mail_flows(postfix, port, daemon, hop):
    with Wire(port, source=CLIENT) as client:
        for command in (
            b"MAIL FROM:<a@client.test> RET=HDRS ENVID=Id7",
            b"RCPT TO:<b@example.org> NOTIFY=DELAY ORCPT=rfc822;o@x",
        ):
            assert client.ask(command).startswith("250")
        assert client.ask(b"DATA").startswith("354") and client.ask(HAM + b".").startswith("250")
        eventually(lambda: hop.deliveries)
        assert client.send(SPAM, b"postmaster@example.org").startswith("250")
    eventually(lambda: len(hop.deliveries) == 2)
    ham, spam = hop.deliveries
    assert b"X-Spam-Verdict: ham" in ham.data and ham.data.endswith(HAM) and b"X-Spam-Flag: YES" in spam.data
    assert {b"RET=HDRS", b"ENVID=Id7", b"NOTIFY=DELAY", b"ORCPT=rfc822;o@x"} <= {
        *ham.mail.split(),
        *ham.recipients[0].split(),
    }
    event = daemon.wait_for("message", action="passed")
    queue_id = event["next_hop_reply"].split()[-1]
    assert event["client"] == CLIENT
    eventually(lambda: any(queue_id in line and f"[{CLIENT}]" in line for line in postfix.log.splitlines()))


def test_before_the_queue(site, hop):
    postfix, port, start = site("before-queue", "--reject", "--reject-threshold=0.95")
    with Wire(port, source=CLIENT) as client:
        assert client.send(HAM).startswith("451")
    assert_mail_flows(postfix, port, daemon := start(), hop)
    with Wire(port, source=CLIENT) as client:
        reply = client.send(SPAM)
        assert client.send(HAM, b"a@elsewhere.example")[:3] in ("454", "554")
    assert reply.startswith("550 5.7.1") and daemon.wait_for("message", action="rejected")["id"] in reply
    assert len(hop.deliveries) == 2


def test_after_the_queue(site, hop):
    postfix, port, start = site("after-queue")
    with start() as daemon:
        assert_mail_flows(postfix, port, daemon, hop)
    with Wire(port, source=CLIENT) as client:
        assert client.send(HAM).startswith("250")
    eventually(lambda: "status=deferred" in postfix.log)
    start()
    postfix.flush()
    eventually(lambda: len(hop.deliveries) == 3)
    assert "status=bounced" not in postfix.log


def test_in_front_of_postfix(site, hop):
    postfix, _, start = site("behind", "--xclient", "--trusted-networks=127.0.0.0/8")
    assert_mail_flows(postfix, (daemon := start()).port, daemon, hop)
    with Wire(daemon.port, source=CLIENT) as client:
        assert "Relay access denied" in client.send(HAM, b"a@elsewhere.example")
    assert daemon.wait_for("message", 3)["next_hop_reply"]
