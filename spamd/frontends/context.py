"""What the sessions of one worker share."""

from typing import Protocol

from spamd.config import Settings
from spamd.frontends.screening import Screening
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.next_hop import NextHop
from spamd.frontends.tutor import Tutor
from spamd.tally import Tally


class Setup:
    """Everything that a reload replaces. A transaction keeps the one that it began with."""

    def __init__(self, settings: Settings, contexts: tls.Contexts) -> None:
        self.settings = settings
        self.hop = NextHop(settings, contexts.next_hop)
        self.tls = contexts.clients


class Stoppable(Protocol):
    def stop_if_idle(self) -> None: ...
    def stop_now(self) -> None: ...


class Context:
    def __init__(self, setup: Setup, screening: Screening, tally: Tally) -> None:
        self.setup = setup
        self.screening = screening
        self.tally = tally
        self.tutor = Tutor(screening.model, tally)
        self.sessions: set[Stoppable] = set()
        self.stopping = False
        self.finishing = 0  # transactions past their final dot, whose clients may have left
