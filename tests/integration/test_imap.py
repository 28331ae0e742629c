"""`train --mailboxes` over IMAP, with real Dovecot on mdbox."""

import imaplib
import os
import re
import shlex
import time

import pytest
import trustme

from tests.support.daemon import free_port, shipped, spamd
from tests.support.dovecot import USER
from tests.support.mail import message
from tests.support.maildirs import labels_of, lessons_in

FOLDERS = """
namespace inbox {
  inbox = yes
  mailbox Unwanted {
    special_use = \\Junk
  }
  mailbox Gone {
    special_use = \\Trash
    %s
  }
}
service imap-login {
  inet_listener imaps {
    port = %d
    ssl = yes
  }
}
"""
OWN = {
    "2.3": "mail_location = mdbox:~/mdbox\nssl = yes\nssl_cert = <{0}/cert\nssl_key = <{0}/cert\n"
    "passdb {{\n  driver = passwd-file\n  master = yes\n  args = {0}/masters\n}}",
    "2.4": "mail_driver = mdbox\nssl = yes\nssl_server_cert_file = {0}/cert\nssl_server_key_file = {0}/cert\n"
    "passdb masters {{\n  driver = passwd-file\n  master = yes\n  passwd_file_path = {0}/masters\n}}",
}
CASES = {
    ("INBOX", "\\Seen", 5): "ham",
    ("INBOX", "\\Answered", 5): "ham",
    ("Caf&AOk- 100%", "\\Flagged", 5): "ham",
    ("Unwanted", "", 5): "spam",
    ("Spam", "\\Seen", 5): "spam",
    **dict.fromkeys([("INBOX", "", 5), ("INBOX", "\\Seen \\Deleted", 5), ("INBOX", "\\Seen $Junk", 5)]),
    **dict.fromkeys([("Gone", "\\Seen", 5), ("Unwanted", "", 2.9), ("INBOX", "\\Seen", 91)]),
}
PASSWORD = 'sésame "open"'


@pytest.fixture
def server(dovecot):
    folder, authority = dovecot.folder, trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "cert")
    (folder / "masters").write_text(f"admin:{{PLAIN}}{PASSWORD}\n")
    dovecot.tls_port = free_port()
    dovecot.configure(FOLDERS % ("", dovecot.tls_port) + OWN[dovecot.version].format(folder))
    dovecot.add_user("bob@example.org")
    dovecot.start()
    for user, cases in ((USER, CASES), ("bob@example.org", [("Unwanted", "", 5)])):
        with dovecot.imap(user) as imap:
            for number, (name, flags, days) in enumerate(cases):
                imap.create(f'"{name}"')
                date = imaplib.Time2Internaldate(time.time() - days * 86400)
                assert imap.append(f'"{name}"', flags or None, date, message(id=number))[0] == "OK"
    return dovecot


def assert_learned(state):
    for number, (case, label) in enumerate(CASES.items()):
        expected = ({"user": label} if label else {}) | ({} if number else {"bob": "spam"})
        assert labels_of(state, message(id=number)) == expected, case


def test_the_timers_command_reads_everyone_through_doveadm_and_changes_nothing(server, tmp_path):
    (tmp_path / "doveadm").write_text(
        f'#!/bin/sh\nPATH={os.environ["PATH"]} exec {shlex.join(server.prefix)} doveadm "$@"'
    )
    (tmp_path / "doveadm").chmod(0o755)
    unit = shipped("systemd/spamd-relay-mailboxes.service", {"/var/lib/spamd-relay": (state := tmp_path / "state")})
    where = re.search(r"MAILBOXES=(\S+)", unit)[1] + f"{server.folder}/dovecot.conf"
    command = re.search(r"ExecStart=\S+ (.*) \$OPTIONS", unit)[1].replace("${MAILBOXES}", where).split()
    path = f"{tmp_path}:{os.environ['PATH']}"

    def flags():
        return server.doveadm("fetch", "-u", USER, "mailbox uid flags modseq", "all")

    with open(server.folder / "users", "a") as users:
        users.write("nobody:{PLAIN}word:65534:65534::/nonexistent\n")
    server.add_user("locked@example.org")
    os.chown(server.home / "locked@example.org", 0, 0)
    (server.home / "locked@example.org").chmod(0)
    expiry = "autoexpunge" if server.version == "2.3" else "mailbox_autoexpunge"
    server.configure(FOLDERS % (f"{expiry} = 1 secs", server.tls_port) + OWN[server.version].format(server.folder))
    time.sleep(2)
    before = flags()
    said = spamd(*command, status=1, PATH=path).stderr.splitlines()
    assert len(said) == 2, said
    assert "doveadm:locked@example.org: " in said[0]
    assert flags() == before and b"\\Recent" in before
    assert_learned(state)
    assert spamd(*command, "--user", USER, PATH=path).stdout.startswith("1 left out, in 1 mailbox")

    server.doveadm("move", "-u", USER, "INBOX", "mailbox", "Unwanted", "uid", "1")
    assert spamd(*command, "--user", USER, PATH=path).stdout.startswith("1 relabelled")
    assert labels_of(state, message(id=3)) == {"user": "ham"}

    spamd("rollback", "--since=1h", "--state", state)
    server.doveadm("move", "-u", USER, "Café 100%", "mailbox", "INBOX", "all")
    spamd(*command, "--user", USER, PATH=path)
    assert not lessons_in(state)


def test_a_server_is_verified_and_no_password_shows(server, tmp_path):
    (tmp_path / "users").write_text(f"\ufeff# staff\r\n{USER}\r\n\r\nBob@example.org\r\n")
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    trust = ["--imap-ca", server.folder / "ca"]

    def train(url, *flags, state="state", **options):
        done = spamd(
            "train", "--state", tmp_path / state, "--mailboxes", url, "--users", tmp_path / "users", *flags, **options
        )
        assert "sésame" not in done.stdout + done.stderr
        return done.stderr

    secret = ["--password-file", tmp_path / "password"]
    urls = [f"imaps://admin@localhost:{server.tls_port}", f"imap://admin@localhost:{server.port}"]
    for url in urls:
        assert "certificate verify failed" in train(url, *secret, status=1)
    assert "mismatch" in train(urls[0].replace("localhost", "127.0.0.1"), *secret, *trust, status=1)
    assert not lessons_in(tmp_path / "state")
    for number, url in enumerate(urls):
        train(url, *secret, *trust, state=str(number))
        assert_learned(tmp_path / str(number))
        assert not any("sésame".encode() in path.read_bytes() for path in (tmp_path / str(number)).glob("*.*"))
    assert "Authentication failed" in train(urls[0], *trust, status=1, SPAMD_IMAP_PASSWORD="sésame")


def test_one_user_on_loopback(server, tmp_path):
    url = f"imap://{USER}@127.0.0.1:{server.port}"
    assert spamd("train", "--state", tmp_path, "--mailboxes", url, SPAMD_IMAP_PASSWORD="word").stdout.startswith(
        "5 learned"
    )
