"""A worker: relays mail, and judges it by the counts that the learner keeps in shared memory."""

import asyncio
import signal
import sys

import uvloop

from spamd.bayes.model import Model
from spamd.daemon.child import Child
from spamd.errors import SpamdError
from spamd.frontends import server
from spamd.frontends.context import Context, Setup
from spamd.frontends.screening import Screening
from spamd.frontends.smtp import tls
from spamd.learning.snapshot import policy_for
from spamd.log import fault, log
from spamd.state import State


def run(child: Child, model: Model) -> None:
    sys.setswitchinterval(0.001)  # so that the loop gets its turn between the compiled calls of the scoring thread
    uvloop.run(_serve(child, model))


async def _serve(child: Child, model: Model) -> None:
    screening = Screening(model, State(child.settings), child.tally)
    # Now, since a busy worker may have no descriptor to spare. A change that is being copied in takes a moment.
    for _ in range(50):
        if screening.snapshot.current():
            break
        await asyncio.sleep(0.01)

    def obey() -> None:
        if not (settings := child.next_order()):
            loop.remove_reader(child.orders.fileno())
            stop.set()
            return
        try:
            old, context.setup = context.setup, Setup(settings, tls.load(settings))
        except SpamdError as error:
            log.error("reload_failed", error=str(error))
        else:
            model.policy = policy_for(settings)
            old.hop.close()

    model.policy = policy_for(child.settings)
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    context = Context(Setup(child.settings, child.tls), screening, child.tally)
    loop.set_exception_handler(_log_fault)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_reader(child.orders.fileno(), obey)
    await server.serve(child.listeners, context, stop)


def _log_fault(_loop: asyncio.AbstractEventLoop, details: dict[str, object]) -> None:
    error = details.get("exception")
    log.error(
        "fault", where="loop", error=fault(error) if isinstance(error, BaseException) else str(details["message"])
    )
