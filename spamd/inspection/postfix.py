"""Finds where spamd stands in Postfix's configuration, and what there would harm mail."""

from collections.abc import Iterator

from spamd import values
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.filter.envelope import parse_ip
from spamd.frontends.smtp.access import is_trusted
from spamd.inspection.finding import Finding
from spamd.inspection.postconf import Entry, read_entries

_ROUTES = ("virtual_transport", "mailbox_transport", "local_transport", "relay_transport", "default_transport")
_LOST_BEFORE_THE_QUEUE = {"DISCARD", "HOLD", "REDIRECT", "FILTER", "BCC"}  # they need a queue file
_NEEDS_TLS = ("encrypt", "dane-only", "fingerprint", "verify", "secure")
_SPELLINGS = (" {}", "  {}", '"{}"', " (a;b) {} 1")  # of a name in Authentication-Results
_ROOM_FOR_HEADERS = 4096
_REDO = "Put back your own master.cf, then run `deploy/postfix/connect {}`"


def check_postfix(settings: Settings) -> Iterator[Finding]:
    try:
        entries = read_entries()
    except SpamdError as error:
        yield Finding("note", f"Postfix's configuration was not checked: {error}")
        return
    if entries:
        findings = list(dict.fromkeys(_Site(settings, entries).findings()))
        failed = any(finding.level == "FAIL" for finding in findings)
        yield from (finding for finding in findings if not (failed and finding.level == "ok"))


class _Site:
    def __init__(self, settings: Settings, entries: dict[str, Entry]) -> None:
        self._settings, self._entries = settings, entries
        self._servers = [entry for entry in entries.values() if entry.command == "smtpd"]
        self._back = next((entry for entry in self._servers if entry.listens_at(settings.next_hop)), None)

    def _leads_here(self, entry: Entry, destination: str) -> bool:
        address = entry.address(destination)
        return address is not None and self._settings.listen.answers_at(address)

    def _transport(self, entry: Entry, setting: str) -> Entry | None:
        """The entry that delivers to us, if the setting leads here."""
        name, _, destination = entry.get(setting).partition(":")
        return self._entries.get(f"{name}/unix") if self._leads_here(entry, destination) else None

    def findings(self) -> Iterator[Finding]:
        placed = False
        for front in self._servers:
            yield from self._astray(front)
            before = self._leads_here(front, front.get("smtpd_proxy_filter"))
            after = self._transport(front, "content_filter")
            if front is self._back:
                if before or after:
                    yield Finding(
                        "FAIL", f"Postfix: {front.name} sends mail back to spamd", _REDO.format("after-queue")
                    )
            elif before:
                yield from self._before_the_queue(front)
            elif after:
                yield from self._after_the_queue(front, after)
                yield from self._return_after_the_queue(front)
            elif after := next(filter(None, (self._transport(front, route) for route in _ROUTES)), None):
                yield from self._after_the_queue(front, after)
            is_milter = any(address and self._settings.milter.answers_at(address) for address, _ in front.milters())
            if is_milter:
                yield from self._as_a_milter(front, is_relayed_too=bool(before or after))
            placed |= bool(before or after or is_milter)
        listeners = self._settings.listeners
        if not placed and "milter" in listeners:
            advice = "If this Postfix is meant to, run `deploy/postfix/connect milter`"
            yield Finding("note", f"the Postfix on this machine has no milter at {listeners['milter']}", advice)
            return
        if not placed and "spamc" in listeners and not self._back:
            return
        if not placed and self._back and (self._settings.xclient or not self._settings.listen.is_local):
            yield from self._behind(self._back)
        elif not placed:
            advice = "If this Postfix is meant to, run `deploy/postfix/connect after-queue`"
            yield Finding("note", f"the Postfix on this machine sends no mail to {self._settings.listen}", advice)
            return
        yield from self._postscreen()
        if self._back and self._back.get("smtpd_upstream_proxy_protocol"):
            advice = f"postconf -P {self._back.name}/smtpd_upstream_proxy_protocol="
            yield Finding("FAIL", f"Postfix: {self._back.name} waits for a PROXY header, so no mail gets in", advice)

    def _astray(self, front: Entry) -> Iterator[Finding]:
        """As when Amavis, which hands mail back on port 10025, was there first."""
        transport, _, destination = front.get("content_filter").partition(":")
        ours = front.address(destination) if transport == "spamd" else None
        advice = "Put back your own master.cf, and choose free ports: `deploy/postfix/connect --ports 10035 10036 ...`"
        for address in filter(None, (self._settings.listen, ours)):
            for server in self._servers:
                if server.listens_at(address) and (server is not self._back or address is ours):
                    yield Finding("FAIL", f"Postfix: {server.name} listens where spamd is meant to", advice)
        if ours and not self._settings.listen.answers_at(ours):
            yield Finding("FAIL", f"Postfix sends mail to spamd at {ours}", "Set `listen` to that")

    def _as_a_milter(self, front: Entry, *, is_relayed_too: bool) -> Iterator[Finding]:
        settings, milters = self._settings, front.milters()
        yield Finding("ok", "Postfix: spamd is a milter")
        at = next(at for at, (address, _) in enumerate(milters) if address and settings.milter.answers_at(address))
        if is_relayed_too:
            yield Finding("FAIL", f"Postfix: {front.name} gives spamd each message twice", _REDO.format("milter"))
        elif front.get("smtpd_proxy_filter"):
            text = f"Postfix: {front.name} has a filter before the queue, so its milters see no message"
            yield Finding("FAIL", text, _REDO.format("after-queue"))
        if "auth_authen" not in front.get("milter_mail_macros"):
            text = "Postfix: milters do not learn who logged in, so your own users' mail is judged"
            yield Finding("FAIL", text, "Add {auth_authen} to milter_mail_macros")
        action = milters[at][1].lower()
        if settings.observe:
            if action != "accept":
                text = "Postfix: while spamd is down, mail is held up, though it only observes"
                yield Finding("note", text, "Give it default_action=accept in smtpd_milters")
            return
        if (
            not front.get("content_filter")
            and front.is_local
            and any(each.get("content_filter") for each in self._servers)
        ):
            text = f"Postfix: {front.name} has spamd as a milter, and may take mail back from a content filter"
            advice = "Rejecting there would bounce to forged senders. Give that entry `-o smtpd_milters=`"
            yield Finding("FAIL" if settings.reject else "note", text, advice)
        if action not in ("tempfail", "shutdown"):
            text = f"Postfix: while spamd is down, its action for all mail is `{action}`"
            advice = f"In smtpd_milters, write {{ inet:{settings.milter}, default_action=tempfail }}"
            yield Finding("note" if action == "accept" else "FAIL", text, advice.replace("inet:unix:", "unix:"))
        if milters[at + 1 :] and (settings.allow_from or settings.subject_tag):
            text = "Postfix: another milter comes after spamd, and a DKIM verifier must come before it"
            yield Finding("note", text, "Put spamd last in smtpd_milters")
        if settings.allow_from:
            yield from self._verifier(front, is_first=at == 0)
        yield from self._size(front)

    def _verifier(self, front: Entry, *, is_first: bool) -> Iterator[Finding]:
        if is_first:
            text = "Postfix: no milter verifies DKIM before spamd, so allow_from never counts"
            yield Finding("FAIL", text, "Put OpenDKIM first in smtpd_milters")
        cleanup = self._entries.get(f"{front.get('cleanup_service_name')}/unix", front)
        is_checked = "no_header_body_checks" not in front.words("receive_override_options")
        for name in self._settings.trusted_authserv:
            forged = [f"Authentication-Results:{form.format(name)}; dmarc=pass" for form in _SPELLINGS]
            if not (is_checked and all(cleanup.drops_header("header_checks", each) for each in forged)):
                text = f"Postfix: a sender can write Authentication-Results as {name}, and so pass as one of allow_from"
                advice = "Add `/^Authentication-Results[[:space:]]*:/ IGNORE` to header_checks"
                yield Finding("FAIL", text, f"{advice}, and give nested_header_checks a value without it")
            elif cleanup.drops_header("nested_header_checks", forged[0]):
                text = "Postfix: Authentication-Results is also taken out of attached messages"
                yield Finding("note", text, "Give nested_header_checks a value without that rule")

    def _after_the_queue(self, front: Entry, transport: Entry) -> Iterator[Finding]:
        settings, own = self._settings, transport.command  # smtp or lmtp
        yield Finding("ok", "Postfix: spamd stands after the queue")
        if settings.reject:
            text = "Postfix: `reject` is on after the queue, where a refusal bounces to a forged sender"
            yield Finding("FAIL", text, "Turn `reject` off")
        if not settings.listen.path:
            yield from self._trust(_source(transport), f"postconf -P {transport.name}/{own}_bind_address=127.0.0.1")
        for name, harmful in (
            ("tls_wrappermode=no", transport.is_on(f"{own}_tls_wrappermode")),
            (
                "tls_security_level=none",
                transport.get(f"{own}_tls_security_level") in _NEEDS_TLS and not settings.tls_cert,
            ),
        ):
            if harmful:
                text = f"Postfix: {transport.name} insists on TLS to spamd, so all mail is deferred"
                yield Finding("FAIL", text, f"postconf -P {transport.name}/{own}_{name}")
        if transport.get(f"{own}_fallback_relay"):
            text = "Postfix: while spamd is down, mail leaves through the fallback relay"
            yield Finding("FAIL", text, f"postconf -P {transport.name}/{own}_fallback_relay=")
        ignores_size = "size" in map(str.lower, transport.words(f"{own}_discard_ehlo_keywords"))
        if not (ignores_size and transport.is_on(f"{own}_send_xforward_command")):
            yield from self._size(front)

    def _return_after_the_queue(self, front: Entry) -> Iterator[Finding]:
        if not (back := self._back):
            return
        yield from self._milters(back, "after-queue")
        maps_first, maps_last = (
            "no_address_mappings" not in each.words("receive_override_options") for each in (front, back)
        )
        if maps_last and not maps_first:
            if front.has_milters and front.rewrites_sender_header:
                text = "Postfix: From headers are rewritten after milters have signed them"
                yield Finding("FAIL", text, _REDO.format("after-queue"))
            for table, actions in (*front.access_tables(), *front.content_tables()):
                if actions and "FILTER" in actions:
                    text = f"Postfix: FILTER in {table} takes mail past the place where aliases are expanded"
                    yield Finding("FAIL", text, _REDO.format("after-queue"))
        cleanup = self._entries.get(f"{back.get('cleanup_service_name')}/unix", back)
        limit = front.number("message_size_limit")
        for entry in (back, cleanup):
            if (most := entry.number("message_size_limit")) and not 0 < limit <= most - _ROOM_FOR_HEADERS:
                text = "Postfix: mail just under message_size_limit bounces once our headers are on it"
                yield Finding("FAIL", text, _REDO.format("after-queue"))

    def _before_the_queue(self, front: Entry) -> Iterator[Finding]:
        yield Finding("ok", "Postfix: spamd stands before the queue")
        yield from self._trust("127.0.0.1", "")
        yield from self._size(front)
        back = self._back
        if back and back.has_milters:
            yield from self._milters(back, "before-queue")
        elif front.has_milters:
            text = "Postfix: no milter sees the message, so DKIM is neither signed nor verified"
            yield Finding("FAIL", text, _REDO.format("before-queue"))
        if back and back.has_milters and back.get("milter_macro_daemon_name") != front.get("milter_macro_daemon_name"):
            text = f"Postfix: {back.name} gives milters another daemon name than {front.name}, by which they may sign"
            yield Finding("FAIL", text, _REDO.format("before-queue"))
        if front.has_milters and front.is_on("smtpd_sasl_auth_enable"):
            text = f"Postfix: milters do not learn who logged in at {front.name}, and will not sign that mail"
            yield Finding("note", text, "Have your users send through the submission port")
        for table, actions in front.access_tables():
            if actions is None:
                text = f"Postfix: {table} could not be checked for DISCARD, HOLD, REDIRECT, FILTER and BCC"
                yield Finding("note", text, "If it gives them, put spamd after the queue: before it they do nothing")
            elif lost := ", ".join(sorted(actions & _LOST_BEFORE_THE_QUEUE)):
                text = f"Postfix: {lost} in {table} does nothing before the queue, and the mail is delivered"
                yield Finding("FAIL", text, _REDO.format("after-queue"))
        wanted = self._settings.next_hop_data_timeout
        if values.duration(front.get("smtpd_proxy_timeout")) < wanted:
            text = f"Postfix: {front.name} gives up before spamd does, so a slow message can arrive twice"
            yield Finding("FAIL", text, f"postconf -P {front.name}/smtpd_proxy_timeout={wanted + 60:.0f}s")

    def _behind(self, back: Entry) -> Iterator[Finding]:
        yield Finding("ok", "Postfix: spamd stands in front of it")
        if not self._settings.trusted_networks:
            text = "Postfix: spamd lets nobody relay, not even this machine or Postfix's mynetworks"
            yield Finding("note", text, "If programs send mail through port 25, put them in trusted_networks")
        if not self._sees_client(back):
            text = f"Postfix: {back.name} takes every client for this machine, so its restrictions pass them all"
            advice = "Set `xclient = true`, and run `deploy/postfix/connect behind`"
            yield Finding("FAIL", f"{text} and OpenDKIM would sign forged mail" if back.has_milters else text, advice)

    def _milters(self, back: Entry, placement: str) -> Iterator[Finding]:
        if back.has_milters and not self._sees_client(back):
            text = f"Postfix: milters on {back.name} take all mail for this machine's: OpenDKIM would sign forged mail"
            yield Finding("FAIL", text, _REDO.format(placement))

    def _sees_client(self, back: Entry) -> bool:
        xclient, xforward = (back.get(f"smtpd_authorized_{name}_hosts") for name in ("xclient", "xforward"))
        return bool(xclient) and (self._settings.xclient or not xforward)

    def _trust(self, source: str, remedy: str) -> Iterator[Finding]:
        address = parse_ip(source)
        if address and not is_trusted(self._settings, address):
            text = f"Postfix connects from {address}, which spamd does not trust"
            if address.is_loopback:
                advice = f"Add {address} to trusted_networks"
                yield Finding("FAIL", f"{text}: it cannot name the client, or send outside `domains`", advice)
            else:
                yield Finding("FAIL", f"{text}, so mail bounces", remedy)

    def _size(self, front: Entry) -> Iterator[Finding]:
        limit = front.number("message_size_limit")
        if not 0 < limit <= self._settings.max_size:
            advice = f"Set max_size to {limit}" if limit else "Set message_size_limit to max_size or less"
            yield Finding("FAIL", "Postfix accepts larger messages than spamd, which refuses them", advice)

    def _postscreen(self) -> Iterator[Finding]:
        unused = [entry for entry in self._servers if entry.name.endswith("/pass")]
        if unused and all(entry.command != "postscreen" for entry in self._entries.values()):
            text = f"Postfix: {unused[0].name} waits for postscreen, which no entry starts"
            yield Finding("FAIL", text, "Put postscreen back on port 25, or remove that entry")


def _source(transport: Entry) -> str:
    """The address that it connects from. With one interface and no bind address, Postfix binds to that interface."""
    interfaces = [word for word in transport.words("inet_interfaces") if ":" not in word]
    bound = transport.get(f"{transport.command}_bind_address") or (interfaces[0] if len(interfaces) == 1 else "")
    return bound if parse_ip(bound) and bound != "0.0.0.0" else "127.0.0.1"
