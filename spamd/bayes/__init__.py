"""The model: tokens, features, counts, scores and verdicts. No I/O, clock or logging."""
