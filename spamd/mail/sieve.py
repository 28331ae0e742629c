"""Lets a loop over characters pass over most names that it does not want, without making a string of each."""

from collections.abc import Iterable


def sieve_for(names: Iterable[str]) -> bytes:
    """At `32 * (ord(name[0]) % 32) + len(name) % 32` it has a 1 for each of these names, in either case."""
    places = {32 * (ord(name[0]) % 32) + len(name) % 32 for name in names}
    return bytes([place in places for place in range(32 * 32)])
