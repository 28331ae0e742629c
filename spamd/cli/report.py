"""`spamd report`."""

import textwrap
from collections import Counter
from pathlib import Path

import click

from spamd import values
from spamd.bayes.verdict import REQUIRED_SCORE, VERDICTS
from spamd.cli.options import with_logs
from spamd.cli.output import say, table
from spamd.errors import SpamdError
from spamd.report.logs import lines_of
from spamd.report.summary import SCORE_RANGE, Summary
from spamd.report.tables import headline, moment, tables

_MOST_ROWS = 12
_BAR = 40


@click.command
@click.option("--html", type=Path, metavar="FILE", help="Also write a self-contained page")
@click.option("--since", type=values.past_moment, metavar="TIME", help="Such as 2027-01-31T14:00, or 30d")
@with_logs
def report(html: Path | None, since: float | None, journal: bool, logs: tuple[str, ...]) -> None:
    """A LOG is plain or gzip."""
    summary = Summary(since or 0.0)
    for line in lines_of(logs, journal=journal, since=None):  # the settings were logged earlier
        summary.add(line)
    if summary.skipped and not (summary.messages or summary.changes):
        raise SpamdError(
            f"no events of spamd among {summary.skipped:,} lines: expected JSON, as `journalctl -o cat` gives"
        )
    say(headline(summary))
    if summary.volume:
        _volume(summary)
        _scores(summary)
    for title, rows, note, _ in tables(summary):
        say()
        say(title)
        if rows:
            table([("", *row) for row in rows], "<<" + ">" * (len(rows[0]) - 1))
        if note:
            for words in textwrap.wrap(note, 110):
                say(f"  {words}")
    if html:
        from spamd.report.page import page  # only now, so that the summary alone does not wait for jinja2

        html.write_text(page(summary), encoding="utf-8")


def _volume(summary: Summary) -> None:
    timeline = summary.timeline()
    step = -(-len(timeline) // _MOST_ROWS)
    names = [name for name in VERDICTS if summary.verdicts[name]]
    rows = [("Volume from (UTC)", *names)]
    for at in range(0, len(timeline), step):
        counts = sum((counts for _, counts in timeline[at : at + step]), Counter())
        rows.append((moment(timeline[at][0], "  %Y-%m-%d %H:%M:%S"), *(f"{counts[name]:,}" for name in names)))
    say()
    table(rows, "<" + ">" * len(names))


def _scores(summary: Summary) -> None:
    bands = Counter[int]()
    for (score, _), count in summary.scores.items():
        bands[score // 5 * 5] += count
    if bands:
        say()
        reject = f", rejected from {summary.reject_score:g}" if summary.reject_score else ""
        say(f"Scores (tagged from {REQUIRED_SCORE:g}{reject})")
        names = {SCORE_RANGE[0]: f"below {SCORE_RANGE[0] + 5}", SCORE_RANGE[1]: f"from {SCORE_RANGE[1]}"}
        rows = [
            (
                "",
                names.get(low, f"{low} to {low + 5}"),
                f"{bands[low]:,}",
                "#" * -(-_BAR * bands[low] // max(bands.values())),
            )
            for low in range(min(bands), max(bands) + 1, 5)
        ]
        table(rows, "<>><")
