"""The state folder: where things lie in it, who may read them, and the locks on it."""

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from spamd.config import Settings
from spamd.errors import SpamdError, cause

LABEL_OF_FOLDER = {"spam": "spam", "ham": "ham", "forget": ""}
USERS_FOLDER = "users"  # which has those three for each user
FEEDBACK_FOLDERS = (*LABEL_OF_FOLDER, USERS_FOLDER)


def default_folder() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/spamd-relay")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "spamd-relay"


class State:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.state or default_folder()
        self.feedback = settings.feedback_folder or self.root / "feedback"
        self.ledger = self.root / "ledger.sqlite"
        self.replica = self.root / "replica.sqlite"  # of a PostgreSQL ledger
        self.quarantine = self.root / "quarantine"
        self.spool = self.root / "spool"
        self.health = self.root / "health"
        self.last_mailbox_run = self.root / "last-mailbox-run"
        self.outbox = self.root / "outbox"
        self.safety = self.root / "reject-safety"
        self.users = self.root / "users"  # a snapshot, as the counts are
        self._locks: set[int] = set()

    def prepare(self) -> None:
        if self.is_read_only():
            return
        try:
            self.root.parent.mkdir(parents=True, exist_ok=True)
            for folder in (self.root, self.quarantine, self.spool, self.feedback):
                self._make_folder(folder)
            for name in FEEDBACK_FOLDERS:
                self._make_folder(self.feedback / name, like=self.feedback)
        except OSError as error:
            raise SpamdError(f"cannot set up the state folder: {cause(error)}") from None

    def _make_folder(self, path: Path, like: Path | None = None) -> None:
        if not path.is_dir():
            path.mkdir(0o700, exist_ok=True)
            if like:  # a feedback folder that is open to a group stays so
                path.chmod(like.stat().st_mode & 0o7777)
            self._hand_over(path)

    def open(self, path: Path, flags: int = 0) -> int:
        """Open or create a file that only the state's owner can read."""
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600)
        self._hand_over(descriptor)
        return descriptor

    def _hand_over(self, made: Path | int) -> None:
        # What `sudo spamd train` creates must stay usable by the service's own user.
        if os.geteuid() == 0 and (owner := self.root.stat()).st_uid != 0:
            os.chown(made, owner.st_uid, owner.st_gid)

    def is_read_only(self) -> bool:
        return self.root.is_dir() and bool(os.statvfs(self.root).f_flag & os.ST_RDONLY)

    def is_full(self) -> bool:
        return self.root.is_dir() and not os.statvfs(self.root).f_bavail

    def is_served(self) -> bool:
        with self.lock("daemon", wait=False) as got:
            return not got

    def note_contact(self) -> None:
        """This host has just been level with the shared ledger."""
        try:
            os.utime(self.root / "contact")
        except OSError:
            with contextlib.suppress(OSError):
                os.close(self.open(self.root / "contact"))

    def seconds_behind(self) -> float | None:
        """None if it never was."""
        try:
            return round(max(0.0, time.time() - (self.root / "contact").stat().st_mtime), 1)
        except OSError:
            return None

    @contextlib.contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """An exclusive lock that ends with its process. Yields whether it was got."""
        path = self.root / f"{name}.lock"
        try:
            descriptor = self.open(path)
        except OSError as error:
            if error.errno != errno.EROFS:
                raise
            descriptor = os.open(path if path.exists() else self.root, os.O_RDONLY)
        self._locks.add(descriptor)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                got = False
            else:
                got = True
            yield got
        finally:
            self._locks.discard(descriptor)
            os.close(descriptor)

    def disown_locks(self) -> None:
        """After a fork, so that the locks end with the parent. The child must never leave their `with`."""
        while self._locks:
            os.close(self._locks.pop())
