"""A lesson's earlier acts, to which a rollback can go back."""

import orjson

from spamd.ledger.lesson import Lesson

_KEPT_ACTS = 16


def history_with(old: Lesson) -> str:
    """For the lesson that takes its place."""
    acts = [*orjson.loads(old.history), (old.learned, old.label, old.kind, old.origin)]
    del acts[1:-_KEPT_ACTS]
    return orjson.dumps(acts).decode()
