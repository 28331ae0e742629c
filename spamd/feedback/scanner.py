"""Finds the feedback files that are new or changed, and complete. It only reads.

Folders are listed again when their change time moves, so an idle look costs one call a folder, not one a file. Each
look is short, and first takes what came alone, so that a huge folder holds up nothing that comes after it.
"""

import math
import os
import stat
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from itertools import islice

from spamd.chore import Chore
from spamd.config import Settings
from spamd.feedback.roots import Root, find_roots, root_of
from spamd.feedback.states import Clock, File, Tracker
from spamd.feedback.watcher import Watcher
from spamd.ledger.seen import Seen, Version, key_of
from spamd.mailboxes.names import is_hidden_folder, is_leftover, is_skipped_folder
from spamd.mailboxes.place import Place
from spamd.state import LABEL_OF_FOLDER, USERS_FOLDER, State

MOST_DEPTH = 32
_CLOCK_GRAIN = 2.0  # a folder changed more lately than this may change again without its time moving
_RENAME_GRACE = 2.0
_SWEEP_SECONDS = 10.0
_SECONDS_A_FILE = 1e-5  # of CPU, in a sweep
_LOOK_SECONDS = 0.1
_MOST_AT_ONCE = 4000
_MOST_URGENT = 100
_A_WHILE = 60.0
_A_FEW, _A_MOMENT = 5, 2.0  # files in seconds: more than that is a program copying, not a person choosing


@dataclass
class _Folder:
    root: Root
    found: float  # by the monotonic clock
    inode: int = 0
    modified: int | None = None
    relist_at: float = math.inf  # once more, if it had only just changed when it was listed
    names: set[str] = field(default_factory=set)


class Scanner:
    def __init__(self, settings: Settings, seen: Seen, watcher: Watcher, clock: Clock = time.monotonic) -> None:
        self.settings = settings
        self._seen, self._watcher, self._clock = seen, watcher, clock
        self._roots: dict[str, Root] = {}
        self._users = f"{State(settings).feedback}/{USERS_FOLDER}"
        self._folders: dict[str, _Folder] = {}
        self._unlisted: dict[str, tuple[float, bool]] = {}  # folders, with a time as below and whether to sweep
        self._unexamined: dict[str, float] = {}  # paths, each with a time at which it was not there yet
        self.files = Tracker(clock)
        self._urgent: set[str] = set()  # paths that came alone or with few others
        self._missing = dict.fromkeys(seen.keys(), 0.0)
        self._arrivals: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_A_FEW + 1))  # by root
        self._is_no_copy = False  # a feedback file is just as we left it
        self._last_poll = 0.0  # whatever turns up now was not there then
        self._has_seen_all = False
        self._redated: dict[str, float] = {}  # roots whose files all got a new change time, with that time
        self.unwatched: set[str] = set()  # folders and files that we may not read
        self._globbing, self._polling, self._sweeping = (Chore(pause, clock) for pause in (1.0, 0.25, _SWEEP_SECONDS))

    @property
    def is_looking(self) -> bool:
        return bool(self._unlisted or self._unexamined)

    def root_of(self, path: str) -> Root | None:
        return root_of(path, self._roots)

    def is_gone(self, key: str) -> bool:
        maildir, star, _ = key.partition("/*/")
        return (key in self._missing or not os.path.lexists(maildir)) if star else not os.path.lexists(key)

    def note_missing(self, key: str) -> None:
        self._missing[key] = self._clock() + _RENAME_GRACE

    def look(self) -> None:
        touched, lost = self._watcher.take()
        if self._globbing.start(lost):
            self._find_roots()
            self._globbing.done()
        self._take_up(dict.fromkeys(touched, self._last_poll), is_news=True)
        self._poll(lost)
        deadline = self._clock() + _LOOK_SECONDS
        while self.is_looking and self._clock() < deadline:
            if self._unlisted:
                path, (absent, sweep) = self._unlisted.popitem()
                self._list(path, absent, sweep)
            for _ in range(min(20, len(self._unexamined))):
                self._examine(*self._unexamined.popitem())
        if not (self._has_seen_all or self.is_looking):
            self._has_seen_all = True
            self._sweeping.start()  # the first look was one
            self._pace_sweeps()

    def _pace_sweeps(self) -> None:
        self._sweeping.done(_SECONDS_A_FILE * sum(len(folder.names) for folder in self._folders.values()))

    def take_settled(self) -> list[File]:
        """The files to read now, in the order of the user's acts."""
        ready: list[File] = []
        now = self._clock()
        self._urgent = {path for path in self._urgent if self.files.unread(path)}
        due = (file for file in self.files.quiet(self._urgent) if not self._watcher.is_being_written(file.path))
        files = list(islice(due, _MOST_AT_ONCE))
        together = Counter(file.root.path for file in files)
        for file in files:
            if self._clock() > now + 2 * _LOOK_SECONDS and len(ready) > _MOST_URGENT:
                break
            self._examine(file.path, 0.0)
            if self.files.unread(file.path) is file:
                self.files.taken(file.path)
                arrivals = self._arrivals[file.root.path]
                crowded = together[file.root.path] > _A_FEW or (
                    len(arrivals) > _A_FEW and now - arrivals[0] < _A_MOMENT
                )
                in_place = file.in_place or (self._is_no_copy and not (file.witnessed or file.root.filed))
                ready.append(file._replace(in_place=in_place, singly=in_place and not crowded))
        return sorted(ready, key=lambda file: (file.acted, file.version.changed, file.path))

    def vanished(self) -> set[str]:
        """The keys of files that are gone. Ask only when nothing waits, since a file may turn out to have moved."""
        now = self._clock()
        keys = list(islice((key for key, due in self._missing.items() if due <= now), _MOST_AT_ONCE))
        for key in keys:
            del self._missing[key]
        # A Maildir's new name for a message may have turned up before the old one went.
        maildirs = {key.partition("/*/")[0] for key in keys if "/*/" in key}
        folders = {path for maildir in maildirs for path in (f"{maildir}/cur", f"{maildir}/new")} & self._folders.keys()
        return set(keys) - {key_of(f"{path}/{name}") for path in folders for name in self._folders[path].names}

    def _find_roots(self) -> None:
        roots = {root.path: root for root in find_roots(self.settings)}
        for path, root in list(self._roots.items()):
            if roots.get(path) != root:
                self._roots.pop(path, None)
                self._remove(path)
        self._roots = roots
        for path, root in roots.items():
            if path not in self._folders or self._folders[path].root != root:
                self._folders[path] = self._new_folder(root)
                self._unlisted[path] = (0.0 if root.filed else self._last_poll, True)

    def _new_folder(self, root: Root) -> _Folder:
        return _Folder(root, self._clock() if self._has_seen_all else float("-inf"))

    def _poll(self, lost: bool) -> None:
        """The feedback folder's own few every time, and all the others as often as their number allows."""
        began, everywhere = time.time(), self._polling.start(lost)
        own = (path for path, root in self._roots.items() if not (root.filed or root.owner))
        paths = self._folders if everywhere else own
        changed = [path for path in paths if self._has_changed(path)]
        if everywhere:
            self._polling.done()
            # A sweep finds what is rewritten in place where there are no events, as on NFS.
            if self._sweeping.start(lost) and (lost or not self.is_looking):
                self._unlisted |= dict.fromkeys(self._folders.keys() - self._unlisted, (self._last_poll, True))
                self._pace_sweeps()
        for path in changed:
            self._unlisted[path] = self._unlisted.pop(path, (self._last_poll, False))
        if everywhere:
            self._last_poll = began

    def _has_changed(self, path: str) -> bool:
        folder = self._folders[path]
        try:
            facts = os.stat(path)
        except OSError:
            return bool(folder.names)
        is_due = self._clock() > folder.relist_at
        return is_due or (facts.st_ino, facts.st_ctime_ns) != (folder.inode, folder.modified)

    def _list(self, path: str, absent: float, sweep: bool) -> None:
        if not (folder := self._folders.get(path)):
            return
        was_listed = bool(folder.inode)
        self.unwatched.discard(path)
        try:
            facts = os.stat(path)
            names = set() if folder.root.is_barred else set(os.listdir(path))
        except FileNotFoundError, NotADirectoryError:
            names, folder.modified = set(), None
        except OSError:
            self._report(path, folder)
            return
        else:
            if facts.st_ino != folder.inode:
                if was_listed:
                    folder.found = self._clock()
                if facts.st_ctime_ns > facts.st_mtime_ns and not folder.root.filed:
                    if path in self._roots:
                        self._redated[path] = facts.st_ctime
                    else:  # moving a folder leaves its files' times as they were, but its own change time tells
                        absent = max(absent, facts.st_ctime)
                folder.inode, sweep = facts.st_ino, True
                self._take_up({f"{path}/{name}": absent for name in folder.names & names}, is_news=False)
            is_recent = facts.st_ctime_ns != folder.modified and abs(time.time() - facts.st_ctime) < _CLOCK_GRAIN
            folder.modified = facts.st_ctime_ns
            if is_recent or self._clock() > folder.relist_at:
                folder.relist_at = self._clock() + _CLOCK_GRAIN if is_recent else math.inf
            if folder.root.is_barred:
                self._report(path, folder)
            else:
                self._missing[path] = 0.0  # in case it was once reported
        old, folder.names = folder.names, names
        for name in old - names:
            self._remove(f"{path}/{name}")
        for name in old & names if sweep else ():
            self._unexamined.setdefault(f"{path}/{name}", 0.0)
        self._take_up({f"{path}/{name}": absent for name in names - old}, is_news=was_listed)

    def _report(self, path: str, folder: _Folder) -> None:
        if folder.root.filed or path in self._roots:
            self.unwatched.add(path)
        self._offer(path, folder, _facts(path), 0.0)

    def _is_redated(self, root: Root, changed: float) -> bool:
        """`chmod -R` and `cp -a` give all files new change times, in no order. Then only their dates tell."""
        return abs(changed - self._redated.get(root.path, float("-inf"))) < _A_WHILE

    def _take_up(self, paths: dict[str, float], *, is_news: bool) -> None:
        if is_news and len(paths) <= _MOST_URGENT:
            self._urgent.update(paths)
            for path, absent in paths.items():
                self._examine(path, max(absent, self._unexamined.pop(path, 0.0)))
        else:
            for path, absent in paths.items():
                self._unexamined[path] = max(absent, self._unexamined.get(path, 0.0))

    def _remove(self, path: str) -> None:
        self.files.nothing_to_read(path)
        self.unwatched.discard(path)
        self.note_missing(key_of(path))
        if path not in self._roots and (folder := self._folders.pop(path, None)):
            for name in folder.names:
                self._remove(f"{path}/{name}")

    def _examine(self, path: str, absent: float) -> None:
        parent, _, name = path.rpartition("/")
        if path in self._roots:
            return
        if not (folder := self._folders.get(parent)) or folder.root.is_barred:
            return
        try:
            facts = os.lstat(path)
        except FileNotFoundError, NotADirectoryError:
            if name in folder.names:
                folder.names.discard(name)
                self._remove(path)
            return
        except OSError:
            self._offer(path, folder, None, 0.0)
            return
        folder.names.add(name)
        if stat.S_ISDIR(facts.st_mode):
            self._examine_folder(path, folder, facts, absent)
        elif not is_leftover(name):
            self._offer(path, folder, facts, absent)

    def _examine_folder(self, path: str, parent: _Folder, facts: os.stat_result, absent: float) -> None:
        root, (above, name) = parent.root, os.path.split(path)
        if path not in self._folders and (
            path == self._users or (os.path.dirname(above) == self._users and name in LABEL_OF_FOLDER)
        ):
            self._find_roots()  # now, or its first file would be refused
            if path in self._roots:
                return
        if is_skipped_folder(path) or is_hidden_folder(path):
            self._remove(path)  # `tmp` can come before its `cur`
        elif path.count("/", len(root.path)) > MOST_DEPTH:
            self._offer(path, parent, facts, 0.0, refusal=f"folders nested more than {MOST_DEPTH} deep")
        elif objection := Place.of(f"{path}/-", root.named(path)).objection(root.label):
            if path in self._folders:
                self._remove(path)
            self._offer(path, parent, facts, 0.0, objection=objection)
        elif path not in self._folders:
            self._folders[path] = self._new_folder(root)
            self._unlisted[path] = (absent, True)
            if path.endswith(("/cur", "/new")):
                self._examine(f"{path[:-3]}tmp", 0.0)

    def _offer(
        self,
        path: str,
        folder: _Folder,
        facts: os.stat_result | None,
        absent: float,
        refusal: str = "",
        objection: str = "",
    ) -> None:
        key, version = key_of(path), Version.of(facts) if facts else Version()
        self._missing.pop(key, None)
        if self._seen.is_unchanged(key, version):
            self.files.nothing_to_read(path)
            self._is_no_copy |= not folder.root.filed
            return
        now, earlier = self._clock(), self.files.unread(path)
        if earlier and earlier.version == version:
            return
        if not earlier:
            self._arrivals[folder.root.path].append(now)
        # The clock that dated the file may be wrong, as a file server's can be. Ours bounds the time from both sides.
        changed = facts.st_ctime if facts else 0.0
        acted, written = min(time.time(), max(changed, absent)), facts.st_mtime if facts else 0.0
        if not self._has_seen_all and self._is_redated(folder.root, changed):
            acted = min(acted, written)
        file = File(path, folder.root, version, acted, refusal or folder.root.refusal, objection, self._has_seen_all)
        in_place = file.witnessed and now - folder.found > _A_MOMENT
        self.files.changed(file._replace(in_place=in_place, is_fresh=written > changed - _CLOCK_GRAIN))


def _facts(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def unread_files(settings: Settings, seen: Seen) -> list[File]:
    """Those in the feedback folder that no learner has dealt with, whether or not one is running."""
    scanner = Scanner(replace(settings, watch_spam=(), watch_ham=()), seen, Watcher(None, lambda: None))
    scanner.look()
    while scanner.is_looking:
        scanner.look()
    failed = {key for key, _ in seen.problems()}
    return [file for file in scanner.files.all_unread() if key_of(file.path) not in failed]
