"""Every setting, declared once. Flags win over SPAMD_* variables, those over the TOML file, that over defaults."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from spamd import values
from spamd.address import OFF, Address
from spamd.errors import SpamdError, cause
from spamd.values import Network

SYSTEM_CONFIG = Path("/etc/spamd-relay/spamd.toml")


class Spec(NamedTuple):
    parse: Callable[[str], Any]
    default: str  # as a user would write it
    help: str
    many: bool
    restart: bool  # a reload cannot change it
    model: bool  # every command that touches a model takes it as a flag


def _setting(parse: Callable[[str], Any], default: str, help: str, traits: str = "") -> Any:
    spec = Spec(parse, default, help, "many" in traits, "restart" in traits, "model" in traits)
    return field(default=() if spec.many else parse(default) if default else None, metadata={"spec": spec})


@dataclass(frozen=True)
class Settings:
    state: Path | None = _setting(values.path, "", "Folder for the ledger and the counts", "model restart")
    ledger: str | None = _setting(values.ledger_url, "", "PostgreSQL URL of a shared ledger", "model restart")
    method: str = _setting(values.one_of("weighted", "set", "bag"), "weighted", "weighted, set or bag", "model restart")
    stop_words: Path | None = _setting(values.path, "", "File of words to pass over, one a line", "model restart")
    tag_cost: float = _setting(values.cost, "9", "Tagging one good message is as bad as missing so many spams", "model")
    reject_cost: float = _setting(values.cost, "999", "Rejecting one is as bad as missing so many", "model")
    tag_threshold: float | None = _setting(values.probability, "", "Probability to tag at; overrides the cost", "model")
    reject_threshold: float | None = _setting(
        values.probability, "", "Probability to reject at; overrides the cost", "model"
    )
    min_lessons: int = _setting(values.count, "50", "Lessons of spam, and of ham, before any verdict", "model")
    min_lessons_to_reject: int = _setting(values.count, "200", "The same before any rejection", "model")
    max_lessons: int = _setting(
        values.positive, "100000", "Most lessons to keep; old ones that taught little go first", "model"
    )
    workers: int = _setting(values.count, "0", "Processes that relay, check or train; 0 is one a core", "model restart")

    listen: Address = _setting(Address.parse_listener, "127.0.0.1:10025", "Where to accept SMTP, or off", "restart")
    milter: Address = _setting(Address.parse_plain_listener, "off", "Where Postfix can use us as a milter", "restart")
    spamc: Address = _setting(Address.parse_plain_listener, "off", "Where SpamAssassin's clients can ask us", "restart")
    next_hop: Address = _setting(Address.parse, "127.0.0.1:10026", "Where to send relayed and released mail")
    observe: bool = _setting(values.switch, "false", "Change no mail; only log our verdict beside another filter's")
    hostname: str | None = _setting(values.domain, "", "Our name in greetings and Received headers")
    reject: bool = _setting(values.switch, "false", "Refuse spam above the reject threshold, unless it is queued")
    subject_tag: str | None = _setting(values.subject_tag, "", "Text to put before the subject of spam; breaks DKIM")
    feedback_folder: Path | None = _setting(values.path, "", "The feedback folder, if not STATE/feedback", "restart")
    watch_spam: tuple[Path, ...] = _setting(values.path, "", "Glob of more folders that hold spam", "many")
    watch_ham: tuple[Path, ...] = _setting(values.path, "", "Glob of more folders that hold good mail", "many")

    domains: tuple[str, ...] = _setting(values.domain, "", "Recipient domains that any client may send to", "many")
    trusted_networks: tuple[Network, ...] = _setting(
        values.network, "", "Clients that may send anywhere, and use XFORWARD", "many"
    )
    proxy_networks: tuple[Network, ...] = _setting(
        values.network, "", "Load balancers that open with the PROXY protocol", "many"
    )
    xclient: bool = _setting(values.switch, "false", "Present each client to the next hop with XCLIENT")
    allow_clients: tuple[Network, ...] = _setting(values.network, "", "Clients whose mail is never spam", "many")
    deny_clients: tuple[Network, ...] = _setting(values.network, "", "Clients whose mail is always spam", "many")
    allow_from: tuple[str, ...] = _setting(
        values.mailbox_pattern, "", "From addresses whose mail is never spam, once it is authenticated", "many"
    )
    trusted_authserv: tuple[str, ...] = _setting(
        values.authserv, "", "Names under which your own servers write Authentication-Results", "many"
    )
    allow_senders: tuple[str, ...] = _setting(values.mailbox_pattern, "", "Senders whose mail is never spam", "many")
    deny_senders: tuple[str, ...] = _setting(values.mailbox_pattern, "", "Senders whose mail is always spam", "many")
    allow_recipients: tuple[str, ...] = _setting(
        values.mailbox_pattern, "", "Recipients whose mail is never spam", "many"
    )
    deny_recipients: tuple[str, ...] = _setting(
        values.mailbox_pattern, "", "Recipients whose mail is always spam, such as spam traps", "many"
    )

    tls_cert: Path | None = _setting(values.path, "", "Certificate chain in PEM; turns STARTTLS on")
    tls_key: Path | None = _setting(values.path, "", "Its private key, if not in the same file")
    next_hop_tls: bool = _setting(values.switch, "false", "Require STARTTLS and a valid certificate of the next hop")
    next_hop_ca: Path | None = _setting(values.path, "", "Authorities to verify it with, if not the system's")
    next_hop_name: str | None = _setting(values.domain, "", "Name to expect in its certificate, if not its host")

    max_size: int = _setting(values.size, "50M", "Largest message")
    max_recipients: int = _setting(values.positive, "1000", "Most recipients of one message")
    max_connections: int = _setting(values.positive, "2000", "Most clients at once, over all workers")
    idle_timeout: float = _setting(values.duration, "300s", "How long a client may be silent")
    next_hop_timeout: float = _setting(values.duration, "90s", "Longest wait for one reply of the next hop")
    next_hop_data_timeout: float = _setting(values.duration, "10m", "The same for its reply to a whole message")
    shutdown_timeout: float = _setting(values.duration, "60s", "Longest wait for transactions in flight at a stop")
    quarantine_age: float = _setting(values.duration, "14d", "How long a rejected message is kept")
    quarantine_size: int = _setting(values.size, "1G", "Most space for rejected messages")

    metrics: Address | None = _setting(Address.parse, "", "HOST:PORT for /metrics and /health", "restart")
    log_format: str = _setting(values.one_of("auto", "json", "text"), "auto", "auto, json or text", "restart")

    @property
    def tag_at(self) -> float:
        return self.tag_threshold or self.tag_cost / (1 + self.tag_cost)

    @property
    def reject_at(self) -> float:
        return self.reject_threshold or self.reject_cost / (1 + self.reject_cost)

    @property
    def listeners(self) -> dict[str, Address]:
        """The front ends that are on, by the name of their setting."""
        return {name: address for name in ("listen", "milter", "spamc") if (address := getattr(self, name)) != OFF}

    @property
    def processes(self) -> int:
        return self.workers or (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        )


SPECS: dict[str, Spec] = {declared.name: declared.metadata["spec"] for declared in fields(Settings)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def load(flags: Mapping[str, Any], environment: Mapping[str, str]) -> Settings:
    found: dict[str, Any] = {}
    file = flags.get("config") or environment.get("SPAMD_CONFIG") or (os.path.exists(SYSTEM_CONFIG) and SYSTEM_CONFIG)
    if file:
        for name, given in _read_toml(Path(file)).items():
            found[name] = _parse(name, given, f"{file}: {name}", Path(file).absolute().parent)
    for name in SPECS:
        if text := environment.get(variable := f"SPAMD_{name.upper()}"):
            found[name] = _parse(name, text, variable, Path.cwd())
        if (given := flags.get(name)) is not None:
            found[name] = _parse(name, ",".join(given) if SPECS[name].many else given, flag(name), Path.cwd())
    settings = Settings(**found)
    if settings.reject and settings.reject_at < settings.tag_at:
        raise SpamdError(f"the reject threshold {settings.reject_at:g} is below the tag threshold {settings.tag_at:g}")
    return settings


def read_text(path: Path) -> str:
    """A text file as any editor saves it: UTF-8, or what its byte-order mark says."""
    import webencodings

    try:
        return str(webencodings.decode(path.read_bytes(), "utf-8")[0]).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise SpamdError(cause(error)) from None


def _read_toml(path: Path) -> dict[str, Any]:
    import difflib
    import tomllib

    try:
        given = {name.replace("-", "_"): value for name, value in tomllib.loads(read_text(path)).items()}
    except tomllib.TOMLDecodeError as error:
        raise SpamdError(f"{path}: not valid TOML: {error}") from None
    for name in given:
        if name not in SPECS:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name.lower(), SPECS, 1))
            raise SpamdError(f"{path}: unknown setting {name!r}{hint}")
    return given


def _parse(name: str, given: Any, source: str, folder: Path) -> Any:
    spec = SPECS[name]
    items = given if isinstance(given, list) else str(given).split(",") if spec.many else [given]
    if isinstance(given, dict if spec.many else list) or any(isinstance(item, list | dict) for item in items):
        raise SpamdError(f"{source}: expected {'a list of values' if spec.many else 'a single value'}")
    parsed = []
    for text in (str(item).strip() for item in items):
        if text or (spec.default and not spec.many):
            try:
                value = spec.parse(text)
            except ValueError as error:
                # A ledger's URL may hold a password.
                raise SpamdError(f"{source}: {error}" + ("" if name == "ledger" else f", not {text!r}")) from None
            parsed.append(folder / value if isinstance(value, Path) else value)
    return tuple(parsed) if spec.many else next(iter(parsed), None)
