"""Printing. Text from mail and file names never reaches a terminal as control characters."""

import sys
from collections.abc import Iterable, Iterator, Sequence


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def say(line: str = "") -> None:
    print(printable(line))


def warn(line: str) -> None:
    print(f"spamd: {printable(line)}", file=sys.stderr)


def table(rows: Sequence[Sequence[object]], align: str) -> None:
    """`align` has < or > for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in cells) for column in range(len(align))]
    for row in cells:
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip())


def progress[T](items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    if not sys.stderr.isatty():
        return iter(items)
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, since a pool may be forked
    return iter(tqdm(items, title, total, leave=False, unit=""))
