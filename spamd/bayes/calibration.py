"""Fits the logistic curve that turns a raw score into log-odds."""

import math
from collections.abc import Sequence

import numpy as np

from spamd.bayes.verdict import DEFAULT_CURVE, Curve

_FEWEST = 50
_USUAL_CURVE = (2.0, 1.0)  # the public sets end at slopes of 1.6 to 2.3 and offsets of 1 to 2.5
_FIRMNESS = np.array([15.0, 15.0])  # of the usual curve, which rules while there are few lessons
_CAUTION = 0.33  # without it, 950 spams and 60 hams tagged 1.5% of the other ham
_HAM_FOR_EACH_SPAM = 2  # about the mix of the public sets
_MISLABELLED = 0.02  # at 0.002, 3% of wrong labels flattened the curve and gave half again as many ranking errors
_LEAST_SLOPE = 1.0  # flatter fits came only from a few dozen noisy lessons


def fit(ham: Sequence[float], spam: Sequence[float]) -> Curve:
    """From leave-one-out scores. The mix of classes is fixed: their sizes say what was taught, not what arrives."""
    if min(len(ham), len(spam)) < _FEWEST:
        return DEFAULT_CURVE
    signs = np.repeat([-1.0, 1.0], [len(ham), len(spam)])
    inputs = np.stack([np.array([*ham, *spam]), np.ones(len(signs))]) * signs
    each = 2 / (1 / len(ham) + 1 / len(spam))
    balance = np.where(signs < 0, _HAM_FOR_EACH_SPAM * each / len(ham), each / len(spam))
    # With few hams among many spams, unknown words lean to spam more than so small a sample can show.
    caution = _CAUTION * max(0.0, math.log(len(spam) / len(ham)))
    expected = np.array(_USUAL_CURVE) - [0, caution]
    curve = expected.copy()
    for _ in range(25):
        right = 1 / (1 + np.exp(-np.clip(curve @ inputs, -30, 30)))
        # A lesson far on the wrong side is likelier mislabelled than a reason to flatten the curve.
        trust = balance * right / (right + _MISLABELLED * (1 - right))
        gradient = inputs @ (trust * (1 - right)) - _FIRMNESS * (curve - expected)
        curvature = (inputs * (trust * right * (1 - right))) @ inputs.T + np.diag(_FIRMNESS)
        step = np.clip(np.linalg.solve(curvature, gradient), -0.5, 0.5)
        curve += step
        curve[0] = max(curve[0], _LEAST_SLOPE)
        if np.abs(step).max() < 1e-3:
            break
    return float(curve[0]), float(curve[1]) - caution
