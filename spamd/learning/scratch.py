"""Stores in a temporary folder, for work that must not touch the real one or hold it up."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spamd.config import Settings
from spamd.learning.store import Store
from spamd.learning.workbench import PrivateWorkbench, Workbench
from spamd.state import State

_CACHE_BYTES = 1 << 30


@contextlib.contextmanager
def _elsewhere(settings: Settings) -> Iterator[Settings]:
    with tempfile.TemporaryDirectory(prefix="spamd-scratch-") as folder:
        yield dataclasses.replace(settings, state=Path(folder), ledger=None, feedback_folder=None)


@contextlib.contextmanager
def _opened(settings: Settings, cache_bytes: int, workbench: type[Workbench]) -> Iterator[Store]:
    with contextlib.closing(Store(settings, cache_bytes=cache_bytes, durable=False, workbench=workbench)) as store:
        store.migrate(store.local)
        store.load()
        yield store


@contextlib.contextmanager
def scratch(settings: Settings) -> Iterator[Store]:
    """An empty one."""
    with _elsewhere(settings) as alone, _opened(alone, _CACHE_BYTES, PrivateWorkbench) as store:
        yield store


@contextlib.contextmanager
def copy_of(store: Store) -> Iterator[Store]:
    """With the same lessons and counts. The real one is locked only while they are copied."""
    with _elsewhere(store.settings) as alone:
        with store.locked():
            store.local.file.copy_to(State(alone).ledger)
            shutil.copy(store.workbench.path, State(alone).root)
        with _opened(alone, store.cache.most_bytes, Workbench) as copy:
            yield copy


@contextlib.contextmanager
def readable(settings: Settings) -> Iterator[Settings]:
    """The settings for a copy of the state folder, if that is read-only or full: SQLite writes in order to read."""
    state = State(settings)
    if not (state.is_read_only() or (state.is_full() and not state.is_served())):
        yield settings
        return
    with _elsewhere(settings) as alone:
        for pattern in ("*.sqlite", "*.sqlite-wal", "counts-*"):
            for path in state.root.glob(pattern):
                shutil.copyfile(path, State(alone).root / path.name)
        yield dataclasses.replace(alone, ledger=settings.ledger)
