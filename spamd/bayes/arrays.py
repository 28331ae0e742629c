"""The arrays that the hot loops hand to each other. Unlike numpy's, they are quick to index when interpreted too."""

from array import array
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    Integers = array[int]
    Reals = array[float]
else:  # `array` takes no type argument before Python 3.12
    Integers = Reals = array

# Multiply one for an array of so many zeros, which is five times quicker than the constructor.
ZERO_16, ZERO_32, ZERO_64, ZERO_SIGNED = array("H", [0]), array("I", [0]), array("Q", [0]), array("q", [0])
ZERO_REAL = array("d", [0.0])
