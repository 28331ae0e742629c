"""What became of lessons, in the log and in the metrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from spamd.batches import batches
from spamd.learning.teaching import NO_CHANGE, Act, Outcome
from spamd.ledger.lesson import LABELS
from spamd.log import log
from spamd.tally import Tally

type Fields = dict[str, Any]

_IDENTITIES_IN_AN_EVENT = 500


def is_mistake(act: Act, outcome: Outcome) -> bool:
    """By the verdict that the copy was delivered with, or else by the model as it was."""
    verdict = act.study.sighting.verdict
    if act.label is None or outcome.change in NO_CHANGE or verdict in ("untrained", "unscored"):
        return False
    return (verdict == "spam") != (LABELS[act.label] == "spam") if verdict else outcome.correction


def learned(act: Act, outcome: Outcome, by: str, *, attached: bool = False) -> Fields:
    sighting, owner = act.study.sighting, act.study.owner
    return {
        "event": "learned",
        "by": by,
        "file": act.origin,
        "label": _label(act),
        "user": owner or None,
        "recipient": owner or sighting.recipient or None,
        "identity": act.study.identity,
        "id": sighting.id or None,
        "message_id": sighting.message_id or None,
        "change": outcome.change,
        "correction": outcome.correction,
        "mistake": is_mistake(act, outcome),
        "attached": attached,
        "probability_delivered": sighting.probability,
        "probability_before": outcome.before and round(outcome.before, 6),
        "probability_after": outcome.after and round(outcome.after, 6),
    }


def taken_back(lessons: Iterable[tuple[str, str | None]], by: str, *, restored: bool = False) -> Iterator[Fields]:
    """Each is an identity and its owner; None for all of them. If `restored`, it has its earlier label again."""
    by_owner = defaultdict(list)
    for identity, owner in lessons:
        by_owner[owner].append(identity)
    for owner, identities in by_owner.items():
        for some in batches(identities, _IDENTITIES_IN_AN_EVENT):
            yield {
                "event": "taken_back",
                "by": by,
                "user": owner or None,
                "for_all": owner is None,
                "restored": restored,
                "identities": some,
            }


def probability_judged(fields: Fields) -> float:
    """Of the message that an event `learned` is about, when it was delivered if that is known."""
    delivered = fields.get("probability_delivered")
    return float((fields.get("probability_before") or 0) if delivered is None else delivered)


def publish(tally: Tally, fields: Fields, reject_at: float) -> None:
    """For a process of the daemon."""
    match fields["event"]:
        case "learned":
            tally.add("lessons_taken_back" if fields["label"] == "forget" else "lessons_learned")
            tally.add("corrections", fields["correction"])
            tally.add("mistakes", fields["mistake"])
            is_rescue = fields["mistake"] and fields["label"] == "ham"
            tally.add("rescued", is_rescue and probability_judged(fields) >= round(reject_at, 4))
        case "taught":
            tally.add("lessons_learned", fields["lessons"])
        case "taken_back":
            tally.add("lessons_taken_back", len(fields["identities"]))
        case "released":
            tally.add("released")
    log.info(**fields)


def announce(tally: Tally, act: Act, outcome: Outcome, by: str, reject_at: float, *, attached: bool = False) -> None:
    if outcome.change in NO_CHANGE:
        user, identity = act.study.owner or None, act.study.identity
        log.info("unchanged", file=act.origin, label=_label(act), user=user, identity=identity, reason=outcome.change)
    else:
        publish(tally, learned(act, outcome, by, attached=attached), reject_at)


def _label(act: Act) -> str:
    return "forget" if act.label is None else LABELS[act.label]
