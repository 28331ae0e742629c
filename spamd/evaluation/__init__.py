"""Measures accuracy by replaying labelled mail through the production code, on a scratch model."""
