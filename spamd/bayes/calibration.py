"""Fits the logistic curve that turns a raw score into log-odds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamd.bayes.verdict import DEFAULT_CURVE, USUAL_SPAM_SHARE, Curve

_FEWEST = 50
_USUAL_CURVE = (2.0, 1.0)  # the public sets end at slopes of 1.6 to 2.3 and offsets of 1 to 2.5
_FIRMNESS = np.array([15.0, 15.0])  # of the usual curve, which rules while there are few lessons
_LOPSIDED = 2  # spams for each ham, from which on caution is needed
_CAUTION = 0.44  # without it, 950 spams and 60 hams tagged 1.5% of the other ham
_HAM_FOR_EACH_SPAM = 1 / USUAL_SPAM_SHARE - 1
_MISLABELLED = 0.02  # at 0.002, 3% of wrong labels flattened the curve and gave half again as many ranking errors
_LEAST_SLOPE = 1.0  # flatter fits came only from a few dozen noisy lessons


class Point(NamedTuple):
    score: float
    stands_for: float = 1.0  # how many like it arrived, for each that a fair sample would have
    doubt: float = 0.0  # the odds of a wrong label, beyond those of any lesson


def fit(ham: Sequence[Point], spam: Sequence[Point], *, is_cautious: bool) -> Curve:
    """From leave-one-out scores. The mix of classes is fixed: their sizes say what was taught, not what arrives."""
    if min(len(ham), len(spam)) < _FEWEST:
        return DEFAULT_CURVE
    signs = np.repeat([-1.0, 1.0], [len(ham), len(spam)])
    scores, stands_for, doubt = map(np.array, zip(*ham, *spam, strict=True))
    inputs = np.stack([scores, np.ones(len(signs))]) * signs
    each = 2 / (1 / len(ham) + 1 / len(spam))
    hams, spams = stands_for[: len(ham)].sum(), stands_for[len(ham) :].sum()
    balance = stands_for * each * np.where(signs < 0, _HAM_FOR_EACH_SPAM / hams, 1 / spams)
    # With few hams among many spams, unknown words lean to spam more than so small a sample can show.
    caution = _CAUTION * max(0.0, math.log(len(spam) / len(ham) / _LOPSIDED)) if is_cautious else 0.0
    expected = np.array(_USUAL_CURVE) - [0, caution]
    curve = expected.copy()
    for _ in range(25):
        right = 1 / (1 + np.exp(-np.clip(curve @ inputs, -30, 30)))
        # A lesson far on the wrong side is likelier mislabelled than a reason to flatten the curve.
        trust = balance * right / (right + (_MISLABELLED + doubt) * (1 - right))
        gradient = inputs @ (trust * (1 - right)) - _FIRMNESS * (curve - expected)
        curvature = (inputs * (trust * right * (1 - right))) @ inputs.T + np.diag(_FIRMNESS)
        step = np.clip(np.linalg.solve(curvature, gradient), -0.5, 0.5)
        curve += step
        curve[0] = max(curve[0], _LEAST_SLOPE)
        if np.abs(step).max() < 1e-3:
            break
    return float(curve[0]), float(curve[1]) - caution
