"""Real Dovecot, 2.3 and 2.4, with the files in deploy/dovecot."""

import os
import re
import subprocess
import time

import pytest

from tests.support.daemon import Wire, checked, eventually, free_port, shipped, spamd, status_of
from tests.support.dovecot import USER
from tests.support.learning import identity
from tests.support.mail import message, multipart, synthetic
from tests.support.mailboxes import written
from tests.support.postfix import Postfix

NAMESPACE = """
namespace private {
  inbox = yes
  separator = .
  prefix = %s
  mailbox Unwanted {
    auto = create
    special_use = \\Junk
  }
  mailbox Kept {
    auto = create
    special_use = \\Archive
  }
}
"""
# A site that already filters at delivery, reports moves to a program of its own, and shares mail through a group.
BUSY = {
    "2.3": """
mail_access_groups = news
mail_plugins = quota
protocol imap {
  mail_plugins = $mail_plugins imap_sieve imap_quota
}
plugin {
  sieve = file:~/sieve;active=~/.dovecot.sieve
  sieve_before = FOLDER/site.sieve
  sieve_plugins = sieve_extprograms sieve_imapsieve
  sieve_global_extensions = +vnd.dovecot.execute
  sieve_pipe_bin_dir = FOLDER/bin
  sieve_execute_bin_dir = FOLDER/bin
  imapsieve_mailbox1_name = Junk
  imapsieve_mailbox1_before = file:FOLDER/site.sieve
}
""",
    "2.4": """
mail_access_groups = news
protocol imap {
  mail_plugins = imap_sieve imap_quota quota
}
sieve_plugins = sieve_extprograms sieve_imapsieve
sieve_global_extensions = vnd.dovecot.execute
sieve_pipe_bin_dir = FOLDER/bin
sieve_execute_bin_dir = FOLDER/bin
sieve_script site {
  type = before
  cause = delivery copy
  path = FOLDER/site.sieve
}
""",
}


def move(imap, subject, source, target):
    assert imap.select(f'"{source}"')[0] == "OK"
    (number,) = imap.search(None, "SUBJECT", f'"{subject}"')[1][0].split()
    assert imap.xatom("MOVE", number.decode(), f'"{target}"')[0] == "OK"


def dropped(dovecot):
    """The label and subject of each copy that the scripts have saved."""
    copies = dovecot.feedback.glob(f"users/{USER}/*/*")
    return sorted((path.parent.name, re.search(r"Subject: (.*)", path.read_text())[1]) for path in copies)


def deliver(dovecot, raw):
    with Wire(dovecot.folder / "run/lmtp", hello=b"LHLO client.test") as client:
        assert client.send(raw, USER.encode()).startswith("250")


def test_junk_is_filed_and_moves_teach_though_dovecot_starts_late(serve, dovecot, open_folder, closing, needs):
    needs("postfix")
    dovecot.configure()
    dovecot.connect()
    flags = ["--listen=lmtp:127.0.0.1:0", "--feedback-folder", dovecot.feedback]
    daemon, port = serve(*flags, next_hop=dovecot.lmtp), free_port()
    main = f"virtual_mailbox_domains = example.org\nvirtual_transport = lmtp:inet:127.0.0.1:{daemon.port}"
    postfix = closing(
        Postfix(open_folder / "postfix", port, free_port(), f"127.0.0.1:{port} inet n - n - - smtpd", main)
    )
    with Wire(daemon.port, hello=b"LHLO early.test") as early:
        assert "DSN" in early.offers
    dovecot.start()
    forward = multipart(b"\r\n" + synthetic("ham", 900), b"Content-Type: message/rfc822\r\n\r\n" + synthetic("ham", 0))
    with Wire(port, source="127.0.0.9") as client:
        for raw in (forward, synthetic("spam", 900)):
            assert client.send(raw, USER.encode(), b"unknown@example.org").startswith("250")
    eventually(lambda: postfix.flush() or postfix.log.count("status=sent") == 2, pause=0.3)
    eventually(lambda: postfix.log.count("User doesn't exist") == 2)
    assert " 555 " not in postfix.log and daemon.wait_for("message")["reply"].startswith("451 4.5.4")

    with dovecot.imap() as imap:
        move(imap, "offer", "Junk", "INBOX")
        assert daemon.wait_for("learned")["label"] == "ham"
        move(imap, "parts", "INBOX", "Junk")
        learned = daemon.wait_for("learned", 2)
    time.sleep(0.5)
    assert (learned["label"], learned["change"]) == ("spam", "learned") and learned["user"] == USER
    assert learned["probability_after"] > 0.9
    assert status_of(daemon.state)["lessons"] == {"spam": 201, "ham": 201}


@pytest.mark.parametrize("prefix", ["", "INBOX.", "Mail."])
def test_only_a_move_to_a_folder_for_keeping_teaches_ham(dovecot, prefix):
    dovecot.configure(
        NAMESPACE % prefix
        + "namespace root {\n  separator = .\n  prefix =\n  hidden = yes\n  list = no\n}" * (prefix == "Mail.")
    )
    dovecot.connect()
    dovecot.start()
    bins = ["Trash", "Papierkorb", "Deleted Items", "Old", "Archive.Bin", "Corbeille"]
    keeping = ["Kept", "Archives.2026", "archive.2026.01"]
    for name in (*bins, *keeping, "spam", "INBOX"):
        deliver(dovecot, message(subject=f"to {name};", headers="X-Spam-Flag: YES\n"))
    deliver(dovecot, message(subject="missed"))
    assert dropped(dovecot) == []
    with dovecot.imap() as imap:
        for name in (*bins, *keeping, "spam"):
            imap.create(f'"{prefix}{name}"')
            move(imap, f"to {name};", f"{prefix}Unwanted", prefix + name)
        move(imap, "to INBOX;", f"{prefix}Unwanted", "INBOX")
        move(imap, "to Trash;", f"{prefix}Trash", "INBOX")
        move(imap, "missed", "INBOX", f"{prefix}Unwanted")
        for name in (f"{prefix}Unwanted", "INBOX"):
            assert imap.append(name, None, None, message(subject="appended"))[0] == "OK"
    assert dropped(dovecot) == [
        *(("ham", f"to {name};") for name in ("Archives.2026", "INBOX", "Kept", "archive.2026.01")),
        *(("spam", subject) for subject in ("appended", "missed", "to spam;")),
    ]


def test_the_sites_own_settings_stay(dovecot):
    folder = dovecot.folder
    (folder / "bin").mkdir()
    (folder / "bin/note").write_text(f"#!/bin/sh\nid -G >> {dovecot.home}/notes\n")
    (folder / "bin/note").chmod(0o755)
    (dovecot.home / "notes").touch()
    (dovecot.home / "notes").chmod(0o666)
    (folder / "site.sieve").write_text('require "vnd.dovecot.execute";\nexecute "note";\n')
    (dovecot.home / ".dovecot.sieve").write_text('require ["fileinto", "mailbox"];\nfileinto :create "Own";\n')
    dovecot.configure("namespace inbox {\n  inbox = yes\n}" + BUSY[dovecot.version].replace("FOLDER", str(folder)))
    for _ in range(2):
        dovecot.connect()
    dovecot.start()
    deliver(dovecot, message(subject="missed"))
    deliver(dovecot, message(subject="caught", headers="X-Spam-Flag: YES\n"))
    with dovecot.imap() as imap:
        assert b"QUOTA" in imap.capability()[1][0]
        move(imap, "missed", "Own", "Junk")
        assert imap.select("Junk") == ("OK", [b"2"])
    notes = (dovecot.home / "notes").read_text().splitlines()
    assert len(notes) == 3 and "9" in notes[-1].split(), notes  # the group news
    assert dropped(dovecot) == [("spam", "missed")]


def test_saved_copies_expire_though_they_are_read(open_folder, needs):
    needs("systemd-tmpfiles", "faketime", root=True)
    rules = shipped("systemd/tmpfiles.conf", {"/var": open_folder, " spamd-relay": " root", ":spamd-relay": ":root"})
    (open_folder / "rules.conf").write_text(rules)

    def tmpfiles(action, days):
        command = ["faketime", "-f", f"+{days}d", "systemd-tmpfiles", action, open_folder / "rules.conf"]
        subprocess.run(command, check=True, env=os.environ | {"NO_FAKE_STAT": "1"})

    tmpfiles("--create", 0)
    (copy := open_folder / "spool/spamd-relay/spam/copy").write_bytes(message())
    os.utime(copy, (time.time() + 30 * 86400, 0))
    tmpfiles("--clean", 29)
    assert copy.exists()
    tmpfiles("--clean", 31)
    assert not copy.exists()


def test_one_users_saved_copies_are_closed_to_another_and_open_to_the_daemon(open_folder, needs):
    needs("systemd-tmpfiles", root=True)
    names = {"/var": open_folder, "spamd-relay spamd-relay": "daemon mail", ":spamd-relay": ":daemon"}
    (open_folder / "rules.conf").write_text(shipped("systemd/tmpfiles.conf", names))
    subprocess.run(["systemd-tmpfiles", "--create", open_folder / "rules.conf"], check=True)

    def run_as(user, script):
        return subprocess.run(
            ["sh", "-c", script, "-", "ham", USER], input=message(), capture_output=True, user=user, group="mail"
        )

    assert run_as(7001, shipped("dovecot/drop-feedback", {"/var": open_folder})).returncode == 0
    read = f"cat {open_folder}/spool/spamd-relay/users/{USER}/ham/*"
    assert run_as("daemon", read).stdout.endswith(message()) and not run_as(7002, read).stdout


SAVING = {
    "2.3": "mail_plugins = zlib\nplugin {{\n  zlib_save = {0}\n  zlib_save_level = 1\n}}",
    "2.4": "mail_plugins = mail_compress\nmail_compress_write_method = {0}\ncompress_bz2_block_size_100k = 1",
}


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_compressed_maildirs_are_read(dovecot, method, tmp_path):
    dovecot.configure(SAVING[dovecot.version].format(method))
    dovecot.start()
    mail = [message(), message(" ".join(f"word{n}" for n in range(30_000)), id="long")]
    for raw in mail:
        dovecot.doveadm("save", "-u", USER, input=raw)
    assert not any(path.read_bytes().startswith(b"From") for path in dovecot.home.glob("Maildir/*/*"))
    assert {line["identity"] for line in checked(tmp_path, dovecot.home / "Maildir")} == set(map(identity, mail))


@pytest.mark.parametrize("store", ["mdbox", "sdbox"])
def test_its_own_stores_are_refused_with_a_way_round_that_works(dovecot, store, tmp_path):
    dovecot.configure(f"mail_location = {store}:~/Maildir" if dovecot.version == "2.3" else f"mail_driver = {store}")
    dovecot.start()
    for n in range(3):
        dovecot.doveadm("save", "-u", USER, input=message(id=str(n)))
    dumps = {
        f"{form} {fields}": dovecot.doveadm("-f", form, "fetch", "-u", USER, fields, "all")
        for form in ("pager", "json", "flow", "tab")
        for fields in ("text", "mailbox uid text")
    }
    dump = written(tmp_path / "dumps", dumps)
    train = ["train", "--state", tmp_path / "state", "--ham"]
    for path in (dump, dovecot.home / "Maildir"):
        complaints = spamd(*train, path, status=1).stderr.splitlines()
        assert (len(complaints) == len(dumps) if path == dump else complaints) and all(
            "`doveadm backup -u USER mbox:FOLDER`" in line for line in complaints
        )
    dovecot.doveadm("backup", "-u", USER, f"mbox:{dovecot.home}/copy")
    assert "has 0 spam and 3 ham" in spamd(*train, dovecot.home / "copy").stdout
