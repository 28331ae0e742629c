import email
import random
import re

import pytest

from spamd.bayes.tokens import text_parse, words_of
from spamd.mail.message import Message, read_message
from spamd.mail.raw import with_crlf
from spamd.mailboxes.files import list_files
from spamd.mailboxes.found import Mail
from tests.support.hostile import HOSTILE, in_base64
from tests.support.learning import EXTRACTOR, identity, word_key
from tests.support.mail import message, multipart, on_the_wire, read_index


def text_of(raw):
    return "|".join(part.text for part in read_message(raw).parts if part.text and part.shown)


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"Subject: x\r\n" + in_base64(b"plain words"), "plain words"),
        (b"Subject: x\r\nContent-Transfer-Encoding: BASE64\r\n\r\nb25l\r\nIHQ=\r\nd28\r\n", "one two"),
        (
            b"Content-Type: text/plain; charset=l1\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\nca=\r\nf=E9",
            "café",
        ),
        (b'Content-Type: text/plain;\r\n charset="no-such"\r\n\r\ncaf\xc3\xa9 cr\xc3\xa8me', "café crème"),
        (b"Content-Type: text/plain; charset=us-ascii\r\n\r\ncaf\xc3\xa9 cr\xc3\xa8me", "café crème"),
        (b"Content-Type: text/plain; format=flowed; delsp=yes\r\n\r\nche \r\nap\r\n-- \r\nme", "cheap\n-- \nme"),
        (b"Content-Type: text/plain; charset=utf-7\r\n\r\n+AGMAaABlAGEAcA-", "cheap"),
        (b'Content-Type: text/plain; charset=iso-2022-cn\r\n\r\n\x1b$)A\x0e7"F1\x0f', "发票"),
        (b"Subject: x\r\nContent-Disposition: inline; charset=utf-16\r\n\r\nplain", "plain"),
        (multipart(b"Content-Type: application/octet-stream; name=a.HTM\r\n\r\n<p>page"), "<p>page"),
        (b"Content-Transfer-Encoding: quoted-printable\r\nTo: a\r\n\r\nche= \t\r\nap", "cheap"),
        (b"Content-Type: text/plain; charset=utf-7\r\n\r\n+AGMAaABlAGEAcA- \xa0", "cheap \ufffd"),
        (b"Subject: x\r\n\r\n\x1b$B\x1b(B\x1b.J\x1bNa", "a"),
        (b"Note: bare text\r\nwith no headers", "Note: bare text\nwith no headers"),
        (b"Subject: x\r\nno blank line", "no blank line"),
        (multipart(b"\r\none", b"Content-Type: image/png\r\n\r\npixels", b"\r\ntwo"), "one|two"),
        (multipart(b"\r\none\r\n--bb\r\nstill one"), "one\n--bb\nstill one"),
        (multipart(b"\r\nunused", b"Content-Type: text/html\r\n\r\nshown", kind="alternative"), "shown"),
        (multipart(b"Content-Type: message/rfc822\r\n\r\nSubject: inner\r\n\r\nbody"), "inner|body"),
        (b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nnever closed", "never closed"),
        (b"Content-Type: multipart/mixed; boundary=other\r\n\r\nno parts at all", "no parts at all"),
        (
            b'Content-Type: multipart/mixed; boundary*0="a"; boundary*1="b"\r\n\r\n--ab\r\n\r\npieces\r\n--ab--',
            "pieces",
        ),
    ],
)
def test_text(raw, text):
    assert text_of(raw) == text


@pytest.mark.parametrize(
    ("value", "subject"),
    [
        ("=?iso-8859-1?Q?Gr=FC=DFe_aus?= Bern", "Grüße aus Bern"),
        ("=?utf-8?B?5Lg=?=\n =?utf-8?B?reaWhw==?=", "中文"),
        ("[SPAM] ***SPAM*** =?utf-8?q?offer?=", "offer"),
        ("=?broken?x?word?=", "=?broken?x?word?="),
    ],
)
def test_subject(value, subject):
    assert read_message(message(subject=value)).subject == subject


@pytest.mark.parametrize(
    ("text", "charsets", "expected"),
    [
        (
            "我们公司提供各种发票，价格优惠，欢迎来电咨询合作事宜",
            ["gb2312", "gbk", "gb18030"],
            {"公司", "发票", "优惠"},
        ),
        ("我們公司提供各種發票，價格優惠，歡迎來電諮詢合作事宜", ["big5"], {"公司", "提供"}),
        (
            "今すぐこちらをクリックして無料のプレゼントを受け取ってください",
            ["shift_jis", "euc-jp", "iso-2022-jp"],
            {"クリ", "ック"},
        ),
        (
            "Только сегодня большие скидки на все товары нашего магазина",
            ["koi8-r", "windows-1251"],
            {"скидки", "только"},
        ),
        (
            "Schöne Grüße aus München, wir müssen über die Prüfung reden",
            ["iso-8859-1", "windows-1252"],
            {"grüße", "über"},
        ),
    ],
)
@pytest.mark.parametrize("declared", [True, False])
def test_same_words_in_any_charset(text, charsets, expected, declared):
    for charset in ["utf-8", *charsets]:
        label = f"; charset={charset}" * declared
        read = read_message(f"Subject: {text}\r\nContent-Type: text/plain{label}\r\n\r\n{text}".encode(charset))
        assert words_of(read.parts[0].text) == words_of(read.subject) == words_of(text), charset
        assert {word_key(word) for word in expected} <= set(EXTRACTOR.features(read).keys.tolist())


@pytest.mark.parametrize(("word", "charset"), [("发票", "gb2312"), ("да", "koi8-r"), ("да", "windows-1251")])
def test_a_raw_subject_too_short_to_guess_is_in_the_bodys_charset(word, charset):
    for subject in (word.encode(charset), word.encode()):
        raw = b"Subject: %b\r\nContent-Type: text/plain; charset=%b\r\n\r\n" % (subject, charset.encode())
        assert read_message(raw).subject == word


def test_identity_survives_delivery_and_tells_messages_apart():
    raw = message("From here on\n>From there\nend", "Prices")
    delivered = b"Return-Path: <a@b>\r\nStatus: RO\r\n" + raw.replace(b"\nFrom h", b"\n>From h") + b"\r\n\r\n"
    same = [raw, delivered, raw.replace(b"Subject: ", b"Subject: [SPAM] "), raw.replace(b"Subject: ", b"Subject:\r\n ")]
    assert len({identity(copy) for copy in same}) == 1
    assert len({EXTRACTOR.features(read_message(copy)).keys.tobytes() for copy in same}) == 1
    others = [raw, raw.replace(b"end", b"End"), raw.replace(b"Prices", b"Prizes"), raw.replace(b"<one", b"<two")]
    assert len({identity(other) for other in others}) == 4


def test_attachment_bodies_are_not_stored():
    read = read_message(multipart(b"\r\ntext", b"Content-Type: application/pdf; name=a.pdf\r\n\r\nconfidential"))
    assert Message.unpack(read.pack()) == read
    assert "confidential" not in repr(read) and "a.pdf" in repr(read)


@pytest.mark.parametrize("kind", HOSTILE)
def test_filler_does_not_hide_the_text(kind):
    read = read_message(HOSTILE[kind](b"unmistakable needle"))
    features = EXTRACTOR.features(Message.unpack(read.pack()))
    assert word_key("needle") in (features.unseen if kind == "unclosed comments" else features.keys)


@pytest.mark.parametrize("name", [b"a.ics", b"a.html"])
def test_a_file_name_does_not_take_plain_text_out_of_sight(name):
    read = read_message(b"Content-Type: text/plain; name=%b\r\n\r\n</a needle begin:v>" % name)
    assert word_key("needle") in EXTRACTOR.features(read).unseen


def test_any_bytes_can_be_read():
    chance = random.Random(1)
    seed = multipart(
        b"Content-Type: text/html; charset=utf-16\r\n\r\n<p style='color:#fff'>&#xd800;", in_base64(b"\xff\xfe")
    )
    pieces = [*re.split(rb"(\W)", seed), b"=?utf-7?q?+2AA-?=", b"\0", b"\xed\xa0\x80", b"*0*=x'y'%ff", b"\x1b$B"]
    for _ in range(1500):
        raw = bytearray(seed)
        for _ in range(chance.randrange(8)):
            at = chance.randrange(len(raw) + 1)
            raw[at : at + chance.randrange(6)] = chance.choice(pieces)
        read = read_message(with_crlf(bytes(raw)))
        assert Message.unpack(read.pack()) == read
        features = EXTRACTOR.features(read)
        assert set(EXTRACTOR.names(read)) == {*features.keys, *features.unseen}


def standard_words(raw):
    """None where the standard library finds a defect or cannot decode."""
    words = set()
    for part in email.message_from_bytes(raw).walk():
        if part.get_content_maintype() == "text":
            try:
                words |= set(text_parse(part.get_payload(decode=True).decode(part.get_content_charset() or "ascii")))
            except LookupError, ValueError:
                return None
        if part.defects:
            return None
    return words


def disagreements(raws):
    """Mail clients read some labels as a wider charset than Python does, so only ASCII and UTF-8 words count."""
    compared = []
    for name, raw in raws:
        if (theirs := standard_words(raw)) is not None:
            ours = set(text_parse(" ".join(part.text for part in read_message(raw).parts)))
            compared.append((name, {word for word in theirs - ours if word.isascii() or b"utf-8" in raw.lower()}))
    return len(compared), {name: sorted(missing)[:5] for name, missing in compared if missing}


def test_every_real_sample_is_read_as_the_standard_library_reads_it(corpora):
    files = [file for file in list_files(str(corpora / "mime-samples")) if "LICENSE" not in file.path]
    found = [item for file in files for item in file.read()]
    assert len(found) == len(files) == 150 and [item for item in found if not isinstance(item, Mail)] == []
    compared, different = disagreements((mail.source, mail.raw) for mail in found)
    assert compared > 100 and different == {}


def test_the_public_corpus_is_read_as_the_standard_library_reads_it(corpora):
    rows = read_index(corpora / "spamassassin/index")[::3]
    compared, different = disagreements((path.name, on_the_wire(path)) for _, path in rows)
    assert compared > 1800 and len(different) <= 2, different
