"""Guards a site's ledger while a backup is taken or loaded."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.learning.store import Store
from spamd.ledger.backup import opened_backup
from spamd.ledger.local import is_sound
from spamd.state import State
from spamd.wording import plural


def check_target(store: Store, target: Path) -> None:
    """Refuses a backup that would be worthless, or would do harm."""
    if target.is_dir() or not target.parent.is_dir():
        raise SpamdError(f"{target}: expected a file name in a folder that exists")
    if target.resolve().parent == store.state.root.resolve() and target.name.startswith(("ledger.", "replica.")):
        raise SpamdError(f"{target} is the ledger itself")
    if not store.truth.revision():
        raise SpamdError(f"{store.truth.name} has never held a lesson: is it the right ledger?")


def restore(settings: Settings, path: Path, say: Callable[[str], None], *, replace: bool) -> Store:
    """Returns the store, closed, for its counts."""
    if not path.is_file():
        raise SpamdError(f"{path}: no such file")
    with opened_backup(path) as backup:
        if replace:
            _clear_the_way(settings, say)
        with contextlib.closing(Store(settings)) as store:
            if not replace and store.truth.exists() and (size := store.truth.size()):
                raise SpamdError(f"{store.truth.name} holds {plural(size, 'lesson')}; --replace discards them")
            store.migrate(store.local)
            store.migrate(store.truth)
            store.replace_with(backup)
    return store


def _clear_the_way(settings: Settings, say: Callable[[str], None]) -> None:
    """Set aside a local file that is damaged, or the replica of a shared ledger that is being left."""
    state = State(settings)
    for path in filter(Path.exists, (state.replica, *([] if settings.ledger else [state.ledger]))):
        if is_sound(path) and (settings.ledger or path == state.ledger):
            continue
        if state.is_served():
            raise SpamdError(f"stop the daemon first: {path} must be set aside")
        for ending in ("", "-wal", "-shm"):
            with contextlib.suppress(FileNotFoundError):
                os.replace(f"{path}{ending}", f"{path}.old{ending}")
        say(f"Set {path.name} aside as {path}.old")
