"""Teaching, the review, and the counts that follow the ledger."""
