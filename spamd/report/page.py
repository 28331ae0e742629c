"""A summary as one HTML page with no script and no outside resource."""

import math
from html import escape

from spamd.bayes.verdict import REQUIRED_SCORE, VERDICTS
from spamd.report.summary import SCORE_RANGE, Summary
from spamd.report.tables import Table, headline, moment, tables

_COLOURS = dict(zip(VERDICTS, ("#2a7ab0", "#e0a526", "#c8402f", "#98a2ad", "#6d4fa3"), strict=True))
_WIDTH, _HEIGHT, _LEFT, _TOP = 470, 180, 52, 18
_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2630; background: #f3f5f7; max-width: 1160px;
  margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 15px; margin: 0 0 8px } p { color: #55616d; margin: 6px 0 0 }
main { display: flex; flex-wrap: wrap; gap: 14px; margin-top: 16px }
section { background: #fff; border: 1px solid #dde2e7; border-radius: 6px; padding: 14px; flex: 1 1 240px;
  min-width: 0 }
section.chart { flex-basis: 480px } section.wide { flex-basis: 330px }
table { width: 100%; border-collapse: collapse } td { padding: 2px 0; border-top: 1px solid #eef1f4 }
td:first-child { overflow-wrap: anywhere }
td + td { text-align: right; white-space: nowrap; padding-left: 10px; font-variant-numeric: tabular-nums }
svg { width: 100% } text { font-size: 11px; fill: #55616d } b { margin: 0 4px 0 10px }
"""


def page(summary: Summary) -> str:
    sections = [_volume(summary), _scores(summary)] if summary.volume else []
    sections += [_table(table, wide=number > 3) for number, table in enumerate(tables(summary))]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>spamd report</title>'
        '<meta name="viewport" content="width=device-width">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<style>{_STYLE}</style><h1>spamd report</h1><p>{escape(headline(summary))}</p>"
        f"<main>{''.join(sections)}</main></html>\n"
    )


def _text(value: str) -> str:
    return escape("".join(char if char.isprintable() else "\ufffd" for char in value))


def _table(table: Table, wide: bool) -> str:
    rows = "".join("<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) + "</tr>" for row in table.rows)
    body = f"<table>{rows}</table>" if rows else "<p>None.</p>"
    return f'<section class="{"wide" * wide}"><h2>{escape(table.title)}</h2>{body}<p>{escape(table.note)}</p></section>'


def _chart(title: str, marks: list[str], ticks: dict[float, str], footer: str) -> str:
    """`ticks` maps a height from 0 to 1 to its label."""
    grid = [
        f'<path d="M0 {_y(height)}H{_WIDTH}" stroke="#e3e8ec"/>{_label(-6, _y(height) + 4, label, "end")}'
        for height, label in ticks.items()
    ]
    box = f"{-_LEFT} {-_TOP} {_WIDTH + _LEFT + 30} {_HEIGHT + _TOP + 22}"
    svg = f'<svg viewBox="{box}" role="img" aria-label="{title}">{"".join(grid + marks)}</svg>'
    return f'<section class="chart"><h2>{title}</h2>{svg}<p>{footer}</p></section>'


def _y(height: float) -> float:
    return round(_HEIGHT * (1 - height), 1)


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{text}</text>'


def _bar(x: float, width: float, low: float, high: float, colour: str, tip: str) -> str:
    shape = f'x="{x:.1f}" y="{_y(high)}" width="{0.88 * width:.1f}" height="{_HEIGHT * (high - low):.1f}"'
    return f'<rect {shape} fill="{colour}"><title>{tip}</title></rect>'


def _volume(summary: Summary) -> str:
    timeline = summary.timeline()
    highest = max(counts.total() for _, counts in timeline)
    unit = 10 ** max(0, len(str(highest)) - 2) * 4
    top, width = math.ceil(highest / unit) * unit, _WIDTH / len(timeline)
    form = "%H:%M:%S" if summary.period < 60 else "%d %b %H:%M" if summary.period < 86400 else "%d %b %Y"
    marks = []
    for place, (start, counts) in enumerate(timeline):
        below = 0
        for verdict in filter(counts.get, VERDICTS):
            tip = f"{moment(start, form)}: {counts[verdict]:,} {verdict}"
            marks.append(
                _bar(place * width, width, below / top, (below + counts[verdict]) / top, _COLOURS[verdict], tip)
            )
            below += counts[verdict]
        if place % math.ceil(len(timeline) / 5) == 0:
            marks.append(_label((place + 0.44) * width, _HEIGHT + 16, moment(start, form)))
    legend = "".join(f'<b style="color:{_COLOURS[name]}">■</b>{name}' for name in VERDICTS if summary.verdicts[name])
    size, name = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if summary.period >= pair[0])
    ticks = {step / 4: f"{top * step // 4:,}" for step in range(5)}
    return _chart("Volume by verdict", marks, ticks, f"Messages in each {summary.period // size} {name}{legend}")


def _scores(summary: Summary) -> str:
    low, high = SCORE_RANGE
    width = _WIDTH / (high - low + 1)
    decades = len(str(max(summary.scores.values(), default=1)))

    def height(count: int) -> float:
        return (math.log10(count) + 0.3) / (decades + 0.3)

    marks = [
        _bar(
            (score - low) * width,
            width,
            0,
            height(count),
            _COLOURS["spam" if score >= REQUIRED_SCORE else "ham"],
            f"{score}: {count:,}",
        )
        for score, count in sorted(summary.scores.items())
    ]
    marks += [_label((score - low) * width, _HEIGHT + 16, str(score)) for score in range(low, high + 1, 10)]
    for name, score in (("tag", REQUIRED_SCORE), ("reject", summary.reject_score)):
        if score is not None:
            x = (min(score, high) - low) * width
            marks.append(f'<path d="M{x:.1f} -2V{_HEIGHT}" stroke="#1d2630" stroke-dasharray="4 3"/>')
            marks.append(_label(x, -6, f"{name} {score:.1f}", "end" if name == "tag" else "start"))
    ticks = {height(10**power): f"{10**power:,}" for power in range(decades + 1)}
    return _chart("Scores", marks, ticks, "Messages by score, on a log scale. The end bars hold all beyond them.")
