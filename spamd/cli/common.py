"""What the commands that touch a model share."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from spamd import config
from spamd.bayes.counts import HAM, SPAM
from spamd.cli.output import warn
from spamd.errors import LedgerError, SpamdError
from spamd.learning.lesson import LABELS
from spamd.learning.review import Review
from spamd.learning.store import Store
from spamd.mailboxes.files import list_files, read_index, require
from spamd.mailboxes.mailbox import Unreadable
from spamd.parallel import Source

T = TypeVar("T")

_CACHE_BYTES = 256 << 20  # enough that the review of 20,000 new lessons reads none again


def settings_of(args: Namespace) -> config.Settings:
    return config.load(vars(args), os.environ)


@contextlib.contextmanager
def opened(args: Namespace, *, writing: bool = False) -> Iterator[Store]:
    """The model as it stands. If a shared ledger is out of reach, a reader gets this host's last copy."""
    with contextlib.closing(Store(settings_of(args), cache_bytes=_CACHE_BYTES)) as store:
        store.load()
        try:
            store.follow()
            if store.rebuilds and (review := Review(store)).adopt():
                review.finish()
        except LedgerError as error:
            if writing:
                raise
            warn(f"using this host's last copy of the ledger: {error}")
        yield store


def sources(paths: list[str], label: int | None = None) -> list[Source]:
    require(paths)
    return [Source(*file, label) for path in paths for file in list_files(path, ham=label == HAM)]


def labelled_sources(args: Namespace) -> tuple[list[Source], dict[str, str]]:
    """What --index, --spam and --ham name, and how each path of an index was written there."""
    if not (args.index or args.spam or args.ham):
        raise SpamdError(f"{args.command} needs --spam, --ham or --index")
    rows = [row for index in map(Path, args.index) for row in read_index(index, config.read_text(index))]
    listed = [Source(path, "", LABELS.index(label), single=True) for label, _, path in rows]
    spam, ham = sources(args.spam, SPAM), sources(args.ham, HAM)
    return listed + _outside(spam, args.spam, args.ham) + _outside(ham, args.ham, args.spam), {
        path: written for _, written, path in rows
    }


def _outside(found: list[Source], own: list[str], others: list[str]) -> list[Source]:
    """With `--spam mail/junk --ham mail`, what is in the junk folder is spam only."""
    mine, theirs = ({os.path.realpath(path) + os.sep for path in paths} for paths in (own, others))
    if both := mine & theirs:
        raise SpamdError(f"{both.pop().rstrip(os.sep)} is given as both spam and ham")
    nested = tuple(path for path in theirs if path.startswith(tuple(mine)))
    return [
        source
        for source in found
        if not nested or source.path in own or not (os.path.realpath(source.path) + os.sep).startswith(nested)
    ]


class Failures:
    """Reports what could not be read, and remembers that for the exit status."""

    def __init__(self) -> None:
        self.count = 0

    def without(self, items: Iterable[T | Unreadable]) -> Iterator[T]:
        for item in items:
            if isinstance(item, Unreadable):
                warn(f"{item.source}: {item.cause}")
                self.count += 1
            else:
                yield item

    @property
    def status(self) -> int:
        return min(1, self.count)
