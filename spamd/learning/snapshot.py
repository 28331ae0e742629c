"""The counts as a mapped file: one copy in memory for all processes, and a snapshot that can be thrown away."""

import contextlib
import json
import mmap
import os
from pathlib import Path

from spamd.bayes.counts import Counts
from spamd.bayes.model import Model
from spamd.bayes.verdict import Policy
from spamd.config import Settings, read_text
from spamd.errors import cause
from spamd.state import State
from spamd.users import NO_USERS, Users


def policy_for(settings: Settings) -> Policy:
    return Policy(settings.tag_at, settings.reject_at, settings.min_lessons, settings.min_lessons_to_reject)


def model_for(settings: Settings) -> Model:
    stop_words = read_text(settings.stop_words).split() if settings.stop_words else ()
    return Model(settings.method, policy_for(settings), stop_words)


class Snapshot:
    """The committed counts, as any process may read them."""

    def __init__(self, state: State, model: Model) -> None:
        self.path = state.root / f"counts-{model.fingerprint}"
        self.problem = ""  # why the file could last not be used
        self._name = str(self.path)
        self._counts: Counts | None = None
        self._inode = 0
        self._users_name, self._users, self._users_version = str(state.users), NO_USERS, (0, 0)

    def current(self) -> Counts | None:
        """Those in the file; until there is a whole file again, the last that there were; or None."""
        try:
            if os.stat(self._name).st_ino != self._inode:
                counts, inode = mapped(self.path, mmap.ACCESS_READ)
                if counts.nonce is None:
                    raise ValueError("half written")
                self._counts, self._inode = counts, inode
        except (OSError, ValueError) as error:
            self.problem = cause(error)
        return self._counts

    def users(self) -> Users:
        """The same for the users."""
        if os.access(self._users_name, os.F_OK):  # most sites have no such file, and an exception is slow
            with contextlib.suppress(OSError, ValueError):
                facts = os.stat(self._users_name)
                if (version := (facts.st_ino, facts.st_mtime_ns)) != self._users_version:
                    self._users, self._users_version = Users(json.loads(Path(self._users_name).read_bytes())), version
        return self._users


def publish_users(state: State, users: Users) -> None:
    """Only for the holder of the store's lock."""
    content = json.dumps(users.reached, sort_keys=True).encode()
    if content != (state.users.read_bytes() if state.users.exists() else b"{}"):
        draft = state.users.with_name("users-draft")
        with open(state.open(draft, os.O_TRUNC), "wb") as file:
            file.write(content)
        draft.replace(state.users)


def mapped(path: Path, access: int) -> tuple[Counts, int]:
    """With the file's inode."""
    with open(path, "rb") as file:
        return Counts(mmap.mmap(file.fileno(), 0, access=access)), os.fstat(file.fileno()).st_ino
