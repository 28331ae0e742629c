"""`spamd quarantine`."""

import asyncio
import sys
import time
from argparse import Namespace
from datetime import datetime

from spamd.bayes.counts import HAM
from spamd.bayes.verdict import REQUIRED_SCORE
from spamd.cli.common import opened, settings_of
from spamd.cli.output import say, table
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.filter.quarantine import Held, Quarantine
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.connection import HopError
from spamd.frontends.smtp.envelope import Client, Mailbox, helo_name, parse_ip
from spamd.frontends.smtp.forward import Forward, Introduction
from spamd.frontends.smtp.next_hop import NextHop
from spamd.frontends.smtp.replies import NEXT_HOP_FAILED, Reply
from spamd.frontends.smtp.xclient import Line
from spamd.learning.teaching import Act, study, teach
from spamd.mail.stamp import Stamp
from spamd.mailboxes.found import Mail
from spamd.state import State


def quarantine(args: Namespace) -> None:
    settings = settings_of(args)
    state = State(settings)
    state.prepare()
    kept = Quarantine(state)
    if (args.action == "list") == bool(args.ids):
        raise SpamdError("expected `quarantine list`, `quarantine show ID` or `quarantine release ID...`")
    if args.action == "list":
        rows = [
            (held.id, f"{datetime.fromtimestamp(held.time):%F %T}", held.sender or "<>", _few(held), held.subject[:50])
            for held in kept
        ]
        table([("id", "rejected", "sender", "recipients", "subject"), *rows], "<<<<<")
    for id in args.ids:
        held, raw = kept.read(id)
        if args.action == "release":
            _release(args, kept, held, raw)
        elif sys.stdout.isatty():
            for line in raw.decode("utf-8", "replace").expandtabs().split("\r\n"):
                say(line)
        else:
            sys.stdout.buffer.write(raw)


def _few(held: Held) -> str:
    return ", ".join(held.recipients[:2]) + (f" and {len(held.recipients) - 2} more" if held.recipients[2:] else "")


def _release(args: Namespace, kept: Quarantine, held: Held, raw: bytes) -> None:
    """Taught first: teaching twice is harmless, and delivering twice is not."""
    with opened(args, writing=True) as store:
        lesson = study(Mail(held.id, raw), store.model.extractor)
        teach(store, [Act(lesson, HAM, f"quarantine:{held.id}", time.time())], bulk=False)
        stamp = Stamp(held.id, held.received, "ham", 0.0, 0.0, REQUIRED_SCORE)
        try:
            replies = asyncio.run(_send(store.settings, held, stamp, raw))
        except HopError as error:
            raise SpamdError(
                f"{held.id} stays in the quarantine: next hop {store.settings.next_hop}: {error}"
            ) from None
    for recipient, reply in zip(held.recipients, replies, strict=True):
        say(f"{recipient}: {reply}")
    if left := [at for at, reply in enumerate(replies) if not reply.ok]:
        recipients, arguments = [held.recipients[at] for at in left], [held.rcpt_to[at] for at in left]
        kept.keep(held._replace(recipients=recipients, rcpt_to=arguments), [raw])
        raise SpamdError(f"{held.id} stays in the quarantine for {', '.join(recipients)}")
    kept.remove(held.id)
    say(f"Released {held.id}, and learned it as ham")


async def _send(settings: Settings, held: Held, stamp: Stamp, raw: bytes) -> list[Reply]:
    """The outcome for each recipient."""
    hop = NextHop(settings, tls.for_next_hop(settings))
    # Under its sender's name: coming from this machine, it could get our DKIM signature.
    client, line = Client(parse_ip(held.client), helo=helo_name(held.helo)), Line()
    forward = Forward(hop, Introduction({}, client if client.address else None), line)
    try:
        if not (reply := await forward.envelope("MAIL", _mailbox("FROM", held.mail_from))).ok:
            return [reply] * len(held.recipients)
        replies = [await forward.envelope("RCPT", _mailbox("TO", argument)) for argument in held.rcpt_to]
        answers = iter(await forward.data(stamp.apply([raw])) if any(reply.ok for reply in replies) else [])
        return [next(answers, NEXT_HOP_FAILED) if reply.ok else reply for reply in replies]
    finally:
        forward.close()
        line.close()
        hop.close()


def _mailbox(keyword: str, argument: str) -> Mailbox:
    if not (mailbox := Mailbox.parse(keyword, argument)):
        raise SpamdError(f"the quarantine holds a damaged envelope: {argument}")
    return mailbox
