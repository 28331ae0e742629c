"""What the ledger records."""

import secrets
import time
from typing import Literal, NamedTuple

LABELS = ("ham", "spam")  # indexed by bayes.counts.HAM and SPAM

# bulk: one of many, and so a fair sample. single: taught alone, and already judged right.
# correction: taught alone, and judged wrong. doubted: a correction that later lessons contradict.
# settled: read off where its owner left it. withdrawn: taken back by a person, so that no mailbox teaches it again.
Kind = Literal["bulk", "single", "correction", "doubted", "settled", "withdrawn"]

# What the relay had done with the copy that was found in the owner's mailbox; nothing if none was found there.
Fate = Literal["", "unjudged", "passed", "tagged"]


class Lesson(NamedTuple):
    identity: str
    label: int | None  # None marks a lesson that was taken back, so that other hosts and older files learn of it
    weight: int = 0  # for the site
    score: float | None = None  # raw, with the lesson left out; None if a textbook method learned it
    kind: Kind = "bulk"
    anchor: float = 0.0  # a correction's score when it was made or last questioned
    origin: str = ""
    acted: float = 0.0  # when the user acted: of two acts on one message, the later wins
    learned: float = 0.0
    turn: float = 0.0  # the review takes the lowest first
    history: str = "[]"  # JSON: [learned, label, kind, origin] of earlier acts, for rollback
    owner: str = ""
    spared: int = 0  # the part of `weight` that its markup does not get
    own: int = 0  # the weight for its owner
    extra: int = 0  # more, for what is particular to it; only for its owner, if it has one
    sender: int = 0  # the weight of its sender, for its owner
    fate: Fate = ""
    aliases: str = ""  # by which the owner's copy came, between spaces

    @property
    def is_overruling(self) -> bool:
        """Whether its owner insists on its label: by teaching it, or by leaving it against our verdict."""
        return (
            self.kind == "correction"
            or (self.kind == "single" and bool(self.owner))
            or (self.kind == "settled" and self.fate == ("tagged", "passed")[self.label or 0])
        )

    @property
    def is_withdrawn(self) -> bool:
        return self.label is None and (self.kind == "withdrawn" or self.learned > 0)


class Head(NamedTuple):
    """The ledger's state as a whole. Each transaction makes a new one."""

    revision: int = 0
    nonce: int = 0  # random: a database restored from a backup reuses revisions, but not nonces
    slope: float = 0.0  # 0 until the first calibration
    intercept: float = 0.0
    owed: int = 0  # lessons that the review has yet to take
    reviewer: str = ""
    time: float = 0.0
    spam_share: float = 0.0  # of the mail that arrives; 0 until the first estimate
    tokenizer: int = 0  # the latest version under which a review of all lessons has been begun
    doubt: float = 0.0  # in labels; 0 until the first estimate

    def successor(self) -> Head:
        return self._replace(revision=self.revision + 1, nonce=secrets.randbits(62) + 1, time=time.time())


def label_of(name: str) -> int | None:
    """None for no name, which takes a lesson back."""
    return LABELS.index(name) if name else None
