"""A summary as bar charts. Places in a chart run from 0 to 1, rightwards and upwards."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from spamd.bayes.verdict import REQUIRED_SCORE, VERDICTS
from spamd.report.summary import SCORE_RANGE, Summary
from spamd.report.tables import moment
from spamd.wording import plural

_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
_FILLED = 0.88  # of the room for a bar


class Bar(NamedTuple):
    left: float
    width: float
    bottom: float
    top: float
    verdict: str
    tip: str


class Chart(NamedTuple):
    title: str
    note: str
    bars: list[Bar]
    heights: dict[float, str]  # labels at the side
    labels: dict[float, str]  # and below
    thresholds: Sequence[tuple[float, str]] = ()
    legend: Sequence[str] = ()


def charts(summary: Summary) -> list[Chart]:
    return [_volume(summary), _scores(summary)] if summary.volume else []


def _volume(summary: Summary) -> Chart:
    timeline = summary.timeline()
    highest = max(counts.total() for _, counts in timeline)
    unit = 10 ** max(0, len(str(highest)) - 2) * 4
    top, room = math.ceil(highest / unit) * unit, 1 / len(timeline)
    form = "%H:%M:%S" if summary.period < 60 else "%d %b %H:%M" if summary.period < 86400 else "%d %b"
    bars, labels = [], {}
    for place, (start, counts) in enumerate(timeline):
        below = 0
        for verdict in filter(counts.get, VERDICTS):
            tip = f"{moment(start, form)}: {counts[verdict]:,} {verdict}"
            bars.append(Bar(place * room, _FILLED * room, below / top, (below + counts[verdict]) / top, verdict, tip))
            below += counts[verdict]
        if place % math.ceil(len(timeline) / 4) == 0:
            labels[(place + _FILLED / 2) * room] = moment(start, form)
    size, name = next(pair for pair in _UNITS if summary.period >= pair[0])
    heights = {step / 4: f"{top * step // 4:,}" for step in range(5)}
    note = f"Each bar is {plural(summary.period // size, name)}."
    legend = [verdict for verdict in VERDICTS if summary.verdicts[verdict]]
    return Chart("Volume by verdict", note, bars, heights, labels, legend=legend)


def _scores(summary: Summary) -> Chart:
    low, high = SCORE_RANGE
    room = 1 / (high - low + 1)
    totals = Counter[int]()
    for (score, _), count in summary.scores.items():
        totals[score] += count
    decades = len(str(max(totals.values(), default=1)))

    def height(count: int) -> float:
        return (math.log10(count) + 0.3) / (decades + 0.3)

    bars = []
    for score, total in sorted(totals.items()):
        left = (score - low) * room
        for verdict in VERDICTS:  # side by side, since on a log scale they cannot be stacked
            if count := summary.scores[score, verdict]:
                width = _FILLED * room * count / total
                bars.append(Bar(left, width, 0, height(total), verdict, f"{score}: {count:,} {verdict}"))
                left += width
    heights = {height(10**power): f"{10**power:,}" for power in range(decades + 1)}
    labels = {(score - low) * room: str(score) for score in range(low, high + 1, 10)}
    thresholds = [
        ((min(score, high) - low) * room, f"{name} {score:.1f}")
        for name, score in (("tag", REQUIRED_SCORE), ("reject", summary.reject_score))
        if score is not None
    ]
    note = "Messages by score, on a log scale. The end bars hold all beyond them."
    return Chart("Scores", note, bars, heights, labels, thresholds, VERDICTS[:3])
