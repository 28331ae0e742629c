"""A share of a count, with its 95% confidence interval."""

import math
from typing import NamedTuple

Z = 1.959964


class Estimate(NamedTuple):
    """In percent."""

    value: float
    low: float
    high: float


class Rate(NamedTuple):
    hits: int
    of: int

    @property
    def estimate(self) -> Estimate | None:
        """Wilson's interval, which holds up at zero hits."""
        if not self.of:
            return None
        centre = (self.hits + Z**2 / 2) / (self.of + Z**2)
        half = Z / (self.of + Z**2) * math.sqrt(self.hits * (self.of - self.hits) / self.of + Z**2 / 4)
        return Estimate(100 * self.hits / self.of, 100 * max(0.0, centre - half), 100 * min(1.0, centre + half))
