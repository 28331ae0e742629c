"""Synthetic mail, and the public corpora where they are at hand."""

import os
import random
import re
import tarfile
from pathlib import Path

from spamd.mail.raw import with_crlf

COMMON = [f"common{n}" for n in range(200)]
WORDS = {"ham": [f"meeting{n}" for n in range(150)], "spam": [f"offer{n}" for n in range(150)]}
OUR_HEADERS = re.compile(rb"\AReceived: .*\r\n(?:\t.*\r\n)*(?:X-Spam-.*\r\n|Subject: .*\r\n)*?X-Spam-Verdict: .*\r\n")


def message(body="Hello there.", subject="A note", id="one", headers=""):
    usual = f"From: a@example.net\nTo: b@example.org\nSubject: {subject}\nMessage-ID: <{id}@example.net>\n"
    return with_crlf(f"{usual}{headers}\n{body}\n".encode())


def synthetic(label, number):
    chance = random.Random(f"{label}{number}")
    words = chance.choices(WORDS[label], k=30) + chance.choices(COMMON, k=30)
    chance.shuffle(words)
    return message(" ".join(words), " ".join(chance.choices(WORDS[label], k=3)), f"m{chance.getrandbits(48)}")


def multipart(*parts, kind="mixed", boundary=b"b", headers=b"Subject: parts\r\n"):
    body = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts)
    return headers + b"Content-Type: multipart/%b; boundary=%b\r\n\r\n%b--%b--\r\n" % (
        kind.encode(),
        boundary,
        body,
        boundary,
    )


def mbox(messages):
    quoted = (re.sub(rb"(?m)^(>*From )", rb">\1", raw.replace(b"\r\n", b"\n")) for raw in messages)
    return b"".join(b"From sender@example.net Mon Jan  4 09:00:00 2027\n%b\n" % raw for raw in quoted)


def as_promised(raw):
    """What promise 2 lets the relay make of a message, before it adds its headers. Written apart from the product."""
    raw = re.sub(rb"\r\n|\r|\n", b"\r\n", raw)
    header, blank, body = (b"\r\n" + raw).partition(b"\r\n\r\n")
    return (
        b"\r\n" * raw.startswith((b" ", b"\t"))
        + (re.sub(rb"(?i)\nx-(spam)", rb"\nX-Original-\1", header) + blank + body)[2:]
    )


def without_ours(delivered):
    rest, found = OUR_HEADERS.subn(b"", delivered)
    assert found, delivered[:500]
    return rest


def unpack_corpora(target):
    """False if SPAMD_CORPORA does not name the folder of archives."""
    if not (folder := os.environ.get("SPAMD_CORPORA")):
        return False
    for archive in Path(folder).glob("*.tar.xz"):
        with tarfile.open(archive) as tar:
            tar.extractall(target, filter="data")
    return True


def read_index(index):
    """(label, path) for each line."""
    rows = [line.split(None, 1) for line in Path(index).read_text().splitlines() if line]
    return [(label.lower(), Path(index).parent / name) for label, name in rows]


def on_the_wire(path):
    raw = with_crlf(re.sub(rb"\AFrom .*\n", b"", path.read_bytes()))
    return raw if raw.endswith(b"\r\n") else raw + b"\r\n"


def newsletter(number):
    """Issues share their frame, and lean to neither class."""
    frame, news = (" ".join(f"{word}{n}" for n in range(40)) for word in ("bulletin", f"news{number}x"))
    return message(
        f"{frame} {news}",
        f"The weekly bulletin, number {number}",
        f"issue{number}",
        "List-Unsubscribe: <mailto:stop@example.net>\n",
    ).replace(b"From: a@", b"From: news@")
