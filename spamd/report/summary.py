"""Folds a stream of log lines into a summary that grows with the number of corrections, and not of messages."""

import heapq
import math
from collections import Counter, defaultdict

from spamd.bayes.verdict import VERDICTS
from spamd.config import Settings
from spamd.filter.safety import Safety
from spamd.learning.events import probability_judged
from spamd.report.leaders import Leaders
from spamd.report.logs import MALFORMED, Event, event_in, time_of
from spamd.report.mistakes import Mistakes

SCORE_RANGE = (-20, 30)
_PERIODS = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400)  # each divides the next
_MOST_PERIODS = 96
_STEPS_A_DECADE = 50  # of the latency histogram: percentiles are within 2.4%
_MOST_DISPUTED = 20
_BY_RULE = (-100, 100)  # scores


class Summary:
    def __init__(self, since: float = 0.0) -> None:
        self._since = since
        self.messages = self.skipped = self.dropped = self.failures = 0
        self.first, self.last = math.inf, -math.inf
        self.period = _PERIODS[0]
        self.volume: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.verdicts: Counter[str] = Counter()
        self.actions: Counter[str] = Counter()
        self.scores: Counter[tuple[int, str]] = Counter()  # with the verdict
        self.mistakes = Mistakes(since)
        self.changes: Counter[str] = Counter()  # by commands and users
        self.reject_threshold, self._settings_time = Settings().reject_at, -math.inf
        self._spam: Counter[float] = Counter()  # by probability, to as many places as the headers give
        self.latency: dict[str, Counter[int]] = {"score_ms": Counter(), "next_hop_ms": Counter(), "total_ms": Counter()}
        self.senders, self.spam_senders, self.causes = Leaders(), Leaders(), Leaders(1000)
        self.reject_score: float | None = None
        # While it only observes. By whether we, and the other filter, took a message for spam.
        self.compared: Counter[tuple[bool, bool]] = Counter()
        self.disputed: defaultdict[bool, list[tuple[float, str, str, float]]] = defaultdict(list)  # heaps

    def add(self, line: bytes) -> None:
        try:
            event = event_in(line)
            self._count(event["event"], time_of(event), event)
        except MALFORMED:
            self.skipped += bool(line.strip())

    def _count(self, name: str, moment: float, event: Event) -> None:
        if name in ("ready", "reloaded") and moment >= self._settings_time:
            self.reject_score, self._settings_time = event["reject_score"] and float(event["reject_score"]), moment
            self.reject_threshold = min(
                1 - 1e-15, max(0.0, float(event.get("reject_threshold", self.reject_threshold)))
            )
        elif moment < self._since:
            return
        elif name == "message":
            self._message(moment, event)
        elif name == "learned":
            self.mistakes.note_lesson(event, probability_judged(event))
            self.changes["taken back" if event["label"] == "forget" else "learned"] += 1
        elif name == "taught":
            self.changes["learned"] += int(event["lessons"])
        elif name == "taken_back":
            self.mistakes.note_taken_back(event)
            self.changes["taken back"] += len(event["identities"])
        elif name == "retracted":
            self.mistakes.note_taken_back(event | {"user": None, "for_all": True})
        elif name == "released":
            self.changes["released from the quarantine"] += 1
        elif name == "events_dropped":
            self.dropped += int(event["count"])

    def _message(self, moment: float, event: Event) -> None:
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
            self.scores[min(max(score, SCORE_RANGE[0]), SCORE_RANGE[1]), verdict] += 1
            if action in ("passed", "tagged", "rejected"):  # what is deferred comes again
                self.mistakes.note_message(moment, event.get("recipients", []))
                if action != "passed" and score not in _BY_RULE:
                    self._spam[round(event["probability"], 4)] += 1
        if score is not None and (other := event.get("other_verdict")):
            self.compared[ours := verdict == "spam", theirs := other == "spam"] += 1
            if ours != theirs:
                latest, name = self.disputed[ours], f"{event['message_id'] or sender:.70}"
                keep = heapq.heappush if len(latest) < _MOST_DISPUTED else heapq.heappushpop
                keep(latest, (moment, f"{event['id']:.20}", name, score))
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

    def safety(self) -> Safety:
        least, mistakes = round(self.reject_threshold, 4), list(self.mistakes.standing())
        rescued = len({each.identity for each in mistakes if not each.is_missed_spam and each.probability >= least})
        return Safety(sum(count for each, count in self._spam.items() if each >= least), rescued, len(mistakes))
