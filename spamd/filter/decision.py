"""Decides what becomes of a message. No I/O and no protocol: every front end, `check` and `explain` call `decide`."""

from typing import Literal, NamedTuple

from spamd.bayes.counts import Counts
from spamd.bayes.model import Model
from spamd.bayes.verdict import REQUIRED_SCORE, UNSCORED, Judgement
from spamd.config import Settings
from spamd.filter.envelope import Envelope
from spamd.filter.lists import Ruling, ruling
from spamd.mail.message import Message
from spamd.mail.stamp import Stamp

Action = Literal["pass", "tag", "reject"]

_BY_RULE = {"ham": Judgement("ham", 0.0, -100.0), "spam": Judgement("spam", 1.0, 100.0, rejectable=True)}


class Decision(NamedTuple):
    action: Action
    judgement: Judgement
    rule: str = ""  # the list or safeguard that had a say
    subject_tag: str = ""
    has_subject: bool = True

    def stamp(self, id: str, received: str) -> Stamp:
        """The changes to the headers of a message that is delivered."""
        verdict, probability, score, _ = self.judgement
        shown = 0.0 if verdict == "untrained" else score
        return Stamp(id, received, verdict, probability, shown, REQUIRED_SCORE, self.subject_tag, self.has_subject)


def decide(
    envelope: Envelope | None, message: Message | None, model: Model, counts: Counts | None, settings: Settings
) -> Decision:
    """A message from a file has no envelope. Without a readable message, or without counts, only the lists decide."""
    rule, ruled, may_reject = ruling(settings, envelope) if envelope else Ruling()
    if ruled:
        judgement = _BY_RULE[ruled]
    elif message and counts:
        judgement = model.judge(counts, model.extractor.features(message))
    else:
        judgement = UNSCORED
    if judgement.verdict != "spam":
        return Decision("pass", judgement, rule)

    action: Action = "tag"
    if settings.reject and judgement.rejectable and may_reject:
        if envelope and envelope.is_queued:
            rule = rule or "never_reject:queued"
        else:
            action = "reject"
    has_subject = not message or any(name == "subject" for name, _ in message.headers)
    return Decision(action, judgement, rule, settings.subject_tag or "", has_subject)
