import base64
import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest

from spamd.errors import SpamdError
from spamd.mail.message import read_identified, read_message
from spamd.mail.stamp import Stamp
from spamd.mailboxes import mailbox
from spamd.mailboxes.files import list_files, read_file, read_index
from spamd.mailboxes.mailbox import Mail, Unreadable, read_mailbox
from spamd.mailboxes.reports import unwrap
from tests.support.learning import EXTRACTOR
from tests.support.mail import mbox, message, multipart

ONE = message(
    "Grüße aus München\n\nFrom what I heard at 10:30\nNote: it is fine",
    headers="Content-Type: text/plain; charset=utf-8\n",
)
TWO = message("Another", id="two")
LF = ONE.replace(b"\r\n", b"\n")


def read(content):
    return list(read_mailbox(io.BytesIO(content), "file"))


def essence(raw):
    identity, parsed = read_identified(raw)
    return identity, EXTRACTOR.features(parsed).keys.tolist()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("./a.eml")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


FORMS = {
    "LF": LF,
    "CR": ONE.replace(b"\r\n", b"\r"),
    "BOM": b"\xef\xbb\xbf" + ONE,
    "UTF-16": ONE.decode().encode("utf-16"),
    "UTF-16 big-endian": b"\xfe\xff" + ONE.decode().encode("utf-16-be"),
    "blank lines": b"\r\n \n" + ONE,
    "From line, unquoted body": b"From a@example.net Mon Jan  4 09:00:00 2027\n" + LF,
    "mbox": mbox([ONE]),
    "mbox with CR": mbox([ONE]).replace(b"\n", b"\r"),
    "trailing spaces": LF.replace(b"fine\n", b"fine  \n"),
    "no-break space": ONE.replace(b"it is", "it\u00a0is".encode()),
    "gzip": gzip.compress(ONE),
    "bzip2": bz2.compress(ONE),
    "xz": lzma.compress(ONE),
    "tar": tarred(ONE),
    "zip": zipped({"m/cur/a": ONE, "m/tmp/b": TWO, "__MACOSX/._a": b"\0", "m/dovecot.index": b"\0", "m/new/": b""}),
    "emlx": b'%-10d\n%b<?xml version="1.0"?>\n<plist><dict/></plist>\n' % (len(LF), LF),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_message(form):
    (mail,) = read(FORMS[form])
    assert mail.source == "file" and essence(mail.raw) == essence(ONE)


@pytest.mark.parametrize(
    "line", [b"From - Mon Jan 04 09:00:00 2027", b"From 17@xxx Mon Jan 04 09:00:00 +0000 2027", b"From "]
)
@pytest.mark.parametrize("block", [600, 1 << 20])
def test_mbox(line, block, monkeypatch):
    monkeypatch.setattr(mailbox, "_BLOCK", block)
    found = read(b"".join(line + b"\r\nX-Mozilla-Status: 0001\r\n" + raw + b"\r\n" for raw in [ONE, TWO] * 20))
    assert [mail.source for mail in found] == [f"file#{n}" for n in range(1, 41)]
    assert [essence(mail.raw) for mail in found] == [essence(ONE), essence(TWO)] * 20


def test_an_oversized_message_does_not_take_its_mbox_with_it(monkeypatch):
    monkeypatch.setattr(mailbox, "MOST_MESSAGE_BYTES", 1 << 20)
    assert [type(found) for found in read(mbox([ONE, message("long line\n" * 400_000), TWO]))] == [
        Mail,
        Unreadable,
        Mail,
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"%PDF-1.7\n", "PDF"),
        (b"\x89PNG\r\n", "image"),
        (b"\x7fELF\2\1\1\0", "binary"),
        (gzip.compress(mbox([ONE, TWO]))[:-20], "damaged"),
        (zipped({"a": ONE})[:-30], "damaged"),
        (zipped({}), "no messages"),
        (zipped({"[Content_Types].xml": b"<a/>"}), "office document"),
        (zipped({"a": ONE, "b": bytes(70 << 20)}), "expands"),
        (gzip.compress(mbox([ONE]) + b"a" * (70 << 20)), "expands"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(ONE)))), "nested"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Outlook"),
    ],
    ids=range(13),
)
def test_what_is_not_mail_is_refused_with_its_cause(content, cause):
    (found,) = read(content)
    assert isinstance(found, Unreadable) and cause in found.cause


def test_a_stray_nul_does_not_make_text_binary():
    assert read(b"Bare text from an export\0")[0].raw == b"Bare text from an export\0"


def test_outlook(corpora):
    (mail,) = read_file(str(corpora / "mime-samples/outlook/message.msg"))
    parsed = read_message(mail.raw)
    assert parsed.subject and "@" in parsed.header("from") and parsed.parts[0].text and len(parsed.parts) > 1


@pytest.mark.parametrize("raw", [ONE, ONE.replace(b"Subject: A note\r\n", b""), b"X-Spam-Flag: NO\r\n" + ONE])
def test_the_delivered_copy_is_the_message_that_was_relayed(raw):
    stamp = Stamp("ab12", "from a by b", "spam", 0.99, 7.0, 5.0, "{junk?}", b"Subject" in raw)
    copy = b"Return-Path: <a@b>\r\nReceived: by mailbox\r\nX-Local: 1\r\n" + b"".join(stamp.apply([raw]))
    assert b"\nSubject: {junk?}" in copy
    (mail,) = read(copy.replace(b"\r\n\r\n", b"\r\nX-UID: 4\r\nStatus: O\r\n\r\n", 1).replace(b"\r\n", b"\n"))
    assert mail.verdict == "spam" and essence(mail.raw) == essence(raw)


def test_reports_are_unwrapped_and_bounces_are_not():
    inline = b"Content-Type: message/rfc822\r\n\r\n" + ONE
    encoded = b'Content-Type: application/octet-stream; name="b.EML"\r\nContent-Transfer-Encoding: base64\r\n\r\n'
    report = multipart(b"\r\nSee these", inline, encoded + base64.b64encode(TWO))
    assert [essence(mail.raw) for mail in unwrap(Mail("r", report))] == [essence(ONE), essence(TWO)]
    assert len(unwrap(Mail("r", multipart(*[inline] * 500)))) == 500
    for raw in (
        multipart(b"Content-Type: message/delivery-status\r\n\r\nStatus: 5.1.1", inline, kind="report"),
        multipart(b"\r\nUndeliverable", inline, headers=b"From: MAILER-DAEMON@example.net\r\n"),
        multipart(b"\r\n" + ONE, kind="digest"),
        ONE,
    ):
        assert unwrap(Mail("r", raw)) == []


def test_folders(tmp_path):
    wanted = ["m/.Archive/cur/c", "m/.Junk/cur/d", "m/cur/a:2,S", "m/new/b", "tmp/e.txt"]
    ignored = ["m/tmp/x", "m/dovecot.index.log", "m/dovecot-uidlist", ".a", "a~", "a.crdownload", ".git/x", "Inbox.msf"]
    for name in wanted + ignored:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(ONE)
    assert [os.path.relpath(path, tmp_path) for path, _ in list_files(str(tmp_path))] == wanted
    assert not any(".Junk" in path for path, _ in list_files(str(tmp_path), ham=True))


def test_special_files_and_links_out_are_never_read(tmp_path):
    (tmp_path / "outside").write_bytes(ONE)
    (folder := tmp_path / "in").mkdir()
    os.mkfifo(folder / "a-fifo")
    for name, target in (("b-out", "../outside"), ("c-loop", "."), ("d-inside", "e-file"), ("f-dangling", "none")):
        (folder / name).symlink_to(target)
    (folder / "e-file").write_bytes(ONE)
    found = [item for file in list_files(str(folder)) for item in read_file(*file)]
    assert [type(item) for item in found] == [Unreadable] * 3 + [Mail] * 2 + [Unreadable]
    assert "regular" in found[0].cause and "out of the folder" in found[1].cause


def test_index(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a b").write_bytes(ONE)
    rows = read_index(tmp_path / "index", "# note\n\nSPAM\td/a b \nham d\\a b\n")
    assert [(label, path) for label, _, path in rows] == [("spam", f"{tmp_path}/d/a b"), ("ham", f"{tmp_path}/d/a b")]
    for text, complaint in (
        ("junk d/a b", "line 1: expected"),
        ("\nham none", "line 2: none: no such"),
        ("", "no messages"),
    ):
        with pytest.raises(SpamdError, match=complaint):
            read_index(tmp_path / "index", text)


def test_junk_and_deleted_mail_are_not_ham():
    deleted, kept = (b"X-Mozilla-Status: %b\r\n" % flags for flags in (b"0009", b"0001"))
    members = {
        "Inbox": mbox([deleted + TWO, kept + ONE]),
        "Junk": mbox([TWO]),
        "popstate.dat": b"x",
        "m/.Trash/cur/1": TWO,
    }
    (mail,) = read_mailbox(io.BytesIO(zipped(members)), "file", ham=True)
    assert essence(mail.raw) == essence(ONE) and len(read(zipped(members))) == 4


def test_copies_that_were_transcoded_reordered_or_not_finished():
    text = "Subject: a\r\nContent-Type: text/plain; charset=koi8-r\r\n\r\nбольшие скидки"
    assert read(text.encode("utf-16"))[0].raw == text.encode("koi8-r")
    ours = Stamp("ab12", "from a by b", "ham", 0.1, 1.0, 5.0).headers()
    assert essence(read(TWO.replace(b"\r\n\r\n", b"\r\n" + ours + b"\r\n"))[0].raw)[0] == essence(TWO)[0]
    assert "incomplete" in read(ONE + bytes(500))[0].cause
