import base64
import bz2
import gzip
import lzma
import os
import random
import zipfile

import lz4.frame
import pytest
import zstandard

from spamd.errors import SpamdError
from spamd.mail.message import read_message
from spamd.mail.stamp import Stamp
from spamd.mailboxes import archives, mailbox
from spamd.mailboxes import mbox as splitter
from spamd.mailboxes.files import Source, list_files
from spamd.mailboxes.found import Mail, Unreadable
from spamd.mailboxes.given import read_index
from spamd.mailboxes.reports import meant_by
from tests.support.learning import EXTRACTOR, identity
from tests.support.mail import mbox, message, multipart
from tests.support.mailboxes import read, tarred, zipped

ONE = message(
    "Grüße aus München\n\nFrom what I heard at 10:30\nNote: it is fine",
    headers="Content-Type: text/plain; charset=utf-8\n",
)
TWO = message("Another", id="two")
LF = ONE.replace(b"\r\n", b"\n")


def essence(raw):
    return identity(raw), EXTRACTOR.features(read_message(raw)).keys.tolist()


def unwrap(mail):
    return [found for found in meant_by(mail, "spam", is_report=True) if found is not mail]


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
    "tar": tarred({"./a.eml": ONE}),
    "bzip2 at level 1": bz2.compress(ONE, 1),
    "zstd in two frames": zstandard.compress(ONE[:50]) + zstandard.compress(ONE[50:]),
    "lz4": lz4.frame.compress(ONE),
    "compressed in a tar in a zip": zipped({"a.tgz": tarred({"cur/1": zstandard.compress(ONE)})}),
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
    monkeypatch.setattr(splitter, "_BLOCK", block)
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
        (zstandard.compress(mbox([ONE, TWO]))[:-20], "damaged"),
        (zipped({"a": ONE}, zipfile.ZIP_BZIP2), "unpack it first"),
        (tarred({"a" * 20_000: ONE}), "a header of more than"),
        (b"mailbox: INBOX\ntext:\n" + LF, "doveadm backup"),
        (b"\1\1\1\1\n" + LF + b"\1\1\1\1\n", "MMDF"),
    ],
    ids=range(18),
)
def test_what_is_not_mail_is_refused_with_its_cause(content, cause):
    (found,) = read(content)
    assert isinstance(found, Unreadable) and cause in found.cause


def test_a_stray_nul_does_not_make_text_binary():
    assert read(b"Bare text from an export\0")[0].raw == b"Bare text from an export\0"


def test_outlook(corpora):
    (mail,) = Source(str(corpora / "mime-samples/outlook/message.msg")).read()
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
    assert [os.path.relpath(file.path, tmp_path) for file in list_files(str(tmp_path))] == wanted


def test_special_files_and_links_out_are_never_read(tmp_path):
    (tmp_path / "outside").write_bytes(ONE)
    (folder := tmp_path / "in").mkdir()
    os.mkfifo(folder / "a-fifo")
    for name, target in (("b-out", "../outside"), ("c-loop", "."), ("d-inside", "e-file"), ("f-dangling", "none")):
        (folder / name).symlink_to(target)
    (folder / "e-file").write_bytes(ONE)
    found = [item for file in list_files(str(folder)) for item in file.read()]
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


def test_copies_that_were_transcoded_reordered_or_not_finished():
    text = "Subject: a\r\nContent-Type: text/plain; charset=koi8-r\r\n\r\nбольшие скидки"
    assert read(text.encode("utf-16"))[0].raw == text.encode("koi8-r")
    ours = Stamp("ab12", "from a by b", "ham", 0.1, 1.0, 5.0).headers()
    assert essence(read(TWO.replace(b"\r\n\r\n", b"\r\n" + ours + b"\r\n"))[0].raw)[0] == essence(TWO)[0]
    assert "incomplete" in read(ONE + bytes(500))[0].cause


PATCH = message(
    f"Below.\n\nFrom {'0a' * 20} Mon Sep 17 00:00:00 2001\nFrom: k@example.org\nSubject: [PATCH] a\n", id="3"
)
QUOTING = message("It began:\n\nFrom k@example.org Mon Jan  4 09:00:00 2027\nFrom: k@example.org\nSubject: a\n", id="4")
PROSE = message("Look:\n\nFrom the log\nFrom: k@example.org\nSubject: a\n", id="5")


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    ("line", "length", "messages"),
    [
        (b"From a@example.net", None, [ONE, TWO, PATCH]),
        (b"From someone 2027-01-04 09:00", None, [ONE, TWO, PATCH]),
        (b"From MAILER-DAEMON Mon Jan  4 09:00:00 2027", None, [ONE, PATCH, PROSE]),
        (b"From a@example.net Mon Jan  4 09:00:00 2027", 0, [ONE, PATCH, QUOTING, PROSE]),
        (b"From a@example.net Mon Jan  4 09:00:00 2027", -7, [ONE, TWO]),
        (b"From a@example.net Mon Jan  4 09:00:00 2027", 99, [ONE, TWO]),
        (b"From %b Mon Sep 17 00:00:00 2001" % (b"1f" * 20), None, [ONE, TWO]),
    ],
)
def test_an_mbox_is_split_as_its_writer_meant(line, length, messages, end, monkeypatch):
    """`length` is how wrong the Content-Length is."""
    monkeypatch.setattr(splitter, "_BLOCK", 900)
    monkeypatch.setattr(mailbox, "_BLOCK", 900)
    chosen, content = random.Random(0).choices(messages, k=400), b""
    for raw in chosen:
        header, _, body = raw.replace(b"\r\n", end).partition(end * 2)
        header += b"" if length is None else end + b"Content-Length: %d" % (len(body) + length)
        content += line + end + header + end * 2 + body + end
    found = read(content)
    assert [identity(mail.raw) for mail in found] == list(map(identity, chosen))
    assert read(content, offset=found[123].offset, number=124) == found[123:]


def test_limits_hold_for_the_whole_of_a_nested_archive(monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MOST_MEMBERS", 25)
    large = gzip.compress(message("word " * 150_000))
    many = tarred({str(n): ONE for n in range(10)})
    for inner, taken, cause in ((large, 1, "expands more than"), (many, 10, "more than 25 files")):
        *mail, refusal = read(zipped({str(n): inner for n in range(9)}))
        assert len(mail) == taken and cause in refusal.cause


def test_an_attached_archive_is_not_unpacked():
    part = b"Content-Type: application/zip; name=a.eml\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    (found,) = unwrap(Mail("r", multipart(part + base64.b64encode(zipped({"a": ONE})))))
    assert "attached archive" in found.cause
