"""Keeps the counts equal to the ledger. Every change to either goes through `Store.editing`.

Any process on the host may edit; a file lock gives them turns. With PostgreSQL the host keeps a replica in SQLite:
the counts follow the replica, all reads go to it, and it still has a lesson's text when the time comes to subtract it.
"""

import contextlib
import os
from collections.abc import Iterator
from functools import partial

from spamd.batches import batches
from spamd.bayes.counts import Counts
from spamd.bayes.model import Model
from spamd.bayes.verdict import DEFAULT_CURVE
from spamd.config import Settings
from spamd.errors import LedgerError, SpamdError, cause
from spamd.learning.edit import Edit, FeatureCache
from spamd.learning.snapshot import model_for, publish_users
from spamd.learning.workbench import Workbench
from spamd.ledger.former import FormerIdentities
from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import Head, Lesson
from spamd.ledger.local import LocalLedger, has_history
from spamd.ledger.migrations import FORMAT
from spamd.ledger.replica import differences
from spamd.log import log
from spamd.state import State
from spamd.users import Users


class Store:
    def __init__(
        self,
        settings: Settings,
        model: Model | None = None,
        *,
        cache_bytes: int = 4 << 20,
        durable: bool = True,
        workbench: type[Workbench] = Workbench,
    ) -> None:
        self.settings = settings
        self.model = model or model_for(settings)
        self.state = State(settings)
        self.workbench = workbench(self.state, self.model)
        self.cache = FeatureCache(self.model.extractor, cache_bytes)
        self._has_verified = False
        self.rebuilds = 0
        self.unerased = False  # text that was taken back is still on the disk
        self.replica_only = not settings.ledger and has_history(self.state.replica)
        path = self.state.replica if settings.ledger or self.replica_only else self.state.ledger
        self.shared: Ledger | None = None
        if settings.ledger:
            from spamd.ledger.postgres import PostgreSQL

            self.shared = Ledger(PostgreSQL(settings.ledger))
        self.state.prepare()
        with _translated():
            if not path.exists():
                os.close(self.state.open(path))
            self.local = LocalLedger(path, durable=durable)
            if not self.local.exists():
                with self._turn():
                    self.local.prepare()
        self.former = FormerIdentities(self.local)

    @property
    def truth(self) -> Ledger:
        return self.shared or self.local

    @property
    def counts(self) -> Counts:
        return self.workbench.counts

    def users(self) -> Users:
        return Users.of(self.local.deliveries())

    def close(self) -> None:
        self.local.close()
        self.truth.close()

    def migrate(self, ledger: Ledger) -> None:
        """For those who will write. Readers leave an earlier format as it is: an earlier release may still need it."""
        if not ledger.is_prepared():
            with _translated(), self._turn():
                ledger.prepare()
            log.info("migrated", ledger=ledger.name, format=FORMAT)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Edit]:
        """One transaction. Each change shows in `counts` at once; in the ledger, and to others, when this ends.

        A failure before step 4 changes nothing. After it the change stands: a replica that missed step 5 catches up
        at the next `follow`, and counts that missed step 6 are rebuilt at the next `locked`.
        """
        self._refuse_replica()
        self.follow()  # most of step 3, without holding up the other hosts
        with self.locked(), self._undoing():  # 1. Keep out this host's other writers,
            with self.truth.writing():  # 2. and then the other hosts'.
                self.truth.migrate()  # a newer release may have taken it over meanwhile
                self._catch_up()  # 3. Take in what they have written.
                edit = self._begin()
                yield edit
                if changed := edit.changed:
                    edit.head = edit.head.successor()
                    edit.save(self.truth)
            # 4. The truth has committed.
            if changed and self.shared:
                with self.local.writing():  # 5. The replica commits the same.
                    edit.save(self.local)
            self._publish(edit)  # 6. The workers see the new counts.

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Within it nobody else on this host edits, and the counts equal the local ledger."""
        with _translated(), self._turn():
            self._repair()
            yield

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            # The gate makes it fair: a long `train` cannot take the lock again ahead of a waiting daemon.
            with self.state.lock("gate"):
                held.enter_context(self.state.lock("write"))
            yield

    @contextlib.contextmanager
    def _undoing(self) -> Iterator[None]:
        """If anything within fails, nobody ever sees its changes to the counts."""
        try:
            yield
        except BaseException:
            self.workbench.abandon()
            raise

    def _begin(self) -> Edit:
        self.workbench.begin()
        return Edit(self.local, self.workbench, self.cache)

    def _publish(self, edit: Edit) -> None:
        if self.workbench.has_drifted:
            self.rebuild()
        else:
            if edit.has_changed_users:
                publish_users(self.state, self.users())
            self._seal(edit.head)
        if edit.erased:
            self.workbench.shrink()
            with contextlib.suppress(LedgerError):  # the transaction itself has succeeded
                self.erase()

    def _seal(self, head: Head) -> None:
        self.counts.calibration = (head.slope, head.intercept) if head.slope else DEFAULT_CURVE
        self.counts.spam_share = head.spam_share
        self.workbench.publish(head.nonce)

    def load(self) -> None:
        """Make the counts usable, without waiting for the network or for a writer that has already checked them."""
        with _translated(), self.state.lock("write", wait=False) as got:
            if got:
                self._repair()
        if self.workbench.nonce() is None:
            with self.locked():
                pass

    def _repair(self) -> None:
        if not self._has_verified and self.workbench.is_damaged():
            self.workbench.discard()
        self._has_verified = True
        if self.workbench.nonce() != self.local.head().nonce:
            self.rebuild()

    def rebuild(self) -> None:
        """Count every lesson of the local ledger anew. Only for the holder of the lock."""
        workbench = self.workbench
        workbench.abandon()
        with self._undoing():
            workbench.begin_empty()
            for batch in self.local.live():
                for lesson, text in batch:
                    workbench.recount(Lesson(lesson.identity, None), lesson, partial(self.cache.get, text))
            publish_users(self.state, self.users())
            self._seal(self.local.head())
        self.rebuilds += 1

    def erase(self, seconds: float = 0.1) -> None:
        """Overwrite the text of lessons that were taken back. If that must wait for a reader, `unerased` is true."""
        self.unerased = True
        self.unerased = not self.local.file.scrub(seconds)

    def _refuse_replica(self) -> None:
        if self.replica_only:
            raise SpamdError(
                f"{self.state.root} follows a PostgreSQL ledger: give --ledger, or delete replica.sqlite there to stop"
            )

    def follow(self) -> int:
        """Catch up with the shared ledger, if there is one. Returns how many lessons changed."""
        if not self.shared or not self.local.is_prepared():  # a replica of an earlier format cannot be written
            return 0
        changed, is_level = 0, False
        with contextlib.suppress(LedgerError):  # a new database, or a connection that the server has dropped
            is_level = self.shared.head() == self.local.head()
        if not is_level:
            if not self.shared.revision() and self.local.head().revision:
                # This host's copy may be the last one.
                raise LedgerError(f"{self.shared.name} is empty, but had lessons: load a backup with `restore`")
            if not self.shared.exists():
                self.shared.prepare()
            with self.locked(), self._undoing():
                changed = self._catch_up()
        self.state.note_contact()
        return changed

    def _catch_up(self) -> int:
        if not self.shared:
            return 0
        with self.shared.reading():
            mine, theirs = self.local.head(), self.shared.head()
            if mine == theirs:
                return 0
            changed = differences(self.shared, self.local)
            pending = list(batches(changed, 1000)) or [[]]
            for batch in pending:
                with self.local.writing():
                    edit = self._begin()
                    edit.copy(batch, self.shared)
                    # Until the last batch the replica is at no state of the shared ledger, and its nonce says so.
                    edit.head = theirs if batch is pending[-1] else mine.successor()._replace(revision=mine.revision)
                    edit.save(self.local)
                self._publish(edit)
        return len(changed)

    def replace_with(self, source: Ledger) -> None:
        """Make the ledger hold exactly the lessons of `source`, in one transaction."""
        self._refuse_replica()
        with self.locked(), self.truth.writing():
            self.truth.replace_with(source, source.head()._replace(revision=self.truth.head().revision).successor())
        self.erase()
        self.follow()
        with self.locked():
            pass


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LedgerError(f"cannot write to the state folder: {cause(error)}") from None
