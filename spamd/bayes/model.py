"""The classifier. The relay, `check`, `explain` and `evaluate` all judge through it."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np
import xxhash

from spamd.bayes.counts import AT_ONCE, HAM, SPAM, Counts
from spamd.bayes.features import TOKENIZER_VERSION, Extractor, Features
from spamd.bayes.methods import FULL_WEIGHT, METHODS, Reals
from spamd.bayes.tokens import Offsets
from spamd.bayes.verdict import Judgement, Policy

# How far past the threshold a correction puts its message, in log-odds. Near copies score lower than it does.
_CORRECTION_CLEARANCE = 3.0
_MOST_WEIGHT = 40 * FULL_WEIGHT


class Model:
    """Everything but the counts, which are passed in: they live in shared memory, and can be replaced."""

    def __init__(self, method: str, policy: Policy, stop_words: Iterable[str] = ()) -> None:
        self.method = METHODS[method]
        self.policy = policy
        self.extractor = Extractor(words_only=not self.method.weighted, stop_words=stop_words)
        recipe = f"{TOKENIZER_VERSION} {unicodedata.unidata_version} {self.extractor.stop_hashes.tolist()}"
        self.fingerprint = f"{method}-{xxhash.xxh32_hexdigest(recipe.encode())}"

    def judge(self, counts: Counts, features: Features, slots: Offsets | None = None) -> Judgement:
        score = self.score(counts, features, counts.find(features.keys) if slots is None else slots)
        return self._judgement(counts, score)

    def judge_each(self, counts: Counts, several: Sequence[Features]) -> list[Judgement]:
        """The same as one at a time, and quicker."""
        judgements = []
        for at in range(0, len(several), AT_ONCE):
            keys, shares = zip(*several[at : at + AT_ONCE], strict=True)
            joined = Features(np.concatenate(keys), np.concatenate(shares))
            terms = self.method.evidence(joined, counts.amounts(counts.find(joined.keys)), counts.totals, counts)
            for start, end in pairwise([0, *accumulate(map(len, keys))]):
                judgements.append(self._judgement(counts, self._total(counts, terms[start:end])))
        return judgements

    def _judgement(self, counts: Counts, score: float) -> Judgement:
        return self.policy.judge(self.log_odds(counts, score), counts.lessons)

    def _total(self, counts: Counts, terms: Reals) -> float:
        return self.method.prior(counts) + float(np.add.reduce(terms))

    def evidence(self, counts: Counts, features: Features, slots: Offsets) -> Reals:
        """Each feature's term in the log-odds."""
        terms = self.method.evidence(features, counts.amounts(slots), counts.totals, counts)
        return terms * counts.calibration[0] if self.method.weighted else terms

    def score(self, counts: Counts, features: Features, slots: Offsets, label: int = HAM, weight: int = 0) -> float:
        """The raw score, as it would be with `weight` more of this message under `label`; less, if negative."""
        amounts, totals = counts.amounts(slots), counts.totals
        if weight:
            added = self.method.contribution(features, abs(weight))[0]
            column = amounts[:, label]
            (np.add if weight > 0 else np.subtract)(column, added, column)
            total = max(0, totals[label] + weight)
            np.maximum(column, 0, out=column)  # in case the counts have drifted, which taking it out will then show
            totals = (totals[HAM], total) if label == SPAM else (total, totals[SPAM])
        return self._total(counts, self.method.evidence(features, amounts, totals, counts))

    def log_odds(self, counts: Counts, score: float) -> float:
        if not self.method.weighted:
            return score
        slope, offset = counts.calibration
        return slope * score + offset

    def corrective_weight(
        self, counts: Counts, features: Features, slots: Offsets, label: int, present: int, least: int
    ) -> int:
        """The weight, from `least` up, that puts a message clearly on its side. It now counts with `present`."""
        weight = max(least, FULL_WEIGHT // 4)
        while weight < _MOST_WEIGHT:
            log_odds = self.log_odds(counts, self.score(counts, features, slots, label, weight - present))
            if (log_odds - self.policy.tag_log_odds if label == SPAM else -log_odds) >= _CORRECTION_CLEARANCE:
                break
            weight = weight * 5 // 4
        return weight
