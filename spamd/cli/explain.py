"""`spamd explain` and `words`. The counts hold only hashes; their text comes from the message or the ledger."""

from argparse import Namespace

import numpy as np

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import BODY, SUBJECT, WHOLE_SHARE, Features, is_word_of, word_key
from spamd.bayes.tokens import Keys, words_of
from spamd.cli.common import Failures, opened
from spamd.cli.output import say, table
from spamd.learning.store import Store
from spamd.mail.message import Message, read_message
from spamd.mailboxes.files import Source, require

_WIDTH = 60


def explain(args: Namespace) -> int:
    require([args.path])
    failures = Failures()
    with opened(args) as store:
        for number, mail in enumerate(failures.without(Source(args.path).read())):
            if number:
                say()
            _explain(store, mail.source, read_message(mail.raw), args.top)
    return failures.status


def _explain(store: Store, source: str, message: Message, top: int) -> None:
    model, counts = store.model, store.counts
    features = model.extractor.features(message)
    slots = counts.find(features.keys)
    judgement = model.judge(counts, features, slots)
    say(f"{source}: {judgement.verdict}, probability {judgement.probability:.4f}, score {judgement.score:.1f}")
    if needed := model.policy.still_needed(counts.lessons):
        say(f"The model {needed}")
    points, held, names = model.evidence(counts, features, slots), counts.held(slots), model.extractor.names(message)
    order = points.argsort(kind="stable")
    known = held.sum(axis=1) > 0
    rows: list[tuple[object, ...]] = [("points", "spam", "ham", "field", "feature")]
    strongest = [at for at in order[::-1][:top] if points[at] > 0] + [at for at in order[:top][::-1] if points[at] < 0]
    for at in strongest:
        if known[at]:
            field, text = names[int(features.keys[at])]
            rows.append((f"{points[at]:+.2f}", held[at, SPAM], held[at, HAM], field, text[:_WIDTH]))
    say()
    table(rows, ">>><<")
    say()
    towards_spam, towards_ham = points[points > 0].sum(), points[points < 0].sum()
    say(
        f"{len(points):,} features, {int(known.sum()):,} known: {towards_spam:+.1f} towards spam and {towards_ham:+.1f}"
        f" towards ham, from a base of {judgement.score - points.sum():.1f}"
    )


def words(args: Namespace) -> None:
    with opened(args) as store:
        if args.words:
            _given_words(store, args.words)
        else:
            _strongest_words(store, args.top)


def _rows(store: Store, keys: Keys) -> list[tuple[object, ...]]:
    counts = store.counts
    slots = counts.find(keys)
    amounts = (counts.amounts(slots) / store.model.method.unit).tolist()
    return [
        (spam, ham, f"{weighted[SPAM]:.2f}", f"{weighted[HAM]:.2f}")
        for (ham, spam), weighted in zip(counts.held(slots).tolist(), amounts, strict=True)
    ]


_COUNT_TITLES = ("spam", "ham", "spam weight", "ham weight")


def _given_words(store: Store, given: list[str]) -> None:
    fields = {"body": BODY, "subject": SUBJECT} if store.model.method.weighted else {"anywhere": BODY}
    wanted = [(word, place) for text in given for word in words_of(text) or [text] for place in fields]
    keys = np.array([word_key(word, fields[place]) for word, place in wanted], np.uint64)
    rows = [(*named, *row) for named, row in zip(wanted, _rows(store, keys), strict=True)]
    table([("word", "in", *_COUNT_TITLES), *rows], "<<>>>>")
    for text in given:
        if not words_of(text):
            say(f"{text!r} is no word: a word has three or more letters or digits")


def _strongest_words(store: Store, top: int) -> None:
    counts = store.counts
    keys, slots = counts.entries()
    chosen = is_word_of(BODY, keys)
    keys, slots = keys[chosen], slots[chosen]
    share = WHOLE_SHARE if store.model.method.weighted else 1
    points = store.model.evidence(counts, Features(keys, np.full(len(keys), share, np.uint16)), slots)
    order = points.argsort(kind="stable")
    sides = {"spam": order[::-1][:top], "ham": order[:top]}
    sides = {name: side[(points[side] > 0) == (name == "spam")] for name, side in sides.items()}
    names = _names(store, np.concatenate([keys[side] for side in sides.values()]))
    for name, side in sides.items():
        rows = [
            (names.get(key, "?"), *row) for key, row in zip(keys[side].tolist(), _rows(store, keys[side]), strict=True)
        ]
        table([(f"strongest {name} words", *_COUNT_TITLES), *rows], "<>>>>")
        say()


def _names(store: Store, keys: Keys) -> dict[int, str]:
    extractor = store.model.extractor
    names: dict[int, str] = {}
    for batch in store.local.live():
        for _, text in batch:
            if not len(keys):
                return names
            message = Message.unpack(text)
            if (here := np.isin(keys, extractor.features(message).keys)).any():
                named = extractor.names(message)
                names |= {key: named[key][1][:_WIDTH] for key in keys[here].tolist()}
                keys = keys[~here]
    return names
