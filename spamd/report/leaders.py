"""Counts names in bounded memory."""

from collections import Counter


class Leaders:
    """The most frequent of endlessly many names. Counts are exact until `exact` turns false, then lower bounds."""

    def __init__(self, room: int = 20_000) -> None:
        self.counts: Counter[str] = Counter()
        self.exact = True
        self._room = room

    def add(self, name: str) -> None:
        self.counts[name[:200]] += 1
        if len(self.counts) > self._room:
            self.counts, self.exact = Counter(dict(self.counts.most_common(self._room // 2))), False
