"""What the sessions of one worker share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from spamd.bayes.verdict import Judgement
from spamd.config import Settings
from spamd.filter.quarantine import Quarantine
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.next_hop import NextHop
from spamd.mail.message import Message
from spamd.state import State
from spamd.tally import Tally

Judge = Callable[[Message], Judgement]
T = TypeVar("T")


class Setup:
    """Everything that a reload replaces. A transaction keeps the one that it began with."""

    def __init__(self, settings: Settings, judge: Judge, contexts: tls.Contexts) -> None:
        state = State(settings)
        self.settings = settings
        self.judge = judge
        self.hop = NextHop(settings, contexts.next_hop)
        self.tls = contexts.clients
        self.quarantine = Quarantine(state)
        self.spool_folder = state.spool


class Context:
    def __init__(self, setup: Setup, tally: Tally) -> None:
        self.setup = setup
        self.tally = tally
        self.stopping = False
        self.finishing = 0  # transactions past their final dot, whose clients may have left
        # One thread: more would only take turns at the interpreter away from the loop.
        self._thread = ThreadPoolExecutor(1)

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
