"""The checks of `spamd doctor`. Each yields findings, and each failure says what to do."""

import asyncio
import contextlib
import glob
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from spamd.bayes.tokens import IS_COMPILED
from spamd.config import Settings
from spamd.daemon.supervisor import validate
from spamd.errors import SpamdError
from spamd.filter.safety import recorded
from spamd.frontends.listening import listen
from spamd.frontends.smtp import tls
from spamd.frontends.smtp.connection import HopError
from spamd.frontends.smtp.next_hop import NextHop
from spamd.inspection.clients import check_clients
from spamd.inspection.finding import Finding
from spamd.inspection.postfix import check_postfix
from spamd.inspection.status import stoppages
from spamd.learning.scratch import copy_of
from spamd.learning.store import Store
from spamd.ledger.seen import Seen
from spamd.mailboxes.patterns import as_glob
from spamd.state import FEEDBACK_FOLDERS
from spamd.wording import plural


def findings(load_settings: Callable[[], Settings]) -> Iterator[Finding]:
    yield _installation()
    try:
        settings = load_settings()
    except SpamdError as error:
        yield Finding("FAIL", f"configuration: {error}", "Correct it, then run this again")
        return
    yield from _configuration(settings)
    yield from check_postfix(settings)
    if "listen" in settings.listeners or (settings.reject and "milter" in settings.listeners):
        yield from _next_hop(settings)
    try:
        with contextlib.closing(Store(settings)) as store:
            yield from _permissions(store)
            yield from check_clients(settings, is_served=store.state.is_served())
            yield from _work(store)
            yield from _model(store)
            yield _rejection(store)
    except SpamdError as error:
        advice = "Run this as the daemon's user, and check the disk and the database; `spamd restore` loads a backup"
        yield Finding("FAIL", f"state: {error}", advice)


def _installation() -> Finding:
    if IS_COMPILED:
        return Finding("ok", "the hot loops are compiled")
    how = "." if Path(__file__).is_relative_to(sys.prefix) else "--editable ."
    install = f"{sys.executable} -m pip install --force-reinstall --no-deps --no-cache-dir {how}"
    advice = f"Run `apt install gcc`, and in the checkout `{install}`. Then restart the daemon"
    return Finding("note", "the hot loops run interpreted: the results are the same, at ten times the CPU", advice)


def _configuration(settings: Settings) -> Iterator[Finding]:
    try:
        validate(settings)
    except SpamdError as error:
        yield Finding("FAIL", f"configuration: {error}", "Correct it; `spamd serve` will not start like this")
        return
    yield Finding("ok", "configuration")
    if settings.reject and settings.listen.lmtp:
        yield Finding("FAIL", "`reject` is on, but LMTP comes after the queue: spam is only tagged", "Turn it off")
    if settings.observe:
        yield Finding(
            "note", "spamd only observes: it tags and rejects nothing", "Turn `observe` off to have it filter"
        )
    if not (settings.domains or settings.trusted_networks):
        yield Finding("ok", "relay rules: only this machine can connect")
    elif public := [str(net) for net in settings.trusted_networks if net.is_global and net.num_addresses > 1 << 16]:
        yield Finding("FAIL", f"relay rules: all of {', '.join(public)} may send anywhere", "Narrow trusted_networks")
    else:
        yield Finding("ok", f"relay rules: other clients may send only to {', '.join(settings.domains) or 'nobody'}")
    for pattern in (*settings.watch_spam, *settings.watch_ham):
        if not any(map(os.path.isdir, glob.glob(as_glob(str(pattern)), recursive=True))):
            yield Finding("FAIL", f"no folder matches {pattern}", "Correct the glob, or let the daemon's user list it")


def _next_hop(settings: Settings) -> Iterator[Finding]:
    async def ask() -> dict[str, str]:
        connection = await NextHop(settings, tls.for_next_hop(settings)).connect(10)
        connection.quit()
        return connection.extensions

    try:
        offered = asyncio.run(ask())
    except (HopError, SpamdError) as error:
        advice = "Start it, or correct next_hop and its TLS settings. Until then all mail is deferred"
        yield Finding("FAIL", f"next hop {settings.next_hop}: {error}", advice)
        return
    yield Finding("ok", f"next hop {settings.next_hop} offers {', '.join(offered) or 'no extensions'}")
    if settings.xclient and "ADDR" not in offered.get("XCLIENT", ""):
        yield Finding("FAIL", "the next hop does not offer XCLIENT", "Add this host to smtpd_authorized_xclient_hosts")
    if missing := [name for name in ("8BITMIME", "SMTPUTF8", "DSN", "SIZE") if name not in offered]:
        advice = "Turn them on there; clients are offered only what the next hop offers"
        yield Finding("note", f"the next hop lacks {', '.join(missing)}", advice)
    if offered.get("SIZE", "").isdecimal() and int(offered["SIZE"]) > settings.max_size:
        yield Finding("note", "the next hop takes larger messages than we do", f"Set max_size to {offered['SIZE']}")


def _permissions(store: Store) -> Iterator[Finding]:
    state, faults = store.state, []
    owner = state.root.stat().st_uid
    for path in (state.root, *state.root.iterdir()):
        facts = path.stat()
        if facts.st_mode & 0o007 and path != state.feedback:
            faults.append(Finding("FAIL", f"{path} is open to other users", f"chmod o-rwx {path}"))
        if facts.st_uid != owner:
            faults.append(Finding("FAIL", f"{path} has another owner than its folder", f"chown {owner} {path}"))
    for path in (state.feedback / name for name in FEEDBACK_FOLDERS):
        if not os.access(path, os.R_OK | os.X_OK):
            faults.append(Finding("FAIL", f"{path} cannot be read", "Let the daemon's user list it"))
        elif path.stat().st_mode & 0o002:
            faults.append(Finding("FAIL", f"anyone may teach through {path}", f"chmod o-w {path}"))
    yield from faults or [Finding("ok", f"permissions of {state.root}")]
    if state.is_served():
        yield Finding("ok", "a daemon is serving")
        return
    yield Finding("note", "no daemon is running", "Start it: `systemctl start spamd-relay`, or `spamd serve`")
    for name, address in store.settings.listeners.items():
        try:
            if not address.path:
                listen(address).close()
        except SpamdError as error:
            yield Finding("FAIL", str(error), f"Stop what uses that port, or change `{name}`")


def _model(store: Store) -> Iterator[Finding]:
    store.follow()
    with copy_of(store) as copy:  # so that corrections need not wait for the recount
        digest, lessons = copy.counts.digest, copy.counts.lessons
        copy.rebuild()
        same = copy.counts.digest == digest
    if store.rebuilds and sum(lessons):
        yield Finding("note", "the counts were missing, stale or damaged, and have been rebuilt from the ledger")
    if same:
        yield Finding("ok", f"the counts equal the sum of the ledger's {plural(sum(lessons), 'lesson')}")
    else:
        yield Finding("FAIL", "the counts differ from the ledger", f"Delete {store.workbench.path}; it is then rebuilt")
    policy = store.model.policy
    if needed := policy.still_needed(lessons):
        yield Finding("FAIL", f"the model {needed}", "Run `spamd train --spam PATH --ham PATH`")
    elif store.settings.reject and min(lessons) < policy.min_lessons_to_reject:
        yield Finding("note", "spam is only tagged so far", f"Teach {policy.min_lessons_to_reject} of each class")
    else:
        yield Finding("ok", f"training: {lessons[1]:,} spam, {lessons[0]:,} ham")


def _rejection(store: Store) -> Finding:
    threshold = store.settings.reject_at
    is_safe, answer = recorded(store.state, threshold).answer(threshold)
    advice = "Turn `reject` off until it is, or look through `spamd quarantine list` each day"
    text = f"is rejecting safe? {answer}"
    return Finding("ok", text) if is_safe else Finding("note", text, advice if store.settings.reject else "")


def _work(store: Store) -> Iterator[Finding]:
    seen = Seen(store.local, store.state.feedback)
    for problem in stoppages(store, seen)[0]:
        advice = "Read its log: journalctl -u spamd-relay" if store.state.is_served() else "Start `spamd serve`"
        yield Finding("FAIL", problem, "Run it again" if "--mailboxes" in problem else advice)
    if unreadable := seen.problems():
        yield Finding("note", f"{plural(len(unreadable), 'feedback file')} not learned", "`spamd status` lists them")
