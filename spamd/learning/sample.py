"""Chooses the lessons that the curve is fitted to: they must stand for the mail that arrives, not for our verdicts."""

import math

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.verdict import Curve
from spamd.bayes.weights import doubt_from
from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import Fate, Kind

_SIZE = 2500  # of each class
_TAUGHT: tuple[Kind, ...] = ("bulk", "single", "correction", "doubted")
_FOUND: tuple[Fate, ...] = ("unjudged", "passed", "tagged")
# All the spam that we tag comes to lie in Junk, but only some of what we miss. Counted alike, the two would show a
# filter that hardly misses, and its threshold would creep up.
_FOR_EACH_REPORTED_MISS = 3.0
# Spam that we miss is now and then read and kept. The more spam a site gets, the more of its "ham" that is.
_KEPT_SPAM = 0.07  # at the usual share
_ENOUGH_JUDGED = 50  # good messages that show how the model fares on new mail, so that no caution is needed


def fitted(ledger: Ledger, prior_shift: float) -> tuple[Curve, float]:
    """The curve, and the doubt in labels."""
    from spamd.bayes.calibration import Point, fit  # only now, so that judging mail never waits for numpy

    taught = {kind: [ledger.latest_taught(kind, label, _SIZE) for label in (HAM, SPAM)] for kind in _TAUGHT}
    sizes = {kind: len(ham) + len(spam) for kind, (ham, spam) in taught.items()}
    # Users who teach only the mistakes give no fair sample, and a curve fitted to it would lie flat.
    fair = _TAUGHT if sizes["single"] >= 5 * (sizes["correction"] + sizes["doubted"]) else _TAUGHT[:1]
    classes = []
    for label in (HAM, SPAM):
        rows = [(*row, 1.0, 0.0) for kind in fair for row in taught[kind][label]]
        for fate in _FOUND:
            stands_for = _FOR_EACH_REPORTED_MISS if (label, fate) == (SPAM, "passed") else 1.0
            doubt = _KEPT_SPAM * math.exp(prior_shift) if (label, fate) == (HAM, "passed") else 0.0
            rows += [(*row, stands_for, doubt) for row in ledger.latest_found(fate, label, _SIZE)]
        latest = {row[1]: Point(*row[2:]) for row in sorted(rows)}  # a message counts once
        classes.append(list(latest.values())[-_SIZE:])
    curve = fit(*classes, is_cautious=sum(point.doubt > 0 for point in classes[HAM]) < _ENOUGH_JUDGED)
    return curve, doubt_from([-point.score for point in classes[HAM]] + [point.score for point in classes[SPAM]])
