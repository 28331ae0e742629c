"""Cuts a long stream into lists that are small enough to hold."""

from collections.abc import Iterable, Iterator
from itertools import islice


def batches[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def portions[T](sized: Iterable[tuple[T, int]], most_bytes: int, most_items: int = 128) -> Iterator[list[T]]:
    """From items with their sizes. A list ends with the item that fills it."""
    batch: list[T] = []
    filled = 0
    for item, size in sized:
        batch.append(item)
        filled += size
        if filled >= most_bytes or len(batch) == most_items:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch
