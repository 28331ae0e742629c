"""The ledger of lessons, the learner and its review, and the feedback folder."""
