import contextlib
import os
import pty
import sqlite3
import subprocess
import termios
import time

import pytest

from spamd import __version__
from tests.support.daemon import SPAMD, checked, environment, free_port, spamd, status_of
from tests.support.mail import mbox, message, multipart, synthetic


@pytest.fixture
def boxes(tmp_path):
    for label in ("spam", "ham"):
        (tmp_path / label).write_bytes(mbox(synthetic(label, n) for n in range(300, 600)))
    return "--spam", tmp_path / "spam", "--ham", tmp_path / "ham"


def test_version():
    assert spamd("--version").stdout == f"spamd {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["check", "/no/such/file"], "/no/such/file"),
        (["train", "--index", "/no/such/index"], "/no/such/index"),
        (["train"], "--spam"),
        (["status", "--config", "/no/such.toml"], "/no/such.toml"),
        (["status", "--state", "/dev/null/state"], "/dev/null"),
        (["status", "--stop-words", "/no/such/words"], "/no/such/words"),
        (["status", "--colour"], "--colour"),
        (["serve", "--listen", "10025"], "--listen: expected HOST:PORT"),
        (["serve", "--next-hop", "a..b:25"], "valid host name"),
        (["serve", "--next-hop", "localhost:10025"], "own address"),
        (["serve", "--tls-cert", "/no/such.pem"], "/no/such.pem"),
        (["serve", "--reject", "--reject-cost=2"], "below the tag threshold"),
        (["rollback", "--since", "whenever"], "--since"),
        (["restore", __file__], "not a whole backup"),
        (["report", __file__], "no events"),
    ],
)
def test_a_mistake_gives_one_line_that_names_it(arguments, named, tmp_path):
    stderr = spamd(*arguments, status=2, SPAMD_STATE=str(tmp_path)).stderr
    assert named in stderr and stderr.count("\n") == 1


def test_train_check_forget(tmp_path, boxes):
    state = tmp_path / "state"
    shown = spamd("train", "--state", state, *boxes).stdout
    assert shown.startswith("600 learned\nThe model has 300 spam and 300 ham lessons\n")
    assert spamd("train", "--state", state, *boxes).stdout.startswith("600 already known")
    (folder := tmp_path / "many").mkdir()
    for n in range(700):
        (folder / f"{n:03}").write_bytes(synthetic("spam" if n % 2 else "ham", 1000 + n))
    lines = checked(state, folder, "--workers=2", tmp_path / "spam")
    assert lines == checked(state, "--workers=1", folder, tmp_path / "spam")
    assert [line["verdict"] for line in lines] == ["ham", "spam"] * 350 + ["spam"] * 300
    assert list(lines[-1]) == ["source", "identity", "verdict", "probability", "score", "view"]
    assert lines[-1]["source"] == f"{tmp_path}/spam#300"
    assert spamd("check", "--state", state, "-", input=synthetic("spam", 1)).stdout.startswith("spam ")
    assert spamd("forget", "--state", state, *boxes[1::2]).stdout.startswith("600 forgotten")
    assert status_of(state)["features"] == 0


def test_an_unreadable_file_is_named_and_the_rest_is_done(trained, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    (folder / "a\x1b[2J.pdf").write_bytes(b"%PDF-1.4")
    (folder / "b").write_bytes(message())
    for command in (["check"], ["train", "--ham"]):
        done = spamd(*command, folder, "--state", trained, status=1)
        assert done.stderr == f"spamd: {folder}/a\\x1b[2J.pdf: not mail but a PDF\n"
    assert status_of(trained)["lessons"]["ham"] == 201


def test_a_report_is_unwrapped_only_to_teach(trained, tmp_path):
    (tmp_path / "inner").write_bytes(inner := synthetic("ham", 999))
    (tmp_path / "report").write_bytes(multipart(b"Content-Type: message/rfc822\r\n\r\n" + inner))
    (tmp_path / "index").write_text("ham report\n")
    assert len({line["identity"] for line in checked(trained, tmp_path / "inner", tmp_path / "report")}) == 2
    assert "1 taken from attachments" in spamd("train", "--state", trained, "--spam", tmp_path / "report").stdout
    assert checked(trained, tmp_path / "inner")[0]["verdict"] == "spam"
    assert spamd("train", "--state", trained, "--index", tmp_path / "index").stdout.startswith("1 learned")
    assert spamd("forget", "--state", trained, tmp_path / "report").stdout.startswith("2 forgotten")


def test_train_shows_progress_on_a_terminal(tmp_path, boxes):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([*SPAMD, "train", "--state", tmp_path / "s", *boxes], stderr=theirs, env=environment()):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
    assert b"reading" in shown and b"reviewing" in shown and b"%|" in shown


def test_words_and_explain(trained):
    held = sum(b"offer7 " in synthetic("spam", n).partition(b"\r\n\r\n")[2].replace(b"\r", b" ") for n in range(200))
    assert spamd("words", "--state", trained, "OFFER7").stdout.splitlines()[1].split()[:4] == [
        "offer7",
        "body",
        str(held),
        "0",
    ]
    spam, ham, _ = spamd("words", "--state", trained, "--top=5").stdout.split("\n\n")
    assert (spam.count("\noffer"), ham.count("\nmeeting")) == (5, 5)
    shown = spamd("explain", "--state", trained, "--top=50", "-", input=message("offer7 \x1b[2J meeting3")).stdout
    rows = [line.split() for line in shown.splitlines()]
    assert [row[0][0] + row[1] for row in rows if row[3:] == ["body", "word", "offer7"]] == [f"+{held}"]
    assert [row[0][0] + row[1] for row in rows if row[3:] == ["body", "word", "meeting3"]] == [
        "-0"
    ] and "\x1b" not in shown


def test_backup_restore_and_rollback(serve, tmp_path, boxes):
    state = serve().state
    before = status_of(state)
    spamd("backup", "--state", state, tmp_path / "backup")
    assert [path.name for path in tmp_path.glob("*backup*")] == ["backup"] and not (
        tmp_path / "backup"
    ).stat().st_mode & 0o77
    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() + 1))
    time.sleep(1)
    spamd("train", "--state", state, *boxes)
    assert "Would remove 600 lessons" in spamd("rollback", "--state", state, "--since", since, "--dry-run").stdout
    assert "--replace" in spamd("restore", "--state", state, tmp_path / "backup", status=2).stderr
    assert "Removed 600 lessons" in spamd("rollback", "--state", state, "--since", since).stdout
    assert status_of(state)["lessons"] == before["lessons"]
    for target, flags in ((tmp_path / "new", []), (state, ["--replace"])):
        spamd("restore", "--state", target, tmp_path / "backup", *flags)
        assert [status_of(target)[name] for name in ("digest", "calibration")] == [
            before["digest"],
            before["calibration"],
        ]


def test_evaluate(tmp_path, boxes):
    outputs = ["--scores", tmp_path / "scores.tsv", "--plot", tmp_path / "plot.png"]
    shown = spamd("evaluate", *boxes, *outputs, SPAMD_STATE=str(tmp_path / "real")).stdout
    rows = [line.split("\t") for line in (tmp_path / "scores.tsv").read_text().splitlines()]
    assert len(rows) == 600 and rows[0][4] == "untrained" and all(row[1] == row[4] for row in rows[200:])
    assert (
        "textbook" in shown
        and (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
        and not (tmp_path / "real").exists()
    )
    assert "taught if the verdict was wrong" in spamd("evaluate", *boxes, "--feedback=errors").stdout
    assert " 0/30" in spamd("evaluate", *boxes, "--holdout=10", "--repeat=3").stdout.splitlines()[-1]


def test_doctor(trained, hop, tmp_path):
    healthy = ["doctor", "--state", trained, "--next-hop", hop.address, "--listen=127.0.0.1:0"]
    assert "FAIL" not in spamd(*healthy).stdout
    next(trained.glob("counts-*")).chmod(0o644)
    faults = [f"--next-hop=127.0.0.1:{free_port()}", "--listen=0.0.0.0:0", "--min-lessons=300"]
    lines = spamd(*healthy, *faults, status=1).stdout.splitlines()
    failures = [at for at, line in enumerate(lines) if line.startswith("FAIL")]
    assert len(failures) == 4 and all("->" in lines[at + 1] for at in failures)


def test_doctor_finds_counts_that_differ_from_the_ledger(trained, hop):
    with contextlib.closing(sqlite3.connect(trained / "ledger.sqlite")) as database, database:
        database.execute("UPDATE lessons SET weight = weight + 999 WHERE rowid = 1")
    assert "counts differ" in spamd("doctor", "--state", trained, "--next-hop", hop.address, status=1).stdout


def test_the_demo_touches_no_real_state(tmp_path):
    shown = spamd("demo", "--once", SPAMD_STATE=str(tmp_path / "real"), SPAMD_METHOD="nonsense").stdout
    assert "X-Spam-Flag: YES" in shown and "550 5.7.1" in shown and shown.endswith("The demo passed.\n")
    assert not (tmp_path / "real").exists()


def test_a_backup_survives_a_mistyped_state_and_replaces_a_ruined_ledger(trained, tmp_path):
    spamd("backup", "--state", trained, tmp_path / "backup")
    assert "never held" in spamd("backup", "--state", tmp_path / "typo", tmp_path / "backup", status=2).stderr
    (trained / "ledger.sqlite").write_bytes(b"ruined" * 999)
    assert "200 spam and 200 ham" in spamd("restore", "--replace", "--state", trained, tmp_path / "backup").stdout


def test_a_spam_folder_inside_the_ham_folder_is_spam(tmp_path):
    (junk := tmp_path / "mail/junk").mkdir(parents=True)
    (junk / "a").write_bytes(message(id="a"))
    (junk.parent / "b").write_bytes(message(id="b"))
    assert "1 spam and 1 ham" in spamd("train", "--state", tmp_path / "s", "--spam", junk, "--ham", junk.parent).stdout
    assert "both" in spamd("train", "--state", tmp_path / "s", "--spam", junk, "--ham", junk, status=2).stderr
    spamd("forget", "--state", tmp_path / "s", "-", input=message(id="never taught"))
    assert "cannot come back" not in spamd("rollback", "--state", tmp_path / "s", "--since=1h", "--dry-run").stdout


@pytest.mark.parametrize("words", [["--ledger", "URL", "status"], ["status", "--leger", "URL"], ["check", "URL"]])
def test_a_misplaced_ledger_url_does_not_show_its_password(words, tmp_path):
    url = "postgresql://user:SECRET@127.0.0.1:9/db?password=SECRET"
    done = spamd(*(url if word == "URL" else word for word in words), status=2, SPAMD_STATE=str(tmp_path))
    assert done.stderr.startswith("spamd: ") and "SECRET" not in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["train", "--ham", "-", "--state", "--dry-run"],
        ["train", "--spam", "--ham", "-"],
        ["serve", "--subject-tag", "--next-hop-tls"],
        ["check", "-", "--state"],
    ],
)
def test_an_option_without_its_value_does_not_take_the_next_flag(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "needs a value" in spamd(*words, status=2, input=message(), SPAMD_STATE=str(tmp_path / "s")).stderr
    assert list(tmp_path.iterdir()) == []


def test_backup_and_check_work_on_a_full_disk_with_no_daemon(trained, tmp_path, needs):
    needs("unshare", root=True)
    (disk := tmp_path / "disk").mkdir()
    script = f"""mount -t tmpfs -o size=9m none {disk} && cp -a {trained} {disk}/state
    cat /dev/zero > {disk}/filler
    "$@" backup --state {disk}/state {tmp_path}/backup && "$@" check --state {disk}/state -"""
    argv = ["unshare", "-m", "sh", "-c", script, "sh", *SPAMD]
    done = subprocess.run(argv, input=synthetic("spam", 900), capture_output=True, env=environment())
    assert done.stdout.startswith(b"Saved 400 lessons") and b"\nspam " in done.stdout, done.stderr
