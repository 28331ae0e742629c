"""Real Postfix and OpenDKIM, joined to spamd by deploy/postfix/connect."""

import contextlib
import signal
import time

import dkim
import pytest

from tests.support.daemon import Wire, eventually, spamd
from tests.support.mail import message, synthetic
from tests.support.postfix import Postfix
from tests.support.site import CLIENT

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)
PLACEMENTS = ("after-queue", "before-queue", "behind")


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
    site = site("before-queue")
    site.postfix.start()
    assert site.send(HAM).startswith("451")
    assert_mail_flows(site.postfix, site.port, daemon := site.serve("--reject", "--reject-threshold=0.95"), hop)
    reply = site.send(SPAM)
    assert site.send(HAM, b"a@elsewhere.example")[:3] in ("454", "554")
    assert reply.startswith("550 5.7.1") and daemon.wait_for("message", action="rejected")["id"] in reply
    assert len(hop.deliveries) == 2 and site.doctor("--reject") == ""


def test_after_the_queue(site, hop):
    site = site("after-queue")
    with site.serve() as daemon:
        assert_mail_flows(site.postfix, site.port, daemon, hop)
    assert site.send(SPAM).startswith("250")
    eventually(lambda: "status=deferred" in site.postfix.log)
    daemon = site.serve("--reject", "--reject-threshold=0.95")
    site.postfix.flush()
    eventually(lambda: len(hop.deliveries) == 3)
    assert daemon.wait_for("message", action="tagged")["rule"] == "never_reject:queued"
    assert "status=bounced" not in site.postfix.log and "`reject` is on" in site.doctor("--reject")


def test_in_front_of_postfix(site, hop):
    site = site("behind")
    assert_mail_flows(site.postfix, site.port, daemon := site.serve(), hop)
    assert "Relay access denied" in site.send(HAM, b"a@elsewhere.example")
    assert daemon.wait_for("message", 3)["next_hop_reply"] and site.doctor() == ""


def from_domain(name, raw=HAM):
    return raw.replace(b"From: a@example.net", b"From: ceo@%b.example" % name)


@pytest.mark.parametrize("placement", [*PLACEMENTS, "milter"])
def test_opendkim_signs_our_mail_only_and_verifies_the_rest(site, hop, opendkim, open_folder, placement):
    site = site(placement, opendkim)
    site.serve()
    theirs = from_domain(b"theirs")
    theirs = (
        dkim.sign(theirs, b"theirs", b"theirs.example", (open_folder / "keys/theirs.private").read_bytes()) + theirs
    )
    sent = [(from_domain(b"ours"), CLIENT), (from_domain(b"ours"), "127.0.0.1"), (theirs, CLIENT)]
    for count, (raw, source) in enumerate(sent, 1):
        assert site.send(raw, source=source).startswith("250")
        eventually(lambda count=count: len(hop.deliveries) == count)
    forged, own, verified = (delivery.data for delivery in hop.deliveries)
    record = (open_folder / "keys/records").read_bytes().splitlines()[0].partition(b" ")[2]
    assert b"DKIM-Signature" not in forged and own.count(b"DKIM-Signature") == 1
    assert dkim.verify(own, dnsfunc=lambda *_, **__: record)
    assert verified.count(b"dkim=pass") == 1 and site.doctor() == ""


def test_nor_is_forged_mail_signed_when_released_or_when_postfix_is_not_trusted(site, hop, opendkim):
    site = site("before-queue", opendkim)
    daemon = site.serve("--reject", "--reject-threshold=0.95", "--domains=example.org")
    assert site.send(from_domain(b"ours")).startswith("250") and "does not trust" in site.doctor("--domains=a.test")
    daemon.stop()
    daemon = site.serve("--reject", "--reject-threshold=0.95")
    assert site.send(from_domain(b"ours", SPAM)).startswith("550")
    flags = ["--state", daemon.state, "--next-hop", daemon.wait_for("ready")["next_hop"]]
    spamd("quarantine", "release", daemon.wait_for("message")["id"], *flags)
    eventually(lambda: len(hop.deliveries) == 2)
    assert not any(b"DKIM-Signature" in delivery.data for delivery in hop.deliveries)


ACCESS = "smtpd_sender_restrictions = check_sender_access texthash:{}"


def access_table(folder):
    (folder / "access").write_text("drop@a.test DISCARD\nhold@a.test HOLD\nmove@a.test REDIRECT other@example.org\n")
    return ACCESS.format(folder / "access")


@pytest.mark.parametrize("placement", ["after-queue", "behind", "milter"])
def test_access_tables_keep_working(site, hop, open_folder, placement):
    site = site(placement, access_table(open_folder))
    site.serve()
    for name in (b"drop", b"hold", b"move"):
        assert site.send(HAM, sender=name + b"@a.test").startswith("250")
    eventually(lambda: hop.deliveries and list((site.postfix.folder / "queue/hold").iterdir()))
    time.sleep(0.3)
    assert [each.recipients[0].split()[1] for each in hop.deliveries] == [b"TO:<other@example.org>"]
    assert site.doctor() == ""


def test_doctor_fails_on_access_actions_before_the_queue(site, open_folder):
    site = site("before-queue", access_table(open_folder))
    assert "DISCARD, HOLD, REDIRECT in texthash:" in site.doctor()
    (open_folder / "access").write_text("# a.test HOLD\nb.test REJECT please hold on\n")
    assert site.doctor() == ""
    site.change("front/smtpd_client_restrictions=check_client_access,inline:{127.0.0.5=OK,127.0.0.6=HOLD}")
    assert "HOLD in inline:" in site.doctor()


FOR_THE_INTERNET = """
smtp_bind_address = 127.0.0.7
smtp_tls_wrappermode = yes
smtp_tls_security_level = encrypt
smtp_tls_policy_maps = static:secure
smtp_sasl_auth_enable = yes
smtp_sasl_password_maps = static:user:word
smtp_header_checks = static:IGNORE
smtp_never_send_ehlo = yes
smtpd_upstream_proxy_protocol = haproxy
message_size_limit = 200000
"""


def test_settings_meant_for_the_internet_and_mail_just_under_the_limit(site, hop):
    site = site("after-queue", FOR_THE_INTERNET)
    site.change("front/smtpd_upstream_proxy_protocol=", "relay/unix/smtp_tls_wrappermode=no")
    site.change(*(f"relay/unix/smtp_{each}" for each in ("tls_security_level=none", "tls_policy_maps=")))
    site.change("relay/unix/smtp_header_checks=")
    flags = ["--trusted-networks=127.0.0.1", "--max-size=100k"]
    site.serve(*flags)
    for size in range(200_000, 190_000, -100):
        if site.send(raw := message((("x" * 98 + "\n") * 2000)[: size * 99 // 100])).startswith("250"):
            break
    assert 198_000 < size < 200_000
    eventually(lambda: hop.deliveries)
    assert hop.deliveries[0].data.endswith(raw) and b"X-Spam-Verdict" in hop.deliveries[0].data
    assert site.doctor(*flags) == ""


@pytest.mark.parametrize(
    ("placement", "main", "changes", "complaint"),
    [
        ("after-queue", "", ["spamd/unix/smtp_bind_address=192.0.2.1"], "connects from 192.0.2.1"),
        ("after-queue", "inet_interfaces = 192.0.2.1", ["spamd/unix/smtp_bind_address="], "connects from 192.0.2.1"),
        ("after-queue", "", ["spamd/unix/smtp_tls_wrappermode=yes"], "insists on TLS"),
        ("after-queue", "", ["back/cleanup_service_name=cleanup"], "just under message_size_limit"),
        ("after-queue", "message_size_limit = 0", ["spamd/unix/smtp_discard_ehlo_keywords="], "larger messages"),
        ("after-queue", "smtpd_milters = unix:m", ["back/receive_override_options="], "sign forged mail"),
        ("before-queue", "smtpd_milters = unix:m", ["back/smtpd_authorized_xclient_hosts="], "sign forged mail"),
        ("before-queue", "smtpd_milters = unix:m", ["back/receive_override_options=no_milters"], "nor verified"),
        ("before-queue", "", ["front/smtpd_proxy_timeout=100s"], "arrive twice"),
        ("before-queue", "smtpd_milters = unix:m", ["back/milter_macro_daemon_name=ORIGINATING"], "another daemon"),
        (
            "after-queue",
            "",
            ["front/smtpd_milters=unix:m", "front/masquerade_domains=a.test"],
            "after milters have signed",
        ),
        ("after-queue", "", ["front/smtpd_helo_restrictions=check_helo_access,static:FILTER"], "aliases are expanded"),
        ("after-queue", "", ["front/content_filter=spamd:[127.0.0.1]:9"], "to spamd at 127.0.0.1:9"),
        ("behind", "", ["back/smtpd_authorized_xclient_hosts="], "every client for this machine"),
    ],
)
def test_doctor_fails_on_what_harms_mail(site, placement, main, changes, complaint):
    site = site(placement, main)
    site.change(*changes)
    assert complaint in site.doctor()


POSTSCREEN = """{front} inet n - y - 1 postscreen
  -o postscreen_greet_wait=1s -o postscreen_cache_map= -o postscreen_access_list=static:permit
smtpd pass - - y - - smtpd
  -o smtpd_banner=own
"""


@pytest.mark.parametrize("placement", PLACEMENTS[:2])
def test_postscreen_the_chroot_and_another_filter_stay(site, hop, closing, placement):
    other = closing(type(hop)())
    site = site(placement, f"content_filter = relay:[127.0.0.1]:{other.port}", POSTSCREEN)
    assert "already" in site.postfix.connect("--ports", 1, 2, "after-queue", f"{site.front}/inet").stderr
    site.serve()
    with Wire(site.port, source=CLIENT) as client:
        assert client.greeting == "220 own" and client.send(HAM).startswith("250")
    assert b"X-Spam-Verdict: ham" in eventually(lambda: other.deliveries)[0].data
    assert "postscreen" in site.postfix.log and site.postfix.postconf("-Fh", "smtpd/pass/chroot") == "y"
    assert site.doctor() == ""


def test_postfix_judges_the_clients_name_as_it_would_alone(site, open_folder, needs):
    needs("unshare")
    (open_folder / "hosts").write_text("127.0.0.9 good.test\n127.0.0.8 invalid-.test\n")
    (open_folder / "nsswitch.conf").write_text("passwd: files\nhosts: files\n")
    script = " && ".join(f"mount --bind {open_folder}/{name} /etc/{name}" for name in ("hosts", "nsswitch.conf"))
    rules = "reject_unknown_reverse_client_hostname, reject_unknown_client_hostname"
    site = site("behind", f"smtpd_client_restrictions = {rules}\nunknown_client_reject_code = 550")
    with site.serve(prefix=["unshare", "-m", "sh", "-c", f'{script} && exec "$@"', "sh"]):
        assert site.send(HAM).startswith("250")
        assert site.send(HAM, source="127.0.0.8").startswith("550 5.7.1 Client host rejected: cannot find your reverse")
    eventually(lambda: "client=good.test[127.0.0.9]" in site.postfix.log)
    site.serve()
    assert site.send(HAM, source="127.0.0.8").startswith("450")


def test_postfix_judges_the_clients_greeting_as_it_would_alone(site, hop):
    site = site("behind", "smtpd_helo_restrictions = reject_invalid_helo_hostname\nsmtpd_delay_reject = no")
    site.serve()
    with Wire(site.port, source=CLIENT, hello=b"EHLO bad!name$") as client:
        assert "Helo command rejected" in client.send(HAM)


def test_postfix_counts_a_clients_errors_over_its_whole_session(site):
    site = site("behind", "smtpd_hard_error_limit = 4\nsmtpd_error_sleep_time = 0")
    site.serve()
    codes = []
    with Wire(site.port, source=CLIENT) as client, contextlib.suppress(OSError):
        for _ in range(8):
            codes.append(client.begin(b"a@elsewhere.example")[:3])
            codes += [reply[:3] for reply in [client.ask(b"RSET")] if not reply.startswith("250")]
    assert codes[4] == "421" and set(codes[5:]) <= {""}


def test_a_filter_action_keeps_its_aliases(site, hop, open_folder):
    (open_folder / "access").write_text(f"from@client.test FILTER relay:[127.0.0.1]:{hop.port}\n")
    aliases = "virtual_alias_maps = inline:{to@example.org=real@example.org}\nalways_bcc = copy@example.org"
    site = site("after-queue", f"{ACCESS.format(open_folder / 'access')}\n{aliases}")
    site.serve()
    for count, sender in enumerate((b"from@client.test", b"other@client.test"), 1):
        site.send(HAM, sender=sender)
        recipients = eventually(lambda count=count: hop.deliveries[count - 1 :])[0].recipients
        assert sorted(line.split()[1] for line in recipients) == [b"TO:<copy@example.org>", b"TO:<real@example.org>"]
    assert site.doctor() == ""


def test_our_own_mail_is_signed_after_its_sender_is_rewritten(site, hop, opendkim, open_folder):
    site = site("after-queue", f"{opendkim}\nmasquerade_domains = ours.example")
    site.serve()
    site.send(from_domain(b"web.ours"), source="127.0.0.1")
    record = (open_folder / "keys/records").read_bytes().splitlines()[0].partition(b" ")[2]
    assert dkim.verify(eventually(lambda: hop.deliveries)[0].data, dnsfunc=lambda *_, **__: record)
    assert site.doctor() == ""


@pytest.mark.parametrize(
    ("master", "complaint"),
    [
        ("smtp inet n - n - - smtpd\n127.0.0.1:10025 inet n - n - - smtpd", "choose others"),
        (
            "192.0.2.1:smtp inet n - n - - smtpd\n192.0.2.2:25 inet n - n - - smtpd -o content_filter=a:b",
            "cannot share",
        ),
        ("192.0.2.1:smtp inet n - n - - smtpd\n127.0.0.1:smtp inet n - n - - smtpd -o content_filter=a:b", ""),
    ],
)
def test_connect_changes_nothing_that_it_would_break(open_folder, needs, master, complaint):
    needs("postconf")
    postfix = Postfix(open_folder, 0, 9, master, start=False)
    before, done = postfix.postconf("-M"), postfix.connect("after-queue")
    assert complaint in done.stderr and (done.returncode == 2) == bool(complaint) == (postfix.postconf("-M") == before)
    assert complaint or postfix.postconf("-Ph", "127.0.0.1:smtp/inet/content_filter") == "a:b"


def test_a_reload_reaches_spamds_next_hop_under_steady_traffic(site, hop):
    site = site("after-queue")
    site.serve()
    site.send(HAM)
    eventually(lambda: hop.deliveries)
    site.change("back/syslog_name=reloaded")
    site.postfix.process.send_signal(signal.SIGHUP)
    eventually(lambda: site.send(HAM) and "reloaded/smtpd" in site.postfix.log, pause=0.5)
