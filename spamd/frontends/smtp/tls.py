"""TLS contexts from the settings."""

import ssl
from typing import NamedTuple

from spamd.config import Settings
from spamd.errors import SpamdError, cause


class Contexts(NamedTuple):
    clients: ssl.SSLContext | None
    next_hop: ssl.SSLContext | None


def load(settings: Settings) -> Contexts:
    return Contexts(_for_clients(settings), for_next_hop(settings))


def _for_clients(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        if settings.tls_key:
            raise SpamdError("tls_key is set, but tls_cert is not")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        files = " and ".join(str(path) for path in (settings.tls_cert, settings.tls_key) if path)
        raise SpamdError(f"cannot load a certificate and its key from {files}: {cause(error)}") from None
    return context


def for_next_hop(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.next_hop_tls or settings.next_hop_ca or settings.next_hop_name):
        return None
    try:
        return ssl.create_default_context(cafile=settings.next_hop_ca)
    except OSError as error:
        raise SpamdError(f"cannot load authorities from {settings.next_hop_ca}: {cause(error)}") from None
