"""State that release 0.1 itself wrote."""

import base64
import shutil

from tests.support.daemon import Daemon, spamd, status_of
from tests.support.mail import mbox, message, multipart, synthetic


def test_its_lessons_are_found_from_any_copy(released, tmp_path):
    state, mail = tmp_path / "state", [synthetic("spam", n) for n in range(5)]
    wrapper = multipart(
        b"\r\nA report",
        b"Content-Type: message/rfc822; x-spam-type=original\r\n\r\n" + mail[3],
        headers=mail[3].partition(b"\r\n\r\n")[0] + b"\r\n",
        boundary=b"----------=_0123ABCD.4567EF01",
    ).replace(b"boundary=----------=_0123ABCD.4567EF01", b'boundary="----------=_0123ABCD.4567EF01"')
    tagged = mail[4].replace(b"Subject: ", b"Subject: {Spam?} ")
    for name, raw in zip("abcde", [*mail[:3], wrapper, tagged], strict=True):
        (tmp_path / name).write_bytes(raw)
    (tmp_path / "index").write_text("".join(f"spam {name}\n" for name in "abcde"))
    spamd("train", "--state", state, "--index", tmp_path / "index", program=released)

    def run(*words, raw):
        return spamd(*words, "-", "--state", state, input=raw).stdout.partition("\n")[0]

    header, _, body = mail[1].partition(b"\r\n\r\n")
    encoded = header + b"\r\nContent-Transfer-Encoding: base64\r\n\r\n" + base64.encodebytes(body)
    assert status_of(state)["lessons"] == {"spam": 5, "ham": 0}
    assert run("train", "--spam", raw=mail[0]) == "1 already known"
    assert run("train", "--ham", raw=encoded) == run("train", "--ham", raw=mail[3]) == "1 relabelled"
    assert run("forget", raw=mail[2]) == run("forget", raw=wrapper) == run("forget", raw=mail[4]) == "1 forgotten"
    assert status_of(state)["lessons"] == {"spam": 1, "ham": 1}


def test_its_feedback_files_are_not_taught_again(released, tmp_path, hop, serve):
    mail = [message(id=str(n)) for n in range(4)]
    with Daemon(tmp_path / "old", hop.address, program=released) as old:
        old.drop("spam", "box", mbox(mail[:2]))
        old.drop("spam", "one", mail[2])
        assert len(old.wait_for("learned", 3)["identity"]) == 32
    spamd("rollback", "--state", old.state, "--since=1h", program=released)
    state = shutil.copytree(old.state, tmp_path / "copy", copy_function=shutil.copy)
    with open(state / "feedback/spam/box", "ab") as file:
        file.write(mbox(mail[3:]))
    daemon = serve(state=state)
    daemon.wait_for("reviewed")
    assert [event["file"][-5:] for event in daemon.events("learned")] == ["box#3"]


def test_its_feedback_files_get_receipts(released, tmp_path, hop, serve):
    with Daemon(tmp_path / "old", hop.address, program=released) as old:
        old.drop("spam", "box", mbox([message(id="a"), message(id="b")]))
        old.drop("ham", "one", message(id="c"))
        old.wait_for("learned", 3)
    spamd("rollback", "--state", old.state, "--since=1h")
    spamd("backup", "--state", old.state, tmp_path / "backup")
    spamd("restore", "--state", new := tmp_path / "new", tmp_path / "backup")
    shutil.copytree(old.state / "feedback", new / "feedback", copy_function=shutil.copy, dirs_exist_ok=True)
    serve(state=new).wait_for("unchanged", 3, reason="repeated")
