"""`spamd status`."""

import contextlib
import json
from argparse import Namespace
from typing import Any

from spamd.cli.common import settings_of
from spamd.cli.output import say, table
from spamd.errors import LedgerError
from spamd.learning import seen
from spamd.learning.store import Store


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
    unreadable = seen.problems(store.local.database, state.feedback)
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
        "not_learned": [{"file": file, "cause": cause} for file, cause in unreadable],
        "problems": problems + [f"Not learned: {file}: {cause}" for file, cause in unreadable],
    }


def status(args: Namespace) -> None:
    with contextlib.closing(Store(settings_of(args))) as store:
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
        ("ledger", f"{ledger['name']}, revision {ledger['revision']}"),
    ]
    if "seconds_behind" in ledger:
        level = "never level" if ledger["seconds_behind"] is None else f"last level {ledger['seconds_behind']:g} s ago"
        count = "an unknown number of" if ledger["revisions_behind"] is None else ledger["revisions_behind"]
        rows.append(("behind", f"{count} revisions; {level}"))
    table(rows, "<<")
    for problem in found["problems"]:
        say(f"! {problem}")
