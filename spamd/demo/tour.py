"""The demo's tour. Each step checks what really happened, and the demo fails if that is not what it says."""

import asyncio
import contextlib
import json
import shutil
import signal
from collections.abc import Callable

from spamd.config import Settings
from spamd.demo.stage import MIN_LESSONS, SAMPLES, Stage, staged
from spamd.errors import SpamdError


class Tour:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def run(self, *, once: bool) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(self._run(once))

    async def _run(self, once: bool) -> None:
        task, usual = asyncio.current_task(), Settings()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        self._say("Training on 40 bundled synthetic messages, in a temporary folder.")
        self._say(
            f"The training minimums are lowered to {MIN_LESSONS} of each class for this demo"
            f" (normally {usual.min_lessons} to tag and {usual.min_lessons_to_reject} to reject)."
        )
        async with staged(usual_port=not once) as stage:
            self._say(f"The daemon is relaying from 127.0.0.1:{stage.port} to a built-in next hop.")
            await self._show(stage, "1. A ham is passed", "good.eml", "passed")
            await self._show(stage, "2. A spam is tagged", "junk.eml", "tagged")
            await self._show(stage, "3. A blatant spam is rejected", "blatant.eml", "rejected")
            await self._show(stage, "4. A mistake: this spam reads like work, and is passed", "sneaky.eml", "passed")
            shutil.copy(SAMPLES / "sneaky.eml", stage.state / "feedback/spam")
            learned = await stage.wait_for("learned")
            self._say("")
            self._say("5. The message is dropped into feedback/spam, and learned")
            self._say(
                f"   probability {learned['probability_before']:.4f} before, {learned['probability_after']:.4f} after"
            )
            await self._show(stage, "6. Sent again, it is caught", "sneaky.eml", "tagged", "rejected")
            self._say("")
            if once:
                self._say("The demo passed.")
            else:
                await self._serve_on(stage)

    async def _show(self, stage: Stage, title: str, sample: str, *expected: str) -> None:
        event = await stage.send(sample)
        self._say("")
        self._say(title)
        if event["action"] not in expected:
            raise SpamdError(f"{sample} should have been {expected[0]}, but was {event['action']}: {event['reply']}")
        rejected = event["action"] == "rejected"
        seen = (SAMPLES / sample).read_bytes() if rejected else stage.delivered
        lines = seen.decode().partition("\n\n")[0].split("\n")
        for prefix in ("Subject:", "X-Spam-"):
            for line in lines:
                if line.startswith(prefix):
                    self._say(f"   {line}")
        if rejected:
            self._say(f"   The client hears: {event['reply']}")

    async def _serve_on(self, stage: Stage) -> None:
        self._say("Still serving; Ctrl-C stops it and deletes the folder. From another terminal:")
        self._say(
            f"  send     curl smtp://127.0.0.1:{stage.port} --mail-from a@example.net --mail-rcpt b@example.org \\"
        )
        self._say(f"             --crlf -T {SAMPLES / 'good.eml'}")
        self._say(f"  read     cat {stage.maildir}/new/*")
        self._say(f"  correct  cp MESSAGE {stage.state}/feedback/spam/    (or ham/, or forget/)")
        self._say("The daemon's log follows.")
        while True:
            self._say(json.dumps(await stage.next_event()))
