"""`spamd quarantine`."""

import sys
from datetime import datetime

import click

from spamd.cli.options import Flags, settings_of, with_settings
from spamd.cli.output import say, table
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.filter.quarantine import Held, Quarantine
from spamd.frontends.smtp.release import release
from spamd.learning.opening import for_teaching
from spamd.state import State


@click.command
@click.argument("action", type=click.Choice(["list", "show", "release"]))
@click.argument("ids", nargs=-1, metavar="[ID]...")
@with_settings(everything=True)
def quarantine(action: str, ids: tuple[str, ...], **flags: Flags) -> None:
    if (action == "list") == bool(ids):
        raise SpamdError("expected `quarantine list`, `quarantine show ID` or `quarantine release ID...`")
    settings = settings_of(flags)
    state = State(settings)
    state.prepare()
    kept = Quarantine(state)
    if action == "list":
        rows = [
            (held.id, f"{datetime.fromtimestamp(held.time):%F %T}", held.sender or "<>", _few(held), held.subject[:50])
            for held in kept
        ]
        table([("id", "rejected", "sender", "recipients", "subject"), *rows], "<<<<<")
    for id in ids:
        held, raw = kept.read(id)
        if action == "release":
            _release(settings, kept, held, raw)
        elif sys.stdout.isatty():
            for line in raw.decode("utf-8", "replace").expandtabs().split("\r\n"):
                say(line)
        else:
            sys.stdout.buffer.write(raw)


def _few(held: Held) -> str:
    return ", ".join(held.recipients[:2]) + (f" and {len(held.recipients) - 2} more" if held.recipients[2:] else "")


def _release(settings: Settings, kept: Quarantine, held: Held, raw: bytes) -> None:
    with for_teaching(settings) as store:
        outcomes = list(zip(held.recipients, release(store, kept, held, raw), strict=True))
    for recipient, reply in outcomes:
        say(f"{recipient}: {reply}")
    if left := [recipient for recipient, reply in outcomes if not reply.ok]:
        raise SpamdError(f"{held.id} stays in the quarantine for {', '.join(left)}")
    say(f"Released {held.id}, and learned it as ham")
