"""Postfix, then spamd, then real Dovecot, over LMTP and with the files in deploy/dovecot."""

import contextlib
import imaplib
import os
import shutil
import time

import pytest

from tests.support.daemon import ROOT, Wire, eventually, free_port, running, shipped, status_of
from tests.support.mail import multipart, synthetic
from tests.support.postfix import Postfix

GROUP = "mail"  # stands in for spamd-relay, which only an installation has
CONFIGURATION = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
}}
"""


@pytest.fixture
def dovecot(open_folder, needs):
    needs("dovecot", "postfix", root=True)
    folder, port = open_folder, free_port()
    places = {
        "/etc/dovecot/spamd": folder,
        "/var/spool/spamd-relay": folder / "feedback",
        "= spamd-relay": f"= {GROUP}",
    }
    for path in (ROOT / "deploy/dovecot").iterdir():
        (folder / path.name).write_text(shipped(f"dovecot/{path.name}", places))
        shutil.copymode(path, folder / path.name)
    for line in shipped("systemd/tmpfiles.conf", places).splitlines():
        if line.startswith(f"d {folder}"):
            _, path, mode, *_ = line.split()
            os.mkdir(path)
            shutil.chown(path, group=GROUP)
            os.chmod(path, int(mode, 8))
    (folder / "home").mkdir()
    os.chown(folder / "home", 65534, 65534)
    (folder / "users").write_text(f"user@example.org:{{PLAIN}}word:65534:65534::{folder}/home\n")
    (folder / "dovecot.conf").write_text(CONFIGURATION.format(folder=folder, port=port) + "!include 99-spamd.conf\n")
    with running(["dovecot", "-F", "-c", folder / "dovecot.conf"], port):
        yield port


def test_junk_is_filed_and_moves_teach(serve, dovecot, open_folder, closing):
    flags = ["--listen=lmtp:127.0.0.1:0", "--feedback-folder", open_folder / "feedback"]
    daemon, port = serve(*flags, next_hop=f"lmtp:unix:{open_folder}/run/lmtp"), free_port()
    main = f"virtual_mailbox_domains = example.org\nvirtual_transport = lmtp:inet:127.0.0.1:{daemon.port}"
    postfix = closing(
        Postfix(open_folder / "postfix", port, free_port(), f"127.0.0.1:{port} inet n - n - - smtpd", main)
    )
    forward = multipart(b"\r\n" + synthetic("ham", 900), b"Content-Type: message/rfc822\r\n\r\n" + synthetic("ham", 0))
    with Wire(port, source="127.0.0.9") as client:
        for raw in (forward, synthetic("spam", 900), synthetic("spam", 901)):
            assert client.send(raw, b"user@example.org", b"unknown@example.org").startswith("250")
    eventually(lambda: postfix.log.count("status=sent") == postfix.log.count("User doesn't exist") == 3)

    imap = imaplib.IMAP4("127.0.0.1", dovecot)
    with contextlib.suppress(imaplib.IMAP4.abort), imap:
        imap.login("user@example.org", "word")
        imap.create("Trash")

        def move(source, target, holding, which="ALL"):
            assert imap.select(source) == ("OK", [b"%d" % holding])
            assert imap.xatom("MOVE", imap.search(None, which)[1][0].split()[0].decode(), target)[0] == "OK"

        move("Junk", "Trash", holding=2)
        move("Junk", "INBOX", holding=1)
        assert daemon.wait_for("learned")["label"] == "ham"
        move("INBOX", "Junk", holding=2, which="SUBJECT parts")
        learned = daemon.wait_for("learned", 2)
    time.sleep(0.5)
    assert (learned["label"], learned["change"]) == ("spam", "learned") and learned["probability_after"] > 0.9
    assert status_of(daemon.state)["lessons"] == {"spam": 201, "ham": 201}
