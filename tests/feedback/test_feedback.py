"""The feedback folder, through a real daemon."""

import gzip
import os
import shutil
import signal
import time

import pytest

from tests.support.daemon import checked, eventually, spamd, status_of
from tests.support.feedback import extra, settled
from tests.support.mail import mbox, message, multipart, synthetic

ODD = synthetic("ham", 999)


def test_drop_move_forget_delete(serve):
    daemon = serve("--workers=2")
    assert daemon.send(ODD)["verdict"] == "ham"
    path = daemon.drop("spam", "a.eml", ODD)
    learned = daemon.wait_for("learned", file=str(path), label="spam", correction=True)
    assert learned["probability_before"] < 0.5 < 0.9 < learned["probability_after"]
    assert {daemon.send(ODD)["verdict"] for _ in range(6)} == {"spam"}
    daemon.wait_for("reviewed")
    assert daemon.send(ODD)["verdict"] == "spam" and path.read_bytes() == ODD
    for folder, change, lessons in (
        ("ham", "relabelled", (0, 1)),
        ("spam", "relabelled", (1, 0)),
        ("forget", "forgotten", (0, 0)),
    ):
        count = len(daemon.events("learned"))
        path = path.rename(daemon.state / "feedback" / folder / "a.eml")
        assert daemon.wait_for("learned", count + 1)["change"] == change and extra(daemon) == lessons
    for name in ("b", "c"):
        daemon.drop("spam", name, ODD)
    daemon.wait_for("unchanged", reason="known")
    shutil.rmtree(daemon.state / "feedback/spam")
    settled(daemon)
    assert extra(daemon) == (1, 0) and len(daemon.events("learned")) == 5


def test_every_way_that_a_file_arrives(serve, tmp_path):
    daemon = serve()
    spam = daemon.state / "feedback/spam"
    files = [tmp_path / str(n) for n in range(3)]
    for n, file in enumerate(files):
        file.write_bytes(message(id=str(n)))
    files[0].rename(spam / "moved")
    os.link(files[1], spam / "linked")
    shutil.copy2(files[2], spam / "copied")
    daemon.drop("spam", ".rsync.XyZ", message(id="rsync")).rename(spam / "renamed")
    daemon.drop("spam", "deep/er/box.gz", gzip.compress(mbox([message(id="a"), message(id="b")])))
    daemon.drop("spam", "Maildir/tmp/unfinished", message(id="tmp"))
    daemon.drop("spam", "Maildir/new/1", message(id="maildir"))
    daemon.drop("spam", os.fsdecode(b"caf\xe9\n\x1b[2J"), message(id="odd name"))
    daemon.drop("spam", "report", multipart(b"\r\nLook", b"Content-Type: message/rfc822\r\n\r\n" + ODD))
    daemon.wait_for("learned", 9)
    assert daemon.events("learned", attached=True)[0]["file"] == str(spam / "report")
    settled(daemon)
    assert extra(daemon) == (9, 0) and daemon.send(ODD)["verdict"] == "spam"


@pytest.mark.parametrize("lost", ["feedback/spam", "feedback"])
def test_a_folder_that_is_deleted_and_made_again(serve, lost):
    daemon = serve()
    for n in range(3):
        daemon.drop("spam", "same-name", message(id=str(n)))
        daemon.wait_for("learned", n + 1, seconds=5)
        shutil.rmtree(daemon.state / lost)


def test_a_burst_that_overflows_the_event_queue(serve):
    daemon = serve()
    (learner,) = daemon.pids("learner")
    os.kill(learner, signal.SIGSTOP)
    for n in range(6000):
        daemon.drop("spam", str(n), message(id=str(n)))
    os.kill(learner, signal.SIGCONT)
    assert daemon.send(ODD)["action"] == "passed"
    eventually(lambda: len(daemon.events("learned")) == 6000, 120, 0.2)
    assert extra(daemon) == (6000, 0)


@pytest.mark.parametrize("held_open", [True, False])
def test_a_slow_copy_ends_as_one_lesson_from_the_whole_file(serve, held_open):
    daemon = serve()
    path = daemon.state / "feedback/spam/slow"
    with open(path, "ab", buffering=0) as writer:
        for at in range(0, len(ODD), 250):
            with open(os.dup(writer.fileno()) if held_open else path, "ab") as piece:
                piece.write(ODD[at : at + 250])
            time.sleep(0.5)
    daemon.wait_for("learned", identity=checked(daemon.state, path)[0]["identity"])
    settled(daemon)
    assert extra(daemon) == (1, 0) and (len(daemon.events("learned")) == 1) == held_open


def test_a_name_used_again_and_a_mailbox_that_grows(serve):
    daemon = serve()
    for n in (1, 2):
        os.utime(daemon.drop("spam", "saved.eml", message(id=str(n))), (1, 1))
        daemon.wait_for("learned", n)
    box = daemon.drop("spam", "box", mbox([message(id="a"), message(id="b")]))
    daemon.wait_for("learned", 4)
    daemon.drop("ham", "a", message(id="a"))
    daemon.wait_for("learned", 5)
    with open(box, "ab") as file:
        file.write(mbox([message(id="c")]))
    assert daemon.wait_for("learned", 6)["file"] == f"{box}#3"
    settled(daemon)
    assert extra(daemon) == (4, 1)


def test_restarts_flip_nothing_and_read_nothing_again(serve):
    daemon, gone = serve(), message(id="gone")
    for count, (folder, raw) in enumerate([("ham", ODD), ("spam", ODD), ("spam", gone)], 1):
        path = daemon.drop(folder, f"m{count}", raw)
        daemon.wait_for("learned", count)
    spamd("forget", "--state", daemon.state, path)
    daemon.stop()
    path.chmod(0o600)
    for folder in ("spam", "forget", "ham"):
        daemon.drop(folder, "while-down", message(id="down"))
        time.sleep(0.05)
    daemon = serve()
    settled(daemon)
    assert extra(daemon) == (1, 1)
    assert {os.path.basename(event["file"])[:6] for event in daemon.log if "file" in event} == {"while-", "marker"}


def test_bad_files_are_logged_once_and_listed(serve, tmp_path):
    daemon = serve()
    (tmp_path / "private").write_bytes(ODD)
    spam = daemon.state / "feedback/spam"
    for name, content in (
        ("a.pdf", b"%PDF-1.4"),
        ("empty", b""),
        ("../astray.eml", ODD),
        (".hidden", ODD),
        ("a.part", ODD),
    ):
        daemon.drop("spam", name, content)
    os.mkfifo(spam / "fifo")
    (spam / "link").symlink_to(tmp_path / "private")
    (spam / "folder-link").symlink_to(tmp_path)
    daemon.wait_for("not_learned", 6)
    daemon.stop()
    settled(again := serve())
    assert len(daemon.events("not_learned")) == 6 and not again.events("not_learned") and extra(again) == (0, 0)
    causes = {os.path.basename(item["file"]): item["cause"] for item in status_of(again.state)["not_learned"]}
    assert len(causes) == 6 and "PDF" in causes["a.pdf"] and "out of the folder" in causes["link"]
    (spam / "a.pdf").unlink()
    (spam / "empty").write_bytes(ODD)
    eventually(lambda: len(status_of(again.state)["not_learned"]) == 4)


def test_users_junk_folders(serve, hop, tmp_path):
    daemon = serve("--watch-spam", tmp_path / "home/*/Maildir/.Junk")
    for raw in (synthetic("spam", 999), ODD):
        daemon.send(raw)
    tagged, missed = (b"Delivered-To: user\r\n" + delivery.data for delivery in hop.deliveries)
    junk = tmp_path / "home/user/Maildir/.Junk"
    for name in ("cur", "new", "tmp"):
        (junk / name).mkdir(parents=True)
    (junk / "new/1").write_bytes(tagged)
    (junk / "new/2").write_bytes(missed)
    assert daemon.wait_for("learned")["file"] == str(junk / "new/2")
    assert daemon.send(ODD)["verdict"] == "spam"
    daemon.drop("ham", "overruled", missed)
    daemon.wait_for("learned", 2)
    (junk / "new/2").rename(junk / "cur/2:2,")
    time.sleep(2.5)
    (junk / "cur/2:2,").rename(junk / "cur/2:2,S")
    settled(daemon)
    for path in junk.glob("*/*"):
        path.unlink()
    settled(daemon)
    assert extra(daemon) == (0, 1) and len(daemon.events("learned")) == 2
    daemon.drop("spam", "by-the-postmaster", tagged)
    daemon.wait_for("learned", 3)


def test_rewriting_or_moving_old_files_is_no_new_act(serve, tmp_path):
    daemon, mail = serve(), [message(id=str(n)) for n in range(3)]
    box = daemon.drop("spam", "january/box", mbox(mail))
    daemon.wait_for("learned", 3)
    daemon.drop("ham", "a", mail[0])
    daemon.wait_for("learned", 4)
    (tmp_path / "b").write_bytes(mail[1])
    spamd("forget", "--state", daemon.state, tmp_path / "b")
    box.parent.rename(box.parent.with_name("renamed"))
    settled(daemon)
    daemon.drop("spam", "renamed/box", mbox(b"Status: RO\r\n" + raw for raw in mail))
    settled(daemon)
    daemon.stop()
    settled(daemon := serve(state=shutil.copytree(daemon.state, tmp_path / "moved")))
    assert extra(daemon) == (1, 1)
    (daemon.state / "feedback/spam/renamed").rename(daemon.state / "feedback/ham/all")
    eventually(lambda: extra(daemon) == (0, 3))


def test_a_user_takes_back_a_move_to_junk(serve, hop, tmp_path):
    inbox, junk = tmp_path / "Maildir/cur", tmp_path / "Maildir/.Junk/cur"
    for folder in (inbox, junk):
        folder.mkdir(parents=True)
    daemon = serve("--watch-spam", junk.parent, "--watch-ham", inbox.parent)
    daemon.send(ODD)
    (inbox / "1").write_bytes(hop.deliveries[0].data)
    settled(daemon)
    assert extra(daemon) == (0, 0)
    (inbox / "1").rename(junk / "2")
    daemon.wait_for("learned", label="spam")
    (junk / "2").rename(inbox / "3")
    daemon.wait_for("learned", label="ham")


def test_what_the_daemon_may_not_read_is_reported_and_learned_once_it_may(serve, needs):
    as_root = os.geteuid() == 0
    needs(*["setpriv"] * as_root)
    daemon = serve(prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * as_root)
    paths = [daemon.drop("spam", ".file", message(id="a")), daemon.drop("spam", ".folder/b", message(id="b")).parent]
    for path in paths:
        path.chmod(0)
    paths = [path.rename(path.with_name(path.name[1:])) for path in paths]
    daemon.wait_for("not_learned", 2)
    settled(daemon)
    assert len(status_of(daemon.state)["not_learned"]) == len(daemon.events("not_learned")) == 2
    for path in paths:
        path.chmod(0o700)
    daemon.wait_for("learned", 2, seconds=5)
    eventually(lambda: not status_of(daemon.state)["not_learned"], 5)


def test_what_is_dropped_straight_into_ham_is_ham_whatever_its_name(serve):
    daemon = serve()
    for name in ("Spam.mbox", "Junk/a", "profile/Junk", "profile/Inbox"):
        daemon.drop("ham", name, message(id=name))
    settled(daemon)
    learned = {event["file"].partition("/ham/")[2] for event in daemon.events("learned")}
    assert learned == {"Spam.mbox", "Junk/a", "profile/Inbox"}
