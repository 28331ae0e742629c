"""`spamd serve`."""

import click

from spamd.cli.options import Flags, settings_of, with_settings
from spamd.daemon.supervisor import Supervisor


@click.command
@with_settings(everything=True)
def serve(**flags: Flags) -> None:
    Supervisor(lambda: settings_of(flags)).run()
