"""How long a correction waits, and how much memory the learner takes, while it deals with an awkward drop.

`python -m benchmarks.awkward [WORD...]` runs the drops whose names have one of the words, or all.
"""

import gzip
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemon import Daemon, eventually, spamd
from tests.support.hostile import HEAD, attachment
from tests.support.mail import mbox, message, multipart, synthetic
from tests.support.mailboxes import written, zipped

_SECONDS = 15


def wordy(number):
    chance = random.Random(number)
    return message(" ".join(chance.randbytes(3).hex()[:5] for _ in range(16_000)), id=str(number))


def spams(count, start=1000):
    return (synthetic("spam", start + n) for n in range(count))


DROPS = {
    "an mbox of 50,000 messages": lambda: {"box": mbox(spams(50_000))},
    "30 mailboxes of 1,000": lambda: {f"box{n}": mbox(spams(1000, 1000 * n + 1000)) for n in range(30)},
    "100,000 files": lambda: {str(n): message(id=str(n)) for n in range(100_000)},
    "20,000 folders": lambda: {f"{n % 200}/{n}/a": message(id=str(n)) for n in range(20_000)},
    "a zip of 199,000 files": lambda: {"a.zip": zipped({str(n): b"Subject: %d\n\n" % n for n in range(199_000)})},
    "a message of 127 MB": lambda: {"a": multipart(b"\r\ntext", attachment(123 << 20), headers=HEAD)},
    "127 MB of empty lines": lambda: {"a": HEAD + b"\n" * (127 << 20)},
    "127 MB of From lines": lambda: {"a": mbox([message()]) + b"From a\nb: c\n" * (10 << 20)},
    "nested bombs": lambda: {
        f"{m}.zip": zipped({str(n): gzip.compress(HEAD + bytes(60 << 20)) for n in range(3)}) for m in range(5)
    },
    "200 messages of 16,000 new words": lambda: {"box": mbox(map(wordy, range(200)))},
}


def measure(folder, members):
    written(folder, {"spam": mbox(spams(100, 0)), "ham": mbox(synthetic("ham", n) for n in range(100))})
    spamd("train", "--state", folder / "state", "--spam", folder / "spam", "--ham", folder / "ham")
    written(folder / "drop", members)
    waits = []
    with Daemon(folder / "state", "127.0.0.1:9", kept=lambda event: "/drop/" not in event.get("file", "")) as daemon:
        os.rename(folder / "drop", daemon.state / "feedback/spam/drop")
        end = time.monotonic() + _SECONDS
        while (began := time.monotonic()) < end:
            path = daemon.drop("spam", f"correction{len(waits)}", synthetic("ham", 1000 + len(waits)))
            eventually(lambda path=path: daemon.events("learned", file=str(path)), 120)
            waits.append(time.monotonic() - began)
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{daemon.pids('learner')[0]}/status").read_text())[1]
        assert not daemon.events("died")
    return max(waits), int(peak) >> 10


if __name__ == "__main__":
    print("| Dropped | Longest wait of a correction | The learner's peak memory |\n|---|---|---|")
    for name, make in DROPS.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            scratch = Path(tempfile.mkdtemp(prefix="spamd-awkward-"))
            try:
                print("| {} | {:.1f} s | {} MB |".format(name, *measure(scratch, make())), flush=True)
            finally:
                subprocess.run(["rm", "-rf", scratch], check=True)
