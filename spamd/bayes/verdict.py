"""From log-odds to a verdict."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

Verdict = Literal["ham", "unsure", "spam", "untrained", "unscored"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
REQUIRED_SCORE = 5.0

Curve = tuple[float, float]  # slope and offset, from a raw score to log-odds
DEFAULT_CURVE: Curve = (1.5, 0.75)  # until there are enough lessons to fit one
USUAL_SPAM_SHARE = 1 / 3  # what a curve assumes: about the mix of the public sets


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x > -700 else 0.0


def log_odds_of(probability: float) -> float:
    return math.log(probability / (1 - probability))


class Judgement(NamedTuple):
    verdict: Verdict
    probability: float
    score: float  # SpamAssassin's points
    rejectable: bool = False
    view: str = ""  # the one that decided
    points: tuple[float, ...] = ()  # from each of views.PARTS


UNSCORED = Judgement("unscored", 0.5, 0.0)


@dataclass(frozen=True)
class Policy:
    tag_threshold: float
    reject_threshold: float
    min_lessons: int
    min_lessons_to_reject: int

    @property
    def tag_log_odds(self) -> float:
        return log_odds_of(self.tag_threshold)

    @property
    def reject_score(self) -> float:
        return self._score(log_odds_of(self.reject_threshold))

    def _score(self, log_odds: float) -> float:
        return log_odds - self.tag_log_odds + REQUIRED_SCORE

    def judge(self, log_odds: float, lessons: tuple[int, int], at_most: float = math.inf) -> Judgement:
        """For a rejection, the log-odds count for no more than `at_most`."""
        probability = sigmoid(log_odds)
        score = self._score(log_odds)
        if min(lessons) < self.min_lessons:
            return Judgement("untrained", probability, score)
        if score < REQUIRED_SCORE:
            return Judgement("unsure" if log_odds > 0 else "ham", probability, score)
        is_sure = sigmoid(min(log_odds, at_most)) >= self.reject_threshold
        return Judgement("spam", probability, score, is_sure and min(lessons) >= self.min_lessons_to_reject)

    def still_needed(self, lessons: tuple[int, int]) -> str:
        """What training is missing before there are verdicts; empty if none."""
        wanted = zip(lessons, ("ham", "spam"), strict=True)
        missing = [f"{self.min_lessons - have} more {name}" for have, name in wanted if have < self.min_lessons]
        return f"needs {' and '.join(missing)} lessons before it gives verdicts" if missing else ""
