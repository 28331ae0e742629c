"""`spamd status`."""

import contextlib
import json
import time
from argparse import Namespace
from typing import Any

from spamd.cli.common import store_of
from spamd.cli.output import plural, say, table
from spamd.daemon import health
from spamd.errors import LedgerError
from spamd.feedback.scanner import unread_files
from spamd.learning.store import Store
from spamd.ledger.seen import Seen


def stoppages(store: Store, seen: Seen) -> tuple[list[str], int]:
    """What is not filtering or not learning, and how many feedback files wait."""
    found, waiting = health.reported(store.state), unread_files(store.settings, seen)
    late = any(time.time() - file.acted > health.PATIENCE for file in waiting)
    if waiting and not store.state.is_served():
        found.append(f"No daemon is running, so feedback files are waiting to be learned: {len(waiting):,}")
    elif late and not any("are waiting" in problem for problem in found):
        found.append(f"Feedback files are waiting to be learned: {len(waiting):,}")
    return found, len(waiting)


def facts(store: Store) -> dict[str, Any]:
    """Only looks: it shows how far behind this host is, and does not catch up."""
    counts, head, state = store.counts, store.local.head(), store.state
    ham, spam = counts.lessons
    needed = store.model.policy.still_needed((ham, spam))
    problems = [f"The model {needed}"] if needed else []
    ledger: dict[str, Any] = {"name": store.truth.database.name, "revision": head.revision}
    if store.shared:
        ledger |= {"revisions_behind": None, "seconds_behind": state.seconds_behind()}
        try:
            ledger["revisions_behind"] = abs(store.shared.revision() - head.revision)
        except LedgerError as error:
            problems.append(f"The ledger is out of reach: {error}")
    seen = Seen(store.local.database, state.feedback)
    unreadable, (stopped, waiting) = seen.problems(), stoppages(store, seen)
    return {
        "ready": not needed,
        "lessons": {"spam": spam, "ham": ham},
        "features": counts.vocabulary,
        "method": store.settings.method,
        "state": str(state.root),
        "serving": state.is_served(),
        "ledger": ledger,
        "review_owed": head.owed,
        "calibration": dict(zip(("slope", "offset"), counts.calibration, strict=True)),
        "digest": counts.digest,
        "files_waiting": waiting,
        "not_learned": [{"file": file, "cause": cause} for file, cause in unreadable],
        "problems": problems + stopped + [f"Not learned: {file}: {cause}" for file, cause in unreadable],
    }


def status(args: Namespace) -> None:
    with store_of(args) as store:
        store.load()
        if not store.state.is_served():
            with contextlib.suppress(LedgerError):
                store.follow()
        found = facts(store)
    if args.json:
        print(json.dumps(found))
        return
    ledger = found["ledger"]
    rows = [
        ("state", f"{found['state']} ({'a daemon is serving' if found['serving'] else 'no daemon is running'})"),
        ("model", f"{found['method']}, {'ready' if found['ready'] else 'untrained'}"),
        ("lessons", "{spam:,} spam, {ham:,} ham".format(**found["lessons"])),
        ("features", f"{found['features']:,} (digest {found['digest']})"),
        ("review", f"{found['review_owed']:,} lessons to go" if found["review_owed"] else "done"),
        ("feedback", f"{plural(found['files_waiting'], 'file')} waiting"),
        ("ledger", f"{ledger['name']}, revision {ledger['revision']}"),
    ]
    if "seconds_behind" in ledger:
        level = "never level" if ledger["seconds_behind"] is None else f"last level {ledger['seconds_behind']:g} s ago"
        count = "an unknown number of" if ledger["revisions_behind"] is None else ledger["revisions_behind"]
        rows.append(("behind", f"{count} revisions; {level}"))
    table(rows, "<<")
    for problem in found["problems"]:
        say(f"! {problem}")
