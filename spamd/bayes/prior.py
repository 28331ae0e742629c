"""Estimates how much of a site's mail is spam, from the probabilities of the mail that arrives."""

from spamd.bayes.verdict import USUAL_SPAM_SHARE, log_odds_of, sigmoid

_MOST_SPAM_SHARE = 0.9
_FEWEST = 100  # messages for one step
_FEWEST_GOOD = 15  # among them. A flood brings little that looks good, and so makes few steps
_PULL = 0.5  # of the way to what those messages show
_LONGEST_STEP = 0.15  # in log-odds


def is_enough(messages: float, spam: float) -> bool:
    """`spam` is the sum of the messages' probabilities."""
    return messages >= _FEWEST and messages - spam >= _FEWEST_GOOD


def next_share(share: float, messages: float, spam: float) -> float:
    """One damped step of expectation maximisation, from messages that were judged with `share`."""
    step = _PULL * (log_odds_of(max(spam, 1) / messages) - log_odds_of(share))
    moved = sigmoid(log_odds_of(share) + max(-_LONGEST_STEP, min(_LONGEST_STEP, step)))
    return max(USUAL_SPAM_SHARE, min(_MOST_SPAM_SHARE, moved))
