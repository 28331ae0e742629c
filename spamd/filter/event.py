"""The one log event of a message. A front end fills it in as things happen."""

import os
import time
from dataclasses import dataclass, field

from spamd.bayes.views import PARTS
from spamd.filter.decision import Decision
from spamd.filter.envelope import Envelope, ip_text
from spamd.log import log
from spamd.tally import Tally


def _new_id() -> str:
    return f"{int(time.time()):08x}{os.urandom(4).hex()}"


@dataclass(slots=True)
class Event:
    frontend: str
    id: str = field(default_factory=_new_id)
    refused: dict[str, str] = field(default_factory=dict)  # recipients, each with the reply that it got
    queue_id: str = ""  # the mail server's, that gave us the message
    from_address: str = ""
    message_id: str = ""
    exemption: str = ""  # why it is not judged
    is_sure: bool = False  # by the model, at or above the reject threshold
    other_verdict: str = ""  # while we only observe
    decision: Decision | None = None
    tagged_for: list[str] = field(default_factory=list)  # recipients, if it passed for the others
    next_hop_reply: str = ""
    error: str = ""
    # By time.perf_counter.
    began: float = field(default_factory=time.perf_counter)
    received: float = 0.0
    decided: float = 0.0

    def record(self, tally: Tally, envelope: Envelope, size: int, action: str, reply: str | None) -> None:
        """In the log, and in the metrics."""
        now, judgement = time.perf_counter(), self.decision.judgement if self.decision else None
        tally.add(f"action:{action}")
        if judgement:
            tally.add(f"verdict:{judgement.verdict}")
            tally.observe(now - self.received)
        if self.is_sure and action in ("tagged", "rejected"):  # only that can be rescued
            tally.add("sure")
        # The share of spam is that in the mailboxes, since the curve is fitted to what they hold.
        if action in ("passed", "tagged") and self.decision and self.decision.is_by_model:
            tally.add("arrived")
            tally.add("arrived_spam", self.decision.judgement.probability)
        (log.warning if self.error else log.info)(
            "message",
            id=self.id,
            frontend=self.frontend,
            queue_id=self.queue_id[:100] or None,
            client=ip_text(envelope.client),
            helo=envelope.helo,
            sender=envelope.sender,
            from_address=self.from_address[:250] or None,
            recipients=envelope.recipients,
            refused=self.refused,
            message_id=self.message_id[:250] or None,
            size=size,
            verdict=judgement and judgement.verdict,
            probability=judgement and round(judgement.probability, 6),
            score=judgement and round(judgement.score, 2),
            view=(judgement and judgement.view) or None,
            points=_by_part(judgement.points) if judgement and judgement.points else None,
            other_verdict=self.other_verdict or None,
            rule=(self.decision and self.decision.rule) or self.exemption or None,
            unauthenticated=(self.decision and self.decision.unauthenticated) or None,
            action=action,
            tagged_for=self.tagged_for or None,
            reply=reply,
            next_hop_reply=self.next_hop_reply or None,
            error=self.error or None,
            score_ms=judgement and _milliseconds(self.decided - self.received),
            next_hop_ms=judgement and _milliseconds(now - self.decided),
            total_ms=_milliseconds(now - self.began),
        )


def _by_part(points: tuple[float, ...]) -> dict[str, float]:
    found = {part: round(value * 100) / 100 for part, value in zip(PARTS, points, strict=True)}
    if abs(found["corrections"]) < 0.25:  # less comes from rounding
        del found["corrections"]
    return found


def _milliseconds(seconds: float) -> float:
    return round(seconds * 100_000) / 100  # rounding to digits goes through text, which is slow
