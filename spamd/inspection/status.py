"""The training, and what is not working."""

import contextlib
import time
from typing import Any

from spamd.daemon import health
from spamd.errors import LedgerError
from spamd.feedback.scanner import unread_files
from spamd.learning.store import Store
from spamd.ledger.seen import Seen
from spamd.settling.last_run import last_run
from spamd.wording import plural


def stoppages(store: Store, seen: Seen) -> tuple[list[str], int]:
    """What is not filtering or not learning, and how many feedback files wait."""
    found, waiting = health.reported(store.state), unread_files(store.settings, seen)
    late = any(time.time() - file.acted > health.PATIENCE for file in waiting)
    if waiting and not store.state.is_served():
        found.append(f"No daemon is running, so feedback files are waiting to be learned: {len(waiting):,}")
    elif late and not any("are waiting" in problem for problem in found):
        found.append(f"Feedback files are waiting to be learned: {len(waiting):,}")
    if (run := last_run(store.state)) and run.problems:
        found.append(
            f"The last `train --mailboxes` had {plural(run.problems, 'problem')}, such as: {run.first_problem}"
        )
    return found, len(waiting)


def facts(store: Store) -> dict[str, Any]:
    """Beside a daemon it only looks: it shows how far behind this host is, and does not catch up."""
    store.load()
    if not store.state.is_served():
        with contextlib.suppress(LedgerError):
            store.follow()
    counts, head, state = store.counts, store.local.head(), store.state
    ham, spam = counts.lessons
    needed = store.model.policy.still_needed((ham, spam))
    problems = [f"The model {needed}"] if needed else []
    ledger: dict[str, Any] = {"name": store.truth.name, "revision": head.revision}
    if store.shared:
        ledger |= {"revisions_behind": None, "seconds_behind": state.seconds_behind()}
        try:
            ledger["revisions_behind"] = abs(store.shared.revision() - head.revision)
        except LedgerError as error:
            problems.append(f"The ledger is out of reach: {error}")
    seen, users = Seen(store.local, state.feedback), store.users()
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
        "spam_share": counts.spam_share,
        "users": len(users.owners),
        "aliases": users.aliases,
        "mailboxes_read": run.time if (run := last_run(state)) else None,
        "digest": counts.digest,
        "files_waiting": waiting,
        "not_learned": [{"file": file, "cause": cause} for file, cause in unreadable],
        "problems": problems + stopped + [f"Not learned: {file}: {cause}" for file, cause in unreadable],
    }
