"""The real daemon on a temporary state folder, in front of a next hop that writes a Maildir."""

import asyncio
import contextlib
import json
import mailbox
import os
import smtplib
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope

from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.mail.raw import with_crlf

SAMPLES = Path(__file__).parent / "mail"
MIN_LESSONS = 10
_PATIENCE = 60


class _NextHop(SMTP):
    line_length_limit = Settings().max_size


class Stage:
    def __init__(self, folder: Path) -> None:
        self.state, self.maildir = folder / "state", folder / "Maildir"
        self.inbox = mailbox.Maildir(self.maildir)
        self.delivered = b""
        self.port = 0
        self.daemon: asyncio.subprocess.Process

    async def handle_DATA(self, _server: SMTP, _session: object, envelope: Envelope) -> str:
        self.delivered = (envelope.original_content or b"").replace(b"\r\n", b"\n")
        return f"250 2.0.0 Saved as {self.inbox.add(self.delivered)}"

    async def start(self, *arguments: str) -> asyncio.subprocess.Process:
        """No configuration file or variable gets through, so sample training cannot reach a real model."""
        lowered = [f"--min-lessons={MIN_LESSONS}", f"--min-lessons-to-reject={MIN_LESSONS}"]
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "spamd", *arguments, f"--state={self.state}", f"--config={os.devnull}", *lowered),
            env={name: value for name, value in os.environ.items() if not name.startswith("SPAMD_")},
            stdout=asyncio.subprocess.PIPE,
            limit=1 << 20,
        )

    async def next_event(self) -> dict[str, Any]:
        assert self.daemon.stdout
        if not (line := await self.daemon.stdout.readline()):
            raise SpamdError("the demo's daemon has stopped")
        event: dict[str, Any] = json.loads(line)
        return event

    async def wait_for(self, name: str) -> dict[str, Any]:
        try:
            async with asyncio.timeout(_PATIENCE):
                while (event := await self.next_event())["event"] != name:
                    pass
        except TimeoutError:
            raise SpamdError(f"the demo's daemon logged no `{name}` event") from None
        return event

    async def send(self, sample: str) -> dict[str, Any]:
        """Returns the message's log event."""

        def over_smtp() -> None:
            with smtplib.SMTP("127.0.0.1", self.port, "client.example") as client:
                raw = with_crlf((SAMPLES / sample).read_bytes())
                with contextlib.suppress(smtplib.SMTPDataError):
                    client.sendmail("sender@example.net", "team@example.org", raw)

        await asyncio.to_thread(over_smtp)
        return await self.wait_for("message")


def _free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


@contextlib.asynccontextmanager
async def staged(usual_port: bool) -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="spamd-demo-") as folder:
        stage = Stage(Path(folder))
        training = await stage.start("train", f"--spam={SAMPLES}/spam.mbox", f"--ham={SAMPLES}/ham.mbox")
        await training.communicate()
        if training.returncode:
            raise SpamdError("the demo could not train on its samples")
        hop = await asyncio.get_running_loop().create_server(
            lambda: _NextHop(stage, hostname="next-hop.example", enable_SMTPUTF8=True), "127.0.0.1", 0
        )
        port = Settings().listen.port if usual_port and _free(Settings().listen.port) else 0
        addresses = f"--listen=127.0.0.1:{port}", f"--next-hop=127.0.0.1:{hop.sockets[0].getsockname()[1]}"
        stage.daemon = await stage.start("serve", *addresses, "--reject", "--workers=1")
        try:
            stage.port = int((await stage.wait_for("ready"))["listen"].rpartition(":")[2])
            yield stage
        finally:
            with contextlib.suppress(ProcessLookupError):
                stage.daemon.terminate()
            await stage.daemon.communicate()
            hop.close()
