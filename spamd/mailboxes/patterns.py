"""Paths such as /var/vmail/{domain}/{user}/Maildir, which also say whose each folder is."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from spamd.users import SITE, user_name

_PLACEHOLDER = re.compile(r"\{(user|domain)\}")
_PIECE = re.compile(r"\{(?:user|domain)\}|\*\*/|\*|\?|\[[^]/]+\]|.", re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


def names_users(pattern: str) -> bool:
    return "{user}" in pattern


def as_glob(pattern: str) -> str:
    return re.sub(rf"\*?(?:{_PLACEHOLDER.pattern}\*?)+", "*", pattern)


def closed_folders(pattern: Path) -> Iterator[str]:
    """Those that a glob may not enter. It passes over them without a word."""
    for above, below in zip(pattern.parents, (pattern, *pattern.parents), strict=False):
        needed = os.X_OK | (os.R_OK if glob.has_magic(below.name) else 0)
        for path in map(os.path.normpath, glob.glob(str(above), recursive=True)):
            if not os.access(path, needed) and os.path.isdir(path) and not path.endswith("/lost+found"):
                yield path


def owner_in(path: str, pattern: str) -> str:
    """Of a path that the pattern has matched; SITE if it names none."""
    expression = ""
    for piece in _PIECE.findall(os.path.normpath(pattern)):
        if placeholder := _PLACEHOLDER.fullmatch(piece):
            name = placeholder[1]
            expression += f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>[^/]+)"
        else:
            expression += _WILDCARDS.get(piece) or ("[^/]" if len(piece) > 1 else re.escape(piece))
    parts = found.groupdict() if (found := re.fullmatch(expression, os.path.normpath(path), re.S)) else {}
    name = parts.get("user", "")
    try:
        return user_name(f"{name}@{parts['domain']}" if "domain" in parts and "@" not in name else name)
    except ValueError:
        return SITE
