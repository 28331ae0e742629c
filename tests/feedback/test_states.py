"""A feedback file's states, by a clock that the test moves."""

import random

import pytest

from spamd.config import Settings
from spamd.feedback.roots import Root
from spamd.feedback.scanner import Scanner
from spamd.feedback.states import NEXT, QUIET, QUIET_IF_EMPTY, Change, File, Stage, Tracker, change_of
from spamd.feedback.watcher import Watcher
from spamd.learning.store import Store
from spamd.ledger.seen import Record, Seen, Version


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def file(path="a", size=1):
    return File(path, Root("", "spam", ""), Version(size), 0.0)


def quiet(tracker):
    return [(each.path, each.version.size) for each in tracker.quiet(set())]


@pytest.mark.parametrize(("size", "wait"), [(1, QUIET), (0, QUIET_IF_EMPTY)])
def test_a_file_is_read_once_it_has_been_quiet(size, wait):
    tracker = Tracker(clock := Clock())
    for _ in range(3):
        tracker.changed(file(size=size))
        clock.now += 0.9 * wait
        assert quiet(tracker) == []
    clock.now += 0.2 * wait
    assert quiet(tracker) == [("a", size)]


def test_a_file_that_changes_in_hand_is_read_again_afterwards():
    tracker = Tracker(clock := Clock())
    tracker.changed(file())
    tracker.taken("a")
    tracker.changed(file(size=2))
    clock.now += 60
    assert (tracker.stage_of("a"), quiet(tracker), tracker.in_hand_since) == (Stage.OUTDATED, [], 1000)
    tracker.recorded("a")
    assert (quiet(tracker), tracker.in_hand_since) == ([("a", 2)], 0)


def test_no_order_of_news_loses_a_change_or_reads_a_file_twice_at_once():
    chance, tracker, passed = random.Random(0), Tracker(clock := Clock()), set()
    on_disk, in_hand, recorded = dict.fromkeys("abc", 0), {}, dict.fromkeys("abc", 0)

    def step(action, path):
        stage = tracker.stage_of(path)
        if action == "write":
            on_disk[path] += 1
            tracker.changed(file(path, on_disk[path]))
        elif action == "delete":
            on_disk[path] = 0
            tracker.nothing_to_read(path)
        elif action == "take" and (size := dict(quiet(tracker)).get(path)):
            assert path not in in_hand and size == on_disk[path]
            in_hand[path] = size
            tracker.taken(path)
        elif action == "record" and path in in_hand:
            recorded[path] = in_hand.pop(path)
            tracker.recorded(path)
        else:
            return
        passed.add((stage, action))

    for _ in range(3000):
        step(chance.choice(["write", "delete", "take", "take", "record"]), chance.choice("abc"))
        clock.now += chance.choice([0, 1])
    clock.now += 1
    for path in "abc":
        for action in ("record", "take", "record"):
            step(action, path)
    assert len(tracker) == 0 and all(on_disk[path] in (0, recorded[path]) for path in "abc")
    assert len(passed) == len(NEXT)


@pytest.mark.parametrize(
    ("version", "digests", "change"),
    [
        (Version(5, 1, 9), ("old", "old"), Change.RENAMED),
        (Version(5, 2, 9), ("old", "old"), Change.COPIED),
        (Version(8, 2, 9), ("new", "old"), Change.GROWN),
        (Version(8, 1, 9), ("new", "other"), Change.REWRITTEN),
        (Version(3, 2, 9), ("new", "new"), Change.REWRITTEN),
    ],
)
def test_what_a_change_amounts_to(version, digests, change):
    assert change_of(Record(Version(5, 1, 1), "old"), version, *digests) is change
    assert change_of(None, version, *digests) is Change.NEW


def test_a_real_folder_from_the_drop_to_the_deletion(tmp_path, closing):
    store, clock = closing(Store(Settings(state=tmp_path))), Clock()
    seen, path = Seen(store.local, store.state.feedback), tmp_path / "feedback/spam/a"
    scanner = Scanner(store.settings, seen, Watcher(None, None), clock)

    def after(seconds):
        clock.now += seconds
        scanner.look()
        return scanner.take_settled()

    path.write_bytes(b"half")
    assert after(0) == []
    path.write_bytes(b"half and the rest")
    assert after(1) == []
    (taken,) = after(1)
    assert taken.version.size == 17 and after(3600) == []
    seen.record({taken.path: Record(taken.version)})
    scanner.files.recorded(taken.path)
    assert after(3600) == [] and len(scanner.files) == 0
    path.unlink()
    assert after(3) == [] and taken.path not in scanner.vanished()  # it may only have been renamed
    assert after(3) == [] and taken.path in scanner.vanished()
