"""A summary as titled tables, which the terminal and the page both show."""

from datetime import UTC, datetime
from typing import NamedTuple

from spamd.bayes.verdict import VERDICTS
from spamd.report.leaders import Leaders
from spamd.report.mistakes import Row, domains, out_of_line
from spamd.report.summary import Summary

_TOP, _WEEKS = 8, 13
_TIMINGS = {"score_ms": "scoring", "next_hop_ms": "next hop", "total_ms": "MAIL to final reply"}
_AGREEMENT = {
    (True, True): "spam for both",
    (False, False): "spam for neither",
    (True, False): "spam only for spamd",
    (False, True): "spam only for the other",
}


class Table(NamedTuple):
    title: str
    rows: list[tuple[str, ...]]  # the first column is text, the others are numbers
    note: str = ""
    has_head: bool = False  # its first row names the columns


def moment(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def headline(summary: Summary) -> str:
    span = f" from {moment(summary.first)} to {moment(summary.last)} UTC" if summary.messages else ""
    notes = [f"; {summary.skipped:,} foreign lines skipped"] * bool(summary.skipped)
    notes += [f"; {summary.dropped:,} events were dropped before they were logged"] * bool(summary.dropped)
    if not summary.messages:
        notes.append(". No mail has come through in this log")
    return f"{summary.messages:,} transactions{span}{''.join(notes)}"


def _share(name: str, count: int, of: int) -> tuple[str, ...]:
    return name, f"{count:,}", f"{100 * count / of:.2f}%" if of else "-"


def _leaders(title: str, leaders: Leaders, of: int) -> Table:
    rows = [_share(name, count, of) for name, count in leaders.counts.most_common(_TOP)]
    return Table(title, rows, "" if leaders.exact else "Too many to count exactly: these are lower bounds.")


def _beside_the_other_filter(summary: Summary) -> list[Table]:
    if not summary.compared:
        return []
    shares = [_share(name, summary.compared[key], summary.compared.total()) for key, name in _AGREEMENT.items()]
    found = [Table("Beside the other filter", shares, "Mail without its verdict counts as passed by it.")]
    for ours, latest in summary.disputed.items():
        rows = [(f"{moment(time)}  {id}  {name}", f"{score}") for time, id, name, score in sorted(latest)]
        found.append(
            Table(f"The latest {_AGREEMENT[ours, not ours]}", [("time, id and Message-ID", "score"), *rows], "", True)
        )
    return found


def _mistakes(title: str, first: str, rows: list[Row], note: str = "") -> Table:
    cells = [
        (
            row.name,
            *(f"{count:,}" for count in row[1:]),
            f"{1000 * row.mistakes / row.messages:.1f}" if row.messages else "-",
        )
        for row in rows
    ]
    head = (first, "messages", "spam missed", "ham tagged", "per 1,000")
    return Table(title, [head, *cells] if cells else [], note, True)


def _progress(summary: Summary) -> list[Table]:
    weeks = [row._replace(name=moment(start, "%Y-%m-%d")) for start, row in summary.mistakes.weeks()[-_WEEKS:]]
    users = summary.mistakes.users()
    odd = [
        f"{row.name} is far out of line: {row.mistakes:,} corrections in {row.messages:,} messages, where the others"
        f" make {rate:.1f} per 1,000. `spamd rollback --dry-run`, with --user and --since, lists them."
        for row, rate in list(out_of_line(users))[:3]
    ]
    note = "Only those that were reported and not taken back, so the last days will still rise."
    return [
        _mistakes("Mistakes by week", "from Monday", weeks, note),
        _mistakes("Mistakes by domain", "domain", domains(users)[:_TOP]),
        _mistakes("Mistakes by user", "user", [row for row in users[:_TOP] if row.mistakes], " ".join(odd)),
        Table("Is rejecting safe?", [], f"{summary.safety().answer(summary.reject_threshold)[1]}."),
    ]


def tables(summary: Summary) -> list[Table]:
    verdicts = summary.verdicts
    latency = [
        (title, *(f"{summary.percentile(name, share):,.1f}" for share in (0.5, 0.95, 0.99)))
        for name, title in _TIMINGS.items()
    ]
    found = [
        *_progress(summary),
        Table("Verdicts", [_share(name, verdicts[name], verdicts.total()) for name in VERDICTS if verdicts[name]]),
        Table("Actions", [_share(name, count, summary.messages) for name, count in summary.actions.most_common()]),
        Table("Lessons", [(name, f"{count:,}") for name, count in summary.changes.items()]),
        *_beside_the_other_filter(summary),
        Table("Latency (ms)", [("", "median", "p95", "p99"), *latency] if verdicts else [], "", True),
        _leaders("Top senders", summary.senders, summary.messages),
        _leaders("Top senders of spam", summary.spam_senders, verdicts["spam"]),
        _leaders(f"Next-hop failures: {summary.failures:,}", summary.causes, summary.messages),
    ]
    return [table for table in found if table.rows or (table.note and summary.messages)]
