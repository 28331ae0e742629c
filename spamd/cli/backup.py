"""`spamd backup` and `restore`."""

from pathlib import Path

import click

from spamd.cli.accounts import say_lessons
from spamd.cli.options import Flags, settings_of, with_settings
from spamd.cli.output import say, warn
from spamd.feedback.receipts import former_receipts
from spamd.learning import backups
from spamd.learning.opening import store_of
from spamd.ledger.backup import write_backup
from spamd.ledger.seen import Seen
from spamd.wording import plural


@click.command
@click.argument("file", type=Path)
@with_settings()
def backup(file: Path, **flags: Flags) -> None:
    with store_of(settings_of(flags)) as store:
        backups.check_target(store, file)
        if store.replica_only:
            warn("without --ledger, this saves this host's copy of the shared ledger")
        size = write_backup(store.truth, file, former_receipts(store.settings, Seen(store.local, store.state.feedback)))
    say(f"Saved {plural(size, 'lesson')} in {file}")


@click.command
@click.argument("file", type=Path)
@click.option("--replace", is_flag=True, help="Discard the lessons that the ledger now holds")
@with_settings()
def restore(file: Path, replace: bool, **flags: Flags) -> None:
    say_lessons(backups.restore(settings_of(flags), file, say, replace=replace))
