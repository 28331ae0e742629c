"""(1-ROCA)% of spamd and its peers under the online protocol, on any TREC-style index. The peers need root."""

import argparse
import hashlib
import json
import random
import statistics
from pathlib import Path

from benchmarks import peers
from benchmarks.common import SETS, public_sets, table, workplace
from spamd.evaluation.measures import ranking_error
from tests.support.daemon import spamd
from tests.support.mail import read_index

WARM_UP = 1000


def ours(rows, folder, *flags):
    (folder / "index").write_text("".join(f"{label} {path.resolve()}\n" for label, path in rows))
    spamd("evaluate", "--index", folder / "index", "--scores", folder / "scores", *flags)
    lines = [line.split("\t") for line in (folder / "scores").read_text().splitlines()]
    return [float(line[2]) for line in lines], [(float(line[3]), line[4]) for line in lines]


def theirs(name, rows, folder, cache):
    digest = hashlib.sha256(b"".join(label.encode() + path.read_bytes() for label, path in rows)).hexdigest()[:16]
    saved = (cache or folder) / f"{name}-{digest}.json"
    if not saved.exists():
        scores = []
        with peers.PEERS[name](folder / f"{name}-{digest}") as peer:
            for label, path in rows:
                scores.append(peer.classify(raw := path.read_bytes()))
                peer.learn(raw, label)
        saved.write_text(json.dumps(scores))
    return json.loads(saved.read_text())


def error(rows, scores, skip=0):
    pairs = list(zip(rows, scores, strict=True))[skip:]
    return ranking_error(*([score for (label, _), score in pairs if label == kind] for kind in ("ham", "spam"))).value


def mislabelled(rows, share=0.03):
    chance = random.Random(0)
    return [({"ham": "spam", "spam": "ham"}[label] if chance.random() < share else label, path) for label, path in rows]


def compare(sets, names, folder, cache):
    runs = {name: ours(rows, folder) for name, rows in sets.items()}
    others = {
        name: [ours(rows, folder, "--method=bag")[0], *(theirs(peer, rows, folder, cache) for peer in names)]
        for name, rows in sets.items()
    }
    for skip in (0, WARM_UP):
        lines, ratios = [], []
        for name, rows in sets.items():
            if len(rows) > 2 * skip:
                mine, *rest = (error(rows, scores, skip) for scores in (runs[name][0], *others[name]))
                ratios.append(min(rest[1:], default=rest[0]) / (mine or float("nan")))
                lines.append([name, *(f"{value:.3f}" for value in (mine, *rest)), f"{ratios[-1]:.1f}"])
        if lines:
            print(
                f"(1-ROCA)%, the first {skip} unscored; geometric mean ratio {statistics.geometric_mean(ratios):.2f}\n"
            )
            table(["Set", "spamd", "Textbook", *names, "Best peer ÷ ours"], lines)
    return runs


def thresholds(title, sets, runs):
    pooled = [
        (label, *outcome)
        for name, rows in sets.items()
        for (label, _), outcome in list(zip(rows, runs[name][1], strict=True))[WARM_UP:]
    ]
    ham, spam = ([row[1:] for row in pooled if row[0] == label] for label in ("ham", "spam"))
    if ham and spam:
        tagged, caught = (sum(verdict == "spam" for _, verdict in side) for side in (ham, spam))
        print(
            f"{title}, pooled after {WARM_UP}: {100 * tagged / len(ham):.3f}% of ham tagged ({tagged}/{len(ham)}),"
            f" {100 * caught / len(spam):.2f}% of spam caught ({caught}/{len(spam)}),"
            f" {sum(probability >= 0.999 for probability, _ in ham)} ham above the reject threshold\n"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", nargs="*", type=Path, help="default: the four public sets")
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument("--cache", type=Path, help="folder that keeps the peers' scores between runs")
    args = parser.parse_args()
    if args.peers:
        peers.isolate()
    with workplace() as folder:
        indexes = args.indexes or [root / name / "index" for root in [public_sets(folder)] for name in SETS]
        sets = {index.resolve().parent.name: read_index(index) for index in indexes}
        thresholds("Taught everything", sets, compare(sets, args.peers, folder, args.cache))
        errors = {name: ours(rows, folder, "--feedback=errors") for name, rows in sets.items()}
        thresholds("Taught only mistakes", sets, errors)
        print("(1-ROCA)% against the true labels, with 3% of the taught labels flipped\n")
        rivals = [peer for peer in args.peers if peer == "bogofilter"]
        lines = []
        for name, rows in sets.items():
            taught = mislabelled(rows)
            scores = [ours(taught, folder)[0], *(theirs(peer, taught, folder, args.cache) for peer in rivals)]
            lines.append([name, *(f"{error(rows, each):.3f}" for each in scores)])
        table(["Set", "spamd", *rivals], lines)


if __name__ == "__main__":
    main()
