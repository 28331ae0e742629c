"""No copy, move or clock lets an older act in the feedback folder beat a newer one."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.daemon import eventually, spamd, status_of
from tests.support.feedback import extra, settled
from tests.support.mail import mbox, message, multipart, synthetic
from tests.support.mailboxes import written

MAIL = [message(id=str(n)) for n in range(12)]


@pytest.mark.parametrize("when", ["before the start", "while it runs"])
def test_a_rollback_survives_backup_restore_and_a_copied_folder(serve, tmp_path, when):
    daemon, since = serve(), time.time()
    written(daemon.state / "feedback/spam", {str(n): raw for n, raw in enumerate(MAIL[:8])} | {"box": mbox(MAIL[8:])})
    daemon.wait_for("learned", 12)
    spamd("rollback", "--state", daemon.state, "--since", f"@{since}")
    daemon.drop("spam", "later", message(id="later"))
    daemon.wait_for("learned", 13)
    daemon.drop("ham", "later", message(id="later"))
    daemon.wait_for("learned", 14)
    spamd("backup", "--state", daemon.state, tmp_path / "backup")
    spamd("restore", "--state", new := tmp_path / "new", tmp_path / "backup")
    moved = serve(state=new) if when == "while it runs" else None
    learners = moved.pids("learner") if moved else []
    for pid in learners:  # on a busy machine the copy could be so slow that its files seemed to be chosen one by one
        os.kill(pid, signal.SIGSTOP)
    shutil.copytree(daemon.state / "feedback", new / "feedback", copy_function=shutil.copy, dirs_exist_ok=True)
    for pid in learners:
        os.kill(pid, signal.SIGCONT)
    moved = moved or serve(state=new)
    moved.wait_for("unchanged", 13, reason="repeated")
    assert extra(moved) == (0, 1) and not moved.events("learned")
    time.sleep(2.1)
    moved.drop("spam", "0", MAIL[0])
    moved.wait_for("learned")


def test_folders_that_are_moved_while_it_is_down(serve, tmp_path):
    prepared = written(tmp_path / "prepared", {"a": MAIL[0]})
    daemon = serve()
    feedback = daemon.state / "feedback"
    written(feedback / "spam", {"a": MAIL[0], "stays/b": MAIL[1], "stays/c": MAIL[2], "crosses/d": MAIL[3]})
    daemon.wait_for("learned", 4)
    daemon.drop("ham", "b", MAIL[1])
    daemon.wait_for("learned", 5)
    daemon.stop()
    prepared.rename(feedback / "ham/prepared")
    shutil.copytree(feedback / "spam/stays", feedback / "spam/2027/stays")
    shutil.rmtree(feedback / "spam/stays")
    for source, target, lessons in (("spam", "ham", (1, 3)), ("ham", "spam", (2, 2))):
        (feedback / source / "crosses").rename(feedback / target / "crosses")
        with serve() as daemon:
            settled(daemon)
        assert extra(daemon) == lessons


def test_an_mbox_that_grows_while_it_is_read(serve):
    daemon = serve()
    box = daemon.drop("spam", "box", mbox([MAIL[0], *(synthetic("spam", 1000 + n) for n in range(2500))]))
    first = daemon.wait_for("learned")["identity"]
    daemon.drop("ham", "fix", MAIL[0])
    with open(box, "ab") as file:
        file.write(mbox(MAIL[1:2]))
    daemon.wait_for("learned", file=f"{box}#2502", seconds=120)
    settled(daemon)
    assert [event["label"] for event in daemon.events("learned", identity=first)] == ["spam", "ham"]
    assert extra(daemon) == (2501, 1) and len(daemon.events("unchanged")) == 1


def test_a_late_attachment_completes_the_lesson(serve):
    daemon = serve()
    whole = multipart(b"\r\ntext", b"Content-Type: image/png; name=late.png\r\n\r\npixels", headers=MAIL[0][:-16])
    path = daemon.drop("spam", "slow", whole[: whole.index(b"--b\r\nContent-Type: image")])
    daemon.wait_for("learned")
    path.write_bytes(whole)
    daemon.wait_for("learned", 2)
    assert daemon.events("retracted") and extra(daemon) == (1, 0)


def test_reports_are_unwrapped_only_where_they_were_put(serve):
    daemon = serve()

    def report(number):
        return multipart(b"Content-Type: message/rfc822\r\n\r\n" + MAIL[number], headers=b"Subject: %d\r\n" % number)

    members = {
        "spam/a": report(0),
        "spam/spam/new/1": report(1),
        "spam/Junk/cur/2": report(2),
        "ham/m/cur/3": report(3),
    }
    members |= {"ham/m/new/4": report(4), "ham/box": mbox([report(5), report(6)]), "ham/m/.Sent/cur/7": report(7)}
    written(daemon.state / "feedback", members)
    daemon.wait_for("learned", 7)
    assert {event["file"][-1] for event in daemon.events("learned", attached=True)} == {"a", "1"}
    assert "a Sent folder; to teach it" in daemon.wait_for("not_learned")["cause"]
    eventually(lambda: "Sent" in str(status_of(daemon.state)["not_learned"]))
    shown = spamd("forget", "--state", daemon.state, "-", input=MAIL[0]).stdout
    assert shown.endswith("for you to delete:\n  " + str(daemon.state / "feedback/spam/a") + "\n")


def test_housekeeping_after_a_rollback_brings_nothing_back(serve, tmp_path):
    daemon, since = serve(), time.time()
    spam = written(daemon.state / "feedback/spam", {"box": mbox(MAIL[:8]), "one": MAIL[8]})
    daemon.wait_for("learned", 9)
    spamd("rollback", "--state", daemon.state, "--since", f"@{since}")
    subprocess.run(["gzip", spam / "box"], check=True)
    (spam / "one").rename(tmp_path / "one")
    time.sleep(3)
    shutil.copy2(tmp_path / "one", spam)
    daemon.wait_for("unchanged", 9, reason="repeated")
    assert extra(daemon) == (0, 0)


@pytest.mark.parametrize("then", ["append", "chmod"])
def test_of_two_acts_while_it_is_down_the_later_wins(serve, then):
    daemon = serve()
    box = daemon.drop("spam", "box", mbox(MAIL[:2]))
    daemon.wait_for("learned", 2)
    daemon.stop()
    for path, content in ((box, mbox(MAIL[2:3])), (box.parent.parent / "ham/a", MAIL[2]), (box, mbox(MAIL[3:4]))):
        time.sleep(0.05)
        if then == "append" or b"<3@" not in content:
            with open(path, "ab") as file:
                file.write(content)
    for name in ("ham", "spam") if then == "chmod" else ():
        time.sleep(0.05)
        subprocess.run(["chmod", "-R", "g+r", box.parent.parent / name], check=True)
    settled(daemon := serve())
    assert extra(daemon) == (2 + (then == "append"), 1)


def test_a_flag_change_on_another_copy_is_no_move(serve, hop, tmp_path):
    inbox, junk = tmp_path / "Maildir/cur", tmp_path / "Maildir/.Junk/cur"
    junk.mkdir(parents=True)
    daemon = serve("--watch-spam", junk.parent, "--watch-ham", inbox.parent)
    daemon.send(synthetic("ham", 999))
    written(inbox, {"1:2,": hop.deliveries[0].data})
    settled(daemon)
    os.link(inbox / "1:2,", junk / "2:2,")
    daemon.wait_for("learned", label="spam")
    (inbox / "1:2,").rename(inbox / "1:2,S")
    settled(daemon)
    assert extra(daemon) == (1, 0)


def test_a_note_among_dropped_mail_is_no_lesson(serve):
    daemon = serve()
    written(daemon.state / "feedback/spam", {"a.eml": MAIL[0], "notes.txt": b"Ask about these on Monday."})
    assert daemon.wait_for("not_learned")["file"].endswith("notes.txt") and daemon.wait_for("learned")


def test_one_message_put_there_again_is_heeded_whatever_else_goes_on(serve, tmp_path):
    junk = written(tmp_path / "Junk", {"cur/0": MAIL[0]})
    daemon = serve("--watch-spam", junk)
    for count, label in enumerate(("spam", "ham"), 2):
        daemon.drop(label, "a", MAIL[1])
        daemon.wait_for("learned", count)
    written(junk, {f"cur/{n}": MAIL[n] for n in range(2, 12)})
    daemon.drop("spam", "a", MAIL[1])
    daemon.wait_for("learned", change="relabelled", label="spam")
    daemon.stop()
    daemon.drop("ham", "a", MAIL[1])
    serve("--watch-spam", junk).wait_for("learned", change="relabelled", label="ham")


def test_a_batch_that_is_copied_over_itself_is_not_passed_over_in_silence(serve):
    daemon, batch = serve(), {str(n): raw for n, raw in enumerate(MAIL)}
    for count, label in ((12, "spam"), (24, "ham")):
        written(daemon.state / "feedback" / label, batch)
        daemon.wait_for("learned", count)
    written(daemon.state / "feedback/spam", batch)
    daemon.wait_for("unchanged", 12, reason="repeated")


def test_a_users_second_move_of_many_and_a_rescue_with_a_stale_keyword(serve, tmp_path):
    top = written(tmp_path / "m", {f"{name}/dovecot-keywords": b"0 $Junk\n" for name in (".Junk", ".Keep")})
    for name in (".Junk", ".Keep"):
        (top / name / "cur").mkdir()
    daemon = serve("--watch-spam", top / ".Junk", "--watch-ham", top / ".Keep")
    written(top, {f"cur/{n}:2,a": raw for n, raw in enumerate(MAIL)})
    for source, target, count in ((".", ".Junk", 12), (".Junk", ".Keep", 24), (".Keep", ".", 24), (".", ".Junk", 36)):
        for path in list((top / source / "cur").iterdir()):
            path.rename(top / target / "cur" / path.name)
        time.sleep(4 * (target == "."))  # until the daemon has let go of them
        daemon.wait_for("learned", count)
    assert extra(daemon) == (12, 0)
