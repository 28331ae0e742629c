"""Rejected messages, kept for a while. Each is a file: a line of JSON with the envelope, then the message."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamd.errors import SpamdError
from spamd.mail.stamp import Stamp
from spamd.mailboxes.found import Mail
from spamd.state import State

ID = re.compile(r"[0-9a-f]{16}")


class Held(NamedTuple):
    id: str
    time: float
    client: str
    received: str
    sender: str
    recipients: list[str]
    mail_from: str  # the arguments as they came
    rcpt_to: list[str]
    subject: str
    probability: float
    size: int
    helo: str = ""

    def mail(self, raw: bytes) -> Mail:
        """As it would have been delivered."""
        stamp = Stamp(self.id, self.received, "spam", self.probability, 0.0, 0.0)
        return Mail(self.id, raw, "spam", trail=stamp.headers())


class Quarantine:
    def __init__(self, state: State) -> None:
        self._state, self._folder = state, state.quarantine

    def keep(self, held: Held, chunks: Iterable[bytes]) -> None:
        draft = self._folder / f".{held.id}"
        try:
            with open(self._state.open(draft, os.O_EXCL), "wb") as file:
                file.write(json.dumps(held._asdict()).encode() + b"\n")
                file.writelines(chunks)
            draft.rename(self._folder / held.id)
        finally:
            draft.unlink(missing_ok=True)

    def __iter__(self) -> Iterator[Held]:
        """Oldest first: an id begins with the time."""
        for name in sorted(filter(ID.fullmatch, os.listdir(self._folder))):
            with contextlib.suppress(FileNotFoundError, ValueError, TypeError), open(self._folder / name, "rb") as file:
                yield Held(**json.loads(file.readline()))

    def read(self, id: str) -> tuple[Held, bytes]:
        try:
            if not ID.fullmatch(id):
                raise FileNotFoundError
            with open(self._folder / id, "rb") as file:
                return Held(**json.loads(file.readline())), file.read()
        except FileNotFoundError:
            raise SpamdError(f"no message {id!r} in the quarantine; see `spamd quarantine list`") from None
        except ValueError, TypeError:
            raise SpamdError(f"{self._folder / id} is damaged") from None

    def remove(self, id: str) -> None:
        (self._folder / id).unlink(missing_ok=True)

    def prune(self, age: float, size: int) -> None:
        """Keep the newest that fit."""
        oldest = time.time() - age
        for name in sorted(os.listdir(self._folder), key=lambda name: name.lstrip("."), reverse=True):
            with contextlib.suppress(FileNotFoundError):
                facts = os.stat(os.path.join(self._folder, name))
                size -= facts.st_size
                if size < 0 or facts.st_mtime < oldest:
                    self.remove(name)
