"""Draws a replay: the ROC, the learning curve, the scores and the calibration."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.verdict import REQUIRED_SCORE, Policy
from spamd.errors import SpamdError
from spamd.evaluation.measures import ranking_error, scores
from spamd.evaluation.replay import Result
from spamd.rates import Rate

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    raise SpamdError("--plot needs matplotlib: install spamd-relay with its [plot] extra") from None

_BANDS = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.01)


def draw(runs: Mapping[str, Sequence[Result]], policy: Policy, path: Path) -> None:
    """The first run is the configured method; the others stand beside it."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    roc, learning, histogram, calibration = (figure.add_subplot(2, 2, place) for place in range(1, 5))
    for name, results in runs.items():
        _roc(roc, name, results)
        _learning(learning, name, results)
        _calibration(calibration, name, results)
    _histogram(histogram, next(iter(runs.values())), policy)
    calibration.plot([0, 1], [0, 1], ":", color="grey")
    for axes in (roc, learning, histogram, calibration):
        axes.grid(alpha=0.3)
        axes.legend()
    try:
        figure.savefig(path, dpi=100)
    except ValueError as error:
        raise SpamdError(f"{path}: {error}") from None


def _roc(axes: Axes, name: str, results: Sequence[Result]) -> None:
    ham, spam = np.sort(scores(results, HAM))[::-1], np.sort(scores(results, SPAM))
    caught = 100 * (1 - spam.searchsorted(ham, "right") / max(1, len(spam)))
    axes.step(100 * np.arange(1, len(ham) + 1) / max(1, len(ham)), caught, where="pre", label=name)
    axes.set(title="ROC", xlabel="ham lost (%)", ylabel="spam caught (%)", xscale="log", ylim=(50, 100.5))


def _learning(axes: Axes, name: str, results: Sequence[Result]) -> None:
    sizes = np.unique(np.linspace(len(results) / 40, len(results), 40).astype(int)).tolist()
    errors = [ranking_error(scores(results[:size], HAM), scores(results[:size], SPAM)) for size in sizes]
    axes.plot(sizes, [error.value if error and error.value else np.nan for error in errors], label=name)
    axes.set(title="Learning curve", xlabel="messages", ylabel="(1-ROCA)% so far", yscale="log")


def _histogram(axes: Axes, results: Sequence[Result], policy: Policy) -> None:
    edges = np.linspace(-20, 25, 61)
    for label, name, colour in ((HAM, "ham", "tab:green"), (SPAM, "spam", "tab:red")):
        axes.hist(
            np.clip(scores(results, label), -20, 25), edges.tolist(), alpha=0.6, label=name, color=colour, log=True
        )
    axes.axvline(REQUIRED_SCORE, color="black", linestyle="--", label="tag")
    axes.axvline(policy.reject_score, color="black", linestyle=":", label="reject")
    axes.set(title="Scores", xlabel="score", ylabel="messages")


def _calibration(axes: Axes, name: str, results: Sequence[Result]) -> None:
    judged = [result for result in results if result.judgement.verdict != "untrained"]
    said = np.array([result.judgement.probability for result in judged])
    spam = np.array([result.label == SPAM for result in judged], np.bool_)
    bands = np.digitize(said, _BANDS)
    points = [
        (said[bands == band].mean(), *(value / 100 for value in estimate))
        for band in np.unique(bands)
        if (estimate := Rate(int(spam[bands == band].sum()), int((bands == band).sum())).estimate)
    ]
    x, y, low, high = np.array(points).reshape(-1, 4).T
    axes.errorbar(x, y, np.abs([y - low, high - y]), marker="o", capsize=3, label=name)
    axes.set(title="Calibration", xlabel="probability given", ylabel="share that was spam")
