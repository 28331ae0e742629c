"""Folds a stream of log lines into a summary whose size does not depend on theirs."""

import contextlib
import gzip
import math
import sys
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

import orjson

from spamd.bayes.verdict import VERDICTS
from spamd.errors import SpamdError, cause

SCORE_RANGE = (-20, 30)
_PERIODS = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400)  # each divides the next
_MOST_PERIODS = 96
_LONGEST_LINE = 4 << 20
_STEPS_A_DECADE = 50  # of the latency histogram: percentiles are within 2.4%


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


class Summary:
    def __init__(self) -> None:
        self.messages = self.skipped = self.dropped = self.lessons = self.failures = 0
        self.first, self.last = math.inf, -math.inf
        self.period = _PERIODS[0]
        self.volume: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.verdicts: Counter[str] = Counter()
        self.actions: Counter[str] = Counter()
        self.scores: Counter[int] = Counter()
        self.corrections: Counter[str] = Counter()
        self.latency: dict[str, Counter[int]] = {"score_ms": Counter(), "next_hop_ms": Counter(), "total_ms": Counter()}
        self.senders, self.spam_senders, self.causes = Leaders(), Leaders(), Leaders(1000)
        self.reject_score: float | None = None
        # While it only observes. By whether we, and the other filter, took a message for spam.
        self.compared: Counter[tuple[bool, bool]] = Counter()
        self.disputed: defaultdict[bool, deque[tuple[float, str, str, float]]] = defaultdict(lambda: deque(maxlen=20))

    def read(self, path: str) -> None:
        try:
            with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
                packed = file.peek(2).startswith(b"\x1f\x8b")  # type: ignore[union-attr]
                for line in _lines(gzip.open(file) if packed else file):  # noqa: SIM115
                    self.add(line)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SpamdError(f"{path}: damaged gzip: {cause(error)}") from None

    def add(self, line: bytes) -> None:
        try:
            # From the first brace on, so that a syslog prefix or a byte-order mark does no harm.
            event = orjson.loads(line[line.index(b"{") :])
            self._count(event["event"], event)
        except ValueError, KeyError, TypeError, AttributeError, OverflowError:
            self.skipped += bool(line.strip())

    def _count(self, name: str, event: dict[str, Any]) -> None:
        if name == "message":
            self._message(event)
        elif name == "learned":
            self.lessons += 1
            if event["correction"] and event["label"] in ("spam", "ham"):
                self.corrections[event["label"]] += 1
        elif name in ("ready", "reloaded"):
            self.reject_score = event["reject_score"] and float(event["reject_score"])
        elif name == "events_dropped":
            self.dropped += int(event["count"])

    def _message(self, event: dict[str, Any]) -> None:
        moment = datetime.fromisoformat(event["timestamp"]).timestamp()
        verdict, action, sender = event["verdict"], event["action"][:20], event["sender"].lower() or "<>"
        score = math.floor(event["score"]) if verdict in VERDICTS[:3] else None
        self.messages += 1
        if len(self.actions) < 20 or action in self.actions:
            self.actions[action] += 1
        self.senders.add(sender)
        if not self.first <= moment <= self.last:
            self._widen(moment)
        if verdict in VERDICTS:
            self.verdicts[verdict] += 1
            self.volume[int(moment // self.period)][verdict] += 1
            for name, steps in self.latency.items():
                steps[round(_STEPS_A_DECADE * math.log10(min(max(event[name], 0.01), 1e9)))] += 1
        if score is not None:
            self.scores[min(max(score, SCORE_RANGE[0]), SCORE_RANGE[1])] += 1
        if score is not None and (other := event.get("other_verdict")):
            self.compared[ours := verdict == "spam", theirs := other == "spam"] += 1
            if ours != theirs:
                self.disputed[ours].append(
                    (moment, f"{event['id']:.20}", f"{event['message_id'] or sender:.70}", score)
                )
        if verdict == "spam":
            self.spam_senders.add(sender)
        if (error := event.get("error") or "").startswith("next hop: "):
            self.failures += 1
            self.causes.add(error.removeprefix("next hop: "))

    def _widen(self, moment: float) -> None:
        self.first, self.last = min(self.first, moment), max(self.last, moment)
        while (self.last - self.first) / self.period > _MOST_PERIODS:
            longer = next((period for period in _PERIODS if period > self.period), 2 * self.period)
            merged: defaultdict[int, Counter[str]] = defaultdict(Counter)
            for index, counts in self.volume.items():
                merged[index * self.period // longer].update(counts)
            self.volume, self.period = merged, longer

    def timeline(self) -> list[tuple[int, Counter[str]]]:
        """The start of each period, empty ones too, with its verdicts."""
        indexes = range(min(self.volume), max(self.volume) + 1) if self.volume else ()
        return [(index * self.period, self.volume.get(index, Counter())) for index in indexes]

    def percentile(self, name: str, share: float) -> float:
        steps = self.latency[name]
        left = share * steps.total()
        for step in sorted(steps):
            left -= steps[step]
            if left <= 0:
                return float(10 ** (step / _STEPS_A_DECADE))
        return 0.0


def _lines(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(lambda: file.readline(_LONGEST_LINE), b"")
