"""Sends a message from the quarantine to the next hop, and teaches it as ham."""

import asyncio
import time

from spamd.bayes.counts import HAM
from spamd.bayes.verdict import Judgement
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.filter.decision import Decision
from spamd.filter.envelope import parse_ip
from spamd.filter.quarantine import Held, Quarantine
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.arguments import Client, Mailbox, helo_name
from spamd.frontends.smtp.connection import HopError
from spamd.frontends.smtp.forward import Forward, Introduction
from spamd.frontends.smtp.next_hop import NextHop
from spamd.frontends.smtp.replies import Reply
from spamd.frontends.smtp.xclient import Line
from spamd.learning.events import learned
from spamd.learning.outbox import post
from spamd.learning.store import Store
from spamd.learning.teaching import NO_CHANGE, Act, study, teach
from spamd.users import untagged

_RELEASED = Decision("pass", Judgement("ham", 0.0, 0.0))


def release(store: Store, kept: Quarantine, held: Held, raw: bytes) -> list[Reply]:
    """The next hop's reply for each recipient. The message stays in the quarantine for those that it refused."""
    # Taught first: teaching twice is harmless, and delivering twice is not.
    lesson = study(held.mail(raw), store.model.extractor)
    lesson = lesson._replace(sighting=lesson.sighting._replace(recipient=untagged(held.recipients[0].lower())))
    act = Act(lesson, HAM, f"quarantine:{held.id}", time.time())
    (outcome,) = teach(store, [act], bulk=False, measure=True)
    post(store.state, [learned(act, outcome, "release")] * (outcome.change not in NO_CHANGE))
    try:
        replies = asyncio.run(_send(store.settings, held, raw))
    except HopError as error:
        raise SpamdError(f"{held.id} stays in the quarantine: next hop {store.settings.next_hop}: {error}") from None
    if reached := [at for at, reply in enumerate(replies) if reply.ok]:
        recipients, reply = [held.recipients[at] for at in reached], str(replies[reached[0]])
        post(store.state, [{"event": "released", "id": held.id, "recipients": recipients, "next_hop_reply": reply}])
    if left := [at for at, reply in enumerate(replies) if not reply.ok]:
        recipients, arguments = [held.recipients[at] for at in left], [held.rcpt_to[at] for at in left]
        kept.keep(held._replace(recipients=recipients, rcpt_to=arguments), [raw])
    else:
        kept.remove(held.id)
    return replies


async def _send(settings: Settings, held: Held, raw: bytes) -> list[Reply]:
    hop = NextHop(settings, tls.for_next_hop(settings))
    # Under its sender's name: coming from this machine, it could get our DKIM signature.
    client, line = Client(parse_ip(held.client), helo=helo_name(held.helo)), Line()
    forward = Forward(hop, Introduction({}, client if client.address else None), line)
    try:
        sender, recipients = _mailbox("FROM", held.mail_from), [_mailbox("TO", argument) for argument in held.rcpt_to]
        return await forward.send(sender, recipients, _RELEASED.applied(held.id, held.received, [raw]))
    finally:
        forward.close()
        line.close()
        hop.close()


def _mailbox(keyword: str, argument: str) -> Mailbox:
    if not (mailbox := Mailbox.parse(keyword, argument)):
        raise SpamdError(f"the quarantine holds a damaged envelope: {argument}")
    return mailbox
