"""How the default model stands up to lopsided training and corrections, on the public sets."""

import random
import re
from collections import Counter

from benchmarks.common import SETS, public_sets, table, workplace
from spamd.bayes.counts import HAM, SPAM
from spamd.config import Settings
from spamd.evaluation import replay
from spamd.evaluation.replay import Sample
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.snapshot import model_for
from spamd.learning.teaching import Act, study, teach
from spamd.ledger.lesson import LABELS
from spamd.mail.message import Message
from spamd.mailboxes.found import Mail
from tests.support.daemon import Daemon, eventually, spamd, status_of
from tests.support.mail import on_the_wire, read_index

SETTINGS = Settings()
EXTRACTOR = model_for(SETTINGS).extractor


def is_wrong(store, sample):
    return (replay.judge(store, sample).judgement.verdict == "spam") != (sample.label == SPAM)


def rewritten(sample, change):
    message = change(Message.unpack(sample.study.text))
    return sample._replace(study=sample.study._replace(features=EXTRACTOR.features(message)))


def of(samples, label):
    return [sample for sample in samples if sample.label == label]


def by_train(folder, *batches):
    for batch in batches:
        (folder / "index").write_text("".join(f"{LABELS[sample.label]} {sample.name}\n" for sample in batch))
        spamd("train", "--state", folder / "state", "--index", folder / "index")


def by_folder(folder, *batches):
    with Daemon(folder / "state", "127.0.0.1:9") as daemon:
        dropped = 0
        for batch in batches:
            for sample in batch:
                with open(sample.name, "rb") as file:
                    daemon.drop(LABELS[sample.label], f"{(dropped := dropped + 1)}", file.read())
            taken = ("learned", "unchanged", "not_learned")
            eventually(
                lambda n=dropped, taken=taken: sum(event["event"] in taken for event in daemon.log) >= n, 300, 0.2
            )
            eventually(lambda: not status_of(daemon.state)["review_owed"], 300, 0.2)


def orders(train, test):
    spam, ham = of(train, SPAM), of(train, HAM)
    for teacher, batches in (
        (by_train, [train]),
        (by_train, [spam + ham]),
        (by_train, [ham + spam]),
        (by_train, [spam, ham]),
        (by_train, [ham, spam]),
        (by_folder, [spam, ham]),
        (by_folder, [ham, spam]),
    ):
        with workplace() as folder:
            teacher(folder, *batches)
            lines = spamd("check", "--state", folder / "state", *(sample.name for sample in test)).stdout.splitlines()
        yield sum(line.startswith("spam") != (sample.label == SPAM) for line, sample in zip(lines, test, strict=True))


def lopsided(samples):
    tagged = caught = hams = spams = 0
    for seed in range(3):
        shuffled = random.Random(seed).sample(samples, len(samples))
        spam, ham = of(shuffled, SPAM), of(shuffled, HAM)
        with scratch(SETTINGS) as store:
            replay.train(store, spam[:950] + ham[:60])
            tagged += sum(is_wrong(store, sample) for sample in ham[60:])
            caught += sum(not is_wrong(store, sample) for sample in spam[950:])
        hams, spams = hams + len(ham) - 60, spams + len(spam) - 950
    return f"{100 * tagged / hams:.2f}%", f"{100 * caught / spams:.1f}%"


def near_copy(message):
    """Other numbers, other links, another mailbox name in every address, and another name after a greeting."""

    def vary(text):
        text = re.sub(r"\d", lambda digit: str((int(digit[0]) + 3) % 10), text)
        text = re.sub(r"(http ?: ?/ ?/ ?)[^\s\"'<>]+", r"\1other.example/qzx", text)
        text = re.sub(r"[\w.+-]{1,40}( ?@)", r"robin\1", text)
        return re.sub(r"(?i)\b(dear|hi|hello) \w+", r"\1 Robin", text)

    parts = [part._replace(text=vary(part.text)) for part in message.parts]
    return Message([(name, vary(value)) for name, value in message.headers], vary(message.subject), parts)


def corrections(store, test):
    """One after another on the same model, as in use."""
    seen = Counter()
    for sample in test:
        if is_wrong(store, sample):
            teach(store, [Act(sample.study, sample.label, sample.name, 0.0)], bulk=False)
            seen.update(made=1, at_once=not is_wrong(store, sample))
            Review(store).finish()
            seen.update(later=not is_wrong(store, sample), copies=not is_wrong(store, rewritten(sample, near_copy)))
    seen.update(end=sum(not is_wrong(store, sample) for sample in test), all=len(test))
    return [f"{seen[name]}/{seen['made']}" for name in ("at_once", "later", "copies")] + [seen["all"] - seen["end"]]


def main():
    rows = {"order": [], "lopsided": [], "corrections": []}
    with workplace() as folder:
        corpora = public_sets(folder)
        for name in SETS:
            index = read_index(corpora / name / "index")
            samples = [
                Sample(str(path), LABELS.index(label), study(Mail("", on_the_wire(path)), EXTRACTOR))
                for label, path in index
            ]
            shuffled = random.Random(0).sample(samples, len(samples))
            train, test = shuffled[::2], shuffled[1::2]
            rows["order"].append([name, *orders(train, test)])
            rows["lopsided"].append([name, *lopsided(samples)])
            with scratch(SETTINGS) as store:
                replay.train(store, train)
                rows["corrections"].append([name, *corrections(store, test)])
        sequences = [f"{how}: {first} first" for how in ("one `train`", "two", "folder") for first in ("spam", "ham")]
        table(["Errors on the other half", "Shuffled", *sequences], rows["order"])
        table(["950 spams and 60 hams", "Ham tagged", "Spam caught"], rows["lopsided"])
        table(
            ["Corrections", "Right at once", "After the review", "Near copies", "Wrong at the end"], rows["corrections"]
        )
        for method in ("set", "weighted"):
            flags = ["--index", corpora / "mlia/index", "--holdout=10", "--repeat=1000", f"--method={method}"]
            for line in spamd("evaluate", *flags).stdout.splitlines():
                if line.startswith(("errors", "ham lost: tagged", "spam missed")):
                    print(f"mlia, {method}: {line}")


if __name__ == "__main__":
    main()
