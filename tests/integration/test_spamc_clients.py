"""Debian's spamc, procmail, Exim and spamass-milter, unchanged, with the recipes in deploy/."""

import os
import subprocess
from functools import partial

import pytest

from tests.support.daemon import Wire, eventually, free_port, running, shipped, spamd
from tests.support.hostile import attachment
from tests.support.mail import multipart, synthetic
from tests.support.postfix import Postfix

HAM, SPAM = (synthetic(label, 900).replace(b"\r\n", b"\n") for label in ("ham", "spam"))
FROM_LINE = b"From a@client.test  Mon Jan  4 09:00:00 2027\n"
EXIM = """
exim_path = {program}
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
primary_hostname = mx.test
keep_environment =
queue_only
acl_smtp_rcpt = accept
acl_smtp_data = data
{main}
begin acl
data:
{acl}
  accept
"""


@pytest.fixture
def daemon(serve, needs):
    needs("spamc")
    started = serve("--listen=off", "--spamc=127.0.0.1:0")
    started.port = started.spamc.rpartition(":")[2]
    return started


@pytest.fixture
def unpacked(needs):
    def program(name):
        needs(path := f"{os.environ.get('SPAMD_UNPACKED', '')}/usr/sbin/{name}", root=True)
        return path

    return program


def spamc(port, raw, *flags):
    done = subprocess.run(["spamc", "-F", os.devnull, "-d", "127.0.0.1", "-p", str(port), *flags], input=raw, stdout=-1)
    return done.returncode, done.stdout


def test_spamc_in_each_of_its_modes(daemon):
    """Debian builds it without compression."""
    run = partial(spamc, daemon.port)
    assert run(b"", "-K")[0] == 0 and [run(raw, "-c")[0] for raw in (HAM, SPAM)] == [0, 1]
    assert run(SPAM, "-c")[1].endswith(b"/5.0\n") and run(HAM, "-y") == (0, b"BAYES_HAM")
    assert run(HAM, "-r") == (0, b"") and b"BAYES_SPAM" in run(SPAM, "-r")[1] and b"BAYES_HAM" in run(HAM, "-R")[1]
    for flags, status in (([], 0), (["-E"], 1), (["--headers"], 0)):
        code, back = run(FROM_LINE + SPAM, *flags)
        assert code == status and back.startswith(FROM_LINE + b"X-Spam-Flag: YES\n") and back.endswith(b"\n" + SPAM)
    for odd in (b"To: a\n\r\nline one\n\nline two\n", b"\nno headers\n\nmore\n"):
        assert run(odd, "--headers")[1].endswith(b"\n" + odd)
    envelope = b"HELO a\nMAIL FROM:<a@b>\nRCPT TO:<c@d>\nDATA\n"
    assert run(envelope + SPAM + b".\nQUIT\n", "-B")[1].startswith(envelope + b"X-Spam-Flag: YES\n")
    said = [run(HAM, "-u", "ann", "-L", label) for label in ("spam", "spam", "forget", "forget")]
    assert [(code, b"successfully" in text) for code, text in said] == [(0, True), (0, False), (0, True), (0, False)]


def test_spamc_loses_no_mail_when_it_is_refused_or_we_are_down(serve, needs):
    needs("spamc")
    port = serve("--spamc=127.0.0.1:0", "--max-size=100").spamc.rpartition(":")[2]
    assert spamc(port, SPAM) == spamc(free_port(), SPAM, "--connect-retries=1") == (0, SPAM)
    assert spamc(port, SPAM, "-x")[0] != 0 and spamc(free_port(), SPAM, "-x", "--connect-retries=1")[0] == 69


def test_procmail_files_spam_and_defers_while_we_are_down(daemon, needs, tmp_path):
    needs("procmail")
    recipe = shipped("procmail/procmailrc", {"783": f"{daemon.port} --connect-retries=1", "$HOME/Maildir": tmp_path})
    (tmp_path / "rc").write_text(f"DEFAULT={tmp_path}/inbox/\n{recipe}")
    large = multipart(attachment(1 << 20), b"\r\n" + SPAM.partition(b"\n\n")[2]).replace(b"\r\n", b"\n")

    def deliver(raw):
        return subprocess.run(["procmail", "-m", tmp_path / "rc"], input=FROM_LINE + raw).returncode

    assert [deliver(raw) for raw in (b"X-Spam-Flag: YES\n" + HAM, SPAM, large)] == [0, 0, 0]
    assert daemon.wait_for("message")["sender"] == "a@client.test"
    daemon.stop()
    assert deliver(HAM) == 75
    assert [len(list(tmp_path.glob(f"{folder}/new/*"))) for folder in ("inbox", ".Junk")] == [1, 2]


def test_exim(daemon, unpacked, open_folder):
    program = unpacked("exim4")
    recipes = {name: shipped(f"exim/{name}.conf", {"783": daemon.port}) for name in ("main", "acl")}
    (open_folder / "exim.conf").write_text(EXIM.format(program=program, folder=open_folder, **recipes))
    # Exim will not start without its user, which only installing it would make.
    (open_folder / "passwd").write_text("root:x:0:0::/root:/bin/sh\nDebian-exim:x:65534:65534::/:/bin/false\n")
    (open_folder / "group").write_text("root:x:0:\nDebian-exim:x:65534:\n")
    mounts = "".join(f"mount --bind {open_folder}/{name} /etc/{name}; " for name in ("passwd", "group"))
    exim = open_folder / "exim4"
    exim.write_text(f"#!/bin/sh\nexec unshare -m sh -c '{mounts}exec {program} -C {open_folder}/exim.conf $*' - $*\n")
    exim.chmod(0o755)
    (open_folder / "spool").mkdir()
    os.chown(open_folder / "spool", 65534, 65534)

    def received(raw):
        dialogue = b"EHLO a.test\nMAIL FROM:<a@client.test>\nRCPT TO:<b@example.org>\nDATA\n%b.\nQUIT\n" % raw
        argv = [exim, "-bs", "-oMa", "203.0.113.7", "-oMs", "mx.sender.example"]
        reply = subprocess.run(argv, input=dialogue.replace(b"\n", b"\r\n"), stdout=-1).stdout.decode().split("\n")[-3]
        return subprocess.check_output([exim, "-Mvc", reply.split("id=")[1].strip()]) if "id=" in reply else reply

    ham, spam = received(b"X-Spam-Flag: YES\n" + HAM), received(SPAM)
    assert b"X-Spam-Status: No, score=" in ham and b"X-Spam-Flag" not in ham and b"X-Spam-Flag: YES" in spam
    event = daemon.wait_for("message")
    assert (event["client"], event["sender"], event["recipients"]) == (
        "203.0.113.7",
        "a@client.test",
        ["b@example.org"],
    )

    def diagnosis(address):
        flags = ["--state", daemon.state, "--listen=off", f"--spamc={address}"]
        return spamd("doctor", *flags, status=int(address != daemon.spamc), PATH=f"{open_folder}:/usr/bin").stdout

    assert "clients are answered" in diagnosis(daemon.spamc) and "leads elsewhere" in diagnosis("127.0.0.1:9")
    daemon.stop()
    assert received(HAM).startswith("451")


def test_spamass_milter(daemon, unpacked, open_folder, hop, closing, needs):
    needs("postfix")
    milter, port = free_port(), free_port()
    argv = [unpacked("spamass-milter"), "-p", f"inet:{milter}@127.0.0.1", "--", "-d", "127.0.0.1", "-p", daemon.port]
    main = f"relay_domains = example.org\nsmtpd_milters = inet:127.0.0.1:{milter}"
    closing(Postfix(open_folder / "postfix", port, hop.port, f"127.0.0.1:{port} inet n - n - - smtpd", main))
    with running(argv, milter) as process, Wire(port, source="127.0.0.9") as client:
        for count, raw in enumerate((synthetic("ham", 900), synthetic("spam", 900)), 1):
            assert client.send(raw).startswith("250")
            head, _, body = eventually(lambda count=count: hop.deliveries[count - 1 :])[0].data.partition(b"\r\n\r\n")
            assert b"X-Spam-Status: " in head and (b"X-Spam-Flag: YES" in head) == (count == 2)
            assert body == raw.partition(b"\r\n\r\n")[2]
        process.kill()  # it takes five seconds over any other signal
    assert daemon.wait_for("message")["client"] == "127.0.0.9"
