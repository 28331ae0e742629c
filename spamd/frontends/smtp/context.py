"""What the sessions of one worker share."""

from spamd.config import Settings
from spamd.frontends.screening import Screening
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.next_hop import NextHop
from spamd.tally import Tally


class Setup:
    """Everything that a reload replaces. A transaction keeps the one that it began with."""

    def __init__(self, settings: Settings, contexts: tls.Contexts) -> None:
        self.settings = settings
        self.hop = NextHop(settings, contexts.next_hop)
        self.tls = contexts.clients


class Context:
    def __init__(self, setup: Setup, screening: Screening, tally: Tally) -> None:
        self.setup = setup
        self.screening = screening
        self.tally = tally
        self.stopping = False
        self.finishing = 0  # transactions past their final dot, whose clients may have left
