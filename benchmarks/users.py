"""How well users are kept apart, and what a correction does to unrelated mail, on the public sets."""

import html
import random
import re
from collections import Counter
from email.utils import parseaddr

from benchmarks.common import ALL_SETS, public_sets, table, workplace
from spamd.batches import batches
from spamd.bayes.counts import HAM, SPAM
from spamd.config import Settings
from spamd.evaluation.measures import ranking_error
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.teaching import teach
from spamd.ledger.lesson import LABELS
from spamd.mail.message import Message
from tests.support.learning import EXTRACTOR, act, train
from tests.support.mail import on_the_wire, read_index

_TEXT = re.compile(r">[^<>]*\w[^<>]*<")


def read(index):
    return [act(on_the_wire(path), LABELS.index(label)) for label, path in read_index(index)]


def as_of(owner, lesson, label=None):
    return lesson._replace(study=lesson.study._replace(owner=owner), label=lesson.label if label is None else label)


def is_tagged(store, lesson, owner=""):
    return store.model.judge(store.counts, lesson.study.features, owner).verdict == "spam"


def percent_tagged(store, lessons, owner=""):
    return 100 * sum(is_tagged(store, lesson, owner) for lesson in lessons) / len(lessons)


def correct(store, lessons):
    teach(store, lessons, bulk=False)
    Review(store).finish()


def halves(lessons):
    shuffled = random.Random(0).sample(lessons, len(lessons))
    return shuffled[::2], shuffled[1::2]


def newsletter(known, issues, *, owners):
    """One user junks it, one wants it, and a third wants it but never reports."""
    mistakes = Counter()
    with scratch(Settings()) as store:
        train(store, known)
        for issue in issues:
            wrong = {user: is_tagged(store, issue, user * owners) != (user == "a") for user in "abc"}
            mistakes.update(user for user in wrong if wrong[user])
            reports = [(user, label) for user, label in (("a", SPAM), ("b", HAM)) if wrong[user]]
            correct(store, [as_of(user * owners, issue, label) for user, label in reports])
    return ", ".join(str(mistakes[user]) for user in "abc")


def series_in(lessons):
    """Real newsletters: good mail of some length from one named sender, with the rest of the set."""

    def sender(lesson):
        name, address = parseaddr(Message.unpack(lesson.study.text).header("from"))
        return name and f"{name} at {address.rpartition('@')[2]}"

    senders = list(map(sender, lessons))
    lengthy = [
        name
        for name, each in zip(senders, lessons, strict=True)
        if name and each.label == HAM and len(each.study.features.keys) > 1500
    ]
    for name, _ in Counter(lengthy).most_common(6):
        pairs = list(zip(senders, lessons, strict=True))
        yield name, [each for its, each in pairs if its == name][:12], [each for its, each in pairs if its != name]


def junker(lessons):
    known, rest = halves(lessons)
    good = [lesson for lesson in rest if lesson.label == HAM]
    with scratch(Settings()) as store:
        train(store, known)
        before = percent_tagged(store, good[200:])
        for some in batches(good[:200], 20):
            correct(store, [as_of("junker", lesson, SPAM) for lesson in some])
        return len(good) - 200, before, percent_tagged(store, good[200:])


def as_one_site(mailboxes, *, owners):
    """Online, as `evaluate` does it."""
    mail = [(at / len(each), name, lesson) for name, each in mailboxes.items() for at, lesson in enumerate(each)]
    scores, reviewed = ([], []), 0
    with scratch(Settings()) as store:
        for taught, (_, name, lesson) in enumerate(sorted(mail, key=lambda row: row[:2]), 1):
            scores[lesson.label].append(store.model.judge(store.counts, lesson.study.features, name * owners).score)
            teach(store, [as_of(name * owners, lesson)], bulk=True)
            if taught - reviewed >= taught // 40:
                Review(store).finish()
                reviewed = taught
    return ranking_error(*scores).value


def dressed(scam, frame):
    """A scam's words, in place of those of a modern message."""
    message, model = Message.unpack(scam.study.text), Message.unpack(frame.study.text)
    page = next(part for part in model.parts if part.type == "text/html")
    head, mark, body = page.text.partition("<body")
    words = message.parts[0].text.split()
    pieces = batches(words, len(words) // max(1, len(_TEXT.findall(body))) + 1)
    body = _TEXT.sub(lambda _: f">{html.escape(' '.join(next(pieces, [])))} <", body)
    features = EXTRACTOR.features(Message(model.headers, message.subject, [page._replace(text=head + mark + body)]))
    return scam._replace(study=scam.study._replace(features=features))


def side_effects(sets, receipts, newsletters, owner):
    chance = random.Random(0)
    spams = [lesson for lesson in sets["enron4"] if lesson.label == SPAM]
    about_money = re.compile("account|payment|bank|order").search
    scams = chance.sample([each for each in spams if about_money(Message.unpack(each.study.text).parts[0].text)], 400)
    modern = [dressed(scam, chance.choice(newsletters)) for scam in scams]
    with scratch(Settings()) as store:
        train(store, sets["spamassassin"])
        before = [percent_tagged(store, mail, owner) for mail in (scams, modern, receipts[::2])]
        for receipt in receipts[1::2]:
            correct(store, [as_of(owner, receipt)])
        after = [percent_tagged(store, mail, owner) for mail in (scams, modern, receipts[::2])]
    return [f"{old:.0f}% to {new:.0f}%" for old, new in zip(before, after, strict=True)]


def main():
    with workplace() as folder:
        root = public_sets(folder)
        sets = {name: read(root / name / "index") for name in ALL_SETS}
        receipts, newsletters = (read(root / f"commercial/index.{name}") for name in ("templates", "newsletters"))
    table(
        ["Newsletter", "Issues", "Mistakes with one model", "With users"],
        (
            [name, len(issues), *(newsletter(known, issues, owners=owners) for owners in (False, True))]
            for name, issues, known in series_in(sets["spamassassin"])
        ),
    )
    rows = [(name, *junker(lessons)) for name, lessons in sets.items()]
    size = sum(row[1] for row in rows)
    rows.append(("pooled", size, *(sum(row[1] * row[at] for row in rows) / size for at in (2, 3))))
    table(
        ["Others' ham", "Messages", "Tagged", "After one user junks 200"],
        ((*row[:2], f"{row[2]:.2f}%", f"{row[3]:.2f}%") for row in rows),
    )
    table(
        ["13 receipts taught as ham; tagged", "Scams in plain text", "In modern HTML", "Other receipts"],
        ([title, *side_effects(sets, receipts, newsletters, owner)] for title, owner in (("Site", ""), ("User", "a"))),
    )
    enron = {name: lessons for name, lessons in sets.items() if name.startswith("enron")}
    errors = [as_one_site(enron, owners=owners) for owners in (False, True)]
    table(
        ["(1-ROCA)%: one model", "With users", "Ratio"],
        [[*(f"{e:.4f}" for e in errors), f"{errors[0] / errors[1]:.2f}"]],
    )


if __name__ == "__main__":
    main()
