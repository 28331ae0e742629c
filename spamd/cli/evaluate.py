"""`spamd evaluate`."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from spamd.bayes.counts import HAM, SPAM
from spamd.cli.common import Failures, labelled_sources, settings_of
from spamd.cli.output import printable, progress, say, table, warn
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.evaluation import replay
from spamd.evaluation.measures import Estimate, Rate, measure, worst
from spamd.evaluation.replay import Result, Sample
from spamd.learning.snapshot import model_for, policy_for
from spamd.learning.teaching import study_each
from spamd.ledger.lesson import LABELS
from spamd.mail.message import Message
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Mail
from spamd.parallel import each_message

_WORST = 5


def evaluate(args: Namespace) -> int:
    settings, failures = settings_of(args), Failures()
    for path in filter(None, (args.scores, args.plot)):
        if not Path(path).parent.is_dir():
            raise SpamdError(f"{Path(path).parent}: no such folder")
    if args.plot:
        from spamd.evaluation.plot import draw
    samples = _samples(args, settings, failures)
    if {sample.label for sample in samples} != {HAM, SPAM}:
        raise SpamdError("evaluate needs both spam and ham")
    if (args.holdout or 0) >= len(samples):
        raise SpamdError(f"--holdout {args.holdout} leaves none of the {len(samples)} messages to train on")
    runs = {settings.method: _run(args, settings, samples)}
    if settings.method == "weighted":
        baseline = dataclasses.replace(settings, method="bag")
        extractor = model_for(baseline).extractor
        for at, sample in enumerate(samples):
            features = extractor.features(Message.unpack(sample.study.text))
            samples[at] = sample._replace(study=sample.study._replace(features=features))
        runs["textbook (bag)"] = _run(args, baseline, samples)
    _show(args, settings, runs)
    if args.scores:
        with open(args.scores, "w", encoding="utf-8") as file:
            for name, label, (verdict, probability, score, _) in runs[settings.method]:
                file.write(f"{printable(name)}\t{LABELS[label]}\t{score!r}\t{probability!r}\t{verdict}\n")
    if args.plot:
        draw(runs, policy_for(settings), Path(args.plot))
    return failures.status


def _samples(args: Namespace, settings: Settings, failures: Failures) -> list[Sample]:
    wanted, written = labelled_sources(args)
    extractor = model_for(settings).extractor

    def studied(given: list[tuple[Mail, Source]]) -> Iterator[tuple[Sample, Source]]:
        studies = study_each([mail for mail, _ in given], extractor, former=False)
        for (mail, source), study in zip(given, studies, strict=True):
            yield Sample(written.get(mail.source, mail.source), LABELS.index(source.label), study), source

    read = progress(each_message(wanted, studied, settings.processes), "reading", len(wanted))
    samples = list(failures.without(sample for sample, _ in read))
    for cause, count in failures.left_out.items():
        warn(f"left out {count:,}: {cause}; --all takes everything")
    return sorted(samples, key=_arrival) if args.spam or args.ham else samples


def _arrival(sample: Sample) -> tuple[float, str]:
    """By the top Received header, since spam lies about its Date. Undated mail is shuffled by its identity."""
    message = Message.unpack(sample.study.text)
    for text in (message.header("received").rpartition(";")[2], message.header("date")):
        try:
            if parsed := parsedate_tz(text):
                return mktime_tz(parsed), sample.study.identity
        except (ValueError, OverflowError, IndexError):
            pass
    return float("inf"), sample.study.identity


def _run(args: Namespace, settings: Settings, samples: list[Sample]) -> list[Result]:
    if args.holdout:
        results = replay.holdout(settings, samples, args.holdout, args.repeat, args.seed)
        return list(progress(results, settings.method, args.holdout * args.repeat))
    results = replay.online(settings, samples, errors_only=args.taught == "errors")
    return list(progress(results, settings.method, len(samples)))


def _percent(estimate: Estimate | None, digits: int = 2) -> str:
    return "{:.{d}f}% ({:.{d}f} to {:.{d}f})".format(*estimate, d=digits) if estimate else "none"


def _rate(rate: Rate) -> str:
    return f"{_percent(rate.estimate)} {rate.hits:,}/{rate.of:,}" if rate.of else "none judged"


def _show(args: Namespace, settings: Settings, runs: dict[str, list[Result]]) -> None:
    ours, figures = runs[settings.method], [measure(results) for results in runs.values()]
    if args.holdout:
        say(f"{args.holdout} messages held out at random, {args.repeat:,} times, with no training minimum")
    else:
        spam = sum(result.label == SPAM for result in ours)
        taught = "taught if the verdict was wrong" if args.taught == "errors" else "taught"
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
