"""`train --mailboxes` on Maildirs."""

import gzip
import os
import time
from collections import Counter

import pytest

from spamd.settling.mailbox import folder_of
from tests.support.daemon import checked, spamd, status_of
from tests.support.mail import message, multipart, synthetic
from tests.support.maildirs import Site, labels_of, lessons_in


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def tree(folder):
    return {path: (facts.st_mtime_ns, facts.st_ctime_ns) for path in folder.rglob("*") for facts in [path.lstat()]}


def test_what_each_place_and_flag_teaches_and_nothing_is_touched(site):
    cases = {
        ("", "S", 5): "ham",
        ("", "R", 5): "ham",
        ("", "F", 5): "ham",
        (".Projects.2026", "S", 80): "ham",
        ("Work", "S", 5): "ham",
        (".Junk.Not spam", "S", 5): "ham",
        (".Junk", "", 5): "spam",
        (".Junk", None, 5): "spam",
        (".INBOX.Courrier ind&AOk-sirable", "Sa", 5): "spam",
        **dict.fromkeys(
            [
                ("", "", 5),
                ("", None, 5),
                ("", "ST", 5),
                ("", "DS", 5),
                ("", "Sa", 5),
                (".Junk", "T", 5),
                (".Junk", "Sb", 5),
            ]
        ),
        **dict.fromkeys([("", "S", 2), (".Junk", "S", 2), ("", "S", 91), ("", "S", -9)]),
        **dict.fromkeys(
            (name, "S", 5)
            for name in (".Trash", ".Papierkorb.Old", ".Sent", ".Drafts", ".Junk food", ".LearnAsSpam", ".All Mail")
        ),
    }
    (site.maildir("ann") / "dovecot-keywords").write_text("0 $Junk\n")
    (site.maildir("ann", ".Junk") / "dovecot-keywords").write_text("1 $NotJunk\n")
    for number, (folder, flags, days) in enumerate(cases):
        site.put("ann", folder, message(id=number), flags, days)
    before = tree(site.root)
    dry = site.train("--dry-run").stdout
    assert "ann@example.org: Papierkorb/Old" in dry and "9 learned" in dry and not lessons_in(site.state)
    said = site.train().stdout
    for number, (case, label) in enumerate(cases.items()):
        assert labels_of(site.state, message(id=number)) == ({"ann": label} if label else {}), case
    for cause in ("not read", "newer than --settle", "older than --since", "a Trash folder", "may or may not"):
        assert cause in said
    assert tree(site.root) == before and "Projects" not in said
    assert site.train("--settle=1d", "--since=100d").stdout.startswith("3 learned")


@pytest.mark.parametrize(
    ("levels", "uses", "label"),
    [
        (["[Gmail]", "Spam"], (), "spam"),
        (["Unwanted"], ["junk"], "spam"),
        (["Spam"], ["kept"], "ham"),
        (["Old", "2026"], ["trash", None], ""),
        (["Customers", "Spam"], (), ""),
        (["Junk", "Keep"], (), ""),
        (["Werbung"], (), ""),
    ],
)
def test_a_flag_beats_a_name_and_what_is_unclear_teaches_nothing(levels, uses, label):
    assert folder_of(levels, "", uses).label == label


def test_a_site_with_no_sorted_ham_starts_filtering(site):
    for n in range(60):
        site.put(f"user{n % 5}", "", synthetic("ham", n))
        site.put(f"user{n % 5}", ".Junk", synthetic("spam", n), "")
    assert site.train().stdout.startswith("120 learned, in 5 mailboxes")
    for label in ("spam", "ham"):
        assert checked(site.state, site.put("new", "", synthetic(label, 900)))[0]["verdict"] == label
    assert status_of(site.state)["users"] == 5


def test_only_what_is_new_is_read(site):
    path, unread = site.put("ann", "", message(id="read")), site.put("ann", "", message(id="unread"), None)
    site.train()
    revision = status_of(site.state)["ledger"]["revision"]
    path.write_bytes(message(id="would be learned if it were read again"))
    os.utime(path, (time.time() - 5 * 86400,) * 2)
    site.move(path, "ann", ".Archive", "RS")
    assert site.train().stdout.startswith("Nothing new") and status_of(site.state)["ledger"]["revision"] == revision
    site.move(unread, "ann", "")
    assert site.train().stdout.startswith("1 learned,") and len(lessons_in(site.state)) == 2
    assert site.train("--reread").stdout.startswith("1 learned, 1 already known")


@pytest.mark.parametrize(
    ("first", "then", "flags", "labels"),
    [
        ("", ".Junk", "S", {"ann": "spam"}),
        (".Junk", "", "S", {"ann": "ham"}),
        (".Junk", "", "", {"ann": "ham"}),
        (".Junk", ".Somewhere", "", {}),
        (".Junk", ".Junk.Keep", "S", {}),
        ("", "", "Sa", {}),
        (".Junk", ".Trash", "S", {"ann": "spam"}),
        ("", ".Trash", "S", {"ann": "ham"}),
    ],
)
def test_a_message_that_has_moved_is_relabelled_however_old(site, first, then, flags, labels):
    path = site.put("ann", first, message(), days=20)
    (site.maildir("ann") / "dovecot-keywords").write_text("0 $Junk\n")
    site.train()
    site.move(path, "ann", then, flags)
    site.train("--since=10d")
    assert labels_of(site.state, message()) == labels


def test_a_message_in_both_places_teaches_nothing_until_one_copy_goes(site):
    copies = [site.put("ann", folder, message()) for folder in ("", ".Junk", ".Archive")]
    assert "both in Junk and" in site.train().stdout and labels_of(site.state, message()) == {}
    assert site.train().stdout.startswith("Nothing new")
    copies[1].unlink()
    site.train()
    assert labels_of(site.state, message()) == {"ann": "ham"}


def test_an_act_beats_a_settled_label_whichever_comes_first(site):
    mail = [message(id=n) for n in range(6)]
    acts = [["train", "--user=ann@example.org", "--spam"], ["train", "--spam"], ["forget"]]
    for raw, act in zip(mail, acts, strict=False):
        spamd(*act, "-", "--state", site.state, input=raw)
    for raw in mail:
        site.put("ann", "", raw)
    assert "overruled by a correction" in site.train().stdout
    for raw, act in zip(mail[3:], acts, strict=True):
        spamd(*act, "-", "--state", site.state, input=raw)
    site.train("--reread")
    expected = [{"ann": "spam"}, {"": "spam"}, {}, {"ann": "spam"}, {"": "spam", "ann": "spam"}, {}]
    assert [labels_of(site.state, raw) for raw in mail] == expected


def test_the_next_night_undoes_no_rollback_and_a_backup_keeps_the_notes(site, tmp_path):
    site.put("ann", "", message())
    site.train()
    spamd("rollback", "--since=1h", "--state", site.state)
    spamd("backup", tmp_path / "backup", "--state", site.state)
    site.state = tmp_path / "restored"
    spamd("restore", tmp_path / "backup", "--state", site.state)
    assert site.train().stdout.startswith("Nothing new")
    assert site.train("--reread").stdout.startswith("1 learned")


@pytest.mark.parametrize(("label", "later"), [("--spam", "ham"), ("--ham", "spam")])
def test_a_users_act_on_a_settled_lesson_can_be_rolled_back(site, label, later):
    path = site.put("ann", "", message())
    site.train()
    since = time.time()
    spamd("train", "--user=ann@example.org", label, path, "--state", site.state)
    assert "restored 1" in spamd("rollback", "--user=ann@example.org", f"--since={since}", "--state", site.state).stdout
    site.move(path, "ann", ".Junk")
    site.train()
    assert labels_of(site.state, message()) == {"ann": later}


def test_a_users_rollback_undoes_no_correction_for_the_site(site):
    path = site.put("ann", "", message())
    site.train()
    since = time.time()
    spamd("train", "--spam", path, "--state", site.state)
    spamd("rollback", "--user=ann@example.org", f"--since={since}", "--state", site.state)
    assert labels_of(site.state, message()) == {"": "spam", "ann": "spam"}


@pytest.mark.parametrize("flags", [[], ["--reread"]])
@pytest.mark.parametrize("broken", ["", ".Other"])
def test_a_rescue_is_not_lost_on_a_night_with_a_failure(site, broken, flags):
    path = site.put("ann", ".Junk", message())
    site.train()
    site.move(path, "ann", "", "")
    (blocked := site.maildir("ann", broken) / "new").rmdir()
    blocked.write_text("in the way")
    site.train(*flags, status=1)
    blocked.unlink()
    site.train()
    assert labels_of(site.state, message()) == {"ann": "ham"}


def test_a_first_run_samples_fairly_over_users_and_time(site):
    for n in range(600):
        site.put("busy", "", synthetic("ham", n), days=5 if n > 50 else 6 + n)
    for n in range(40):
        site.put("quiet", "", synthetic("ham", 1000 + n), days=5 + n)
        site.put("quiet", ".Junk", synthetic("spam", n), days=5 + n)
    assert "not in the sample" in site.train("--max-lessons=100").stdout
    lessons = lessons_in(site.state)
    sizes = Counter((lesson.owner[0], lesson.label) for lesson in lessons)
    assert sizes == {("b", 0): 30, ("q", 0): 30, ("q", 1): 40}
    assert len({lesson.acted // 86400 for lesson in lessons if lesson.owner[0] == "b"}) == 30
    assert site.train("--max-lessons=100").stdout.startswith("Nothing new")


def test_odd_files_and_unreadable_mailboxes_stop_nothing_else(site, tmp_path):
    forward = multipart(b"Content-Type: message/rfc822\r\n\r\n" + message(id="inner"), headers=b"Subject: Fwd: x\r\n")
    site.put("ann", ".Junk", forward)
    packed = site.put("ann", "", b"")
    packed.write_bytes(gzip.compress(message(id="packed")))
    (secret := tmp_path / "secret").write_bytes(message(id="secret"))
    odd = [site.put("ann", "", content) for content in (b"", b"\0" * 99, b"no headers", b"", b"")]
    for path, make in zip(odd[3:], (os.mkfifo, lambda path: path.symlink_to(secret)), strict=True):
        path.unlink()
        make(path)
    site.put("bob", ".Secret", message(id="bob's"))
    (site.maildir("ann") / ".Shared").symlink_to(site.maildir("bob", ".Secret"))
    (site.root / "alias.example").symlink_to("example.org")
    (site.root / "example.org/box/Maildir/storage").mkdir(parents=True)
    (site.maildir("eve") / "new").rmdir()
    (site.maildir("zed", ".Junk") / "new").rmdir()
    (site.root / "example.org/zed/Maildir/.Junk/new").write_text("in the way")
    done = site.train("--settle=0", status=1)
    assert "box/Maildir: no Maildir" in done.stderr and "zed/Maildir: folder Junk" in done.stderr
    assert Counter(lesson.owner for lesson in lessons_in(site.state)) == {"ann@example.org": 2, "bob@example.org": 1}
    assert labels_of(site.state, forward) == {"ann": "spam"}
    assert any("had 2 problems" in problem for problem in status_of(site.state)["problems"])
    junk = ["--mailboxes", site.maildir("ann", ".Junk"), "--user=ann@example.org", "--state", site.state]
    assert "give the Maildir itself" in spamd("train", *junk, status=1).stderr


def test_a_users_link_to_another_mailbox_is_not_followed(site, tmp_path, needs):
    needs(root=True)
    private = Site(tmp_path / "elsewhere")
    private.put("boss", "", message())
    (link := site.root / "example.org/eve/Maildir").parent.mkdir(parents=True)
    link.symlink_to(private.maildir("boss"))
    os.lchown(link, 65534, 65534)
    assert "a user's link" in site.train(status=1).stderr and not lessons_in(site.state)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--mailboxes", "/nowhere/{user}"], "no mailbox found"),
        (["--mailboxes", "/var/vmail/*/Maildir"], "does not say whose"),
        (["--mailboxes", "/var/vmail/%d/%n"], "not %d"),
        (["--mailboxes", "imaps://a:hunter2@127.0.0.1"], "SPAMD_IMAP_PASSWORD"),
        (["--mailboxes", "imaps://a:hun/ter2@127.0.0.1"], "imaps://LOGIN@HOST"),
        (["--mailboxes", "imaps:/a:hunter2@127.0.0.1"], "imaps://LOGIN@HOST"),
        (["--mailboxes", "pop3://a:hunter2@127.0.0.1"], "not pop3"),
        (["--mailboxes", "/x/{user}", "--since=1d"], "both older than --settle"),
        (["--mailboxes", "/x/{user}", "--ham=/"], "goes without"),
        (["--settle=3", "--mailboxes=/{user}"], "a unit"),
        (["--settle=0", "--ham=/"], "--settle needs --mailboxes"),
        (["--user=two words", "--ham=/"], "expected an address"),
    ],
)
def test_wrong_arguments_are_named(site, flags, complaint):
    said = spamd("train", "--state", site.state, *flags, status=2).stderr
    assert complaint in said and "ter2" not in said


def test_on_postgresql_another_host_goes_on_where_the_first_stopped(site, cluster, tmp_path):
    ledger = ["--ledger", cluster.url(cluster.new_database())]
    path = site.put("ann", "", message())
    site.put("bob", "", message())
    assert site.train(*ledger).stdout.startswith("2 learned")
    site.state = tmp_path / "other host"
    site.move(path, "ann", ".Junk")
    assert "1 relabelled, in 2" in site.train(*ledger, "--dry-run").stdout
    assert site.train(*ledger).stdout.startswith("1 relabelled, in 2")
    assert status_of(tmp_path / "state", *ledger)["lessons"] == {"spam": 1, "ham": 1}
