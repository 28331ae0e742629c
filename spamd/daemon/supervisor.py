"""`spamd serve`: opens the port, starts the learner and the workers, restarts any that dies, passes on signals."""

import contextlib
import dataclasses
import gc
import multiprocessing
import os
import resource
import signal
import socket
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from spamd import __version__
from spamd.bayes.features import preload
from spamd.bayes.tokens import IS_COMPILED
from spamd.config import SPECS, Settings
from spamd.daemon import learner, worker
from spamd.daemon.child import Child
from spamd.daemon.health import Monitor
from spamd.errors import LedgerError, SpamdError
from spamd.frontends.listening import listen, listen_each
from spamd.frontends.smtp import access, tls
from spamd.learning.snapshot import model_for, policy_for
from spamd.learning.store import Store
from spamd.learning.workbench import Workbench
from spamd.log import fault, log
from spamd.state import State
from spamd.tally import Tally

_COUNTS_WAIT = 10.0  # seconds that the port stays shut for a rebuild of the counts; after that mail passes unscored
_LEARNER_GRACE = 3.0  # it may be waiting for a database, and is safe to kill at any moment
_STEADY = 5.0  # a process that dies sooner than this after its start is in a crash loop
_LONGEST_PAUSE = 10.0
_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def validate(settings: Settings) -> tls.Contexts:
    """Everything that can be known to be wrong without connecting anywhere."""
    access.refuse_open_relay(settings)
    if not settings.listeners:
        raise SpamdError("with `--listen off` it needs --milter or --spamc")
    if settings.allow_from and not settings.trusted_authserv:
        raise SpamdError("allow_from counts only for authenticated mail: name your verifier in trusted_authserv")
    if settings.listen.answers_at(settings.next_hop):
        raise SpamdError(f"the next hop {settings.next_hop} is this relay's own address, so mail would loop")
    return tls.load(settings)


@dataclasses.dataclass
class _Slot:
    role: str
    run: Callable[[Child], None]
    listeners: dict[str, socket.socket] = dataclasses.field(default_factory=dict)
    process: BaseProcess | None = None
    orders: Connection | None = None
    started: float = 0.0
    pause: float = 0.0
    due: float = 0.0


class Supervisor:
    def __init__(self, load_settings: Callable[[], Settings]) -> None:
        self._load_settings = load_settings
        self._settings = settings = load_settings()
        self._tls = validate(settings)
        self._state, self._model = State(settings), model_for(settings)
        try:
            Store(settings).close()
        except LedgerError:
            # A full disk, say. If the last counts are whole, mail flows on them while the learner keeps trying.
            last = Workbench(self._state, self._model)
            if last.nonce() is None or last.is_damaged():
                raise
        # All get this one model: a process that is started again must not go by a file that has been edited since.
        self._slots = [_Slot("learner", partial(learner.run, model=self._model))]
        self._tally = Tally(settings.processes + 3)
        self._signals: list[int] = []
        self._held = contextlib.ExitStack()
        self._log_turn = -1
        self._monitor: Monitor
        self._listeners: list[dict[str, socket.socket]] = []  # for each worker

    def run(self) -> None:
        with self._held:
            self._open()
            self._start_logging()
            _allow_descriptors(self._settings)
            preload()
            gc.freeze()  # so that the collector does not unshare the pages that the children inherit
            wakeup, alarm = socket.socketpair()
            alarm.setblocking(False)
            signal.set_wakeup_fd(alarm.fileno())
            for number in _SIGNALS:
                signal.signal(number, lambda number, _frame: self._signals.append(number))
            try:
                self._tend_until(wakeup, lambda: self._tally.total("learner_ready") > 0, _COUNTS_WAIT)
                self._slots += [
                    _Slot("worker", partial(worker.run, model=self._model), each) for each in self._listeners
                ]
                if self._tend_until(wakeup, lambda: self._tally.total("workers") == len(self._listeners)):
                    self._announce()
                self._tend_until(wakeup, None)
            finally:
                self._stop()

    def _open(self) -> None:
        settings = self._settings
        self._listeners = [{} for _ in range(settings.processes)]
        for name, address in settings.listeners.items():
            for own, listener in zip(self._listeners, listen_each(address, settings.processes), strict=True):
                own[name] = listener
            if address.path:
                self._held.callback(_unlink, address.path)
        for _ in range(20):  # `status` holds it for an instant, and the children of a killed daemon a little longer
            if self._held.enter_context(self._state.lock("daemon", wait=False)):
                break
            time.sleep(0.1)
        else:
            raise SpamdError(f"another spamd is already serving from {self._state.root}")
        if settings.metrics:
            from spamd.daemon import metrics

            self._slots.append(
                _Slot("metrics", partial(metrics.run, model=self._model), {"metrics": listen(settings.metrics)})
            )
        self._log_turn = os.pipe()[1]  # only to be locked. Unlike a file, it can be had on a full disk
        self._monitor = Monitor(self._tally, self._state)

    def _start_logging(self) -> None:
        log.start(self._settings.log_format, self._log_turn, lambda: self._tally.add("log_events_dropped"))

    def _announce(self) -> None:
        settings = self._settings
        bound = {
            name: str(address if address.path else address._replace(port=self._listeners[0][name].getsockname()[1]))
            for name, address in settings.listeners.items()
        }
        log.info(
            "ready",
            listen=bound.get("listen"),
            milter=bound.get("milter"),
            spamc=bound.get("spamc"),
            observe=settings.observe,
            next_hop=str(settings.next_hop),
            feedback=str(self._state.feedback),
            workers=settings.processes,
            method=settings.method,
            reject_score=self._reject_score(),
            reject_threshold=settings.reject_at,
            version=__version__,
            compiled=IS_COMPILED,
            pid=os.getpid(),
        )
        _notify("READY=1")

    def _reject_score(self) -> float | None:
        return round(policy_for(self._settings).reject_score, 2) if self._settings.reject else None

    def _tend_until(
        self, wakeup: socket.socket, done: Callable[[], bool] | None, seconds: float = float("inf")
    ) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            while signal.SIGHUP in self._signals:
                self._signals.remove(signal.SIGHUP)
                self._reload()
            if self._signals:
                return False
            for row, slot in enumerate(self._slots, 1):
                self._tend(row, slot)
            self._monitor.check()
            if done and done():
                return True
            alive = [slot.process.sentinel for slot in self._slots if slot.process]
            if wakeup in wait([wakeup, *alive], 0.01 if done or len(alive) < len(self._slots) else 0.5):
                wakeup.recv(64)
        return False

    def _tend(self, row: int, slot: _Slot) -> None:
        now = time.monotonic()
        if slot.process and not slot.process.is_alive():
            slot.pause = 0.0 if now - slot.started > _STEADY else min(_LONGEST_PAUSE, 2 * slot.pause or 0.05)
            log.error("died", role=slot.role, pid=slot.process.pid, status=slot.process.exitcode, restart_in=slot.pause)
            self._tally.vacate(row)
            self._tally.add("restarts")
            if slot.role == "learner":
                self._monitor.note_learners_death()
            assert slot.orders
            slot.orders.close()
            slot.process.close()
            slot.process, slot.due = None, now + slot.pause
        if not slot.process and now >= slot.due:
            theirs, slot.orders = multiprocessing.Pipe(duplex=False)
            slot.process = multiprocessing.get_context("fork").Process(target=self._become, args=(row, slot, theirs))
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # until the child has its own handlers
            try:
                slot.process.start()
            finally:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
                theirs.close()
            slot.started = now
            log.info("started", role=slot.role, pid=slot.process.pid)

    def _become(self, row: int, slot: _Slot, orders: Connection) -> None:
        signal.set_wakeup_fd(-1)
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        listeners = {name: listener.dup() for name, listener in slot.listeners.items()}
        self._close_listeners()
        for other in self._slots:
            for inherited in (other.orders, *other.listeners.values()):
                if inherited:
                    inherited.close()
        self._state.disown_locks()  # or one slow client would keep a new daemon from starting after a kill -9
        self._tally.claim(row)
        self._start_logging()
        try:
            slot.run(Child(self._settings, self._tls, self._tally, orders, listeners))
        except Exception as error:
            log.error("fault", where=slot.role, error=str(error) if isinstance(error, SpamdError) else fault(error))
            raise SystemExit(1) from None
        finally:
            log.flush()

    def _reload(self) -> None:
        old = self._settings
        try:
            new = self._load_settings()
            fixed = [name for name, spec in SPECS.items() if spec.restart and getattr(new, name) != getattr(old, name)]
            new = dataclasses.replace(new, **{name: getattr(old, name) for name in fixed})
            self._tls = validate(new)
        except SpamdError as error:
            log.error("reload_failed", error=str(error))
            return
        self._settings = new
        for slot in self._slots:
            if slot.process and slot.orders:
                with contextlib.suppress(OSError):
                    slot.orders.send(new)
        changed = [name for name in SPECS if getattr(new, name) != getattr(old, name)]
        log.info(
            "reloaded",
            changed=changed,
            needs_restart=fixed,
            reject_score=self._reject_score(),
            reject_threshold=new.reject_at,
        )

    def _close_listeners(self) -> None:
        for own in self._listeners:
            for listener in own.values():
                listener.close()

    def _stop(self) -> None:
        _notify("STOPPING=1")
        self._close_listeners()
        running = [(slot.role, slot.process) for slot in self._slots if slot.process]
        for _, process in running:
            process.terminate()
        began = time.monotonic()
        for role, process in running:
            grace = self._settings.shutdown_timeout + 3 if role == "worker" else _LEARNER_GRACE
            process.join(max(0.0, began + grace - time.monotonic()))
            process.kill()
            process.join()
        log.info("stopped")
        log.flush()


def _unlink(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _allow_descriptors(settings: Settings) -> None:
    """A client can need three: its own, the next hop's and a spool file."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1 << 16 if hard < 0 else min(hard, 1 << 20)), hard))
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if 0 < limit < (needed := 3 * settings.max_connections // settings.processes + 50):
        log.warning("few_descriptors", limit=limit, needed=needed)


def _notify(state: str) -> None:
    """sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier:
            notifier.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
