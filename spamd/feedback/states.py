"""The states of a feedback file, and what a change to one amounts to. No I/O: the caller brings news and a clock."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from spamd.feedback.roots import Root
from spamd.ledger.seen import Record, Version

Clock = Callable[[], float]  # monotonic seconds

QUIET = 0.1  # seconds without a change before a file is read
QUIET_IF_EMPTY = 1.0


class File(NamedTuple):
    path: str
    root: Root
    version: Version
    acted: float
    refusal: str = ""  # why it cannot be learned
    objection: str = ""  # why this folder is left out
    witnessed: bool = False  # it came or changed while we were looking
    in_place: bool = False  # its folder is the one that we know, and no copy
    singly: bool = False  # and few others came there with it
    is_fresh: bool = False  # written when it came, and not a copy that keeps an old date


class Stage(Enum):
    AT_REST = auto()  # as it was last read, or not there
    SETTLING = auto()  # its writer may not have finished
    IN_HAND = auto()  # being read and taught, or waiting for its turn
    OUTDATED = auto()  # in hand, but it has changed since


class News(Enum):
    CHANGED = auto()  # it has another version than the one that was last read
    NOTHING_TO_READ = auto()  # it has that very version, or it is gone
    TAKEN = auto()  # it has been quiet, and is given to the learner
    RECORDED = auto()  # its lessons are in the ledger, and its version is noted


# A pair that is missing here cannot come about.
NEXT = {
    (Stage.AT_REST, News.CHANGED): Stage.SETTLING,
    (Stage.AT_REST, News.NOTHING_TO_READ): Stage.AT_REST,
    (Stage.SETTLING, News.CHANGED): Stage.SETTLING,
    (Stage.SETTLING, News.NOTHING_TO_READ): Stage.AT_REST,
    (Stage.SETTLING, News.TAKEN): Stage.IN_HAND,
    (Stage.IN_HAND, News.CHANGED): Stage.OUTDATED,
    (Stage.IN_HAND, News.NOTHING_TO_READ): Stage.IN_HAND,
    (Stage.IN_HAND, News.RECORDED): Stage.AT_REST,
    (Stage.OUTDATED, News.CHANGED): Stage.OUTDATED,
    (Stage.OUTDATED, News.NOTHING_TO_READ): Stage.IN_HAND,
    (Stage.OUTDATED, News.RECORDED): Stage.SETTLING,
}


class Tracker:
    """The stage of each file that is not at rest."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._stages: dict[str, Stage] = {}
        self._unread: dict[str, tuple[File, float]] = {}  # settling or outdated, with when it will have been quiet
        self._taken: dict[str, float] = {}  # in hand or outdated, with the time since when; oldest first

    def __len__(self) -> int:
        return len(self._stages)

    def stage_of(self, path: str) -> Stage:
        return self._stages.get(path, Stage.AT_REST)

    def _hear(self, path: str, news: News) -> None:
        stage = self._stages[path] = NEXT[self.stage_of(path), news]
        if stage is Stage.AT_REST:
            del self._stages[path]
        if stage not in (Stage.SETTLING, Stage.OUTDATED):
            self._unread.pop(path, None)
        if stage not in (Stage.IN_HAND, Stage.OUTDATED):
            self._taken.pop(path, None)

    def changed(self, file: File) -> None:
        self._hear(file.path, News.CHANGED)
        self._unread[file.path] = file, self._clock() + (QUIET if file.version.size else QUIET_IF_EMPTY)

    def nothing_to_read(self, path: str) -> None:
        self._hear(path, News.NOTHING_TO_READ)

    def taken(self, path: str) -> None:
        self._hear(path, News.TAKEN)
        self._taken[path] = self._clock()

    def recorded(self, path: str) -> None:
        self._hear(path, News.RECORDED)

    def unread(self, path: str) -> File | None:
        """The version that has been noticed, and not yet taken."""
        return self._unread[path][0] if path in self._unread else None

    def all_unread(self) -> list[File]:
        return [file for file, _ in self._unread.values()]

    def quiet(self, urgent: set[str]) -> Iterator[File]:
        """The files that may be taken: the urgent ones, and then the latest first."""
        now, others = self._clock(), (path for path in reversed(self._unread) if path not in urgent)
        for path in chain(urgent, others):
            if self.stage_of(path) is Stage.SETTLING and self._unread[path][1] <= now:
                yield self._unread[path][0]

    @property
    def in_hand_since(self) -> float:
        """0 if no file is."""
        return next(iter(self._taken.values()), 0.0)


class Change(Enum):
    """What has become of a file since it was last read."""

    NEW = auto()
    RENAMED = auto()  # the same content and date, as after a new name, flags or permissions
    COPIED = auto()  # the same content under another date
    GROWN = auto()
    REWRITTEN = auto()


def change_of(last: Record | None, version: Version, digest: str, digest_of_as_much: str) -> Change:
    """`digest_of_as_much` covers as many bytes as the file had then."""
    if not last:
        return Change.NEW
    if digest == last.digest:
        return Change.RENAMED if version.modified == last.version.modified else Change.COPIED
    return Change.GROWN if digest_of_as_much == last.digest and version.size > last.version.size else Change.REWRITTEN
