"""The manual's first steps, on real Postfix and Dovecot, with a Maildir as untidy as real ones."""

import base64
import contextlib
import re
import shlex
import sqlite3
import subprocess

from tests.support.daemon import ROOT, Wire, eventually, free_port, spamd
from tests.support.dovecot import USER
from tests.support.learning import identity
from tests.support.mail import multipart, synthetic
from tests.support.postfix import Postfix

HAM, SPAM = ([synthetic(label, n) for n in range(100)] for label in ("ham", "spam"))
COMPRESSING = {
    "2.3": "mail_plugins = zlib\nplugin {\n  zlib_save = zstd\n}",
    "2.4": "mail_plugins = mail_compress\nmail_compress_write_method = zstd",
}


def in_base64(raw):
    header, _, body = raw.partition(b"\r\n\r\n")
    return header + b"\r\nContent-Transfer-Encoding: base64\r\n\r\n" + base64.encodebytes(body).replace(b"\n", b"\r\n")


def lessons(state):
    with contextlib.closing(sqlite3.connect(state / "ledger.sqlite")) as ledger:
        return dict(ledger.execute("SELECT identity, label FROM lessons WHERE label IS NOT NULL"))


def test_the_readmes_steps_teach_what_the_user_meant(dovecot, serve, open_folder, closing, needs, tmp_path):
    needs("postfix", "spamassassin")
    dovecot.configure("namespace inbox {\n  inbox = yes\n}\n" + COMPRESSING[dovecot.version])
    dovecot.start()
    command = ["spamassassin", "-L", "-x", "--cf=required_score -99", "--cf=use_bayes 0"]
    wrapped = subprocess.run(
        command, input=SPAM[60], capture_output=True, env={"HOME": tmp_path, "PATH": "/usr/bin"}
    ).stdout
    assert b"x-spam-type=original" in wrapped
    report = multipart(b"Content-Type: message/rfc822\r\n\r\n" + SPAM[0], headers=b"Subject: Fwd: spam\r\n")
    folders = {
        "INBOX": HAM[:60],
        "Projects": [*HAM[60:70], in_base64(HAM[0])],
        "Junk": [*SPAM[:60], wrapped, SPAM[1].replace(b"Subject:", b"Subject: *****SPAM(9.1)*****")],
        "Junk.2026": SPAM[61:63],
        "Gel&APY-schte Elemente": [SPAM[63], HAM[70]],
        "Sent": [report],
        "Drafts": HAM[71:72],
        "Horrors": SPAM[64:74],
    }
    with dovecot.imap() as imap:
        for name, messages in folders.items():
            imap.create(f'"{name}"')
            for raw in messages:
                assert imap.append(f'"{name}"', None, None, raw)[0] == "OK"
        for name, raw in (("INBOX", SPAM[74]), ("Junk", HAM[72])):
            imap.append(name, r"(\Deleted)", None, raw)
    dovecot.close()
    (dovecot.home / "Maildir/todo.txt").write_text("Empty the bin.")

    step = re.search(r"^\$ spamd (train [^#\n]*)", (ROOT / "docs/training.md").read_text(), re.M)[1]
    spamd(*shlex.split(step.replace("Maildir", f"{dovecot.home}/Maildir")), "--state", state := tmp_path / "first")
    meant = dict.fromkeys(map(identity, HAM[:70]), 0) | dict.fromkeys(map(identity, SPAM[:61]), 1)
    assert lessons(state) == meant
    step = re.search(r"^spamd (train [^#]*)", (ROOT / "README.md").read_text(), re.M)[1]
    spamd(*shlex.split(step.replace("~", str(dovecot.home))), "--settle=0", "--state", tmp_path / "settled")
    assert lessons(tmp_path / "settled") == dict.fromkeys(map(identity, SPAM[:61]), 1), "nothing else has been read"

    dovecot.connect()
    dovecot.start()
    public, ours, back = free_port(), free_port(), free_port()
    main = f"virtual_mailbox_domains = example.org\nvirtual_transport = {dovecot.lmtp}"
    postfix = closing(
        Postfix(open_folder / "postfix", back, 9, f"127.0.0.1:{public} inet n - n - - smtpd", main, start=False)
    )
    assert postfix.connect("--ports", ours, back, "after-queue", f"127.0.0.1:{public}/inet").returncode == 0
    postfix.start()
    flags = [f"--listen=127.0.0.1:{ours}", "--feedback-folder", dovecot.feedback]
    daemon = serve(*flags, state=state, next_hop=f"127.0.0.1:{back}")
    checked = spamd("doctor", *flags, "--state", state, f"--next-hop=127.0.0.1:{back}", MAIL_CONFIG=str(postfix.folder))
    assert "spamd stands after the queue" in checked.stdout
    with Wire(public, source="127.0.0.9") as client:
        for raw in (SPAM[90], SPAM[91], HAM[90]):
            assert client.send(raw, USER.encode()).startswith("250")
    eventually(lambda: postfix.log.count("Saved") == 3)
    with dovecot.imap() as imap:
        for raw, source, target in (
            (SPAM[90], "Junk", "Horrors"),
            (SPAM[91], "Junk", "INBOX"),
            (HAM[90], "INBOX", "Junk"),
        ):
            imap.select(source)
            (number,) = imap.search(None, "HEADER", "Message-ID", re.search(rb"<m\d+", raw)[0].decode())[1][0].split()
            imap.xatom("MOVE", number.decode(), target)
    daemon.wait_for("learned", 2)
    daemon.wait_for("reviewed")
    assert lessons(state) == meant | {identity(SPAM[91]): 0, identity(HAM[90]): 1}
