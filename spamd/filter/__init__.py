"""What becomes of a message, whichever protocol brought it: the lists, the decision, its log event, the quarantine."""
