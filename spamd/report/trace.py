"""Finds messages in the log, each with what was later done about it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamd.report.logs import MALFORMED, Event, event_in, time_of
from spamd.users import untagged

_IS_MESSAGE = re.compile(rb'"event": ?"message"').search
_PLAIN = re.compile(r"[ !#-\[\]-~]+")  # what JSON writes as it is
_QUEUE_ID = re.compile(r"(?:queued as|\bid=) ?(\w[\w-]*)", re.I)  # as Postfix and Exim say it


class Question(NamedTuple):
    """In lower case. What is empty matches all."""

    to: str
    sender: str
    id: str
    since: float

    def needle(self) -> bytes:
        """What the line of each match must hold. Most lines are then never parsed."""
        parts = [untagged(self.to).partition("@")[0] or self.to, self.sender, self.id]
        return max([run for part in parts for run in _PLAIN.findall(part)], key=len, default="").encode()

    def fits(self, event: Event) -> bool:
        ids = (event["id"], event.get("queue_id"), event["message_id"], next_queue_id(event))
        return (
            (not self.to or any(map(self.is_for, [*event["recipients"], *event["refused"]])))
            and (not self.sender or self.sender in f"{event.get('from_address') or ''}\n{event['sender']}".lower())
            and (not self.id or self.id in [each.strip("<>").lower() for each in ids if each])
        )

    def is_for(self, recipient: str) -> bool:
        """A login or a domain will do for an address."""
        address = recipient.lower()
        local, _, domain = untagged(address).partition("@")
        return self.to in (address, untagged(address), local, domain, f"@{domain}") or (
            not domain and self.to.partition("@")[0] == local
        )


class Match(NamedTuple):
    time: float
    event: Event
    later: list[tuple[float, Event]]


def next_queue_id(event: Event) -> str:
    reply = event["next_hop_reply"] or ""
    return found[1] if reply.startswith("2") and (found := _QUEUE_ID.search(reply)) else ""


class Search:
    def __init__(self, question: Question) -> None:
        self._question = question
        self.messages = 0
        self._found: list[tuple[float, bytes]] = []  # as lines, which take a tenth of the memory
        # By our id, by a Message-ID if the copy had none, and by identity. Logs can come in any order.
        self._later: defaultdict[str, list[tuple[float, Event]]] = defaultdict(list)

    def read(self, lines: Iterable[bytes]) -> None:
        question, needle = self._question, self._question.needle()
        for line in lines:
            try:
                if _IS_MESSAGE(line):
                    self.messages += 1
                    is_match = needle in line.lower() and question.fits(event := event_in(line))
                    if is_match and (time := time_of(event)) >= question.since:
                        self._found.append((time, line))
                else:
                    self._note(event_in(line))
            except MALFORMED:
                pass

    def _note(self, event: Event) -> None:
        keys = []
        if event["event"] == "taken_back":
            keys, event = event["identities"], event | {"identities": None}
        elif event["event"] in ("learned", "released"):
            keys = [event.get("id") or event.get("message_id")]
            keys += [event["identity"]] if event.get("label") == "forget" else []
        for key in filter(None, keys):
            self._later[key].append((time_of(event), event))

    def matches(self) -> Iterator[Match]:
        for time, line in sorted(set(self._found)):
            event = event_in(line)
            later = [*self._later.get(str(event["id"]), ()), *self._later.get(str(event["message_id"]), ())]
            lessons = {(str(each["identity"]), str(each.get("user"))) for _, each in later if "identity" in each}
            undone = [
                each for identity, user in lessons for each in self._later.get(identity, ()) if _reaches(each[1], user)
            ]
            later = list({id(each): (moment, each) for moment, each in later + undone}.values())
            yield Match(time, event, sorted([each for each in later if each[0] >= time - 1], key=lambda each: each[0]))


def _reaches(undoing: Event, user: str) -> bool:
    return bool(undoing.get("for_all", not undoing.get("user")) or str(undoing.get("user")) == user)
