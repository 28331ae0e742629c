"""What reading a file can give."""

from typing import NamedTuple

from spamd.mail.message import Message, read_message
from spamd.mail.origin import origin_in, with_origin
from spamd.mailboxes.place import Folder


class Mail(NamedTuple):
    source: str  # the path, with #N inside a mailbox or archive
    raw: bytes  # as the relay saw it, or would
    verdict: str = ""  # what we stamped on it, if it came through the relay
    delivered: bytes = b""  # with other filters' marks, if it had any
    folder: Folder = Folder()
    alone: bool = True  # its file holds nothing else
    in_mbox: bool = False  # it came behind a From line
    is_last: bool = True  # in that mbox
    offset: int = 0  # in a plain mbox, where to start reading to find it again
    trail: bytes = b""  # our headers, and those that delivery had put above them

    def read(self) -> Message:
        """As the relay judged it."""
        return with_origin(read_message(self.raw), origin_in(self.trail))


class Unreadable(NamedTuple):
    source: str
    cause: str
    folder: Folder = Folder()


class LeftOut(NamedTuple):
    """Probably not what the user means to teach."""

    source: str
    cause: str
    folder: Folder = Folder()


Found = Mail | Unreadable | LeftOut
