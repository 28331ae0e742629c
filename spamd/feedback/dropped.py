"""Reads one feedback file: what in it is a new act, and what to remember about it."""

import os
from collections.abc import Generator, Iterator
from functools import partial
from typing import IO, NamedTuple

import xxhash

from spamd.errors import LedgerError
from spamd.feedback.receipts import receipts_for
from spamd.feedback.scanner import Scanner
from spamd.feedback.states import Change, File, change_of
from spamd.learning.store import Store
from spamd.learning.teaching import Act, Study, study
from spamd.ledger.lesson import label_of
from spamd.ledger.seen import Record, Seen, Version, key_of
from spamd.log import fault, log
from spamd.mailboxes.compression import is_packed
from spamd.mailboxes.files import Source, describe, has_mail, open_regular
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable
from spamd.mailboxes.mailbox import read_mailbox
from spamd.mailboxes.reports import meant_by

_KEPT_IDENTITIES = 20_000
_MOST_CAUSES = 20  # that are logged for one file
_TO_INCLUDE = "to teach it all the same, give it to `spamd train --all`"


class Taught(NamedTuple):
    act: Act
    number: int  # of the message in its file
    attached: bool


class Outgrown(NamedTuple):
    """Lessons that were made from the file while it was incomplete, each with its receipts."""

    made: dict[str, tuple[str, ...]]


Step = Taught | Outgrown | None  # None is a pause, at which other work can have its turn


class Dropped:
    def __init__(self, file: File, store: Store, seen: Seen, scanner: Scanner) -> None:
        self.file, self.key = file, key_of(file.path)
        self._store, self._seen, self._scanner = store, seen, scanner
        self._last = seen.get(self.key)
        self._record = Record(file.version)
        self._taught: list[str] = []
        self._fresh: list[str] = []
        self._causes: set[str] = set()
        self.moved_from: str | None = None  # a key
        self.is_one_message = False  # known once it has been read
        self._is_packed = False
        self.steps = self._guarded()

    @property
    def is_rewritten(self) -> bool:
        """As a mailbox is whenever it is used."""
        return self._last is not None and self._last.digest != self._record.digest

    def record(self) -> Record:
        return self._record._replace(taught=" ".join(self._taught), fresh=" ".join(self._fresh))

    def note_learned(self, taught: Taught) -> None:
        if taught.number == self._record.messages and len(self._fresh) < _KEPT_IDENTITIES:
            self._fresh.append(taught.act.study.identity)

    def report(self, found: Unreadable | LeftOut) -> None:
        """Once for each cause, also across readings."""
        is_routine = isinstance(found, LeftOut) and self.file.root.filed
        cause = f"{found.cause}; {_TO_INCLUDE}" if isinstance(found, LeftOut) else found.cause
        if not (is_routine or self._record.problem):
            self._record = self._record._replace(problem=cause)
        if cause in self._causes or len(self._causes) == _MOST_CAUSES or (self._last and cause == self._last.problem):
            return
        self._causes.add(cause)
        if not is_routine:
            log.warning("not_learned", file=found.source, cause=cause)
        elif not self._last:
            log.info("left_out", file=found.source, cause=cause)

    def _guarded(self) -> Generator[Step]:
        file = self.file
        if file.refusal or file.objection:
            self.report(Unreadable(file.path, file.refusal) if file.refusal else LeftOut(file.path, file.objection))
            return
        self._scanner.unwatched.discard(file.path)
        try:
            with open_regular(file.path, file.root.within) as content:
                yield from self._read(content)
        except LedgerError:
            raise
        except OSError as error:
            if error.errno:  # the failure was the machine's, and may pass
                self._take_over(self._last or Record(file.version))
                self._record = self._record._replace(version=self._record.version.unread(), problem="")
            if isinstance(error, PermissionError):
                self._scanner.unwatched.add(file.path)
            if os.path.lexists(file.path):
                self.report(Unreadable(file.path, describe(error)))
        except Exception as error:
            self.report(Unreadable(file.path, f"a fault in spamd: {fault(error)}"))

    def _take_over(self, record: Record) -> None:
        self._record, self._taught, self._fresh = record, record.taught.split(), record.fresh.split()

    def _read(self, content: IO[bytes]) -> Iterator[Step]:
        file, last = self.file, self._last or Record(Version())
        beginning, digest = yield from _digests(content, last.version.size, file.version.size)
        change = change_of(self._last, file.version, digest, beginning)
        if self._is_known(last, digest, change):
            return
        head = os.pread(content.fileno(), 512, 0)
        self._is_packed = is_packed(head)
        grown = change is Change.GROWN
        done = last.messages if grown else 0  # the last of these may have been incomplete
        offset = last.last_offset if done else 0
        if done:
            self._take_over(last._replace(problem=""))
        self._record = self._record._replace(version=file.version, digest=digest)
        named = file.root.named(file.path)
        is_rescued = bool(self.moved_from) and file.root.filed  # whatever mark it got where it was
        how = Source(file.path, named, label=file.root.label, everything=is_rescued).reading
        if named == file.path:
            how = how._replace(lies_among_mail=partial(has_mail, file.root.path))
        before = set(last.taught.split()) if grown or " " in last.taught or file.root.filed else set()
        number = done - 1 if offset else 0
        for found in read_mailbox(content, file.path, how, offset=offset, number=number + 1):
            number += found is not None
            if found is None or number < done:
                yield None
                continue
            own = _digest_of(found) if isinstance(found, Mail) else ""
            at = found.offset if isinstance(found, Mail) else 0
            self._record = self._record._replace(messages=number, last_offset=at, last_digest=own)
            if number == done and own and own == last.last_digest:
                continue
            self._fresh = []
            self.is_one_message = isinstance(found, Mail) and found.alone
            if number == done and last.fresh:
                before.difference_update(last.fresh.split())
                yield Outgrown({identity: self._receipts(identity) for identity in last.fresh.split()})
            yield None
            # If we were not there to see it grow, only its last message is known to be as late as the file.
            is_earlier = done and not file.witnessed and isinstance(found, Mail) and not found.is_last
            yield from self._acts(
                found, number, before, min(file.acted, last.version.changed / 1e9) if is_earlier else file.acted
            )

    def _is_known(self, last: Record, digest: str, change: Change) -> bool:
        """Whether it was only renamed, or moved within its folder. Neither is an act."""
        file = self.file
        # In the feedback folder, the receipts tell whether a copy is meant.
        known = last if change is Change.RENAMED or (change is Change.COPIED and file.root.filed) else None
        for key in self._seen.twins(file.version, digest):
            root = self._scanner.root_of(key)
            if key != self.key and root and self._scanner.is_gone(key):
                if (root.label, root.owner) != (file.root.label, file.root.owner):
                    self.moved_from = key
                    return False
                known = known or self._seen.get(key)
        # In a user's mailbox, what taught nothing when it came teaches nothing when its flags change.
        was_filed = file.root.filed and known is last and bool(last.last_digest or not (last.messages or last.problem))
        if known and (known.taught or was_filed):
            self._take_over(known._replace(version=file.version))
        return bool(known and (known.taught or was_filed))

    def _acts(self, found: Found, number: int, before: set[str], acted: float) -> Iterator[Step]:
        file, root = self.file, self.file.root
        meant: Iterator[Found] = iter([found])
        if isinstance(found, Mail) and not root.filed:
            is_junk = found.folder.is_junk and root.named(file.path) != root.path
            meant = meant_by(
                found, root.label, is_report=found.alone and root.holds_reports(file.path, is_junk=is_junk)
            )
        for count, mail in enumerate(meant):
            self.is_one_message &= not count
            yield None
            if not isinstance(mail, Mail):
                self.report(mail)
                continue
            assert isinstance(found, Mail)
            studied = study(mail, self._store.model.extractor, root.owner, former=self._store.former.exist)
            act = Act(studied, label_of(root.label), mail.source, acted, receipts=self._receipts(studied.identity))
            if not self.moved_from:
                # A mailbox is rewritten whenever it is used, which says nothing new about its old messages.
                again = not before.isdisjoint((studied.identity, studied.former))
                act = act._replace(again=again, signs=self._signs(studied, found), relabels=self._relabels(found))
            merely_filed = root.filed and mail.verdict and (mail.verdict == "spam") == (root.label == "spam")
            if not merely_filed or self._is_moved_back(act):
                self._taught += [studied.identity] * (len(self._taught) < _KEPT_IDENTITIES)
                yield Taught(act, number, mail is not found)

    def _receipts(self, identity: str) -> tuple[str, str]:
        return receipts_for(identity, self.file.root, self.key)

    def _signs(self, studied: Study, found: Mail) -> tuple[str, ...]:
        if self.file.singly and found.alone and (self.file.is_fresh or self.file.root.filed):
            return ()  # someone means it
        # Packing old files up, or restoring a user's mailbox, gives them new names.
        is_renamed = self.file.root.filed or self._is_packed
        return tuple(
            self._receipts(identity)[is_renamed] for identity in (studied.identity, studied.former) if identity
        )

    def _relabels(self, found: Mail) -> bool:
        """A user moves many messages at once, and a postmaster moves one that was saved long ago."""
        return found.alone and (self.file.singly or (self.file.in_place and self.file.root.filed))

    def _is_moved_back(self, act: Act) -> bool:
        """Whether a user's own move taught the opposite."""
        copies = self._store.local.copies([act.study.identity, act.study.former])
        lessons = [old for old in copies if old.owner == act.study.owner]
        roots = [self._scanner.root_of(old.origin) for old in lessons if old.label not in (None, act.label)]
        return any(root and root.filed for root in roots)


def _digest_of(mail: Mail) -> str:
    """Without the empty lines that come between messages in an mbox."""
    end = len(mail.raw) - len(tail := mail.raw[-16:]) + len(tail.rstrip())
    return xxhash.xxh3_64_hexdigest(memoryview(mail.raw)[:end])


def _digests(content: IO[bytes], old_size: int, size: int) -> Generator[None, None, tuple[str, str]]:
    """Of as much of the file as there was before, and of all of it."""
    digest, at, found = xxhash.xxh3_128(), 0, []
    for stop in (min(old_size, size), size):
        while at < stop and (block := content.read(min(1 << 20, stop - at))):
            digest.update(block)
            at += len(block)
            yield None
        found.append(digest.hexdigest())
    return found[0], found[1]
