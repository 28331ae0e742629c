"""Says what became of the mail that `train` or `forget` was given."""

from collections import Counter
from collections.abc import Iterable

from spamd.cli.output import progress, say, table
from spamd.learning.batch import Account
from spamd.learning.review import Review
from spamd.learning.store import Store

DRY_RUN = "A dry run, which has changed nothing. The result would be:"
_UNCHECKED = "learned unchecked: the model has too few lessons to judge it"
_WORDING = {
    "learned": "learned",
    "relabelled": "relabelled",
    "reinforced": "reinforced",
    "forgotten": "forgotten",
    "known": "already known",
    "unknown": "never learned",
    "superseded": "overruled by a later act",
    "attached": "taken from attachments",
    "left out": "left out",
    "unreadable": "unreadable",
}


def summary(accounts: Iterable[Account], *, attached: int = 0, unreadable: int = 0) -> str:
    """Those that were `unreadable` are among what the accounts left out."""
    totals = Counter({"attached": attached, "left out": -unreadable, "unreadable": unreadable})
    for account in accounts:
        totals.update(account.changes)
        totals["left out"] += account.left_out.total()
    return ", ".join(f"{totals[key]:,} {wording}" for key, wording in _WORDING.items() if totals[key])


def say_folders(accounts: Iterable[tuple[str, str, Account]]) -> None:
    """Each with its folder's name and label."""
    rows: list[tuple[object, ...]] = []
    for name, label, account in accounts:
        lead: tuple[str, ...] = (name, label, f"{account.changes.total():,}")
        for cause, count in account.left_out.most_common() or [("", 0)]:
            shown = "all" if cause and not count else f"{count:,}"
            rows.append((*lead, shown, cause or _UNCHECKED * account.is_unchecked))
            lead = ("", "", "")
    if rows:
        say()
        table([("folder", "as", "learned", "left out", "why"), *rows], "<<>><")


def finish_review(review: Review) -> None:
    steps = iter(lambda: review.step(insist=True), 0)
    for _ in progress((lesson for paid in steps for lesson in range(paid)), "reviewing", review.owed):
        pass


def say_lessons(store: Store) -> None:
    ham, spam = store.counts.lessons
    needed = store.model.policy.still_needed((ham, spam))
    say(f"The model has {spam:,} spam and {ham:,} ham lessons" + (f", and {needed}" if needed else ""))
