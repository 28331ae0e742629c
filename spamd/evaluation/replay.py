"""The protocols: online, where each message is judged and then taught, and the random hold-out."""

import dataclasses
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamd.batches import batches
from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.verdict import Judgement
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.evaluation.samples import Sample, restudy
from spamd.learning.arrivals import Arrivals
from spamd.learning.review import Review
from spamd.learning.scratch import scratch
from spamd.learning.store import Store
from spamd.learning.teaching import Act, teach

# The daemon reviews whenever its folder goes quiet. A replay has no pauses, so it reviews as the lessons grow.
_REVIEW_AT_GROWTH = 1 / 40


class Result(NamedTuple):
    name: str
    label: int
    judgement: Judgement


class Plan(NamedTuple):
    """A hold-out if `held` is given, and otherwise online."""

    errors_only: bool
    held: int | None
    repeats: int
    seed: int


def replays(settings: Settings, samples: list[Sample], plan: Plan) -> Iterator[tuple[str, Iterator[Result]]]:
    """The configured method by its name, and then the textbook's beside it. Finish one before asking for the next."""
    if {sample.label for sample in samples} != {HAM, SPAM}:
        raise SpamdError("evaluate needs both spam and ham")
    if (plan.held or 0) >= len(samples):
        raise SpamdError(f"--holdout {plan.held} leaves none of the {len(samples)} messages to train on")
    yield settings.method, _replay(settings, samples, plan)
    if settings.method not in ("set", "bag"):
        restudy(samples, baseline := dataclasses.replace(settings, method="bag"))
        yield "textbook (bag)", _replay(baseline, samples, plan)


def _replay(settings: Settings, samples: Sequence[Sample], plan: Plan) -> Iterator[Result]:
    if plan.held:
        return holdout(settings, samples, plan.held, plan.repeats, plan.seed)
    return online(settings, samples, errors_only=plan.errors_only)


def train(store: Store, samples: Sequence[Sample]) -> None:
    for batch in batches(samples, 250):
        teach(store, [Act(sample.study, sample.label, sample.name, 0.0) for sample in batch], bulk=True)
    Review(store).finish()


def judge(store: Store, sample: Sample) -> Result:
    return Result(sample.name, sample.label, store.model.judge(store.counts, sample.study.features))


def online(settings: Settings, samples: Sequence[Sample], *, errors_only: bool = False) -> Iterator[Result]:
    """With `errors_only`, a trained model is taught only what it gets wrong, as corrections."""
    with scratch(settings) as store:
        review, taught, reviewed = Review(store), 0, 0
        arrivals, arrived, spam = Arrivals(store), 0, 0.0
        for sample in samples:
            yield (result := judge(store, sample))
            if result.judgement.verdict != "untrained":
                arrivals.take(arrived := arrived + 1, spam := spam + result.judgement.probability)
            correcting = errors_only and result.judgement.verdict != "untrained"
            if correcting and (result.judgement.verdict == "spam") == (sample.label == SPAM):
                continue
            teach(store, [Act(sample.study, sample.label, sample.name, 0.0)], bulk=not correcting)
            taught += 1
            if correcting or taught - reviewed >= int(taught * _REVIEW_AT_GROWTH):
                review.finish()
                reviewed = taught


def holdout(settings: Settings, samples: Sequence[Sample], held: int, repeats: int, seed: int) -> Iterator[Result]:
    """The training minimum does not apply: every held-out message gets a verdict."""
    chance = random.Random(seed)
    for _ in range(repeats):
        shuffled = chance.sample(samples, len(samples))
        with scratch(dataclasses.replace(settings, min_lessons=0)) as store:
            train(store, shuffled[held:])
            yield from (judge(store, sample) for sample in shuffled[:held])
