"""Runs the real program as a user would."""

import contextlib
import json
import os
import random
import signal
import smtplib
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPAMD = [os.environ.get("SPAMD_PYTHON", sys.executable), "-P", "-m", "spamd"]
_UNUSED_PORTS = iter(random.SystemRandom().sample(range(12_000, 32_000), 20_000))


def environment(**more):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("SPAMD_")}
    # With no attempts the resolver asks no server, and each look-up that /etc/hosts cannot answer fails for now.
    return clean | {"SPAMD_CONFIG": os.devnull, "RES_OPTIONS": "attempts:0"} | more


def spamd(*arguments, status=0, input=None, program=SPAMD, **variables):
    done = subprocess.run(
        [*program, *map(str, arguments)], capture_output=True, input=input, env=environment(**variables)
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def status_of(state, *arguments):
    return json.loads(spamd("status", "--json", "--state", state, *arguments).stdout)


def checked(state, *arguments):
    return [json.loads(line) for line in spamd("check", "--json", "--state", state, *arguments).stdout.splitlines()]


def eventually(condition, seconds=30, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(pause)
    return result


def free_port():
    """Never the same twice, and below those that the system hands out to clients meanwhile."""
    for port in _UNUSED_PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    def __init__(self, state, next_hop, *arguments, prefix=(), kept=None, program=SPAMD, **variables):
        """`kept` filters the events that are remembered."""
        self.state, self.log, self._kept = Path(state), [], kept
        self.reading = threading.Event()
        self.reading.set()
        flags = ["--state", state, "--next-hop", next_hop, "--listen", "127.0.0.1:0", "--workers", "1", *arguments]
        self.process = subprocess.Popen(
            [*prefix, *program, "serve", *map(str, flags)],
            stdout=subprocess.PIPE,
            env=environment(**variables),
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        eventually(lambda: self.events("ready") or self.process.poll() is not None, 120)
        self.listen, self.milter, self.spamc = map(self.events("ready")[0].get, ("listen", "milter", "spamc"))
        self.port = None if not self.listen or "unix:" in self.listen else int(self.listen.rpartition(":")[2])

    def _read(self):
        for line in self.process.stdout:
            event = json.loads(line)
            if not self._kept or self._kept(event):
                self.log.append(event)
            self.reading.wait()

    def events(self, name, **fields):
        return [event for event in self.log if event["event"] == name and fields.items() <= event.items()]

    def lines(self):
        return "\n".join(map(json.dumps, self.log)).encode()

    def wait_for(self, name, count=1, seconds=30, **fields):
        return eventually(lambda: self.events(name, **fields)[count - 1 :], seconds)[0]

    def pids(self, role):
        dead = {event["pid"] for event in self.events("died")}
        return [event["pid"] for event in self.events("started", role=role) if event["pid"] not in dead]

    def client(self, **options):
        client = smtplib.SMTP("127.0.0.1", self.port, "client.test", timeout=60, **options)
        client.ehlo()
        return client

    def send(self, raw, sender="from@client.test", recipients=("to@example.org",), **options):
        """Returns the message's log event."""
        before = len(self.events("message"))
        refusals = (smtplib.SMTPResponseException, smtplib.SMTPRecipientsRefused)
        with self.client(**options) as client, contextlib.suppress(*refusals):
            client.sendmail(sender, list(recipients), raw)
        return self.wait_for("message", before + 1)

    def drop(self, folder, name, content):
        path = self.state / "feedback" / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.stop()

    def stop(self):
        self.reading.set()
        self.process.terminate()
        status = self.process.wait(90)
        self._reader.join()
        self.process.stdout.close()
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Wire:
    """A client that sends exact bytes."""

    def __init__(self, where, *, first=b"", source="127.0.0.1", hello=b"EHLO client.test"):
        if isinstance(where, int):
            self.socket = socket.create_connection(("127.0.0.1", where), 60, (source, 0))
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(str(where))
        self.socket.sendall(first)
        self._reader = self.socket.makefile("rb")
        self.greeting = self.reply()
        self.offers = self.ask(hello) if hello and self.greeting.startswith("220") else ""

    def reply(self):
        lines = [self._reader.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._reader.readline())
        return b"".join(lines).decode().rstrip()

    def ask(self, line):
        self.socket.sendall(line + b"\r\n")
        return self.reply()

    def secure(self, context):
        self._reader.close()
        self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self._reader = self.socket.makefile("rb")

    def begin(self, *recipients, sender=b"from@client.test"):
        """Up to DATA. Returns the first refusal, or the 354."""
        rcpts = [b"RCPT TO:<%b>" % recipient for recipient in recipients or [b"to@example.org"]]
        for command in (b"MAIL FROM:<%b>" % sender, *rcpts, b"DATA"):
            if (reply := self.ask(command)) >= "4" or not reply:
                break
        return reply

    def send(self, raw, *recipients, **options):
        reply = self.begin(*recipients, **options)
        return self.ask((b"\n" + raw).replace(b"\n.", b"\n..")[1:] + b".") if reply.startswith("354") else reply

    def close(self):
        self._reader.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def shipped(name, replacements):
    """A file of deploy/, with only its addresses and paths changed."""
    text = (ROOT / "deploy" / name).read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return text


@contextlib.contextmanager
def running(argv, port, **options):
    with subprocess.Popen(list(map(str, argv)), **options) as process:
        try:
            eventually(lambda: is_listening(port) or process.poll() is not None)
            assert process.poll() is None, f"{argv[0]} did not start"
            yield process
        finally:
            process.terminate()


def get(port, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as answer:
        return answer.read().decode()


def metrics(port):
    return {line.split()[0]: float(line.split()[1]) for line in get(port, "/metrics").splitlines() if line[0] != "#"}
