"""Finds what is new in a mailbox, and takes a fair sample of it. No message is read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spamd.errors import MailboxError
from spamd.ledger.lesson import LABELS
from spamd.settling.mailbox import IN_DOUBT, UNCLEAR, Contents, Folder, Mailbox
from spamd.settling.notes import Notes, hashed

_DAY = 86400
TOO_NEW, TOO_OLD = "newer than --settle", "older than --since"
NOT_SAMPLED = "not in the sample"


class Period(NamedTuple):
    since: float
    until: float
    again: bool = False  # also what earlier runs have dealt with


class Candidate(NamedTuple):
    key: int
    folder: Folder
    address: str
    date: int
    objection: str = ""  # it then counts only if it turns out to be a lesson that has moved


@dataclass
class Survey:
    notes: Notes
    new: list[Candidate] = field(default_factory=list)
    moved: list[Candidate] = field(default_factory=list)  # as far as their dates tell; all are read
    unseen: list[int] = field(default_factory=list)  # the keys of lessons that were not in their place
    left_out: Counter[tuple[Folder, str]] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    def pass_over(self, candidate: Candidate, cause: str) -> None:
        self.notes.passed_over.add(candidate.key)
        self.left_out[candidate.folder, cause] += 1


def survey(mailbox: Mailbox, stored: bytes, period: Period) -> Survey:
    notes = Notes.unpack(stored)
    found, present, unknown = Survey(notes), dict[int, tuple[Folder, str]](), list[Candidate]()
    known = set() if period.again else set(notes.taught)
    if not period.again and period.since >= notes.since - _DAY:
        known |= notes.passed_over
    try:
        with mailbox.open() as contents:
            for folder in contents.folders():
                try:
                    unknown += _unknown_in(contents, folder, found, known, present)
                except MailboxError as error:
                    found.problems.append(f"folder {folder.name}: {error}")
    except MailboxError as error:
        return Survey(notes, problems=[str(error)])

    found.unseen = [key for key in notes.taught if key not in present]
    dates = {(notes.taught[key].date, LABELS[notes.taught[key].label]) for key in found.unseen}
    if not found.problems:
        notes.passed_over = {key for key in notes.passed_over if key in present and key in known}
        # What lay both in Junk and elsewhere may have become clear.
        gone = {(notes.taught[key].message, notes.taught[key].label) for key in found.unseen}
        for key, taught in list(notes.taught.items()):
            if key in present and key in known and (taught.message, 1 - taught.label) in gone:
                found.moved.append(Candidate(key, *present[key], notes.taught.pop(key).date))
    for candidate in unknown:
        notes.since = int(period.since)
        if candidate.date < period.since and not candidate.objection:
            candidate = candidate._replace(objection=TOO_OLD)
        others = [label for label in LABELS if label != candidate.folder.label or candidate.objection in IN_DOUBT]
        if any((candidate.date, label) in dates for label in others):
            found.moved.append(candidate)
        elif candidate.objection:
            found.pass_over(candidate, candidate.objection)
        elif candidate.date > period.until:
            found.left_out[candidate.folder, TOO_NEW] += 1
        else:
            found.new.append(candidate)
    return found


def _unknown_in(
    contents: Contents, folder: Folder, found: Survey, known: set[int], present: dict[int, tuple[Folder, str]]
) -> list[Candidate]:
    if folder.objection:
        found.left_out[folder, folder.objection] += 0
    if folder.objection not in ("", UNCLEAR):
        return []
    unknown = {}
    for id, address, objection in contents.items(folder):
        objection = folder.objection or objection
        key = hashed(f"{objection or folder.label} {id}")
        if key not in known and key not in present:
            unknown[address] = key, objection
        present[key] = folder, address
    dates = contents.dates(folder, list(unknown))
    return [Candidate(unknown[at][0], folder, at, int(date), unknown[at][1]) for at, date in dates.items()]


def sampled(candidates: Sequence[Candidate], size: int) -> tuple[list[Candidate], list[Candidate]]:
    """Those taken, and the others. Each day gives one in turn, so that a flood does not fill the sample."""
    on_day, turns = Counter[int](), []
    for candidate in sorted(candidates):  # by key, which is as good as at random
        on_day[candidate.date // _DAY] += 1
        turns.append((on_day[candidate.date // _DAY], hashed(str(candidate.key)), candidate))
    ordered = [candidate for *_, candidate in sorted(turns)]
    return ordered[:size], ordered[size:]
