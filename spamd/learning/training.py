"""Teaches from files and mailboxes, and keeps account of what became of each folder.

What the user named is learned as it is read. Subfolders wait in a temporary file until then, so that the model can
say whether each holds what it is being taught as.
"""

import os
import pickle
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import Extractor
from spamd.learning.batch import Account, Batch
from spamd.learning.review import Review
from spamd.learning.store import Store
from spamd.learning.teaching import BULK, Act, Study, study
from spamd.ledger.lesson import LABELS, label_of
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable
from spamd.mailboxes.place import Folder
from spamd.mailboxes.reports import meant_by

_SAMPLE = 100  # messages by which a folder is judged
_ENOUGH_TO_JUDGE = 10  # lessons of each class
_SMALL_FOLDER = 5
_CLEARLY = 2.0  # log-odds; a small folder is held back only if it is this far on the other side


class Meant(NamedTuple):
    """A message that is to be taught."""

    study: Study
    source: str
    folder: Folder
    attached: bool


Result = Meant | Unreadable | LeftOut


def studied(
    extractor: Extractor, owner: str, former: bool, reports: bool, mail: Mail, source: Source
) -> Iterator[Result]:
    """With `reports`, every message that has others attached is one. Otherwise only a file that was named can be."""
    meant: Iterable[Found] = [mail]
    if not source.listed_in:
        # One message behind a From line may be a saved report or a small mailbox. The first is the likelier for spam.
        in_mailbox = source.reading.place.in_maildir or (mail.in_mbox and source.label == "ham")
        is_report = reports or (mail.alone and not (source.named or in_mailbox))
        meant = meant_by(mail, source.label, is_report=is_report, everything=source.everything)
    for found in meant:
        if isinstance(found, Mail):
            yield Meant(study(found, extractor, owner, former=former), found.source, found.folder, found is not mail)
        else:
            yield found


class Training:
    def __init__(self, store: Store, *, bulk: bool, review: Callable[[Review], None]) -> None:
        self._store, self._batch, self._review = store, Batch(store, bulk=bulk), review
        self.accounts: defaultdict[tuple[str, str], Account] = defaultdict(Account)  # by label and folder
        self.attached = 0
        self.identities: dict[str, str] = {}  # with the label that each has been given
        self._count = 0

    def run(self, items: Iterable[tuple[Result, Source]]) -> Iterator[Unreadable]:
        with tempfile.TemporaryFile(dir=self._store.state.spool) as aside:
            for item, source in items:
                account = self.accounts[source.label, item.folder.name]
                account.named = source.named or source.path
                if not isinstance(item, Meant):
                    account.left_out[item.cause] += 1
                    if isinstance(item, Unreadable):
                        yield item
                    continue
                self._count += 1
                self._batch.bulk |= self._count > BULK
                if item.folder.named or item.folder.fits or source.everything or not source.label:
                    self._add(item, source.label, account, once=not source.listed_in)
                else:
                    account.waiting.append(aside.tell())
                    self._store.cache.put(item.study.text, item.study.features)
                    pickle.dump((item.study[:2], item.study[3:], item[1:]), aside)
            self._teach_subfolders(aside)
        self._batch.flush()

    def _add(self, item: Meant, label: str, account: Account, *, once: bool = True) -> None:
        if (first := self.identities.setdefault(item.study.identity, label)) != label and once:
            account.left_out[f"also among the {first}"] += 1
            return
        self.attached += item.attached
        self._batch.add(Act(item.study, label_of(label), item.source, 0.0), account)

    def _teach_subfolders(self, aside: IO[bytes]) -> None:
        waiting = {key: account for key, account in self.accounts.items() if account.waiting}
        folders_in = Counter(account.named for account in self.accounts.values())
        # An archive of one folder is that folder.
        admitted = [
            key
            for key, account in waiting.items()
            if folders_in[account.named] == 1 and not os.path.isdir(account.named)
        ]
        while waiting:
            for key in admitted:
                account = waiting.pop(key)
                for at in account.waiting:
                    self._add(self._fetched(aside, at), key[0], account)
            self._batch.flush()
            if waiting:
                self._review(Review(self._store))
                leanings = {key: self._leaning(aside, key[0], account) for key, account in waiting.items()}
                if not (admitted := self._admissible(waiting, leanings)):
                    break
        for (label, _), account in waiting.items():
            account.left_out[f"held back: it looks like {'ham' if label == 'spam' else 'spam'}"] += len(account.waiting)

    def _fetched(self, aside: IO[bytes], at: int) -> Meant:
        aside.seek(at)
        (identity, text), details, rest = pickle.load(aside)
        return Meant(Study(identity, text, self._store.cache.get(text), *details), *rest)

    def _leaning(self, aside: IO[bytes], label: str, account: Account) -> float:
        """The log-odds that its middle message is of the other class."""
        model, counts = self._store.model, self._store.counts
        odds = []
        for at in account.waiting[:: len(account.waiting) // _SAMPLE + 1]:
            features = self._fetched(aside, at).study.features
            score = model.log_odds(counts, model.evidence(counts, features).score)
            odds.append(score if label == "ham" else -score)
        return statistics.median_low(odds)

    def _admissible(
        self, waiting: dict[tuple[str, str], Account], leanings: dict[tuple[str, str], float]
    ) -> list[tuple[str, str]]:
        lessons = self._store.counts.lessons
        lacking = [LABELS[label] for label in (HAM, SPAM) if lessons[label] < _ENOUGH_TO_JUDGE]
        if not lacking:
            return [
                key
                for key, account in waiting.items()
                if leanings[key] <= _CLEARLY * (len(account.waiting) < _SMALL_FOLDER)
            ]
        # It cannot judge yet. So it first learns the folders that are least like the other class, until it can.
        candidates = sorted(
            (key for key in waiting if key[0] in lacking), key=lambda key: (leanings[key], -len(waiting[key].waiting))
        )
        chosen, size = [], 0
        for key in candidates:
            chosen.append(key)
            if (size := size + len(waiting[key].waiting)) >= _ENOUGH_TO_JUDGE:
                break
        for key in chosen or waiting:
            waiting[key].is_unchecked = True
        return chosen or list(waiting)
