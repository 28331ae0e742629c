"""Keeps the counts equal to the ledger. Every change to either goes through `Store.editing`.

Any process on the host may edit; a file lock gives them turns. With PostgreSQL the host keeps a replica in SQLite:
the counts follow the replica, all reads go to it, and it still has a lesson's text when the time comes to subtract it.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from spamd.bayes.calibration import DEFAULT_CURVE
from spamd.bayes.counts import AT_ONCE, Counts
from spamd.bayes.features import Features
from spamd.bayes.model import Model
from spamd.config import Settings
from spamd.errors import LedgerError, SpamdError, cause
from spamd.learning.edit import Edit, FeatureCache
from spamd.learning.snapshot import Workbench, model_for
from spamd.ledger import receipts
from spamd.ledger.database import SQLite
from spamd.ledger.former import FormerIdentities
from spamd.ledger.ledger import Ledger, batches
from spamd.ledger.lesson import Head, Lesson
from spamd.mail.message import Message
from spamd.state import State


class Store:
    def __init__(
        self, settings: Settings, model: Model | None = None, *, cache_bytes: int = 4 << 20, durable: bool = True
    ) -> None:
        self.settings = settings
        self.model = model or model_for(settings)
        self.state = State(settings)
        self.workbench = Workbench(self.state, self.model)
        self.cache = FeatureCache(self.model.extractor, cache_bytes)
        self._verified = False
        self.rebuilds = 0
        self.unerased = False  # text that was taken back is still on the disk
        self.replica_only = not settings.ledger and _has_history(self.state.replica)
        path = self.state.replica if settings.ledger or self.replica_only else self.state.ledger
        self.shared: Ledger | None = None
        if settings.ledger:
            from spamd.ledger.postgres import PostgreSQL

            self.shared = Ledger(PostgreSQL(settings.ledger))
        self.state.prepare()
        with _translated():
            if not path.exists():
                os.close(self.state.open(path))
            self.file = SQLite(path, durable=durable)
            self.local = Ledger(self.file)
            if not self.local.exists():
                with self.state.lock("write"):
                    self.local.prepare()
        self.former = FormerIdentities(self.local)

    @property
    def truth(self) -> Ledger:
        return self.shared or self.local

    @property
    def counts(self) -> Counts:
        return self.workbench.counts

    def close(self) -> None:
        self.local.database.close()
        self.truth.database.close()

    def load(self) -> None:
        """Make the counts usable, without waiting for the network or for a writer that has already checked them."""
        with _translated(), self.state.lock("write", wait=False) as got:
            if got:
                self._repair()
        if self.workbench.token() is None:
            with self.locked():
                pass

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Within it nobody else on this host edits, and the counts equal the local ledger."""
        with _translated(), contextlib.ExitStack() as held:
            # The gate makes it fair: a long `train` cannot take the lock again ahead of a waiting daemon.
            with self.state.lock("gate"):
                held.enter_context(self.state.lock("write"))
            self._repair()
            yield

    def _repair(self) -> None:
        workbench = self.workbench
        if not self._verified and workbench.is_damaged():
            workbench.discard()
        self._verified = True
        head = self.local.head()
        if workbench.token() == head.token:
            return
        try:
            workbench.begin_empty()
            for lesson, features in self.lessons_with_features():
                assert lesson.label is not None
                workbench.add(features, lesson.label, None, lesson.weight)
            self._publish(head)
        finally:
            workbench.abandon()
        self.rebuilds += 1

    def lessons_with_features(self) -> Iterator[tuple[Lesson, Features]]:
        for batch in self.local.live():
            for some in batches(batch, AT_ONCE):
                features = self.model.extractor.features_of_each([Message.unpack(text) for _, text in some])
                yield from zip([lesson for lesson, _ in some], features, strict=True)

    def _publish(self, head: Head) -> None:
        self.counts.calibration = (head.slope, head.intercept) if head.slope else DEFAULT_CURVE
        self.workbench.publish(head.token)

    @contextlib.contextmanager
    def _counting(self) -> Iterator[Edit]:
        """The ledger must commit inside. If anything there fails, nobody ever sees the changes to the counts."""
        workbench, edit = self.workbench, Edit(self.local, self.workbench, self.cache)
        try:
            workbench.begin()
            yield edit
            if workbench.has_drifted:
                workbench.abandon()
                workbench.discard()
                self._repair()
            else:
                self._publish(edit.head)
        except BaseException:
            workbench.abandon()
            raise
        if edit.erased:
            workbench.shrink()
            with contextlib.suppress(LedgerError):  # the transaction itself has succeeded
                self.erase()

    def erase(self, seconds: float = 0.1) -> None:
        """Overwrite the text of lessons that were taken back. If that must wait for a reader, `unerased` is true."""
        self.unerased = True
        self.unerased = not self.file.scrub(seconds)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Edit]:
        """One transaction. Each change shows in `counts` at once; in the ledger, and to others, when this ends."""
        self._refuse_replica()
        self.follow()
        with self.locked(), contextlib.ExitStack() as counting:
            with self.truth.database.writing():
                self.truth.exists()  # a newer release may have taken it over meanwhile
                self._follow()
                edit = counting.enter_context(self._counting())
                yield edit
                if not edit.changed:
                    return
                edit.head = _successor(edit.head)
                edit.save(self.truth)
                self.truth.advance(edit.head)
            if self.shared:
                with self.local.database.writing():
                    edit.save(self.local)
                    self.local.advance(edit.head)

    def _refuse_replica(self) -> None:
        if self.replica_only:
            raise SpamdError(
                f"{self.state.root} follows a PostgreSQL ledger: give --ledger, or delete replica.sqlite there to stop"
            )

    def follow(self) -> int:
        """Catch up with the shared ledger, if there is one. Returns how many lessons changed."""
        if not self.shared:
            return 0
        changed, current = 0, False
        with contextlib.suppress(LedgerError):  # a new database, or a connection that the server has dropped
            current = self.shared.head() == self.local.head()
        if not current:
            if not self.shared.revision() and self.local.head().revision:
                # This host's copy may be the last one.
                raise LedgerError(
                    f"{self.shared.database.name} is empty, but had lessons: load a backup with `restore`"
                )
            self.shared.prepare()
            with self.locked():
                changed = self._follow()
        self.state.note_contact()
        return changed

    def _follow(self) -> int:
        if not self.shared:
            return 0
        with self.shared.database.reading():
            mine, theirs = self.local.head(), self.shared.head()
            if mine == theirs:
                return 0
            if self.shared.descends_from(mine):
                changed = self.shared.select("revision > ?", mine.revision)
            else:
                # New here, long away, or the database was restored: compare every lesson.
                stale = {lesson.identity: lesson for lesson in self.local.select()}
                changed = [lesson for lesson in self.shared.select() if stale.pop(lesson.identity, None) != lesson]
                changed += [Lesson(identity, None) for identity, lesson in stale.items() if lesson.label is not None]
            # Until the last batch the replica is at no state of the shared ledger, and has a token that says so.
            pending = list(batches(changed, 1000)) or [[]]
            for batch in pending:
                with self._counting() as edit, self.local.database.writing():
                    edit.copy(batch, self.shared)
                    edit.head = theirs if batch is pending[-1] else _successor(mine)._replace(revision=mine.revision)
                    edit.save(self.local)
                    self.local.advance(edit.head)
        return len(changed)

    def replace_with(self, source: Ledger) -> None:
        """Make the ledger hold exactly the lessons of `source`, in one transaction."""
        self._refuse_replica()
        with self.locked(), self.truth.database.writing():
            head = _successor(source.head()._replace(revision=self.truth.head().revision))
            copy(source, self.truth, head)
        self.erase()
        self.follow()
        with self.locked():
            pass


def copy(source: Ledger, target: Ledger, head: Head) -> None:
    """Within the target's `writing`. No follower can step over this: each compares every lesson."""
    for table in ("lessons", "texts", "heads"):
        target.database.query(f"DELETE FROM {table}")
    target.store(head.revision, source.select("label IS NULL"), {})
    for batch in source.live():
        target.store(head.revision, [lesson for lesson, _ in batch], {lesson.identity: text for lesson, text in batch})
    receipts.copy(source.database, target.database)
    target.advance(head)


def _has_history(path: Path) -> bool:
    if not os.path.exists(path):
        return False
    with contextlib.closing(SQLite(path)) as database:
        return Ledger(database).revision() > 0


def _successor(head: Head) -> Head:
    return head._replace(revision=head.revision + 1, token=secrets.randbits(62) + 1, time=time.time())


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LedgerError(f"cannot write to the state folder: {cause(error)}") from None
