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
from spamd.mail.files import list_files, read_index, require
from spamd.mail.mailbox import Unreadable
from spamd.parallel import Source

T = TypeVar("T")


def settings_of(args: Namespace) -> config.Settings:
    return config.load(vars(args), os.environ)


@contextlib.contextmanager
def opened(args: Namespace, cache_bytes: int = 0) -> Iterator[Store]:
    """The model as it stands. If a shared ledger is out of reach, this host's last copy of it."""
    with contextlib.closing(Store(settings_of(args), cache_bytes=cache_bytes)) as store:
        store.load()
        try:
            store.follow()
            if store.rebuilds and (review := Review(store)).adopt():
                review.finish()
        except LedgerError as error:
            if cache_bytes:  # the caller means to write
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
    return listed + sources(args.spam, SPAM) + sources(args.ham, HAM), {path: written for _, written, path in rows}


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
