"""How much a feature counts in its message. That falls with the size of its field."""

import cython
from cython.cimports.libc.math import pow, sqrt

from spamd.bayes.fields import FIELDS

WHOLE_SHARE = 1 << 15

# Chosen on spamassassin, enron1 and enron4, in their own order and shuffled.
_DAMPING = cython.declare(cython.double, 20)
_FALL = cython.declare(cython.double, -0.45)
_EMPHASES = cython.declare(list, [0.0, *[float(field.emphasis) for field in FIELDS]])


@cython.locals(size=cython.double, emphasis=cython.double, share=cython.double)
def field_shares(sizes: list[float]) -> list[float]:
    """From each field's size, by its number, to the share of each of its features. Their squares add up to a whole."""
    shares, squares = [0.0] * len(sizes), 0.0
    for at in range(len(sizes)):
        if size := sizes[at]:
            emphasis = _EMPHASES[at]
            shares[at] = share = emphasis * pow(size + _DAMPING, _FALL)
            squares += size * share * share
    scale: float = WHOLE_SHARE / sqrt(squares) if squares else 0.0
    return [scale * share for share in shares]
