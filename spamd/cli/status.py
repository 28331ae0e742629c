"""`spamd status`."""

import json
from datetime import datetime

import click

from spamd.cli.options import Flags, settings_of, with_settings
from spamd.cli.output import say, table
from spamd.inspection.status import facts
from spamd.learning.opening import store_of
from spamd.wording import plural


@click.command
@click.option("--json", "as_json", is_flag=True, help="One JSON object")
@with_settings()
def status(as_json: bool, **flags: Flags) -> None:
    with store_of(settings_of(flags)) as store:
        found = facts(store)
    if as_json:
        print(json.dumps(found))
        return
    ledger = found["ledger"]
    rows = [
        ("state", f"{found['state']} ({'a daemon is serving' if found['serving'] else 'no daemon is running'})"),
        ("model", f"{found['method']}, {'ready' if found['ready'] else 'untrained'}"),
        ("lessons", "{spam:,} spam, {ham:,} ham".format(**found["lessons"])),
        ("users", f"{found['users']:,} with lessons of their own; aliases known: {len(found['aliases']):,}"),
        ("spam share", f"{found['spam_share']:.0%} of arriving mail (estimated, between 33% and 90%)"),
        ("features", f"{found['features']:,} (digest {found['digest']})"),
        ("review", f"{found['review_owed']:,} lessons to go" if found["review_owed"] else "done"),
        ("feedback", f"{plural(found['files_waiting'], 'file')} waiting"),
        ("ledger", f"{ledger['name']}, revision {ledger['revision']}"),
    ]
    if found["mailboxes_read"]:
        rows.append(("mailboxes", f"last read at {datetime.fromtimestamp(found['mailboxes_read']):%F %R}"))
    if "seconds_behind" in ledger:
        level = "never level" if ledger["seconds_behind"] is None else f"last level {ledger['seconds_behind']:g} s ago"
        count = "an unknown number of" if ledger["revisions_behind"] is None else ledger["revisions_behind"]
        rows.append(("behind", f"{count} revisions; {level}"))
    table(rows, "<<")
    for problem in found["problems"]:
        say(f"! {problem}")
