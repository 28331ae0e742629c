"""Summarises JSON logs, for a terminal or as one HTML page."""
