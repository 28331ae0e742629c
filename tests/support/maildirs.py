"""Users' Maildirs with synthetic mail, and what a ledger has learned from them."""

import contextlib
import itertools
import os
import time

from spamd.ledger.lesson import LABELS
from spamd.ledger.local import LocalLedger
from tests.support.daemon import spamd
from tests.support.learning import identity

_NUMBERS = itertools.count()


class Site:
    def __init__(self, folder, state=None):
        self.root, self.state = folder / "vmail", state or folder / "state"
        self.pattern = f"{self.root}/{{domain}}/{{user}}/Maildir"

    def maildir(self, user, folder=""):
        for name in ("", folder):
            for part in ("cur", "new", "tmp"):
                (self.root / "example.org" / user / "Maildir" / name / part).mkdir(parents=True, exist_ok=True)
        return self.root / "example.org" / user / "Maildir" / folder

    def put(self, user, folder, raw, flags="S", days=5):
        """With `flags` None it lies in `new`."""
        name = f"1700000000.M{next(_NUMBERS)}.host"
        path = self.maildir(user, folder) / (f"new/{name}" if flags is None else f"cur/{name}:2,{flags}")
        path.write_bytes(raw.replace(b"\r\n", b"\n"))
        os.utime(path, (date := time.time() - days * 86400, date))
        return path

    def move(self, path, user, folder, flags="S"):
        return path.rename(self.maildir(user, folder) / "cur" / f"{path.name.partition(':')[0]}:2,{flags}")

    def train(self, *flags, **options):
        return spamd("train", "--state", self.state, "--mailboxes", self.pattern, *flags, **options)


def lessons_in(state):
    with contextlib.closing(LocalLedger(state / "ledger.sqlite")) as ledger:
        return [lesson for lesson in ledger.all_lessons() if lesson.label is not None]


def labels_of(state, raw):
    """By owner, without the domain."""
    copies = [lesson for lesson in lessons_in(state) if lesson.identity == identity(raw)]
    return {lesson.owner.partition("@")[0]: LABELS[lesson.label] for lesson in copies}
