"""Mail under fire: workers are killed, and the next hop stalls, refuses and hangs up, all by a seed."""

import contextlib
import os
import random
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

from tests.support.daemon import Wire
from tests.support.hop import HANG_UP
from tests.support.mail import synthetic, without_ours

CLIENTS = 8


def numbered(number):
    filler = b".line\r\n" * (200_000 if number % 500 == 0 else number % 7)
    return synthetic("spam" if number % 3 else "ham", number % 997) + filler + b"%d\r\n" % number


def soak(daemon, hop, messages, *, kill_every, seed=0, watch=lambda: None):
    """Asserts that every message answered 250 arrived, and that all that arrived is whole and in its own envelope."""
    chance, arrived, wrong = random.Random(seed), Counter(), []

    def misbehave(_line):
        roll = chance.random()
        time.sleep(0.7 * (roll < 0.0005))
        return (
            HANG_UP if roll > 0.997 else "451 4.3.0 later" if roll > 0.994 else "550 5.7.1 no" if roll > 0.992 else None
        )

    def deliver(delivery):
        number = int(re.search(rb"\d+", delivery.mail)[0])
        arrived[number] += 1
        if (delivery.recipients, without_ours(delivery.data)) != ([b"RCPT TO:<%d@b>" % number], numbered(number)):
            wrong.append(number)
        hop.commands.clear()

    def send(numbers):
        replies, client = {}, None
        for number in numbers:
            replies[number] = ""
            with contextlib.suppress(OSError):
                client = client or Wire(daemon.port)
                replies[number] = client.send(numbered(number), b"%d@b" % number, sender=b"%d@a" % number)[:3]
            if client and replies[number] != "250":
                client.close()
                client = None
        if client:
            client.close()
        return replies

    hop.script, hop.deliver = dict.fromkeys(("CONNECT", "MAIL", "RCPT", "DATA", "DOT"), misbehave), deliver
    with ThreadPoolExecutor(CLIENTS) as pool:
        senders = [pool.submit(send, range(first, messages, CLIENTS)) for first in range(CLIENTS)]
        while wait(senders, kill_every).not_done:
            watch()
            with contextlib.suppress(ProcessLookupError, IndexError):
                os.kill(chance.choice(daemon.pids("worker")), signal.SIGKILL)
    replies = {number: reply for sender in senders for number, reply in sender.result().items()}
    assert not wrong and max(arrived.values()) == 1
    assert [number for number, reply in replies.items() if reply == "250" and number not in arrived] == []
    return Counter(replies.values())
