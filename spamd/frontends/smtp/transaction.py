"""One message's way through the relay: it is addressed, spooled and screened, and then the decision is applied.

The client hears 250 only after the next hop has said it. Any fault of ours is a 4xx.
"""

import asyncio
import math
import time
from collections.abc import Callable

from spamd.filter.decision import Decision
from spamd.filter.envelope import Envelope
from spamd.filter.event import Event
from spamd.frontends.context import Context
from spamd.frontends.smtp import replies, trace
from spamd.frontends.smtp.addressing import Addressing
from spamd.frontends.smtp.arguments import Mailbox
from spamd.frontends.smtp.connection import HopError
from spamd.frontends.smtp.forward import Forward
from spamd.frontends.smtp.peer import Peer
from spamd.frontends.smtp.replies import Reply
from spamd.frontends.spool import Spool
from spamd.log import fault


class Transaction:
    def __init__(self, context: Context, peer: Peer, sender: Mailbox):
        self._context, self._setup, self._peer = context, context.setup, peer
        settings = self._setup.settings
        self._event = Event("smtp", queue_id=peer.queue_id)
        self._forward = self._new_forward()
        self.addressing = Addressing(sender, self._forward, context, self._event, trusted=peer.trusted)
        # What the site's own Postfix has queued has passed its limit, and could now only bounce.
        most_bytes = math.inf if peer.xforward and peer.has_queued else settings.max_size
        self.spool = Spool(context.screening.spool_folder, most_bytes)
        self._has_ended = False

    def _new_forward(self) -> Forward:
        peer = self._peer
        return Forward(self._setup.hop, peer.introduction(self._setup.settings), peer.line, peer.offered)

    def _envelope(self) -> Envelope:
        origin, recipients = self._peer.origin, [recipient.address for recipient in self.addressing.recipients]
        sender, peer = self.addressing.sender.address, self._peer
        return Envelope(origin.address, origin.helo, sender, recipients, peer.has_queued, origin.name, not peer.trusted)

    def _spool_failure(self) -> Reply | None:
        if self.spool.error:
            self._event.error = f"spool: {self.spool.error}"
        return replies.TOO_LARGE if self.spool.is_too_large else replies.NO_SPACE if self.spool.error else None

    async def finish(self, client_left: Callable[[], bool]) -> list[Reply]:
        """The final reply for each recipient. Raises nothing, and ends the transaction."""
        event, recipients = self._event, self.addressing.recipients
        event.received, action = time.perf_counter(), ""
        try:
            if failure := self._spool_failure():
                answers = [failure]
            else:
                action, answers = await self._screen(client_left)
        except HopError as error:
            answers = [self.addressing.note_failure(error)]
        except Exception as error:
            event.error, answers = fault(error), [replies.LOCAL_FAULT]
        except BaseException:
            self.end()
            raise
        answers = [answer.with_id(event.id) for answer in answers]
        answers += answers[-1:] * (len(recipients) - len(answers))
        if answers.count(answers[0]) < len(answers):
            pairs = zip(recipients, answers, strict=True)
            event.refused |= {recipient.address: str(answer) for recipient, answer in pairs if not answer.ok}
        self.end(min(answers), action)
        return answers

    async def _screen(self, client_left: Callable[[], bool]) -> tuple[str, list[Reply]]:
        """The action for the log, unless the reply tells it, and the replies."""
        screening, settings, hostname = self._context.screening, self._setup.settings, self._setup.hop.hostname
        if self._peer.names:
            await asyncio.shield(self._peer.names)
        envelope, event = self._envelope(), self._event
        message, decisions = await screening.screen(envelope, self.spool, settings, event, apart=settings.listen.lmtp)
        if message and trace.is_looping(message, hostname):
            return "", [replies.LOOP]
        received = trace.received(self._peer, envelope, message, self.addressing.sender, hostname, event.id)
        if decisions.count(decision := decisions[0]) < len(decisions):
            return await self._deliver_apart(decisions, received, client_left)
        if decision.action == "reject":
            arguments = self.addressing.sender.argument, [each.argument for each in self.addressing.recipients]
            if await screening.keep(envelope, arguments, message, received, self.spool, settings, event):
                await self._forward.reset()
                return "rejected", [replies.SPAM]
        return await self._deliver(decision, received, client_left)

    async def _deliver(
        self, decision: Decision, received: str, client_left: Callable[[], bool]
    ) -> tuple[str, list[Reply]]:
        stamped = decision.applied(self._event.id, received, self.spool.chunks())
        answers = await self._forward.data(stamped, lambda: not client_left())
        if not answers:
            return "abandoned", [replies.LOCAL_FAULT]
        self._event.next_hop_reply = str(answers[0])
        if len(answers) < len(self.addressing.recipients):
            answers.append(self.addressing.note_failure(HopError("broke off between its replies")))
        if not min(answers).ok:
            return "", answers
        return decision.outcome, answers

    async def _deliver_apart(
        self, decisions: list[Decision], received: str, client_left: Callable[[], bool]
    ) -> tuple[str, list[Reply]]:
        """A transaction for each decision, all at once. LMTP has a reply for each recipient, so none is repeated."""
        addressing, answers = self.addressing, dict[int, Reply]()

        async def deliver(decision: Decision) -> None:
            places = [at for at, each in enumerate(decisions) if each == decision]
            recipients, forward = [addressing.recipients[at] for at in places], self._new_forward()
            try:
                stamped = decision.applied(self._event.id, received, self.spool.chunks())
                heard = await forward.send(addressing.sender, recipients, stamped, lambda: not client_left())
                self._event.next_hop_reply = str(heard[0])
            except HopError as error:
                addressing.note_failure(error)
                heard = [replies.NEXT_HOP_FAILED] * len(places)
            except Exception as error:
                self._event.error, heard = fault(error), [replies.LOCAL_FAULT] * len(places)
            finally:
                forward.close()
            answers.update(zip(places, heard, strict=True))

        await self._forward.reset()
        self._forward.close()
        await asyncio.gather(*map(deliver, dict.fromkeys(decisions)))
        delivered = {decisions[at].action for at, answer in answers.items() if answer.ok}
        action = "passed" if "pass" in delivered else "tagged" if delivered else ""
        return action, [answers[at] for at in range(len(decisions))]

    def end(self, reply: Reply | None = None, action: str = "") -> None:
        """Let go of everything and log the event. Without a reply, the client gave the transaction up."""
        if self._has_ended:
            return
        self._has_ended = True
        self._forward.close()
        self.spool.close()
        reply = reply or self._spool_failure() or self.addressing.obstacle
        action = action or ("abandoned" if not reply else "deferred" if reply.code < 500 else "refused")
        self._event.record(self._context.tally, self._envelope(), self.spool.size, action, reply and str(reply))
