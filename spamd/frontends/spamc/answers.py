"""What each command of a spamc client gets back, behind the reply's headers."""

import re
from collections.abc import Iterable, Iterator

from spamd.filter.decision import Decision
from spamd.mail.stamp import Stamp

_FROM_LINE = re.compile(rb">?From (?![ \t]*:).*\n")
_EMPTY_LINE = re.compile(rb"\n\n|\r\n\r\n")


def symbols(decision: Decision) -> list[str]:
    """In the manner of SpamAssassin's rule names. The first is what gave the score."""
    judgement, rule = decision.judgement, decision.rule.partition(":")[0]
    if not decision.is_by_model:
        return [(rule if judgement.verdict in ("ham", "spam") else judgement.verdict).upper()]
    views = [] if judgement.view == "whole" else [f"VIEW_{judgement.view.upper().replace(' ', '_')}"]
    return [f"BAYES_{judgement.verdict.upper()}", *views]


def report(decision: Decision, stamp: Stamp) -> bytes:
    """It may be sent to a stranger in a bounce, so it has nothing from the message."""
    return (
        f"spamd-relay: {stamp.verdict}; probability={stamp.probability:.4f}; id={stamp.id}\n"
        f"Content analysis details: ({stamp.shown_score:.1f} points, {stamp.required:.1f} required)\n"
        f"{stamp.shown_score:5.1f} {', '.join(symbols(decision))}\n"
    ).encode()


def processed(chunks: Iterator[bytes], stamp: Stamp | None) -> Iterator[bytes]:
    """The message with the line ends that it came with, and with its mbox line still on top."""
    first = next(chunks, b"")
    if from_line := _FROM_LINE.match(first):
        yield from_line[0]
        first = first[from_line.end() :] or next(chunks, b"")
    line_end = b"\r\n" if first.partition(b"\n")[0].endswith(b"\r") else b"\n"
    whole = (chunk for part in ([first], chunks) for chunk in part)
    yield from stamp.apply(whole, line_end) if stamp else whole


def only_headers(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """As far as spamc takes them to go, since it puts the rest back behind our reply."""
    previous = b""
    for chunk in chunks:
        if blank := _EMPTY_LINE.search(previous + chunk):
            yield chunk[: blank.end() - len(previous)]
            return
        yield chunk
        previous = (previous + chunk[-3:])[-3:]
