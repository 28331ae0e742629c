"""`spamd serve`."""

from argparse import Namespace

from spamd.cli.common import settings_of
from spamd.daemon.supervisor import Supervisor


def serve(args: Namespace) -> None:
    Supervisor(lambda: settings_of(args)).run()
