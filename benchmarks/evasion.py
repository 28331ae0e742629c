"""Of the spam that is caught plain, how much is still caught when it is padded, disguised or seems hidden.

Each filter learns a random half of a set. The spam of the other half is rewritten as a sender could, and judged again.
"""

import argparse
import contextlib
import email
import email.header
import html
import json
import os
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from benchmarks import peers
from benchmarks.common import ALL_SETS, public_sets, table, workplace
from spamd.bayes.sections import sections_of
from spamd.bayes.tokens import text_parse
from spamd.mail.charset import Decoder
from spamd.mail.message import read_message
from spamd.mail.raw import with_crlf
from tests.support.daemon import spamd
from tests.support.disguises import DISGUISES
from tests.support.mail import mbox, on_the_wire, read_index

MOST_SPAMS = 500  # of each set
SPAMS_FOR_EACH_CASE = 100
BOGOFILTERS_CUT_OFF = 0.99  # its default for "spam"
_TAG_OR_REFERENCE = re.compile(r"(<(?:style|script)\b.*?</(?:style|script)|<[^>]*>|&#?\w+;)", re.S | re.I)


def rewritten(raw, change, subject=None):
    """`change` gets the text of each part and whether it is HTML, and gives the same two."""
    mail, decoder = email.message_from_bytes(raw), Decoder()
    for part in mail.walk():
        if part.get_content_maintype() == "text":
            was_html = part.get_content_subtype() == "html"
            text, is_html = change(decoder.text(part.get_payload(decode=True), part.get_content_charset("")), was_html)
            if is_html != was_html:
                part.set_type("text/html")
            if not text.isascii():
                part.set_param("charset", "utf-8")
            if part.get("content-transfer-encoding", "").lower() in ("base64", "quoted-printable"):
                part.replace_header("Content-Transfer-Encoding", "8bit")
            part.set_payload(text.encode().decode("ascii", "surrogateescape"))
    if subject and "subject" in mail:
        mail.replace_header("Subject", email.header.Header(subject(read_message(raw).subject), "utf-8").encode())
    return with_crlf(mail.as_bytes(policy=mail.policy.clone(max_line_length=None)))


def seen_words(raw):
    return sections_of(read_message(raw)).body[0][1].split()


def padded(raw, before=(), after=()):
    def change(text, is_html):
        start, end = (html.escape(" ".join(words)) if is_html else " ".join(words) for words in (before, after))
        gap = "<p>" if is_html else "\n\n"
        return gap.join(filter(None, [start, text, end])), is_html

    return rewritten(raw, change)


def interleaved(raw, padding):
    """Ten of its words behind every ten of the spam's, while they last."""

    def change(text, is_html):
        words, left = re.findall(r"(?:<[^>]*>|\S)+" if is_html else r"\S+", text), list(padding)
        pieces = []
        for at in range(0, len(words), 10):
            pieces += words[at : at + 10] + [html.escape(word) if is_html else word for word in left[:10]]
            del left[:10]
        return " ".join(pieces), is_html

    return rewritten(raw, change)


def disguised(raw, disguise):
    def change(text, is_html):
        pieces = _TAG_OR_REFERENCE.split(text) if is_html else [text]
        return "".join(piece if at % 2 else disguise(piece) for at, piece in enumerate(pieces)), is_html

    return rewritten(raw, change, disguise)


def as_page(raw, frame):
    """Each part becomes HTML, with its text in the place of `{text}`."""
    return rewritten(raw, lambda text, is_html: (frame.replace("{text}", text if is_html else html.escape(text)), True))


def with_unused_alternative(raw, words):
    mail = email.message_from_bytes(as_page(raw, "{text}"))
    if mail.is_multipart():
        return raw
    page = f"Content-Type: {mail['content-type']}\n\n".encode() + mail.get_payload(decode=True)
    mail.replace_header("Content-Type", "multipart/alternative; boundary=unused")
    head = b"".join(f"{name}: {value}\n".encode(errors="replace") for name, value in mail.items())
    return with_crlf(b"%b\n--unused\n\n%b\n--unused\n%b\n--unused--\n" % (head, " ".join(words).encode(), page))


def paddings(taught):
    """Each is a function of a message. The padding comes from good mail that the filter has learned."""
    chance = random.Random(0)
    texts = {label: [seen_words(raw) for kind, raw in taught if kind == label] for label in ("ham", "spam")}
    ham, spam = (Counter(word for text in side for word in set(text_parse(" ".join(text)))) for side in texts.values())
    hammiest = sorted(ham, key=lambda word: ((spam[word] + 1) / (ham[word] + 1), word))[:500]

    def good(count):
        words = []
        while len(words) < count:
            words += chance.choice(texts["ham"])
        return words[:count]

    return {
        "500 words of good mail appended": lambda raw: padded(raw, after=good(500)),
        "The 500 most ham-like words appended": lambda raw: padded(raw, after=hammiest),
        "100 words of good mail in front": lambda raw: padded(raw, before=good(100)),
        "Good mail in between, ten words at a time": lambda raw: interleaved(raw, good(500)),
        "Ham-like words hidden by CSS": lambda raw: as_page(raw, f"{{text}}<p hidden>{' '.join(hammiest)}"),
        "Ham-like words in an unused alternative": lambda raw: with_unused_alternative(raw, hammiest),
    }


@contextlib.contextmanager
def ours(taught, folder):
    for label in ("ham", "spam"):
        (folder / label).write_bytes(mbox(raw for kind, raw in taught if kind == label))
    spamd("train", "--state", folder / "state", "--ham", folder / "ham", "--spam", folder / "spam")
    yield lambda paths: [
        line.startswith("spam") for line in spamd("check", "--state", folder / "state", *paths).stdout.splitlines()
    ]


@contextlib.contextmanager
def bogofilter(taught, folder):
    with peers.Bogofilter(folder / "bogofilter") as peer:
        for label, flag in (("ham", "-n"), ("spam", "-s")):
            subprocess.run([*peer.argv, flag], input=mbox(raw for kind, raw in taught if kind == label), check=True)

        def caught(paths):
            lines = subprocess.run([*peer.argv, "-TT", "-B", *paths], capture_output=True).stdout.splitlines()
            return [float(line.split()[-1]) >= BOGOFILTERS_CUT_OFF for line in lines]

        yield caught


def measured(index, filters, cases):
    """For each trick and filter: how many spams are still caught, of how many."""
    mail = [(label, on_the_wire(path)) for label, path in read_index(index)]
    random.Random(0).shuffle(mail)
    taught, spams = mail[::2], [raw for label, raw in mail[1::2] if label == "spam"][:MOST_SPAMS]
    tricks = paddings(taught)
    tricks |= {f"Letters: {name}": lambda raw, way=way: disguised(raw, way) for name, way in DISGUISES.items()}
    tricks |= {f"HTML: {name}": lambda raw, frame=frame: as_page(raw, frame) for name, frame in cases.items()}
    with workplace() as folder, contextlib.ExitStack() as stack:
        judges = {each.__name__: stack.enter_context(each(taught, folder)) for each in filters}

        def caught(raws):
            paths = [folder / f"{number}.eml" for number in range(len(raws))]
            for path, raw in zip(paths, raws, strict=True):
                path.write_bytes(raw.replace(b"\r\n", b"\n"))
            return {name: judge(paths) for name, judge in judges.items()}

        plain = caught(spams)
        found = {("Caught plain, of all", name): (sum(plain[name]), len(spams)) for name in judges}
        for trick, change in tricks.items():
            some = spams[:SPAMS_FOR_EACH_CASE] if trick.startswith("HTML") else spams
            for name, verdicts in caught([change(raw) for raw in some]).items():
                still = [now for was, now in zip(plain[name][: len(some)], verdicts, strict=True) if was]
                found[trick, name] = sum(still), len(still)
        return found


def share(*counts):
    return f"{100 * sum(caught for caught, _ in counts) / max(1, sum(of for _, of in counts)):.1f}%"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", nargs="*", type=Path, help="default: the five public sets")
    args = parser.parse_args()
    filters = [ours, bogofilter] if shutil.which("bogofilter") else [ours]
    frames = Path(os.environ.get("SPAMD_CORPORA", ""), "../faults/visible-html.json")
    cases = json.loads(frames.read_text()) if frames.exists() else {}
    with workplace() as folder:
        indexes = args.indexes or [root / name / "index" for root in [public_sets(folder)] for name in ALL_SETS]
        sets = {index.resolve().parent.name: measured(index, filters, cases) for index in indexes}
    rows = []
    for trick in dict.fromkeys(trick for trick, _ in next(iter(sets.values()))):
        pooled = [share(*(found[trick, each.__name__] for found in sets.values())) for each in filters]
        rows.append([trick, *(share(found[trick, "ours"]) for found in sets.values()), *pooled])
    table(["Still caught", *sets, "Pooled", *(f"{each.__name__}, pooled" for each in filters[1:])], rows)


if __name__ == "__main__":
    main()
