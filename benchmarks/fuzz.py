"""Coverage-guided fuzzing of our own parsers: `python -m benchmarks.fuzz TARGET [SECONDS]`. Needs atheris."""

import asyncio
import gzip
import io
import re
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

from tests.support import interpreted

# The hot loops' source shows atheris the way, and each input must give the same results compiled.
with atheris.instrument_imports(include=["spamd"]):
    SOURCE = interpreted.from_source()

with atheris.instrument_imports(include=["spamd"]):
    from spamd.bayes.features import preload
    from spamd.config import Settings
    from spamd.filter.envelope import Envelope, parse_ip
    from spamd.filter.lists import ruling
    from spamd.frontends.context import Context, Setup
    from spamd.frontends.milter.session import MilterSession
    from spamd.frontends.screening import Screening
    from spamd.frontends.smtp import access, tls
    from spamd.frontends.smtp.arguments import (
        XFORWARD_ATTRIBUTES,
        Mailbox,
        attribute_commands,
        parse_xforward,
    )
    from spamd.frontends.smtp.data import DataDecoder, stuffed
    from spamd.frontends.spamc.session import SpamcSession
    from spamd.frontends.spool import Spool
    from spamd.learning.scratch import scratch
    from spamd.log import log
    from spamd.mail.authentication import Results, author_of
    from spamd.mail.identity import former_identity, identity_of
    from spamd.mail.message import Message, read_message
    from spamd.mail.raw import with_crlf
    from spamd.mail.stamp import Stamp
    from spamd.mailboxes.found import Mail
    from spamd.mailboxes.mailbox import Reading, read_mailbox
    from spamd.mailboxes.place import Place
    from spamd.mailboxes.reports import meant_by
    from spamd.tally import Tally

from tests.support.clients import packet
from tests.support.fixtures import MAIL
from tests.support.learning import EXTRACTOR
from tests.support.mail import as_promised, mbox, message, multipart, without_ours

COMPILED = interpreted.installed()
SETTINGS = Settings(domains=("ours.example",), deny_senders=(".bad.example",), reject=True)
STAMP = Stamp("1", "by us", "spam", 1.0, 9.0, 5.0)
HTML = b"Content-Type: text/html; charset=utf-8\r\n\r\n<style>@media x{} .a{font:0/0 a}</style><!-- c -->"
HTML += b"<p class=a hidden style='color:rgba(1,2,3,0);background:#fff;opacity:.5;left:-9em'>"
HTML += b"&#x41;&#65;&amp;</p>\xe4\xb8\xad\xe3\x81\x82"
NAMED = b"Content-Type: text/plain; name*0*=utf-8''%41; name*1=b\r\nContent-Transfer-Encoding: base64\r\n\r\nQUJD"
MIME = multipart(
    HTML, NAMED, b"Content-Type: message/rfc822\r\n\r\n" + message(subject="=?koi8-r?q?=F0?= =?utf-8?b?QQ==?=")
)


def commands(data):
    text = data.decode("utf-8", "surrogateescape")
    if mailbox := Mailbox.parse("TO", text):
        assert mailbox.argument == text and not re.search("[\r\n\0]", text)
        ruling(SETTINGS, Envelope(None, "", mailbox.address, [mailbox.address]), None)
        if access.is_ours(SETTINGS, mailbox.address):
            assert mailbox.address.count("@") <= 1 and not re.search("[%!]", mailbox.address)
    if attributes := parse_xforward(text):
        parse_ip(attributes.get("ADDR", ""))
        for command in attribute_commands("XFORWARD", attributes, " ".join(XFORWARD_ATTRIBUTES)):
            assert re.fullmatch("[ -~]{1,510}", command)


def data(stream):
    size, stream = 1 + len(stream) % 7, stream + b"\r\n.\r\n"
    decoder, received = DataDecoder(), b""
    for at in range(0, len(stream), size):
        received += decoder.feed(stream[at : at + size]) if decoder.rest is None else b""
    assert received == DataDecoder().feed(stream)
    again = DataDecoder()
    delivered = again.feed(b"".join(stuffed(STAMP.apply([received]))) + b".\r\n")
    assert again.rest == b"" and without_ours(delivered) == as_promised(received)


def mime(data):
    read = read_message(with_crlf(data))
    assert identity_of(read) != former_identity(with_crlf(data))
    assert Message.unpack(read.pack()) == read
    EXTRACTOR.features(read)


def loops(data):
    assert interpreted.results(COMPILED, data) == interpreted.results(SOURCE, data)


def mailbox(data):
    for found in read_mailbox(io.BytesIO(data), "file", Reading(Place("folder", ("file",)), "spam")):
        is_plain = data.startswith(b"From ") and b"ustar" not in data
        assert not (is_plain and getattr(found, "cause", "").startswith("damaged"))  # a fault that was caught
        if isinstance(found, Mail):
            assert found.raw == with_crlf(found.raw)
            for is_report in (True, False):
                list(meant_by(found, "spam", is_report=is_report))


class Line(asyncio.Transport):
    """To a client that reads whatever it is told."""

    is_closed = False

    def is_closing(self):
        return self.is_closed

    def close(self, *_):
        self.is_closed = True

    def write(self, *_):
        pass

    abort = close
    write_eof = pause_reading = resume_reading = write


def heard(new_session, stream):
    """By a whole session, which may refuse anything, but must have no fault and leave nothing behind."""

    async def converse():
        session, line, size = new_session(CONTEXT), Line(), 1 + len(stream) % 50
        session.connection_made(line)
        for at in range(0, len(stream), size):
            if not line.is_closed:
                session.data_received(stream[at : at + size])
        if not line.is_closed:
            session.eof_received()
        while session.is_busy:
            await asyncio.sleep(0.001)
        session.connection_lost(None)

    LOOP.run(converse())
    assert not PROBLEMS and not Spool._held_by_all, PROBLEMS


def milter(data):
    heard(MilterSession, packet(b"O", b"\0\0\0\6" + b"\xff" * 8) + data)


def spamc(data):
    heard(SpamcSession, data)


def results(data):
    Results.of(data.decode("utf-8", "replace")).vouch_for("a.example")
    author_of(b"From: " + with_crlf(data))


def note(event, **fields):
    if event == "fault" or re.search(r"Error\b", fields.get("error") or ""):
        PROBLEMS.append(fields)


SEEDS = {
    milter: [
        packet(b"C", b"a\x004\x00\x19192.0.2.1\0")
        + b"".join(packet(*each) for each in ((b"D", b"Mi\0a\0"), (b"M", b"<a@bad.example>\0"), (b"R", b"<b>\0")))
        + b"".join(packet(b"L", name + b"\0 a\n b\0") for name in (b"Subject", b"X-Spam"))
        + packet(b"E", HTML)
    ],
    spamc: [
        b"HEADERS SPAMC/1.4\r\nUser: a\r\n\r\nFrom a@x.bad.example\nSubject: a\n\nb",
        b"REPORT SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(MIME),
        b"TELL SPAMC/1.5\r\nSet: remote\r\nMessage-class: ham\r\nContent-length: 1\r\n\r\na",
    ],
    results: [b'mx 1; dkim=pass (a (b)) reason="c;" header.d=b.a.example; dmarc=pass', b'"a" <b@c>, d@c (e)'],
    commands: [b'TO:<"a b"@ours.example> SIZE=1', b"TO: a+b@x.bad.example", b"ADDR=IPv6:::1 HELO=a+20b"],
    data: [b"X-Spam-Flag: NO\r\n\r\n..a\n.\n\r"],
    mime: [MIME, multipart(MIME, HTML, kind="alternative", boundary=b"c")],
    loops: [MIME, HTML, *(path.read_bytes() for path in MAIL)],
    mailbox: [
        mbox([MIME, message()]),
        gzip.compress(MIME),
        b"9\nTo: a\n\nb<?xml </plist>",
        b"\xff\xfeT\0",
        STAMP.headers() + MIME,
    ],
}

if __name__ == "__main__":
    target, seconds = next(each for each in SEEDS if each.__name__ == sys.argv[1]), [*sys.argv[2:], "600"][0]
    assert COMPILED.tokens.IS_COMPILED or target is not loops, "the hot loops are not compiled here"
    preload()
    LOOP, PROBLEMS, log.warning, log.error = asyncio.Runner(), [], note, note
    KEEPER = scratch(Settings(deny_senders=SETTINGS.deny_senders, subject_tag="[é]", min_lessons=0))
    STORE = KEEPER.__enter__()
    SETUP = Setup(STORE.settings, tls.load(STORE.settings))
    CONTEXT = Context(SETUP, Screening(STORE.model, STORE.state, Tally()), Tally())
    folder = Path(tempfile.mkdtemp(prefix="spamd-fuzz-"))  # findings stay there
    for number, seed in enumerate(SEEDS[target]):
        (folder / str(number)).write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=5", "-rss_limit_mb=2000", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder), *flags], target)
    atheris.Fuzz()
