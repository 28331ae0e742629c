"""How a command opens the store."""

import contextlib
from collections.abc import Callable, Iterator

from spamd.config import Settings
from spamd.errors import LedgerError
from spamd.learning.review import Review
from spamd.learning.scratch import copy_of, readable
from spamd.learning.store import Store
from spamd.users import NO_USERS, SITE, Users

_CACHE_BYTES = 128 << 20  # enough that the review of 6,000 new lessons reads none again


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


@contextlib.contextmanager
def for_training(settings: Settings, warn: Callable[[str], None], *, dry_run: bool) -> Iterator[tuple[Store, Store]]:
    """The store to teach, which for a dry run is a copy; and the real one."""
    with (
        for_judging(settings, warn) if dry_run else for_teaching(settings) as real,
        copy_of(real) if dry_run else contextlib.nullcontext(real) as store,
    ):
        yield store, real


def users_for(store: Store, user: str, warn: Callable[[str], None]) -> Users:
    """For a command that judges as that user, if one is named."""
    users = store.users() if user else NO_USERS
    if user and users.owners_of(user) == [SITE]:
        warn(f"{user} has no lessons, so only the site's count")
    return users


def _bring_up_to_date(store: Store) -> None:
    store.follow()
    if store.rebuilds and store.local.is_prepared() and (review := Review(store)).adopt():
        review.finish()
