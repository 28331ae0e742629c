"""The MIME walker beside the standard library, on generated mail that is legal in every way."""

import base64
import email
import email.policy
import quopri
import random
import string
from itertools import pairwise
from urllib.parse import quote

from spamd.mail.message import read_message
from spamd.mail.raw import with_crlf

TEXTS = {
    "us-ascii": "plain words = and -- signs",
    "utf-8": "Grüße жук 北京",
    "iso-8859-2": "zażółć gęślą",
    "koi8-r": "только сегодня",
    "utf-7": "Grüße + жук",
    "iso-2022-jp": "今すぐこちら",
    "iso-2022-kr": "안녕하세요",
}
IN_A_BOUNDARY = string.ascii_letters + string.digits + "'()+_,-./:=? "  # RFC 2046 5.1.1


def parameter(chance, name, value):
    """In any of the forms of RFC 2045 5.1 and RFC 2231."""

    def quoted(text):
        return '"' + "".join("\\" * (each in '"\\' or chance.random() < 0.1) + each for each in text) + '"'

    name = chance.choice([name, name.upper()])
    if value.isascii() and chance.random() < 0.6:
        return [f"{name}={value if value.replace('-', '').isalnum() and chance.random() < 0.5 else quoted(value)}"]
    cuts = sorted({0, len(value), *chance.choices(range(len(value)), k=chance.randrange(3))})
    pieces = []
    for number, piece in enumerate(value[start:end] for start, end in pairwise(cuts)):
        if not value.isascii() or chance.random() < 0.3:
            pieces.append(f"{name}*{number}*=" + "utf-8'en'" * (number == 0) + quote(piece, safe=""))
        else:
            pieces.append(f"{name}*{number}={quoted(piece)}")
    return pieces


def header(chance, name, value, parameters):
    chance.shuffle(parameters)
    gaps = ["; ", ";", ";\n\t", "; (a comment; charset=x) "]
    return f"{name}: {value}{''.join(chance.choice(gaps) + each for each in parameters)}\n".encode()


def leaf(chance, boundaries):
    charset, kind = chance.choice(list(TEXTS)), chance.choice(["text/plain", "TEXT/html", "image/png"])
    lines = [TEXTS[charset], f"word{chance.randrange(999)}", "", *(f"-{each}" for each in boundaries)]
    body = "\n".join(chance.choices(lines, k=chance.randrange(5))).encode(charset)
    encoding = chance.choice(["8bit", "Base64", "quoted-printable"])
    body = {"8bit": bytes, "Base64": base64.encodebytes, "quoted-printable": quopri.encodestring}[encoding](body)
    fields = [header(chance, "Content-Type", kind, parameter(chance, "charset", charset))]
    fields.append(f"Content-Transfer-Encoding: {encoding}\n".encode())
    if chance.random() < 0.4:
        name = parameter(chance, "filename", chance.choice(["a b.txt", "счёт.txt", 'say "hi"; ok.txt']))
        fields.append(header(chance, "Content-Disposition", "attachment", [*name, "charset=utf-16", "boundary=x"]))
    chance.shuffle(fields)
    return b"".join(fields) + b"\n" + body


def entity(chance, boundaries=()):
    if len(boundaries) > 2 or (roll := chance.random()) < 0.4:
        return leaf(chance, boundaries)
    if roll < 0.5:
        return b"Content-Type: message/rfc822\n\nFrom: a@example.net\n" + entity(chance, (*boundaries, "x"))
    boundary = f"{len(boundaries)}{''.join(chance.choices(IN_A_BOUNDARY, k=chance.randrange(40)))}".strip()
    kind = chance.choice(["mixed", "alternative", "related", "unheard-of"])

    def delimiter(end=""):
        padding = "".join(chance.choices(" \t", k=chance.choice([0, 0, 3, 200])))
        return f"\n--{boundary}{end}{padding}\n".encode()

    parts = [delimiter() + entity(chance, (*boundaries, boundary)) for _ in range(chance.randrange(1, 4))]
    head = header(chance, "Content-Type", f"multipart/{kind}", parameter(chance, "boundary", boundary))
    return head + chance.choice([b"", b"\npreamble"]) + b"".join(parts) + delimiter("--") + chance.choice([b"", b"end"])


def test_legal_mail_has_the_parts_that_the_standard_library_finds():
    chance = random.Random(0)
    for _ in range(600):
        raw = with_crlf(b"Subject: generated\n" + entity(chance))
        theirs = []
        for part in email.message_from_bytes(raw, policy=email.policy.default).walk():
            assert not part.defects, raw
            if not part.is_multipart():
                text = part.get_content().replace("\r", "").strip() if part.get_content_maintype() == "text" else ""
                theirs.append((part.get_content_type(), part.get_filename(""), text))
        parts = [part for part in read_message(raw).parts if part.type != "message/rfc822"]
        assert [(part.type, part.filename, part.text) for part in parts] == theirs, raw
