"""The milter with real Postfix, OpenDKIM and miltertest. test_postfix.py has what every placement must do."""

import subprocess

import dkim
import pytest

from tests.support.daemon import Wire, checked, eventually, spamd
from tests.support.mail import synthetic
from tests.support.site import CLIENT

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)
FORGED = b"Authentication-Results: mta.test; dmarc=pass header.from=theirs.example\r\n"
SCRIPT = """
conn = mt.connect(where)
assert(mt.conninfo(conn, "mx.sender.example", "203.0.113.7") == nil and mt.helo(conn, "client.test") == nil)
assert(mt.mailfrom(conn, "<a@client.test>") == nil and mt.rcptto(conn, "<b@example.org>") == nil)
assert(mt.header(conn, "Subject", "offer1") == nil and mt.header(conn, "X-Spam-Flag", "NO") == nil)
assert(mt.bodystring(conn, body) == nil and mt.eom(conn) == nil and mt.getreply(conn) == SMFIR_ACCEPT)
assert(mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Flag", " YES") and mt.eom_check(conn, MT_HDRDELETE, "X-Spam-Flag"))
assert(mt.eom_check(conn, MT_HDRCHANGE, "Subject", " [SPAM] offer1") and not mt.eom_check(conn, MT_BODYCHANGE))
mt.disconnect(conn)
"""


def test_postfix_tags_logs_the_queue_id_and_defers_while_it_is_down(site, hop, trained, tmp_path):
    site = site("milter", "milter_default_action = accept")
    with site.serve("--subject-tag=[SPAM]") as daemon, Wire(site.port, source=CLIENT) as client:
        replies = [client.send(b"X-Spam-Flag: NO\r\nX-Spam-Flag: no\r\n" + raw) for raw in (HAM, SPAM)]
        events = [daemon.wait_for("message", count) for count in (1, 2)]
        assert [event["queue_id"] for event in events] == [reply.split()[-1] for reply in replies]
        eventually(lambda: len(hop.deliveries) == 2)
        daemon.stop()
        assert client.send(HAM).startswith("4")
    assert site.send(HAM).startswith("4")
    spam = next(each.data for each in hop.deliveries if b"Subject: [SPAM] offer" in each.data)
    assert spam.count(b"\nX-Spam-Flag:") == 1 and spam.count(b"\nX-Original-Spam-Flag:") == 2
    (tmp_path / "copy").write_bytes(spam)
    assert round(checked(trained, tmp_path / "copy")[0]["score"], 2) == events[1]["score"]
    site.serve()
    assert site.send(HAM).startswith("250") and site.doctor() == ""


def test_rejected_mail_is_released_past_the_milters(site, hop, opendkim):
    site = site("milter", opendkim)
    daemon = site.serve("--reject", "--reject-threshold=0.95")
    reply, id = site.send(SPAM.replace(b"a@example.net", b"ceo@ours.example")), daemon.wait_for("message")["id"]
    assert reply.startswith("550 5.7.1") and id in reply
    spamd("quarantine", "release", id, "--state", daemon.state, "--next-hop", daemon.wait_for("ready")["next_hop"])
    released = eventually(lambda: hop.deliveries)[0].data
    assert b"DKIM-Signature" not in released and released.count(b"X-Spam-Verdict") == 1


@pytest.mark.parametrize("placement", ["milter", "after-queue"])
def test_allow_from_believes_opendkim_and_no_forger(site, opendkim, open_folder, placement):
    site, flags = site(placement, opendkim), ["--allow-from=theirs.example", "--trusted-authserv=mta.test"]
    if placement == "milter":
        assert "a sender can write Authentication-Results" in site.doctor(*flags)
        (open_folder / "checks").write_text("/^Authentication-Results[[:space:]]*:/ IGNORE\n")
        site.postfix.postconf("-e", f"header_checks = regexp:{open_folder}/checks")
    daemon, spam = site.serve(*flags), SPAM.replace(b"a@example.net", b"billing@theirs.example")
    signature = dkim.sign(spam, b"theirs", b"theirs.example", (open_folder / "keys/theirs.private").read_bytes())
    found = []
    for raw in (signature + spam, FORGED + spam, FORGED + signature + spam + b"altered\r\n"):
        assert site.send(raw).startswith("250")
        found.append(daemon.wait_for("message", len(found) + 1))
    assert [event["action"] for event in found] == ["passed", "tagged", "tagged"] and site.doctor(*flags) == ""


def test_local_mail_is_left_out_of_it_and_never_bounced(site, hop):
    site = site("milter", "non_smtpd_milters = $smtpd_milters")
    assert site.postfix.postconf("-hx", "non_smtpd_milters") == ""
    site.postfix.postconf("-e", "non_smtpd_milters = $smtpd_milters")
    daemon = site.serve("--reject", "--reject-threshold=0.95")
    subprocess.run(["sendmail", "-C", site.postfix.folder, "b@example.org"], input=SPAM, check=True)
    assert daemon.wait_for("message")["rule"] == "never_reject:queued" and eventually(lambda: hop.deliveries)


def test_an_entrys_own_milters_keep_their_options(site):
    own = "{front} inet n - n - - smtpd -o {{ smtpd_milters = {{ inet:127.0.0.1:9, default_action = accept }} }}"
    site = site("milter", master=own)
    daemon = site.serve()
    assert site.send(HAM).startswith("250") and daemon.wait_for("message")


def test_doctor_names_what_would_harm_a_milter(site):
    site = site("milter", "milter_mail_macros = i\nmessage_size_limit = 90000000")
    assert "who logged in" in site.doctor() and "larger messages" in site.doctor()
    site.change("front/smtpd_proxy_filter=127.0.0.1:9")
    assert "see no message" in site.doctor()


def test_miltertest(serve, needs, tmp_path):
    needs("miltertest")
    port = serve("--milter=127.0.0.1:0", "--subject-tag=[SPAM]").milter.rpartition(":")[2]
    (tmp_path / "script").write_text(SCRIPT)
    body = SPAM.partition(b"\r\n\r\n")[2].decode()
    argv = ["miltertest", "-s", tmp_path / "script", "-D", f"where=inet:{port}@127.0.0.1", "-D", f"body={body}"]
    subprocess.run(argv, check=True)
