"""The classifier: a method, its features and a policy. Whatever judges a message does so through it."""

import unicodedata
from collections.abc import Iterable

import xxhash

from spamd.bayes.arrays import Integers
from spamd.bayes.counts import SPAM, Counts
from spamd.bayes.features import Extractor, Features
from spamd.bayes.fields import TOKENIZER_VERSION
from spamd.bayes.methods import FULL_WEIGHT, METHODS, Reweighing
from spamd.bayes.verdict import Judgement, Policy

# How far past the threshold a correction puts its message, in log-odds. Near copies score lower than it does.
_CORRECTION_CLEARANCE = 3.0
_MOST_WEIGHT = 40 * FULL_WEIGHT


class Model:
    """Everything but the counts, which are passed in: they live in shared memory, and can be replaced."""

    def __init__(self, method: str, policy: Policy, stop_words: Iterable[str] = ()) -> None:
        self.method = METHODS[method]
        self.policy = policy
        self.extractor = Extractor(self.method.fields, self.method.share_out, stop_words)
        recipe = f"{TOKENIZER_VERSION} {unicodedata.unidata_version} {sorted(self.extractor.stop_words)}"
        self.fingerprint = f"{method}-{xxhash.xxh32_hexdigest(recipe.encode())}"

    def judge(self, counts: Counts, features: Features) -> Judgement:
        return self.policy.judge(self.log_odds(counts, features, counts.find(features.keys)), counts.lessons)

    def log_odds(
        self, counts: Counts, features: Features, slots: Integers, supposing: Reweighing | None = None
    ) -> float:
        slope, offset = self.method.curve(counts)
        return slope * self.method.score(counts, features, slots, supposing) + offset

    def points(self, counts: Counts, features: Features, slots: Integers) -> list[float]:
        """Each feature's term in the log-odds."""
        slope, _ = self.method.curve(counts)
        return [slope * term for term in self.method.evidence(counts, features, slots)]

    def corrective_weight(
        self, counts: Counts, features: Features, slots: Integers, label: int, present: int, least: int
    ) -> int:
        """The weight, from `least` up, that puts a message clearly on its side. It now counts with `present`."""
        weight = max(least, FULL_WEIGHT // 4)
        while weight < _MOST_WEIGHT:
            log_odds = self.log_odds(counts, features, slots, Reweighing(label, present, weight))
            if (log_odds - self.policy.tag_log_odds if label == SPAM else -log_odds) >= _CORRECTION_CLEARANCE:
                break
            weight = weight * 5 // 4
        return weight
