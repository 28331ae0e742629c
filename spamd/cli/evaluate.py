"""`spamd evaluate`."""

from pathlib import Path

import click

from spamd import values
from spamd.bayes.counts import HAM, SPAM
from spamd.cli.failures import Failures
from spamd.cli.options import Flags, LabelledCommand, settings_of, with_labelled_mail, with_settings
from spamd.cli.output import printable, progress, say, table, warn
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.evaluation.measures import measure, worst
from spamd.evaluation.replay import Plan, Result, replays
from spamd.evaluation.samples import arrival, read_samples
from spamd.learning.snapshot import policy_for
from spamd.ledger.lesson import LABELS
from spamd.mailboxes.given import labelled_sources
from spamd.rates import Estimate, Rate

_WORST = 5


@click.command(cls=LabelledCommand)
@with_labelled_mail
@click.option("--feedback", type=click.Choice(["all", "errors"]), default="all", help="What is taught (default all)")
@click.option("--holdout", type=values.positive, metavar="N", help="Test on N random messages instead")
@click.option("--repeat", type=values.positive, default="1", metavar="K", help="Hold-out runs (default 1)")
@click.option("--seed", type=values.count, default="0", metavar="N", help="Of the hold-out draws (default 0)")
@click.option("--scores", type=Path, metavar="OUT.tsv", help="Write path, label, score, probability and verdict")
@click.option("--plot", type=Path, metavar="FILE", help="Draw the ROC, learning curve, scores and calibration")
@with_settings()
def evaluate(
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    index: tuple[str, ...],
    everything: bool,
    feedback: str,
    holdout: int | None,
    repeat: int,
    seed: int,
    scores: Path | None,
    plot: Path | None,
    **flags: Flags,
) -> int:
    settings, failures, plan = settings_of(flags), Failures(), Plan(feedback == "errors", holdout, repeat, seed)
    for path in filter(None, (scores, plot)):
        if not path.parent.is_dir():
            raise SpamdError(f"{path.parent}: no such folder")
    if plot:
        from spamd.evaluation.plot import draw
    wanted, names = labelled_sources(spam, ham, index, everything=everything)
    samples = list(failures.without(progress(read_samples(wanted, names, settings), "reading", len(wanted))))
    for cause, count in failures.left_out.items():
        warn(f"left out {count:,}: {cause}; --all takes everything")
    if spam or ham:
        samples.sort(key=arrival)
    judged = holdout * repeat if holdout else len(samples)
    runs = {name: list(progress(results, name, judged)) for name, results in replays(settings, samples, plan)}
    _show(plan, settings, runs)
    if scores:
        with open(scores, "w", encoding="utf-8") as file:
            for name, label, (verdict, probability, score, *_) in runs[settings.method]:
                file.write(f"{printable(name)}\t{LABELS[label]}\t{score!r}\t{probability!r}\t{verdict}\n")
    if plot:
        draw(runs, policy_for(settings), plot)
    return failures.status


def _percent(estimate: Estimate | None, digits: int = 2) -> str:
    return "{:.{d}f}% ({:.{d}f} to {:.{d}f})".format(*estimate, d=digits) if estimate else "none"


def _rate(rate: Rate) -> str:
    return f"{_percent(rate.estimate)} {rate.hits:,}/{rate.of:,}" if rate.of else "none judged"


def _show(plan: Plan, settings: Settings, runs: dict[str, list[Result]]) -> None:
    ours, figures = runs[settings.method], [measure(results) for results in runs.values()]
    if plan.held:
        say(f"{plan.held} messages held out at random, {plan.repeats:,} times, with no training minimum")
    else:
        spam = sum(result.label == SPAM for result in ours)
        taught = "taught if the verdict was wrong" if plan.errors_only else "taught"
        say(f"{spam:,} spam and {len(ours) - spam:,} ham in order, each judged and then {taught}")
        say(f"{figures[0].untrained:,} came before there was enough training, and count in (1-ROCA)% only")
    say()
    rows = [
        ("with 95% intervals", *runs),
        ("(1-ROCA)%", *(_percent(figure.ranking, 4) for figure in figures)),
        (f"ham lost: tagged at {settings.tag_at:g}", *(_rate(figure.ham_tagged) for figure in figures)),
        (f"ham lost: rejectable at {settings.reject_at:g}", *(_rate(figure.ham_rejected) for figure in figures)),
        (f"spam missed at {settings.tag_at:g}", *(_rate(figure.spam_missed) for figure in figures)),
        ("errors at 0.5", *(_rate(figure.errors_at_even_odds) for figure in figures)),
    ]
    table(rows, "<" * len(rows[0]))
    for label, title in ((HAM, "Worst mistakes: ham judged spam"), (SPAM, "Worst mistakes: spam that passed")):
        if mistakes := worst(ours, label, _WORST):
            say()
            say(title)
            table([("", f"{result.judgement.probability:.4f}", result.name) for result in mistakes], "<><")
