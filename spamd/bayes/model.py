"""The classifier: a method, its features and a policy. Whatever judges a message does so through it."""

import unicodedata
from collections.abc import Callable, Iterable

import xxhash

from spamd.bayes.counts import Counts
from spamd.bayes.features import Extractor, Features, owned
from spamd.bayes.fields import TOKENIZER_VERSION
from spamd.bayes.methods import METHODS, Evidence
from spamd.bayes.verdict import USUAL_SPAM_SHARE, Judgement, Policy, log_odds_of
from spamd.bayes.views import deciding_view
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
        site, shift = self.evidence(counts, features), self.prior_shift(counts)
        for_site = deciding_view(features, site)

        def judge(owner: str) -> Judgement:
            view = for_site
            if owner and self.method.heeds_weights:
                view = deciding_view(features, site, self.evidence(counts, owned(features, owner)))
            # Neither the share of spam nor one user's lessons can make a rejection likelier.
            at_most = self.log_odds(counts, min(view.score, for_site.score))
            judged = self.policy.judge(self.log_odds(counts, view.score) + shift, counts.lessons, at_most)
            slope, parts = self.method.curve(counts)[0], view.parts if self.method.heeds_weights else ()
            return Judgement(*judged[:4], view.name, tuple([slope * part for part in parts]))

        return judge

    def evidence(self, counts: Counts, features: Features) -> Evidence:
        return self.method.evidence(counts, features, counts.find(features.keys))

    def log_odds(self, counts: Counts, score: float) -> float:
        """At the usual share of spam."""
        slope, offset = self.method.curve(counts)
        return slope * score + offset

    def prior_shift(self, counts: Counts) -> float:
        """What the site's own share of spam adds to the log-odds."""
        return log_odds_of(counts.spam_share) - log_odds_of(USUAL_SPAM_SHARE) if self.method.heeds_weights else 0.0
