"""How a command opens the store."""

import contextlib
from collections.abc import Callable, Iterator

from spamd.config import Settings
from spamd.errors import LedgerError
from spamd.learning.review import Review
from spamd.learning.scratch import readable
from spamd.learning.store import Store

_CACHE_BYTES = 64 << 20  # enough that the review of 6,000 new lessons reads none again


@contextlib.contextmanager
def store_of(settings: Settings, *, writing: bool = False) -> Iterator[Store]:
    """A command that only reads can also do so from a read-only folder."""
    with (
        contextlib.nullcontext(settings) if writing else readable(settings) as usable,
        contextlib.closing(Store(usable, cache_bytes=_CACHE_BYTES)) as store,
    ):
        yield store


@contextlib.contextmanager
def for_teaching(settings: Settings) -> Iterator[Store]:
    with store_of(settings, writing=True) as store:
        store.migrate(store.local)
        store.load()
        _bring_up_to_date(store)
        yield store


@contextlib.contextmanager
def for_judging(settings: Settings, warn: Callable[[str], None]) -> Iterator[Store]:
    """If a shared ledger is out of reach, this host's last copy will do."""
    with store_of(settings) as store:
        store.load()
        try:
            _bring_up_to_date(store)
        except LedgerError as error:
            warn(f"using this host's last copy of the ledger: {error}")
        yield store


def _bring_up_to_date(store: Store) -> None:
    store.follow()
    if store.rebuilds and store.local.is_prepared() and (review := Review(store)).adopt():
        review.finish()
