"""`spamd trace`."""

from datetime import datetime

import click

from spamd import values
from spamd.cli.options import with_logs
from spamd.cli.output import say, warn
from spamd.errors import SpamdError, cause
from spamd.report.logs import MALFORMED, Event, lines_of
from spamd.report.trace import Match, Question, Search, next_queue_id
from spamd.wording import plural

_MOST_RECIPIENTS = 5


@click.command
@click.option("--to", default="", metavar="ADDRESS", help="A recipient, or a domain")
@click.option("--from", "sender", default="", metavar="PART", help="A part of the From address, or of the envelope's")
@click.option("--id", default="", metavar="ID", help="Our id, a queue id or a Message-ID")
@click.option("--since", type=values.past_moment, metavar="TIME", help="Such as 2027-01-31T14:00, or 2h")
@with_logs
def trace(to: str, sender: str, id: str, since: float | None, journal: bool, logs: tuple[str, ...]) -> int:
    to, sender, id = (each.rpartition("<")[2].strip(" >").lower() for each in (to.removesuffix("@"), sender, id))
    if not (to or sender or id or since):
        raise SpamdError("this needs --to, --from, --id or --since")
    search = Search(Question(to, sender, id, since or 0.0))
    count, has_failed = 0, False
    for some in [list[str]()] * (journal or not logs) + [[log] for log in logs]:
        try:
            search.read(lines_of(some, journal=journal and not some, since=since))
        except (SpamdError, OSError) as error:
            warn(cause(error))
            has_failed = True
    for match in search.matches():
        try:
            lines = _described(match)
        except MALFORMED:
            continue
        count += 1
        for line in lines:
            say(line)
    if not search.messages:
        warn("no mail has come through in this log, or it is not spamd's JSON log")
    elif not count:
        warn(f"no match among {plural(search.messages, 'message')}. The mail server may have refused it before spamd")
    return int(has_failed or not count)


def _described(match: Match) -> list[str]:
    event, recipients = match.event, match.event["recipients"]
    more = f" and {len(recipients) - _MOST_RECIPIENTS:,} more" * (len(recipients) > _MOST_RECIPIENTS)
    author = event.get("from_address") or event["sender"] or "<>"
    to = ", ".join(recipients[:_MOST_RECIPIENTS]) or "nobody"
    return [
        f"{_moment(match.time)}  {event['id']}  from {author} to {to}{more}",
        *(f"  {line}" for line in _fate(event)),
        *(f"  {_moment(time)}  {_afterwards(each)}" for time, each in match.later),
    ]


def _moment(time: float) -> str:
    return datetime.fromtimestamp(time).isoformat(" ", "seconds")


def _fate(event: Event) -> list[str]:
    facts = [f"{event['verdict']}, score {event['score']:.1f}"] if event["verdict"] else []
    facts += [f"rule {event['rule']}"] if event["rule"] else []
    facts += [f"{event['unauthenticated']} was not authenticated"] if event.get("unauthenticated") else []
    facts += [f"tagged for {', '.join(event['tagged_for'])}"] if event.get("tagged_for") else []
    lines = [f"{event['action']}{': ' * bool(facts)}{'; '.join(facts)}"]
    if event["verdict"] == "spam" and event.get("points"):
        points = ", ".join(f"{part} {value:+.1f}" for part, value in event["points"].items())
        lines.append(
            f"points: {points}, base {event['score'] - sum(event['points'].values()):+.1f}; view: {event['view']}"
        )
    if event["action"] not in ("passed", "tagged"):
        lines += [f"our reply: {event['reply']}"] if event["reply"] else []
        lines += [f"cause: {event['error']}"] if event["error"] else []
    elif queued := next_queue_id(event) or (not event["next_hop_reply"] and event.get("queue_id")):
        lines.append(f"queued as {queued}")
    elif event["next_hop_reply"]:
        lines.append(f"the next hop said: {event['next_hop_reply']}")
    return lines + [f"not taken for {recipient}: {reply}" for recipient, reply in event["refused"].items()]


def _afterwards(event: Event) -> str:
    by, whose = event.get("by", "folder"), f" for {event['user']}" if event.get("user") else ""
    if event["event"] == "released":
        return f"released to {', '.join(event['recipients'])}: {event['next_hop_reply']}"
    if event["event"] == "taken_back" or event["label"] == "forget":
        return f"its lesson was {'put back as it was before' if event.get('restored') else 'taken back'}{whose} ({by})"
    return f"{'corrected to' if event.get('mistake') else 'taught as'} {event['label']}{whose} ({by})"
