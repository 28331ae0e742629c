"""What the commands that touch a model share."""

import contextlib
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from spamd import config
from spamd.cli.output import warn
from spamd.errors import LedgerError, SpamdError
from spamd.learning.review import Review
from spamd.learning.scratch import readable
from spamd.learning.store import Store
from spamd.mailboxes.files import Source, list_files, read_index, require
from spamd.mailboxes.found import LeftOut, Unreadable

T = TypeVar("T")

_MOST_ALIKE = 20  # complaints about one folder
_CACHE_BYTES = 256 << 20  # enough that the review of 20,000 new lessons reads none again


def settings_of(args: Namespace) -> config.Settings:
    return config.load(vars(args), os.environ)


@contextlib.contextmanager
def store_of(args: Namespace, *, writing: bool = False) -> Iterator[Store]:
    """A command that only reads can also do so from a read-only folder."""
    settings = settings_of(args)
    with (
        contextlib.nullcontext(settings) if writing else readable(settings) as usable,
        contextlib.closing(Store(usable, cache_bytes=_CACHE_BYTES)) as store,
    ):
        yield store


@contextlib.contextmanager
def opened(args: Namespace, *, writing: bool = False) -> Iterator[Store]:
    """The model as it stands. If a shared ledger is out of reach, a reader gets this host's last copy."""
    with store_of(args, writing=writing) as store:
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


def sources(paths: list[str]) -> list[Source]:
    require(paths)
    return [source for path in paths for source in list_files(path)]


def labelled_sources(args: Namespace) -> tuple[list[Source], dict[str, str]]:
    """What --index, --spam and --ham name, and how each path of an index was written there."""
    if not (args.index or args.spam or args.ham):
        raise SpamdError(f"{args.command} needs --spam, --ham or --index")
    found, written = [], {}
    for index in args.index:
        for label, name, path in read_index(Path(index), config.read_text(Path(index))):
            found.append(Source(path, label=label, listed_in=index))
            written[path] = name
    require([*args.spam, *args.ham])
    spam, ham = (set(map(os.path.realpath, paths)) for paths in (args.spam, args.ham))
    if both := spam & ham:
        raise SpamdError(f"{both.pop()} is given as both spam and ham")
    for label, paths in (("spam", args.spam), ("ham", args.ham)):
        # With `--spam mail/junk --ham mail`, what is in the junk folder is spam only.
        files = (source for path in paths for source in list_files(path, apart=spam | ham))
        found += [source._replace(label=label, everything=args.all) for source in files]
    return found, written


class Failures:
    """Reports what could not be read, and remembers that for the exit status."""

    def __init__(self) -> None:
        self.count = 0
        self.left_out = Counter[str]()
        self._causes = Counter[tuple[str, str]]()

    def report(self, item: Unreadable) -> None:
        self.count += 1
        self._causes[kind := (item.folder.name, item.cause)] += 1
        if self._causes[kind] <= _MOST_ALIKE:
            warn(f"{item.source}: {item.cause}")
        elif self._causes[kind] == _MOST_ALIKE + 1:
            warn(f"{item.folder.name}: the same for more files")

    def without(self, items: Iterable[T | Unreadable | LeftOut]) -> Iterator[T]:
        for item in items:
            if isinstance(item, Unreadable):
                self.report(item)
            elif isinstance(item, LeftOut):
                self.left_out[item.cause] += 1
            else:
                yield item

    @property
    def status(self) -> int:
        return min(1, self.count)
