"""Which of the mail at a path its user means to teach."""

import base64
import os

import pytest

from spamd.mail.message import read_message
from spamd.mailboxes.files import list_files
from spamd.mailboxes.found import LeftOut, Mail, Unreadable
from spamd.mailboxes.reports import meant_by
from spamd.mailboxes.roles import roles_of
from tests.support.mail import mbox, message, multipart
from tests.support.mailboxes import tarred, written, zipped


def note(subject, headers=""):
    return message(subject=subject, id=subject, headers=headers)


def emlx(raw, flags):
    return b'%d\n%b<?xml version="1.0"?><plist><key>flags</key><integer>%d</integer></plist>' % (len(raw), raw, flags)


def taught(path, label="ham", **options):
    found = [item for file in list_files(str(path)) for item in file._replace(label=label, **options).read()]
    assert not [item for item in found if isinstance(item, Unreadable)]
    return sorted(read_message(item.raw).subject for item in found if isinstance(item, Mail))


def in_utf7(name):
    return "&" + base64.b64encode(name.encode("utf-16-be")).decode().rstrip("=").replace("/", ",") + "-"


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            "junk",
            [".Junk", "spam", ".INBOX.Junk E-mail", ".Courrier ind&AOk-sirable", "Skräppost.sbd", "Spam 2025.mbox"],
        ),
        ("junk", [f".{in_utf7('迷惑メール')}", f".{in_utf7('Спам')}", ".[Gmail].Spam", "Old_Junk", ".Junk.2026"]),
        ("trash", ["Gelo\u0308schte Elemente", ".Gel&APY-schte Objekte", "Trash-1", "Deleted Messages.mbox", ".KOSZ"]),
        ("sent", ["sent-mail-jan-2026", "Sent%20Items", ".&AMk-l&AOk-ments envoy&AOk-s", "INBOX.Sent", "Sent.gz"]),
        ("sent", ["Archive.Sent", "Sent Messages (iCloud)", "sent.2024-01", "sent-january-2025", "INBOX^Sent"]),
        ("drafts", ["Entw\udcfcrfe", "postponed-msgs", "[Gmail]_Drafts"]),
        ("drafts", ["Entwürfe", "postponed", ".Черновики"]),
        ("not junk", ["Not Spam", ".NoSpam", "ham", ".Spam OK", ".Junk.Rescued"]),
        (
            "",
            [
                "Junk.Holiday 2026 photos",
                "Spamalot",
                "spam.example.org",
                "Junk.eml",
                "Presentations",
                ".Archive.2026",
                "&-",
                "%FF",
                "&A-",
                ".",
            ],
        ),
    ],
)
def test_names(role, names):
    assert {name: roles_of(name)[-1:] for name in names} == dict.fromkeys(names, (role,))


STORE = {
    "Maildir/cur/1.spam.example.org:2,S": note("kept 1"),
    "Maildir/cur/2.host:2,ST": note("deleted"),
    "Maildir/cur/3.host!2,DS": note("draft"),
    "Maildir/notes.txt": b"Renew the certificate in May.",
    "Maildir/.Work/cur/4": note("kept 2"),
    "Maildir/.Papierkorb.Old/cur/5": note("trash"),
    "Maildir/.Papierkorb/cur/6": b"%PDF-1.4",
    "fs/Sent Items/2026/cur/7": note("sent"),
    "profile/Inbox": mbox(
        [
            b"X-Mozilla-Status: 0009\r\n" + note("expunged"),
            b"X-Mozilla-Status: 0001\r\nX-Mozilla-Status2: 00200000\r\n" + note("deleted on the server"),
            b"X-Mozilla-Status: 0001\r\nX-Mozilla-Keys: nonjunk\r\n" + note("kept 3"),
            note("mutt", "Status: RO\nX-Status: AD\n"),
            note("Evolution", "X-Evolution: 0000002a-0012\n"),
            note("keyword", "X-Keywords: $Junk\n"),
            note("FOLDER INTERNAL DATA", "X-IMAP: 1 2\n"),
        ]
    ),
    "profile/Sent.Clients/cur/1": note("sent"),
    "profile/Junk": mbox([note("junk")]),
    "profile/Trash.sbd/Lists": mbox([note("a"), note("b")]),
    "takeout.mbox": mbox(
        b"X-Gmail-Labels: %b\r\n%b" % (labels, note(subject))
        for labels, subject in [
            (b"Inbox,Werbung,Work/Templates", "kept 4"),
            (b"Spam,Unread", "a"),
            (b"=?UTF-8?Q?Ge=C3=B6ffnet,Entw=C3=BCrfe?=", "b"),
            (b"Opened,\r\n Trash", "c"),
        ]
    ),
    "Apple/INBOX.mbox/U/Data/Messages/1.emlx": emlx(note("kept 5"), 1),
    "Apple/INBOX.mbox/U/Data/Messages/2.emlx": emlx(note("deleted"), 3),
    "Apple/INBOX.mbox/U/Data/Attachments/1/2/attached.eml": note("attachment"),
}


@pytest.mark.parametrize("pack", [None, zipped, tarred])
def test_only_kept_mail_is_ham(tmp_path, pack):
    written(tmp_path, {"all": pack(STORE)} if pack else {f"all/{name}": raw for name, raw in STORE.items()})
    assert taught(tmp_path / "all") == [f"kept {n}" for n in range(1, 6)]


def test_what_is_named_is_learned(tmp_path):
    written(tmp_path, STORE)
    assert taught(tmp_path / "Maildir/.Papierkorb.Old") == ["trash"] and taught(tmp_path / "profile/Junk") == ["junk"]
    assert taught(tmp_path / "Maildir/cur/3.host!2,DS") == ["draft"] and taught(tmp_path / "Maildir/notes.txt") == [""]
    assert len(taught(tmp_path / "profile", everything=True)) == len(taught(tmp_path / "profile", "")) == 11
    assert taught(os.rename(tmp_path / "takeout.mbox", spam := tmp_path / "Spam.mbox") or spam) == ["a", "kept 4"]


def test_deleted_mail_is_not_spam_either(tmp_path):
    members = {"cur/1:2,S": note("junk"), "cur/2:2,T": note("rescued"), "Not spam/cur/3": note("ham")}
    forged = {"cur/4": note("forged", "X-Status: D\n"), "box": mbox([note("old"), note("gone", "X-Status: D\n")])}
    assert taught(written(tmp_path / "Junk", members | forged), "spam") == ["forged", "junk", "old"]


def test_dovecots_keywords(tmp_path):
    members = {"dovecot-keywords": b"0 $label1\n1 Junk\n", "cur/1:2,Sa": note("kept"), "cur/2:2,Sb": note("junk")}
    assert taught(written(tmp_path / "m", members)) == ["kept"]


def test_bare_texts_are_mail_only_among_their_like(tmp_path):
    texts = {f"{n}.txt": b"Hello there" for n in range(5)} | {"figures.csv": b"a,b", "i": b"BEGIN:VCALENDAR"}
    assert len(taught(written(tmp_path / "texts", texts))) == 5
    assert taught(written(tmp_path / "mixed", texts | {"deep/er/a": note("mail")})) == ["mail"]


def forward(subject, body):
    return Mail("f", message(body, subject))


@pytest.mark.parametrize(
    "mail",
    [
        forward("Fwd: offer", "-------- Forwarded Message --------\nSubject: offer\n\nBuy"),
        forward("WG: offer", "Von: A <a@example.net>\nGesendet: Montag\n\nBuy"),
        forward("Is this spam?", "Begin forwarded message:\n\nBuy"),
        Mail("f", message("<b>From:</b> A<br>Buy", "FW: offer", headers="Content-Type: text/html\n")),
    ],
)
def test_an_inline_forward_is_no_report(mail):
    (found,) = meant_by(mail, "spam", is_report=True)
    assert "forward it as an attachment" in found.cause
    assert list(meant_by(mail, "ham", is_report=False)) == list(meant_by(mail, "", is_report=True)) == [mail]
    assert list(meant_by(tagged := mail._replace(verdict="spam"), "ham", is_report=True)) == [tagged]


def test_spam_that_only_poses_as_a_forward_is_learned():
    for mail in (
        forward("Fwd: your prize", "Claim it now. User name: you@example.org Password: 1"),
        forward("Re: my offer", "From: me\nDid you see this?"),
    ):
        assert list(meant_by(mail, "spam", is_report=True)) == [mail]


def test_a_report_in_a_mailbox_is_never_unwrapped():
    mail = Mail("f", multipart(b"Content-Type: message/rfc822\r\n\r\n" + note("a"), headers=b"Subject: Fwd: a\r\n"))
    in_junk = mail._replace(folder=mail.folder._replace(is_junk=True))
    assert list(meant_by(mail, "ham", is_report=False)) == [mail]
    assert list(meant_by(in_junk, "spam", is_report=False)) == [in_junk]
    assert [type(found) for found in meant_by(mail, "spam", is_report=False)] == [LeftOut]


def test_of_a_takeout_file_only_what_is_labelled_so_is_spam(tmp_path):
    labelled = (
        b"X-Gmail-Labels: %b\r\n%b" % (label, note(label.decode())) for label in (b"Archived", b"Spam", b"Inbox")
    )
    assert taught(written(tmp_path, {"All mail": mbox(labelled)}) / "All mail", "spam") == ["Spam"]


def test_no_folder_of_mail_is_passed_over_in_silence(tmp_path):
    names = (".inbox.directory/a/cur/1", "Subscriptions", "#Projects", "17", ".thunderbird/Inbox")
    top = written(tmp_path / "m", members := {name: note(name) for name in names})
    (top / ".Archive").symlink_to(written(tmp_path / "elsewhere", {"cur/1": note("linked")}))
    found = [item for file in list_files(str(top)) for item in file._replace(label="ham").read()]
    assert sorted(os.path.basename(item.source) for item in found if not isinstance(item, Mail)) == [
        ".Archive",
        ".thunderbird",
    ]
    assert len(found) == 6 and len(taught(written(tmp_path, {"t": tarred(members)}) / "t")) == 5


@pytest.mark.parametrize(
    ("subject", "parts"),
    [
        ("look at this", [b"\r\n____\r\nFrom: A <a@b.test>\r\nSent: Monday\r\nTo: B\r\nSubject: c\r\n\r\nBuy"]),
        ("[EXT] PD: offer", [b"\r\nNadawca: A <a@b.test>\r\n\r\nBuy"]),
        ("FW: offer", [b"\r\nSee", b"Content-Type: application/ms-tnef; name=winmail.dat\r\n\r\nx"]),
        ("more spam", [b"\r\nSee", b"Content-Type: image/png; name=screen.png\r\n\r\nx"]),
    ],
)
def test_other_attempts_at_a_report(subject, parts):
    headers = b"From: ann@example.org\r\nTo: report@example.org\r\nSubject: %b\r\n" % subject.encode()
    (found,) = meant_by(Mail("f", multipart(*parts, headers=headers)), "spam", is_report=True)
    assert "forward it as an attachment" in found.cause
