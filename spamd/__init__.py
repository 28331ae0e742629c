"""A spam filter that relays SMTP and learns from a feedback folder."""

lazy from spamd.bayes.tokens import text_parse

__all__ = ["text_parse"]
__version__ = "0.2.0.dev0"
