"""What `spamd doctor` prints."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    text: str
    advice: str = ""
