"""What became of an act, in the log and in the metrics."""

from spamd.learning.teaching import NO_CHANGE, Act, Outcome
from spamd.ledger.lesson import LABELS
from spamd.log import log
from spamd.tally import Tally


def announce(tally: Tally, act: Act, outcome: Outcome, *, attached: bool = False) -> None:
    label, user = "forget" if act.label is None else LABELS[act.label], act.study.owner or None
    if outcome.change in NO_CHANGE:
        log.info(
            "unchanged", file=act.origin, label=label, user=user, identity=act.study.identity, reason=outcome.change
        )
        return
    tally.add("lessons_learned")
    tally.add("corrections", outcome.correction)
    log.info(
        "learned",
        file=act.origin,
        label=label,
        user=user,
        identity=act.study.identity,
        change=outcome.change,
        correction=outcome.correction,
        attached=attached,
        probability_before=round(outcome.before, 6),
        probability_after=round(outcome.after, 6),
    )
