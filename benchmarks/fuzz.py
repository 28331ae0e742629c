"""Coverage-guided fuzzing of our own parsers: `python -m benchmarks.fuzz TARGET [SECONDS]`. Needs atheris."""

import gzip
import io
import re
import sys
import tempfile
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
    from spamd.frontends.smtp import access
    from spamd.frontends.smtp.arguments import (
        XFORWARD_ATTRIBUTES,
        Mailbox,
        attribute_commands,
        parse_xforward,
    )
    from spamd.frontends.smtp.data import DataDecoder, stuffed
    from spamd.mail.identity import former_identity, identity_of
    from spamd.mail.message import Message, read_message
    from spamd.mail.raw import with_crlf
    from spamd.mail.stamp import Stamp
    from spamd.mailboxes.found import Mail
    from spamd.mailboxes.mailbox import Reading, read_mailbox
    from spamd.mailboxes.place import Place
    from spamd.mailboxes.reports import meant_by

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


SEEDS = {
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
    folder = Path(tempfile.mkdtemp(prefix="spamd-fuzz-"))  # findings stay there
    for number, seed in enumerate(SEEDS[target]):
        (folder / str(number)).write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=5", "-rss_limit_mb=2000", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder), *flags], target)
    atheris.Fuzz()
