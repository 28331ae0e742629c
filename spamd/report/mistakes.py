"""The mistakes that users have reported, less those that were taken back, beside the mail that was judged."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spamd.report.leaders import Leaders
from spamd.report.logs import Event, time_of
from spamd.users import untagged

UNKNOWN = "(unknown)"
_WEEK, _A_MONDAY = 7 * 86400, 4 * 86400
# A user is far out of line with so many mistakes, and so many times the rate of all others. Chance does not do both.
_FEWEST, _TIMES = 10, 5


class Mistake(NamedTuple):
    time: float  # of its message, if that is known
    recipient: str
    is_missed_spam: bool
    probability: float
    identity: str


class _Act(NamedTuple):
    time: float
    user: str
    mistake: Mistake | None = None
    undoes: str = ""  # the "last" act of that user, those of that "user", or "all"


class Row(NamedTuple):
    name: str
    messages: int
    missed: int  # spam
    tagged: int  # good mail

    @property
    def mistakes(self) -> int:
        return self.missed + self.tagged


def week_of(time: float) -> int:
    """Its Monday, in seconds."""
    return int((time - _A_MONDAY) // _WEEK * _WEEK + _A_MONDAY)


class Mistakes:
    def __init__(self, since: float) -> None:
        self._since = since
        self.by_week: Counter[int] = Counter()  # messages that were judged
        self._received = Leaders(100_000)
        self._acts: defaultdict[str, list[_Act]] = defaultdict(list)  # by identity. Logs can come in any order

    def note_message(self, time: float, recipients: list[str]) -> None:
        self.by_week[week_of(time)] += 1
        for recipient in recipients:
            self._received.add(recipient)

    def note_lesson(self, event: Event, probability: float) -> None:
        time, user, label = time_of(event), str(event.get("user") or ""), event["label"]
        if label == "forget":
            self._acts[event["identity"]].append(_Act(time, user, undoes="user" if user else "all"))
        elif event.get("mistake", event["correction"]):
            recipient = str(event.get("recipient") or user or UNKNOWN)
            arrived = min(time, _arrival(event.get("id")) or time)
            mistake = Mistake(arrived, recipient, label == "spam", probability, event["identity"])
            self._acts[event["identity"]].append(_Act(time, user, mistake))
        elif event["change"] == "relabelled":  # back to what we had said
            self._acts[event["identity"]].append(_Act(time, user))

    def note_taken_back(self, event: Event) -> None:
        undoes = "all" if event["for_all"] else "last" if event.get("restored") else "user"
        act = _Act(time_of(event), str(event["user"] or ""), undoes=undoes)
        for identity in event["identities"]:
            self._acts[identity].append(act)

    def standing(self) -> Iterator[Mistake]:
        for acts in self._acts.values():
            by_user: defaultdict[str, list[Mistake | None]] = defaultdict(list)
            for act in sorted(acts, key=lambda act: act.time):
                if act.undoes == "all":
                    by_user.clear()
                elif act.undoes:
                    del by_user[act.user][-1 if act.undoes == "last" else 0 :]
                else:
                    by_user[act.user].append(act.mistake)
            latest = [each[-1] for each in by_user.values() if each]
            yield from (mistake for mistake in latest if mistake and mistake.time >= self._since)

    def weeks(self) -> list[tuple[int, Row]]:
        """Mistakes about mail from before the log began have nothing to stand beside."""
        found = Counter([(week_of(each.time), each.is_missed_spam) for each in self.standing()])
        return [(at, Row("", count, found[at, True], found[at, False])) for at, count in sorted(self.by_week.items())]

    def users(self) -> list[Row]:
        """Those with most mistakes first."""
        received = Counter[str]()
        for address, count in self._received.counts.items():
            received[untagged(address.lower())] += count
        by_login = defaultdict(list)
        for address in received:
            by_login[address.partition("@")[0]].append(address)
        found = Counter[tuple[str, bool]]()
        for each in self.standing():
            addresses = by_login.get(each.recipient, ())
            found[addresses[0] if len(addresses) == 1 else each.recipient, each.is_missed_spam] += 1
        names = dict.fromkeys([*received, *(name for name, _ in found)])
        return _ranked([Row(name, received[name], found[name, True], found[name, False]) for name in names])


def domains(users: list[Row]) -> list[Row]:
    grouped = defaultdict(list)
    for row in users:
        grouped[row.name.partition("@")[2] or UNKNOWN].append(row[1:])
    return _ranked([Row(name, *map(sum, zip(*rows, strict=True))) for name, rows in grouped.items()])


def out_of_line(users: list[Row]) -> Iterator[tuple[Row, float]]:
    """Each with the others' mistakes for each 1,000 messages."""
    known = [row for row in users if row.name != UNKNOWN]
    messages, mistakes = sum(row.messages for row in known), sum(row.mistakes for row in known)
    for row in known:
        if row.mistakes >= _FEWEST and row.messages and messages > row.messages:
            rate = (mistakes - row.mistakes) / (messages - row.messages)
            if row.mistakes > _TIMES * row.messages * max(rate, _FEWEST / (messages - row.messages) / _TIMES):
                yield row, 1000 * rate


def _ranked(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-row.mistakes, -row.messages, row.name))


def _arrival(id: str | None) -> float:
    """Our ids begin with the time."""
    try:
        return int(id[:8], 16) if id and len(id) == 16 else 0.0
    except ValueError:
        return 0.0
