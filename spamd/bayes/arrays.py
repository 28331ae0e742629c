"""The arrays that the hot loops hand to each other. Unlike numpy's, they are quick to index when interpreted too."""

from array import array
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    Integers = array[int]
    Reals = array[float]
else:  # `array` takes no type argument before Python 3.12
    Integers = Reals = array
