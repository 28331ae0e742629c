"""`spamd doctor`."""

import click

from spamd.cli.options import Flags, settings_of, with_settings
from spamd.cli.output import say
from spamd.inspection.doctor import findings


@click.command
@with_settings(everything=True)
def doctor(**flags: Flags) -> int:
    failed = False
    for level, text, advice in findings(lambda: settings_of(flags)):
        say(f"{level:5} {text}")
        if advice:
            say(f"      -> {advice}")
        failed |= level == "FAIL"
    return int(failed)
