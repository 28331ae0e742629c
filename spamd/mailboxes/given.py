"""The files that a user means by the paths and indexes given to a command."""

import os
from collections.abc import Sequence
from pathlib import Path

from spamd.config import read_text
from spamd.errors import SpamdError
from spamd.mailboxes.files import Source, list_files


def sources(paths: Sequence[str]) -> list[Source]:
    require(paths)
    return [source for path in paths for source in list_files(path)]


def labelled_sources(
    spam: Sequence[str], ham: Sequence[str], indexes: Sequence[str], *, everything: bool
) -> tuple[list[Source], dict[str, str]]:
    """With how each path of an index was written there."""
    if not (indexes or spam or ham):
        raise SpamdError("this needs --spam, --ham or --index")
    found, written = [], {}
    for index in indexes:
        for label, name, path in read_index(Path(index), read_text(Path(index))):
            found.append(Source(path, label=label, listed_in=index))
            written[path] = name
    require([*spam, *ham])
    real_spam, real_ham = (set(map(os.path.realpath, paths)) for paths in (spam, ham))
    if both := real_spam & real_ham:
        raise SpamdError(f"{both.pop()} is given as both spam and ham")
    apart = real_spam | real_ham  # with `--spam mail/junk --ham mail`, what is in the junk folder is spam only
    for label, paths in (("spam", spam), ("ham", ham)):
        files = (source for path in paths for source in list_files(path, apart))
        found += [source._replace(label=label, everything=everything) for source in files]
    return found, written


def require(paths: Sequence[str]) -> None:
    for path in paths:
        if path != "-" and not os.path.exists(path):
            raise SpamdError(f"{path}: no such file or folder")


def read_index(index: Path, text: str) -> list[tuple[str, str, str]]:
    """The label, the path as written and the path to open, for each line of a TREC index."""
    rows = []
    folder = os.path.dirname(index)
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split(None, 1)
        if not words or words[0].startswith("#"):
            continue
        if len(words) < 2 or words[0].lower() not in ("spam", "ham"):
            raise SpamdError(f"{index}, line {number}: expected 'spam PATH' or 'ham PATH', not {line[:60]!r}")
        written = words[1].strip()
        for name in (written, written.strip('"').replace("\\", "/")):
            if os.path.isfile(path := os.path.join(folder, name)):
                break
        else:
            raise SpamdError(f"{index}, line {number}: {written}: no such file")
        rows.append((words[0].lower(), written, path))
    if not rows:
        raise SpamdError(f"{index}: lists no messages")
    return rows
