"""Works out what the files in fixtures/ hold. As a program, it writes them."""

import ast
import json
import random
import sys
from collections import defaultdict

import xxhash

from spamd.bayes.fields import TOKENIZER_VERSION
from spamd.bayes.methods import METHODS
from spamd.bayes.model import Model
from spamd.bayes.sections import sections_of
from spamd.config import Settings
from spamd.demo.stage import MIN_LESSONS, SAMPLES
from spamd.filter.decision import Knowledge, decide
from spamd.learning.scratch import scratch
from spamd.ledger.lesson import LABELS
from spamd.mail.message import Message, Part, read_message
from spamd.mail.raw import with_crlf
from spamd.mailboxes.files import Source
from tests.support.daemon import ROOT
from tests.support.learning import EXTRACTOR, act, train

MAIL = sorted((ROOT / "fixtures/mail").glob("*.eml"))
RECORD = ROOT / "fixtures/tokenizer.json"
RAISE_IT = "stored messages would get other features: raise TOKENIZER_VERSION, then run `make fixtures`"

_TOKENIZER = """bayes/disguises bayes/features bayes/fields bayes/folding bayes/lookalikes bayes/normal bayes/sections
    bayes/shares bayes/tokens mail/calendar mail/css mail/hiding mail/html mail/origin mail/reading mail/references
    mail/tags mail/verdicts"""
_WORDS = """a to the Sale! x.y 42 snake_case it's café STRAßE İ ΟΔΟΣ жук
    北京天安门 ありがとう สวัสดี ﬁne ＦＲＥＥ e\u0301 \u200b vіаgrа ꜰʀᴇᴇ \u202e
    \U0001f600 \0 \xa0 &amp; &#x41; &eacute & < > [SPAM] Re:"""
_TAGS = """p /p div /div b /b td br img li style /style title /title script /script !-- made-up font /font a /a ?xml"""
_STYLES = """display:none display:block opacity:0 opacity:.5 font-size:0 font-size:2pt font-size:3px font:0/0 color:#fff
    color:rgb(250,250,250) color:red background:red background-color:#000 color:transparent left:-999px
    visibility:hidden visibility:inherit font-size:2vw
    visibility:visible overflow:hidden max-height:0 width:1px text-indent:-90em /*x*/"""
_HEADERS = "to received x-mailer subject status x-spam-flag x-mozilla-keys list-id delivered-to x-virus-scanned"


def generated(count):
    """Messages as the ledger stores them, made of what the tokenizer has rules for. A few pass its limits."""
    chance = random.Random(0)

    def some(choices, most):
        return chance.choices(choices.replace("\n", " ").split(" "), k=int(chance.random() * most))

    def text(most):
        return "".join(word + chance.choice(["", " ", " ", "\n"]) for word in some(_WORDS, most))

    def html(most):
        pieces = [f"<style>.a, p {{{';'.join(some(_STYLES, 3))}}} @media x {{b {{display:none}}}}</style>"]
        for tag in some(_TAGS, most):
            style = f' style="{";".join(some(_STYLES, 4))}"'
            pieces += [f"<{tag}{chance.choice(['', '', style, ' class=a', ' hidden', ' bgcolor=red', '--'])}>", text(4)]
        return "".join(pieces)

    for number in range(count):
        scale = 2000 if number % 100 == 99 else 1
        parts = [Part("text/plain", text(3), text(40 * scale), True), Part("text/html", "", html(20 * scale), True)]
        parts.append(Part("text/plain", "", text(9), False))
        headers = [(name, text(30)) for name in some(_HEADERS, min(400, 6 * scale)) if name]
        yield Message(headers, text(6 * scale), chance.sample(parts, chance.choice([1, 2, 3])))


def read(path):
    return Message.unpack(read_message(with_crlf(path.read_bytes())).pack())


def _digest(messages):
    extractors, digest = [Model(method, None).extractor for method in METHODS], xxhash.xxh3_64()
    for message in messages:
        for extractor in extractors:
            digest.update(repr(sorted(zip(*extractor.features(message)[:2], strict=True))).encode())
    return digest.hexdigest()


def _digest_of_tables():
    """Of every number and string in the source: no sample can hold each word of a table, or lie at each limit."""
    constants = set()
    for module in _TOKENIZER.split():
        nodes = list(ast.walk(ast.parse((ROOT / f"spamd/{module}.py").read_text())))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        values = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        constants |= {f"{module} {value!a}" for value in values if value != ""}
    return xxhash.xxh3_64_hexdigest(repr(sorted(constants)).encode())


def digests():
    # A sample is known by its stored form: if it is read otherwise, it is another message.
    samples = {f"{path.stem} {xxhash.xxh32_hexdigest(ascii(read(path)).encode())}": read(path) for path in MAIL}
    found = {name: _digest([message]) for name, message in samples.items()}
    return found | {"generated messages": _digest(generated(600)), "tables and limits": _digest_of_tables()}


def changed_under_one_version(found):
    record = json.loads(RECORD.read_text())
    if record["version"] != TOKENIZER_VERSION:
        return []
    return [name for name, digest in record["digests"].items() if found.get(name, digest) != digest]


def expectations():
    """For each sample."""
    with scratch(settings := Settings(min_lessons=MIN_LESSONS)) as store:
        lessons = [(mail, name) for name in LABELS for mail in Source(f"{SAMPLES}/{name}.mbox").read()]
        train(store, [act(mail.raw, LABELS.index(name)) for mail, name in lessons])
        return {path: _expected(read(path), store, settings) for path in MAIL}


def _expected(message, store, settings):
    features = defaultdict(list)
    for field, text in EXTRACTOR.names(message).values():
        features[field].append(text)
    return {
        "verdict": decide(None, message, Knowledge(store.model, store.counts), settings).judgement.verdict,
        "text": {
            name: [
                " ".join(f"{title}{':' * bool(title)} {text}".replace("\u3164", "").split()) for title, text in section
            ]
            for name, section in sections_of(message)._asdict().items()
        },
        "features": dict(features),
    }


def _laid_out(value, indent=""):
    """JSON with each list on one line."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    lines = [f'{indent}  "{key}": {_laid_out(item, indent + "  ")}' for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    if changed_under_one_version(found := digests()):
        sys.exit(RAISE_IT)
    RECORD.write_text(_laid_out({"version": TOKENIZER_VERSION, "digests": found}) + "\n")
    for path, expected in expectations().items():
        path.with_suffix(".json").write_text(_laid_out(expected) + "\n", encoding="utf-8")
