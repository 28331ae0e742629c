"""Finds the feedback files that are new or changed, and complete. It only reads.

Folders are listed again when their modification time moves, so an idle look costs one call a folder, not one a file.
"""

import glob
import os
import stat
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from spamd.bayes.counts import HAM, SPAM
from spamd.config import Settings
from spamd.learning.chore import Chore
from spamd.learning.seen import Seen, Stamp, key_of
from spamd.learning.watcher import Watcher
from spamd.mailboxes.names import is_leftover, is_skipped_folder
from spamd.state import State

_QUIET = 0.1  # seconds without a change before a file is read
_QUIET_IF_EMPTY = 1.0
_CLOCK_GRAIN = 2.0  # a folder changed more lately than this may change again without its time moving
_RENAME_GRACE = 2.0
_SWEEP_SECONDS = 10.0


class Root(NamedTuple):
    label: int | None
    within: str  # links must not lead out of it
    filed: bool = False  # a user's own mailbox, where mail also lands without anyone's doing
    misplaced: bool = False  # the feedback folder itself, outside the three that mean something


class File(NamedTuple):
    path: str
    root: Root
    stamp: Stamp
    acted: float


@dataclass
class _Folder:
    root: Root
    inode: int = 0
    modified: int | None = None
    arrived: float = 0.0  # moving a folder here leaves its files' times as they were
    names: set[str] = field(default_factory=set)


class Scanner:
    def __init__(self, settings: Settings, seen: Seen, watcher: Watcher) -> None:
        self.settings = settings
        self._seen, self._watcher = seen, watcher
        self._roots: dict[str, Root] = {}
        self._folders: dict[str, _Folder] = {}
        self._settling: dict[str, tuple[File, float]] = {}
        self._missing = dict.fromkeys(seen.keys(), 0.0)
        self._homes: dict[int, Root] = {}  # by a folder's inode
        self._last_poll = 0.0  # whatever turns up now was not there then
        self._globbing, self._polling, self._sweeping = Chore(1.0), Chore(0.25), Chore(_SWEEP_SECONDS)

    @property
    def waiting(self) -> int:
        return len(self._settling)

    def is_filed(self, path: str) -> bool:
        return any(root.filed and path.startswith(folder + os.sep) for folder, root in self._roots.items())

    def look(self) -> list[File]:
        """The files to read now, in the order of the user's acts."""
        touched, lost = self._watcher.take()
        began = time.time()
        if self._globbing.start(lost):
            self._find_roots()
            self._globbing.done()
        if self._polling.start(lost):
            changed = [path for path, folder in self._folders.items() if self._has_changed(path, folder)]
            self._polling.done()
            # A sweep finds what is rewritten in place where there are no events, as on NFS.
            sweep = self._sweeping.start(lost)
            for path in list(self._folders) if sweep else changed:
                self._list(path, sweep)
            if sweep:
                self._sweeping.done()
            self._last_poll = began
        for path in touched:
            self._consider(path)
        now = time.monotonic()
        gone = [key for key, due in self._missing.items() if due <= now]
        self._seen.drop(self._absent(gone))
        for key in gone:
            del self._missing[key]
        return sorted(self._settled(now), key=lambda file: (file.acted, file.stamp[2], file.path))

    def _absent(self, keys: list[str]) -> set[str]:
        """A Maildir's new name for a message may have turned up before the old one went."""
        maildirs = {key.partition("/*/")[0] for key in keys if "/*/" in key}
        folders = {path for maildir in maildirs for path in (f"{maildir}/cur", f"{maildir}/new")} & self._folders.keys()
        return set(keys) - {key_of(f"{path}/{name}") for path in folders for name in self._folders[path].names}

    def _find_roots(self) -> None:
        roots = {}
        for label, patterns in ((SPAM, self.settings.watch_spam), (HAM, self.settings.watch_ham)):
            for pattern in patterns:
                for path in glob.glob(str(pattern), recursive=True):
                    # A user could point such a link at somebody else's mail.
                    if os.path.isdir(path) and not os.path.islink(path):
                        roots[path] = Root(label, os.path.realpath(path), filed=True)
        feedback = State(self.settings).feedback
        whole = os.path.realpath(feedback)
        roots[str(feedback)] = Root(None, whole, misplaced=True)
        for name, meaning in (("spam", SPAM), ("ham", HAM), ("forget", None)):
            real = os.path.realpath(feedback / name)
            roots[str(feedback / name)] = Root(meaning, whole if real.startswith(whole + os.sep) else real)
        for path in self._roots.keys() - roots.keys():
            self._remove(path)
        self._folders |= {path: _Folder(root) for path, root in roots.items() if self._roots.get(path) != root}
        self._roots = roots

    @staticmethod
    def _has_changed(path: str, folder: _Folder) -> bool:
        try:
            facts = os.stat(path)
        except OSError:
            return bool(folder.names)
        return (facts.st_ino, facts.st_ctime_ns) != (folder.inode, folder.modified)

    def _list(self, path: str, sweep: bool) -> None:
        if not (folder := self._folders.get(path)):
            return
        try:
            facts = os.stat(path)
            names = set(os.listdir(path))
        except (FileNotFoundError, NotADirectoryError):
            names, folder.modified = set(), None
        except OSError:
            self._offer(path, folder, os.lstat(path) if os.path.lexists(path) else None)  # to be reported
            return
        else:
            if facts.st_ino != folder.inode:
                at_home = folder.root.filed or self._homes.get(facts.st_ino) == folder.root
                folder.inode, folder.arrived, sweep = facts.st_ino, 0.0 if at_home else self._last_poll, True
                self._homes[facts.st_ino] = folder.root
            folder.modified = facts.st_ctime_ns if abs(time.time() - facts.st_ctime) > _CLOCK_GRAIN else None
            self._missing[path] = 0.0  # in case it was once reported
        old, folder.names = folder.names, names
        for name in old - names:
            self._remove(f"{path}/{name}")
        for name in names if sweep else names - old:
            self._consider(f"{path}/{name}")

    def _remove(self, path: str) -> None:
        key = key_of(path)
        self._settling.pop(path, None)
        self._missing[key] = 0.0 if key == path else time.monotonic() + _RENAME_GRACE
        if folder := self._folders.get(path):
            for name in folder.names:
                self._remove(f"{path}/{name}")
            self._folders[path] = _Folder(folder.root)
            if path not in self._roots or folder.root.filed:
                del self._folders[path]
                self._roots.pop(path, None)

    def _consider(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        if not (folder := self._folders.get(parent)) or path in self._roots:
            return
        try:
            facts = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            if name in folder.names:
                folder.names.discard(name)
                self._remove(path)
            return
        except OSError:
            self._offer(path, folder, None)
            return
        folder.names.add(name)
        # Junk is left out of a whole mailbox tree, but not if it is the very thing that was dropped.
        ham = folder.root.label == HAM and (folder.root.filed or parent not in self._roots)
        if not stat.S_ISDIR(facts.st_mode):
            if not is_leftover(name, ham=ham):
                self._offer(path, folder, facts)
        elif is_skipped_folder(path, ham=ham):
            self._remove(path)  # `tmp` can come before its `cur`
        elif path not in self._folders:
            self._folders[path] = _Folder(folder.root)
            self._list(path, True)
            if name in ("cur", "new"):
                self._consider(f"{parent}/tmp")

    def _offer(self, path: str, folder: _Folder, facts: os.stat_result | None) -> None:
        key = key_of(path)
        stamp = (facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns) if facts else (0, 0, 0)
        self._missing.pop(key, None)
        if self._seen.is_unchanged(key, stamp):
            self._settling.pop(path, None)
        elif path not in self._settling or self._settling[path][0].stamp != stamp:
            file = File(path, folder.root, stamp, min(time.time(), max(stamp[2] / 1e9, folder.arrived)))
            self._settling[path] = file, time.monotonic() + (_QUIET if stamp[0] else _QUIET_IF_EMPTY)

    def _settled(self, now: float) -> list[File]:
        ready = []
        for path, (file, due) in list(self._settling.items()):
            if due <= now and not self._watcher.is_being_written(path):
                self._consider(path)
                if self._settling.get(path, (None,))[0] is file:
                    del self._settling[path]
                    ready.append(file)
        return ready
