"""The figures of a replay, with their 95% confidence intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamd.bayes.counts import HAM, SPAM
from spamd.evaluation.replay import Result
from spamd.rates import Estimate, Rate, Z


def ranking_error(ham: Sequence[float], spam: Sequence[float]) -> Estimate | None:
    """(1-ROCA)%: the share of pairs ranked the wrong way round, a tie counting a half. DeLong's interval."""
    if not ham or not spam:
        return None
    hams, spams = np.sort(ham), np.sort(spam)
    hams_above = 1 - (hams.searchsorted(spams, "left") + hams.searchsorted(spams, "right")) / (2 * len(hams))
    spams_below = (spams.searchsorted(hams, "left") + spams.searchsorted(hams, "right")) / (2 * len(spams))
    error = float(hams_above.mean())
    if not 0 < error < 1:
        return Estimate(100 * error, 100 * error, 100 * error)
    spread = math.sqrt(hams_above.var() / len(spams) + spams_below.var() / len(hams)) / (error * (1 - error))
    odds = error / (1 - error)
    low, high = (100 / (1 + math.exp(sign * Z * spread) / odds) for sign in (1, -1))
    return Estimate(100 * error, low, high)


def scores(results: Sequence[Result], label: int) -> list[float]:
    return [result.judgement.score for result in results if result.label == label]


class Measures(NamedTuple):
    ranking: Estimate | None  # over every message
    untrained: int  # left out of the rates below
    ham_tagged: Rate
    ham_rejected: Rate
    spam_missed: Rate
    errors_at_even_odds: Rate


def measure(results: Sequence[Result]) -> Measures:
    judged = [result for result in results if result.judgement.verdict != "untrained"]
    ham, spam = ([result.judgement for result in judged if result.label == label] for label in (HAM, SPAM))
    return Measures(
        ranking_error(scores(results, HAM), scores(results, SPAM)),
        len(results) - len(judged),
        Rate(sum(judgement.verdict == "spam" for judgement in ham), len(ham)),
        Rate(sum(judgement.rejectable for judgement in ham), len(ham)),
        Rate(sum(judgement.verdict != "spam" for judgement in spam), len(spam)),
        Rate(sum((result.judgement.probability > 0.5) != (result.label == SPAM) for result in judged), len(judged)),
    )


def worst(results: Sequence[Result], label: int, count: int) -> list[Result]:
    """The mistakes that the model was surest of, each message once."""
    wrong = [
        result
        for result in results
        if result.label == label
        and result.judgement.verdict != "untrained"
        and (result.judgement.verdict == "spam") != (label == SPAM)
    ]
    wrong.sort(key=lambda result: result.judgement.score, reverse=label == SPAM)
    last_of_each = {result.name: result for result in wrong}.values()
    return sorted(last_of_each, key=lambda result: result.judgement.score, reverse=label == HAM)[:count]
