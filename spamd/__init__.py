"""A spam filter that relays SMTP and learns from a feedback folder."""

from collections.abc import Callable

__version__ = "0.2.0.dev0"


def __getattr__(name: str) -> Callable[[str], list[str]]:
    # On demand, so that `spamd --help` does not wait for numpy.
    if name == "text_parse":
        from spamd.bayes.tokens import text_parse

        return text_parse
    raise AttributeError(f"module 'spamd' has no attribute {name!r}")
