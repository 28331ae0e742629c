"""One run over all mailboxes: surveys them, shares the room out, and teaches what was chosen.

A mailbox's notes are stored only after its lessons, so a run that is cut short loses nothing.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from spamd.batches import batches
from spamd.bayes.counts import HAM, SPAM
from spamd.errors import MailboxError
from spamd.learning.batch import Account, Batch
from spamd.learning.store import Store
from spamd.learning.teaching import Act, Study, study
from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import LABELS, Fate
from spamd.mail.message import fair_shares
from spamd.mailboxes.found import LeftOut, Mail, Unreadable
from spamd.parallel import each_result
from spamd.settling.mailbox import IN_DOUBT, UNREAD, Folder, Mailbox
from spamd.settling.notes import Notes, Taught, hashed, name_in_ledger
from spamd.settling.survey import NOT_SAMPLED, Candidate, Period, Survey, sampled, survey

_MOST_IN_A_RUN = 40_000  # keeps a first run within 5 minutes and 500 MB
_ROOM_WHEN_FULL = 0.1  # of max_lessons; older lessons then expire
_PORTION = 100  # messages that are read over one connection
_FATES: dict[str, Fate] = {"spam": "tagged", "ham": "passed", "unsure": "passed"}
_IN_BOTH = "both in Junk and in another folder"
_OVERRULED = "overruled by a correction, or forgotten"


class _Read(NamedTuple):
    study: Study
    source: str
    fate: Fate


class _Progress:
    """With one mailbox."""

    def __init__(self, found: Survey, *, has_work: bool) -> None:
        self.notes: Notes = found.notes
        self.is_whole = not found.problems  # all of it has been seen
        self.unseen = {key: self.notes.taught.pop(key) for key in found.unseen}
        self.gone = {(each.message, each.label) for each in self.unseen.values()}
        self.labels = {each.message: each.label for each in self.notes.taught.values() if has_work}
        self.met: set[int] = set()  # the messages that this run has read

    def packed(self) -> bytes:
        """After a failure, a lesson that has left its place may yet turn up in another."""
        if not self.is_whole:
            self.notes.taught |= {key: each for key, each in self.unseen.items() if each.message not in self.met}
        return self.notes.pack()


_Portion = tuple[int, list[Candidate]]  # with its mailbox's place in the list
_Results = list[tuple[Candidate, _Read | Unreadable | LeftOut | None]]


class Run:
    def __init__(self, store: Store, mailboxes: Sequence[Mailbox], period: Period, notes: Ledger | None) -> None:
        """`notes` has those of earlier runs; without it, as in a ledger of an earlier format, all mail is new."""
        self._store, self._mailboxes, self._period, self._notes = store, mailboxes, period, notes
        self.accounts: defaultdict[tuple[str, Folder], Account] = defaultdict(Account)  # by owner and folder
        self._problems = Counter[str]()
        self._surveys: list[bytes] = []  # pickled, which takes far less memory
        self._sizes: list[list[int]] = [[] for _ in LABELS]
        self._progress: list[_Progress] = []
        self._portions: list[_Portion] = []
        self._batch = Batch(store, bulk=True)

    @property
    def problems(self) -> list[str]:
        return [text + f" ({count:,} times)" * (count > 1) for text, count in self._problems.items()]

    def _stored_notes(self, at: int) -> bytes:
        return self._notes.notes_on(name_in_ledger(self._mailboxes[at])) if self._notes else b""

    def survey(self) -> Iterator[None]:
        """One step for each mailbox."""

        def surveyed(task: tuple[int, bytes]) -> tuple[bytes, list[int]]:
            found = survey(self._mailboxes[task[0]], task[1], self._period)
            return pickle.dumps(found), [sum(each.folder.label == label for each in found.new) for label in LABELS]

        tasks = ((at, self._stored_notes(at)) for at in range(len(self._mailboxes)))
        for _, (found, sizes) in each_result(surveyed, tasks, self._store.settings.processes):
            self._surveys.append(found)
            for label, size in enumerate(sizes):
                self._sizes[label].append(size)
            yield None

    def choose(self) -> int:
        """Each class gets half of the room if it can use it, and within it each user as much as any other."""
        limit = self._store.settings.max_lessons
        room = min(_MOST_IN_A_RUN, max(limit - sum(self._store.counts.lessons), int(_ROOM_WHEN_FULL * limit)))
        shares = list(map(fair_shares, self._sizes, fair_shares(list(map(sum, self._sizes)), room), strict=False))
        for at, mailbox in enumerate(self._mailboxes):
            found: Survey = pickle.loads(self._surveys[at])
            self._surveys[at], chosen = b"", found.moved
            for label, name in enumerate(LABELS):
                taken, others = sampled([each for each in found.new if each.folder.label == name], shares[label][at])
                chosen += taken
                for candidate in others:
                    found.pass_over(candidate, NOT_SAMPLED)
            for (folder, cause), count in found.left_out.items():
                self.accounts[mailbox.owner, folder].left_out[cause] += count
            self._problems.update(f"{mailbox.name}: {problem}" for problem in found.problems)
            self._portions += [(at, some) for some in batches(sorted(chosen, key=attrgetter("date")), _PORTION)]
            self._progress.append(_Progress(found, has_work=bool(chosen)))
        # So the curve is fitted to the latest mail, and the oldest expires first.
        self._portions.sort(key=lambda portion: portion[1][len(portion[1]) // 2].date)
        return sum(len(candidates) for _, candidates in self._portions)

    def teach(self) -> Iterator[None]:
        """One step for each message."""
        store = self._store
        extractor, former = store.model.extractor, store.former.exist

        def studied(portion: _Portion) -> tuple[_Results, str]:
            mailbox, results = self._mailboxes[portion[0]], _Results()
            try:
                for candidate, found in _read(mailbox, portion[1]):
                    if isinstance(found, Mail):
                        lesson = study(found, extractor, mailbox.owner, former=former)
                        results.append((candidate, _Read(lesson, found.source, _FATES.get(found.verdict, "unjudged"))))
                    else:
                        results.append((candidate, found))
            except MailboxError as error:
                return results, f"{mailbox.name}: {error}"
            return results, ""

        for (at, _), (results, problem) in each_result(studied, self._portions, store.settings.processes):
            if problem:
                self._problems[problem] += 1
                self._progress[at].is_whole = False
            for candidate, found in sorted(results, key=lambda result: result[0].date):
                self._take(at, candidate, found)
                yield None
        self._batch.flush()
        self._store_notes()
        for account in self.accounts.values():
            del account.changes["unknown"]  # a lesson that was to be taken back, and was none
            if overruled := account.changes.pop("superseded", 0):
                account.left_out[_OVERRULED] = overruled

    def _take(self, at: int, candidate: Candidate, found: _Read | Unreadable | LeftOut | None) -> None:
        progress, folder = self._progress[at], candidate.folder
        account = self.accounts[self._mailboxes[at].owner, folder]
        if found is None:
            account.left_out["moved or deleted during this run"] += 1
            progress.is_whole = False
            return
        if isinstance(found, Unreadable):  # it is tried again next time
            self._problems[f"{self._mailboxes[at].name}: a message in {folder.name}: {found.cause}"] += 1
            progress.is_whole = False
            return
        cause = found.cause if isinstance(found, LeftOut) else candidate.objection
        message = hashed(found.study.identity) if isinstance(found, _Read) else 0
        label = SPAM if folder.label == "spam" else HAM
        has_changed_sides = (message, 1 - label) in progress.gone
        if isinstance(found, LeftOut) or cause in IN_DOUBT or (cause and not has_changed_sides):
            progress.notes.passed_over.add(candidate.key)
            account.left_out[cause] += 1
            if (
                isinstance(found, _Read)
                and cause in IN_DOUBT
                and (has_changed_sides or (message, label) in progress.gone)
            ):
                self._batch.add(Act(found.study, None, found.source, candidate.date, found.fate), account)
            return
        progress.notes.taught[candidate.key] = Taught(message, label, candidate.date)
        progress.met.add(message)
        act = Act(found.study, label, found.source, candidate.date, found.fate)
        if progress.labels.setdefault(message, label) != label:
            progress.labels[message] = -1  # nor is a third copy taught
            account.left_out[_IN_BOTH] += 1
            act = act._replace(label=None)
        elif cause == UNREAD and not folder.is_inbox:
            act = act._replace(label=None)  # it has left Junk, but maybe for a bin under a name that we do not know
        elif (message, label) in progress.gone and not (has_changed_sides or self._period.again):
            return  # over IMAP it only seems new in another folder, and its lesson may have been rolled back
        self._batch.add(act, account)

    def _store_notes(self) -> None:
        truth = self._store.truth
        for some in batches(range(len(self._mailboxes)), 50):
            packed = {at: self._progress[at].packed() for at in some}
            if changed := [at for at in some if packed[at] != self._stored_notes(at)]:
                with truth.writing():
                    truth.migrate()
                    for at in changed:
                        truth.store_notes(name_in_ledger(self._mailboxes[at]), packed[at])


def _read(
    mailbox: Mailbox, candidates: list[Candidate]
) -> Iterator[tuple[Candidate, Mail | Unreadable | LeftOut | None]]:
    """With None for a message that has gone meanwhile."""
    with mailbox.open() as contents:
        for folder, here in groupby(sorted(candidates, key=attrgetter("folder")), attrgetter("folder")):
            by_address = {candidate.address: candidate for candidate in here}
            yield from ((by_address.pop(address), found) for address, found in contents.read(folder, list(by_address)))
            yield from ((candidate, None) for candidate in by_address.values())
