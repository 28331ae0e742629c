"""`spamd train` on whole mailboxes, and `forget`."""

import contextlib
import re
import sqlite3
import subprocess

import pytest

from spamd.cli import main
from spamd.learning import traces
from tests.support.daemon import SPAMD, checked, environment, spamd, status_of
from tests.support.mail import mbox, message, multipart, synthetic
from tests.support.mailboxes import written, zipped


def folder(name, label, numbers):
    return {f"{name}/cur/{n}.host:2,S": synthetic(label, n) for n in numbers}


def rows(shown, top):
    """From a folder's name to its learned and left-out messages and the reason."""
    found = re.findall(rf"^{re.escape(str(top))}/?(.*?) +(?:spam|ham) +(\d+) +(\d+) *(.*)", shown, re.M)
    return {name: (int(learned), int(left_out), why) for name, learned, left_out, why in found}


def test_the_table_and_a_dry_run(tmp_path):
    report = multipart(b"Content-Type: message/rfc822\r\n\r\n" + synthetic("spam", 0), headers=b"Subject: Fwd: a\r\n")
    members = folder(".Junk", "spam", range(60)) | folder(".", "ham", range(60)) | folder(".Work", "ham", range(60, 90))
    members |= folder(".Rubbish bin", "spam", range(60, 80)) | folder(".INBOX.Offers", "spam", range(80, 83))
    members |= {".Sent/cur/1": report, "cur/report": report, "cur/copy": synthetic("spam", 1)}
    top, state = written(tmp_path / "Maildir", members), tmp_path / "state"
    flags = ["train", "--state", state, "--spam", top / ".Junk", "--ham", top]
    dry = spamd(*flags, "--dry-run").stdout
    assert status_of(state)["lessons"] == {"spam": 0, "ham": 0}
    assert dry.partition("\n")[2] == (shown := spamd(*flags).stdout) and "name it directly" in shown
    assert rows(shown, top) == {
        ".Junk": (60, 0, ""),
        "": (61, 1, "also among the spam"),
        ".Work": (30, 0, ""),
        ".Sent": (0, 1, "a Sent folder"),
        ".Rubbish bin": (0, 20, "held back: it looks like spam"),
        ".INBOX.Offers": (0, 3, "held back: it looks like spam"),
    }
    assert status_of(state)["lessons"] == {"spam": 60, "ham": 91}
    assert rows(spamd(*flags, top / ".Rubbish bin").stdout, top)[".Rubbish bin"] == (20, 0, "")


def test_holding_back_with_no_inbox_to_go_by_and_among_the_spam(tmp_path):
    members = folder("a/Adverts", "spam", range(60, 120)) | folder("a/2025", "ham", range(30))
    members |= folder("a/2026", "ham", range(30, 60)) | folder("s", "spam", range(60))
    top = written(tmp_path / "mail", members | folder("s/Rescued", "ham", range(60, 70)))
    shown = spamd("train", "--state", tmp_path / "state", "--spam", top / "s", "--ham", top / "a").stdout
    assert [name for name, (learned, _, _) in rows(shown, top).items() if not learned] == ["s/Rescued", "a/Adverts"]


def test_an_archive_of_one_folder_is_that_folder(trained, tmp_path):
    (tmp_path / "missed.zip").write_bytes(zipped({f"missed/{n}": synthetic("ham", 900 + n) for n in range(9)}))
    assert spamd("train", "--state", trained, "--spam", tmp_path / "missed.zip").stdout.startswith("9 learned")


def test_a_mailbox_of_reports_needs_its_flag(trained, tmp_path):
    inner = [synthetic("ham", n) for n in (900, 901)]
    parts = (b"Content-Type: message/rfc822\r\n\r\n" + raw for raw in inner)
    (box := tmp_path / "box").write_bytes(mbox(multipart(part, headers=b"Subject: FW: a\r\n") for part in parts))
    assert "--reports" in spamd("train", "--state", trained, "--spam", box, status=1).stdout
    assert "2 taken from attachments" in spamd("train", "--state", trained, "--spam", box, "--reports").stdout
    assert [line["verdict"] for line in checked(trained, written(tmp_path / "in", {"a": mbox(inner)}))] == ["spam"] * 2


def test_forget_fails_while_the_text_is_on_the_disk(trained, tmp_path, monkeypatch, capsys):
    (path := tmp_path / "a").write_bytes(synthetic("spam", 1))
    monkeypatch.setattr(traces, "_PATIENCE", 0.2)
    with contextlib.closing(sqlite3.connect(trained / "ledger.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM texts").fetchall()
        assert main.run(["forget", "--config=/dev/null", "--state", str(trained), str(path)]) == 2
        said = capsys.readouterr()
        assert "forgotten" not in said.out and "another program is reading" in said.err
    spamd("forget", "--state", trained, path)
    spamd("backup", "--state", trained, trained / "copy")
    (trained / "copy").rename(trained / "ledger.sqlite.old")
    spamd("forget", "--state", trained, "-", input=synthetic("spam", 2))
    with contextlib.closing(sqlite3.connect(old := trained / "ledger.sqlite.old")) as unused:
        assert unused.execute("SELECT count(*) FROM texts").fetchall() == [(398,)]
    old.write_bytes(b"ruined" * 999)
    assert old.name in spamd("forget", "--state", trained, "-", input=synthetic("spam", 3), status=2).stderr


@pytest.mark.parametrize("offset", ["+365d", "-365d"])
def test_a_wrong_clock_makes_no_lesson_unchangeable(trained, tmp_path, needs, offset):
    needs("faketime")
    (path := tmp_path / "a").write_bytes(message())

    def train(label, *prefix):
        command = [*prefix, *SPAMD, "train", "--state", trained, label, path]
        return subprocess.check_output(command, env=environment(), text=True).partition("\n")[0]

    results = [train("--ham"), train("--spam", "faketime", "-f", offset), train("--ham")]
    assert results == ["1 learned", "1 relabelled", "1 relabelled"]


def test_no_stray_copy_of_a_forgotten_text_is_left(tmp_path):
    mail = [message(" ".join(f"w{n}q{m}" for m in range(n % 97 * 3)), id=str(n)) for n in range(3000)]
    top = written(tmp_path, {"all": mbox(mail), "most": mbox(raw for n, raw in enumerate(mail) if n % 3)})
    spamd("train", "--state", top / "s", "--ham", top / "all")

    def texts():
        with contextlib.closing(sqlite3.connect(top / "s/ledger.sqlite")) as ledger:
            return {text for (text,) in ledger.execute("SELECT text FROM texts")}

    before = texts()
    spamd("forget", "--state", top / "s", top / "most")
    gone, on_disk = before - texts(), b"".join(path.read_bytes() for path in top.glob("s/ledger.*"))
    assert len(gone) == 2000 and not [text for text in gone if text in on_disk]


def test_a_forward_in_a_mailbox_that_is_named_by_its_files_is_itself(trained, tmp_path):
    forward = multipart(b"Content-Type: message/rfc822\r\n\r\n" + synthetic("spam", 0))
    written(tmp_path, {"m/cur/1:2,S": forward, "Helpdesk": mbox([forward])})
    shown = spamd("train", "--state", trained, "--ham", tmp_path / "m/cur/1:2,S", tmp_path / "Helpdesk").stdout
    assert shown.startswith("1 learned, 1 already known\nThe model has 200 spam and 201 ham")
