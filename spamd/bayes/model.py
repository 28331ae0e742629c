"""The classifier: a method, its features and a policy. Whatever judges a message does so through it."""

import unicodedata
from collections.abc import Callable, Iterable

import xxhash

from spamd.bayes.arrays import Integers
from spamd.bayes.counts import Counts
from spamd.bayes.features import Extractor, Features, owned
from spamd.bayes.fields import TOKENIZER_VERSION
from spamd.bayes.methods import METHODS
from spamd.bayes.verdict import USUAL_SPAM_SHARE, Judgement, Policy, log_odds_of
from spamd.users import SITE


class Model:
    """Everything but the counts, which are passed in: they live in shared memory, and can be replaced."""

    def __init__(self, method: str, policy: Policy, stop_words: Iterable[str] = ()) -> None:
        self.method = METHODS[method]
        self.policy = policy
        self.extractor = Extractor(self.method.fields, self.method.share_out, stop_words)
        recipe = f"{TOKENIZER_VERSION} {unicodedata.unidata_version} {sorted(self.extractor.stop_words)}"
        self.fingerprint = f"{method}-{xxhash.xxh32_hexdigest(recipe.encode())}"

    def judge(self, counts: Counts, features: Features, owner: str = SITE) -> Judgement:
        return self.judging(counts, features)(owner)

    def judging(self, counts: Counts, features: Features) -> Callable[[str], Judgement]:
        """From an owner to the judgement. The site's part is worked out once for all of them."""
        site_score, shift = self.score(counts, features), self.prior_shift(counts)

        def judge(owner: str) -> Judgement:
            own_score = self.score(counts, owned(features, owner)) if owner and self.method.heeds_weights else 0.0
            # Neither the share of spam nor one user's lessons can make a rejection likelier.
            at_most = self.log_odds(counts, site_score + min(0.0, own_score))
            return self.policy.judge(self.log_odds(counts, site_score + own_score) + shift, counts.lessons, at_most)

        return judge

    def score(self, counts: Counts, features: Features) -> float:
        return self.method.score(counts, features, counts.find(features.keys))

    def log_odds(self, counts: Counts, score: float) -> float:
        """At the usual share of spam."""
        slope, offset = self.method.curve(counts)
        return slope * score + offset

    def prior_shift(self, counts: Counts) -> float:
        """What the site's own share of spam adds to the log-odds."""
        return log_odds_of(counts.spam_share) - log_odds_of(USUAL_SPAM_SHARE) if self.method.heeds_weights else 0.0

    def points(self, counts: Counts, features: Features, slots: Integers) -> list[float]:
        """Each feature's term in the log-odds."""
        slope, _ = self.method.curve(counts)
        return [slope * term for term in self.method.evidence(counts, features, slots)]
