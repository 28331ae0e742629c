"""Nothing stops the learner, and what does stop is told."""

import fcntl
import gzip
import json
import os
import signal
import subprocess
import time

import pytest

from tests.support.daemon import SPAMD, Wire, environment, eventually, free_port, get, spamd, status_of
from tests.support.feedback import extra, settled
from tests.support.mail import mbox, message, synthetic
from tests.support.mailboxes import written

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)


@pytest.fixture
def watched(serve, hop):
    """Starts a daemon, and gives it with a check that a problem shows in all four places."""

    def start():
        daemon = serve(f"--metrics=127.0.0.1:{(port := free_port())}")

        def shows(words):
            eventually(lambda: words in str(daemon.events("unhealthy", level="warning")))
            assert words in str(json.loads(get(port, "/health"))["problems"])
            assert words in str(status_of(daemon.state)["problems"])
            doctor = spamd("doctor", "--state", daemon.state, "--next-hop", hop.address, status=1).stdout
            assert any(line.startswith("FAIL") and words in line for line in doctor.splitlines())

        return daemon, shows

    return start


def test_a_learner_that_keeps_dying(watched):
    daemon, shows = watched()
    for count in (1, 2):
        os.kill(daemon.wait_for("started", count, role="learner")["pid"], signal.SIGKILL)
    shows("keeps dying")


def test_a_learner_that_is_stuck_and_the_files_that_wait(watched):
    daemon, shows = watched()
    daemon.wait_for("ready")
    time.sleep(0.5)
    with open(daemon.state / "write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # so that it is not stopped while it holds that
        os.kill(learner := daemon.pids("learner")[0], signal.SIGSTOP)
    try:
        daemon.drop("spam", "a", HAM)
        shows("is stuck")
        eventually(lambda: "waiting to be learned: 1" in str(status_of(daemon.state)["problems"]))
    finally:
        os.kill(learner, signal.SIGCONT)
    daemon.wait_for("healthy")
    assert eventually(lambda: not status_of(daemon.state)["problems"])
    daemon.stop()
    daemon.drop("spam", "b", SPAM)
    assert "No daemon is running" in status_of(daemon.state)["problems"][0]


def test_half_written_counts_are_not_judged_by_and_unscored_mail_is_told(watched, trained):
    with open(next(trained.glob("counts-*")), "r+b") as file:
        file.seek(15 * 8)
        file.write(bytes(8))  # the seal
    with open(trained / "write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # as a long rebuild does
        daemon, shows = watched()
        event = daemon.send(SPAM)
    assert (event["verdict"], event["level"]) == ("unscored", "warning") and "half written" in event["error"]
    shows("passing unscored")
    assert daemon.send(SPAM)["verdict"] == "spam" and daemon.wait_for("healthy")


def test_workers_follow_counts_that_a_command_has_replaced(serve, tmp_path):
    (words := tmp_path / "stop").write_text("the")
    daemon = serve("--stop-words", words)
    assert daemon.send(HAM)["verdict"] == "ham"
    words.write_text("the and")
    os.kill(daemon.pids("learner")[0], signal.SIGKILL)
    daemon.wait_for("started", 2, role="learner")
    words.write_text("the")
    for path in daemon.state.glob("counts-*"):
        path.unlink()
    status_of(daemon.state, "--stop-words", words)
    daemon.drop("spam", "a", HAM)
    daemon.wait_for("learned")
    assert daemon.send(HAM)["verdict"] == "spam"


def test_a_new_daemon_starts_while_a_killed_ones_worker_finishes(serve, hop):
    old = serve()
    with Wire(old.port) as client:
        client.begin()
        old.process.kill()
        assert serve().send(SPAM)["verdict"] == "spam" and client.ask(HAM + b".").startswith("250")


def test_a_read_only_state_folder(serve, trained, tmp_path, needs):
    needs("unshare", root=True)
    prefix = ["unshare", "-m", "sh", "-c", f'mount --bind -o ro {trained} {trained} && exec "$@"', "sh"]
    for words in (["backup", tmp_path / "backup"], ["check", "-"]):
        subprocess.run([*prefix, *SPAMD, *words, "--state", trained], input=SPAM, check=True, env=environment())
    daemon = serve(prefix=prefix)
    assert daemon.send(SPAM)["verdict"] == "spam" and daemon.wait_for("ledger_failed")


def test_files_of_any_date_and_folders_of_any_depth(serve, tmp_path):
    daemon = serve()
    for n, moment in enumerate((-(1 << 31), 1 << 33, 15_000_000_000)):
        os.utime(path := daemon.drop("spam", ".new", message(id=str(n))), (moment, moment))
        path.rename(path.with_name(str(n)))
    deep = daemon.state / "feedback/spam/deep"
    subprocess.run(["mkdir", "-p", f"{tmp_path}/deep/" + "d/" * 1500], check=True)
    (tmp_path / "deep").rename(deep)
    try:
        assert "nested more than" in daemon.wait_for("not_learned")["cause"]
        settled(daemon)
        daemon.stop()
        settled(again := serve())
        assert extra(again) == (3, 0) and not daemon.events("died") and not again.events("died")
    finally:
        subprocess.run(["rm", "-r", deep], check=True)


def test_a_correction_does_not_wait_for_long_files_that_came_before_it(serve):
    daemon = serve()
    (learner,) = daemon.pids("learner")
    os.kill(learner, signal.SIGSTOP)
    for box in range(5):
        daemon.drop(
            "spam", f"{box}.gz", gzip.compress(mbox(synthetic("spam", 1000 * box + n) for n in range(300, 1300)))
        )
    path = daemon.drop("spam", "correction", HAM)
    os.kill(learner, signal.SIGCONT)
    eventually(lambda: len(daemon.events("learned")) == 5001, 200, 0.2)
    assert [event["file"] for event in daemon.events("learned")].index(str(path)) < 2500
    assert daemon.events("learned", file=str(path), correction=True)


def test_a_steady_trickle_does_not_starve_the_review(serve):
    daemon = serve()
    for n in range(400):
        daemon.drop("spam", str(n), synthetic("spam", 1000 + n))
        time.sleep(0.05)
        if daemon.events("reviewed"):
            break
    assert n < 399


def test_links_never_lead_out_of_a_watched_folder(serve, tmp_path):
    private = written(tmp_path / "private", {"cur/1": HAM})
    home = written(tmp_path / "disk", {"honest/Maildir/.Junk/cur/1": SPAM, "a/Maildir/x": b"", "b/x": b""})
    (tmp_path / "home").symlink_to(home)
    daemon = serve("--watch-spam", tmp_path / "home/*/Maildir/.Junk/cur")
    (home / "a/Maildir/.Junk").symlink_to(private)
    (home / "b/Maildir").symlink_to(written(tmp_path / "other", {".Junk/cur/1": HAM}))
    (daemon.state / "feedback/ham").rmdir()
    (daemon.state / "feedback/ham").symlink_to(private)
    eventually(lambda: len({event["file"] for event in daemon.events("not_learned")}) >= 3)
    settled(daemon)
    assert [event["file"] for event in daemon.events("learned")] == [f"{tmp_path}/home/honest/Maildir/.Junk/cur/1"]


def test_watched_folders_that_cannot_be_read_are_told(serve, tmp_path, needs):
    needs("setpriv", root=True)
    home = written(tmp_path / "home", {"a/mail/Junk/cur/1": SPAM, "b/mail/Junk/cur/1": HAM, "c/mail/Junk": mbox([HAM])})
    (home / "b/mail").chmod(0)
    daemon = serve("--watch-spam", home / "*/mail/Junk", prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    daemon.wait_for("not_learned", 2)
    assert {event["file"] for event in daemon.events("not_learned")} == {f"{home}/b/mail", f"{home}/c/mail/Junk"}
    assert "cannot be read: 2" in daemon.wait_for("unhealthy")["problems"][0]
    (home / "b/mail/Junk/cur/1").chmod(0)
    (home / "b/mail").chmod(0o700)
    (home / "c/mail/Junk").unlink()
    daemon.wait_for("not_learned", cause="Permission denied")
    eventually(lambda: "cannot be read: 1" in str(status_of(daemon.state)["problems"]))
    (home / "b/mail/Junk/cur/1").rename(home / "mended")
    (home / "mended").chmod(0o600)
    (home / "mended").rename(home / "b/mail/Junk/cur/2")
    assert daemon.wait_for("healthy") and daemon.wait_for("learned", 2)
    eventually(lambda: not status_of(daemon.state)["problems"])
