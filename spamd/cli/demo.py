"""`spamd demo`."""

import sys

import click

from spamd.cli.output import say
from spamd.demo.tour import Tour


@click.command
@click.option("--once", is_flag=True, help="Stop after the tour instead of serving on")
def demo(once: bool) -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    Tour(say).run(once=once)
