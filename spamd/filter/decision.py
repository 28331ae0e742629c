"""Decides what becomes of a message. No I/O and no protocol: every front end, `check` and `explain` call `decide`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from spamd.bayes.counts import Counts
from spamd.bayes.model import Model
from spamd.bayes.verdict import REQUIRED_SCORE, UNSCORED, Judgement
from spamd.config import Settings
from spamd.filter.envelope import Envelope
from spamd.filter.lists import Ruling, ruling
from spamd.mail.message import Message
from spamd.mail.origin import with_origin
from spamd.mail.stamp import Stamp
from spamd.users import NO_USERS, Users

Action = Literal["pass", "tag", "reject"]

_BY_RULE = {"ham": Judgement("ham", 0.0, -100.0), "spam": Judgement("spam", 1.0, 100.0, rejectable=True)}


class Decision(NamedTuple):
    action: Action
    judgement: Judgement
    rule: str = ""  # the list or safeguard that had a say
    subject_tag: str = ""
    has_subject: bool = True
    unauthenticated: str = ""  # see lists.Ruling
    is_observed: bool = False  # it is only logged, and the message passes as it came

    @property
    def outcome(self) -> str:
        """For the log, of a message that is delivered."""
        return "passed" if self.action == "pass" else "tagged"

    @property
    def is_by_model(self) -> bool:
        return self.judgement.verdict in ("ham", "unsure", "spam") and self.judgement not in _BY_RULE.values()

    def stamp(self, id: str, received: str) -> Stamp | None:
        """The changes to the headers of a message that is delivered."""
        if self.is_observed:
            return None
        verdict, probability, score, *_ = self.judgement
        shown = 0.0 if verdict == "untrained" else score
        return Stamp(id, received, verdict, probability, shown, REQUIRED_SCORE, self.subject_tag, self.has_subject)

    def applied(self, id: str, received: str, chunks: Iterable[bytes]) -> Iterable[bytes]:
        return stamp.apply(chunks) if (stamp := self.stamp(id, received)) else chunks


class Knowledge(NamedTuple):
    model: Model
    counts: Counts | None
    users: Users = NO_USERS


def decide(
    envelope: Envelope | None, message: Message | None, known: Knowledge, settings: Settings, user: str = ""
) -> Decision:
    """One for all recipients: spam only if it is for each.

    A message from a file has no envelope, but may have a `user`. Without a readable message, or without counts,
    only the lists decide.
    """
    judge = _judge(envelope, message, known)
    return _decision(envelope, envelope.recipients if envelope else [user], message, judge, settings)


def decide_apart(envelope: Envelope, message: Message | None, known: Knowledge, settings: Settings) -> list[Decision]:
    """One for each recipient. Those with the same verdict share the mildest, so that they can share a copy."""
    judge = _judge(envelope, message, known)
    each = [_decision(envelope._replace(recipients=[to]), [to], message, judge, settings) for to in envelope.recipients]
    mildest = {decision.judgement.verdict: decision for decision in sorted(each, key=severity, reverse=True)}
    return [mildest[decision.judgement.verdict] for decision in each]


def severity(decision: Decision) -> float:
    return decision.judgement.score


def _judge(
    envelope: Envelope | None, message: Message | None, known: Knowledge
) -> Callable[[Sequence[str]], Judgement]:
    """From addresses to the mildest judgement of their users. Nothing is worked out twice, or before it is needed."""
    model, counts, users = known
    by_owner: dict[str, Judgement] = {}
    judging = None

    def judge(addresses: Sequence[str]) -> Judgement:
        nonlocal judging
        if not (message and counts):
            return UNSCORED
        if not judging:
            origin = envelope.origin if envelope and not envelope.is_read_off_headers else None
            judging = model.judging(counts, model.extractor.features(with_origin(message, origin)))
        owners = {owner for address in addresses for owner in users.owners_of(address)}
        by_owner.update({owner: judging(owner) for owner in owners - by_owner.keys()})
        return min([by_owner[owner] for owner in owners], key=lambda judgement: (judgement.score, judgement.rejectable))

    return judge


def _decision(
    envelope: Envelope | None,
    addresses: Sequence[str],
    message: Message | None,
    judge: Callable[[Sequence[str]], Judgement],
    settings: Settings,
) -> Decision:
    rule, ruled, may_reject, unauthenticated = ruling(settings, envelope, message) if envelope else Ruling()
    judgement = _BY_RULE[ruled] if ruled else judge(addresses)
    if judgement.verdict != "spam" or settings.observe:
        return Decision("pass", judgement, rule, unauthenticated=unauthenticated, is_observed=settings.observe)

    action: Action = "tag"
    if settings.reject and judgement.rejectable and may_reject:
        if envelope and envelope.is_queued:
            rule = rule or "never_reject:queued"
        else:
            action = "reject"
    has_subject = not message or any(name == "subject" for name, _ in message.headers)
    return Decision(action, judgement, rule, settings.subject_tag or "", has_subject, unauthenticated)
