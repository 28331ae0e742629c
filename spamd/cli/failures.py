"""Reports what could not be read, and remembers that for the exit status."""

from collections import Counter
from collections.abc import Iterable, Iterator

from spamd.cli.output import warn
from spamd.mailboxes.found import LeftOut, Unreadable

_MOST_ALIKE = 20  # complaints about one folder


class Failures:
    def __init__(self) -> None:
        self.count = 0
        self.left_out = Counter[str]()
        self._causes = Counter[tuple[str, str]]()

    def report(self, item: Unreadable) -> None:
        self.count += 1
        self._causes[kind := (item.folder.name, item.cause)] += 1
        if self._causes[kind] <= _MOST_ALIKE:
            warn(f"{item.source}: {item.cause}")
        elif self._causes[kind] == _MOST_ALIKE + 1:
            warn(f"{item.folder.name}: the same for more files")

    def without[T](self, items: Iterable[T | Unreadable | LeftOut]) -> Iterator[T]:
        for item in items:
            if isinstance(item, Unreadable):
                self.report(item)
            elif isinstance(item, LeftOut):
                self.left_out[item.cause] += 1
            else:
                yield item

    @property
    def status(self) -> int:
        return min(1, self.count)
