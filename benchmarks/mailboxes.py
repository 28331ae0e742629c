"""Time and memory of `train --mailboxes` at a site of 200 users with 500,000 messages. `--doveadm` needs root."""

import argparse
import contextlib
import os
import random
import re
import subprocess
import time

from benchmarks.common import ALL_SETS, public_sets, table, workplace
from benchmarks.usage import memory_mb
from tests.support.daemon import SPAMD, environment
from tests.support.dovecot import Dovecot
from tests.support.mail import on_the_wire, read_index

_NUMBER = re.compile(rb"\d{3,}")
_FOLDERS = {"ham": ("", "", ".Archive", ".Trash"), "spam": (".Junk",)}


def fill(maildir, mail, count, days, chance):
    """Public mail, made distinct by other numbers and a Message-ID of its own."""
    for name in {name for names in _FOLDERS.values() for name in names}:
        for part in ("cur", "new", "tmp"):
            (maildir / name / part).mkdir(parents=True, exist_ok=True)
    for label, raw in chance.choices(mail, k=count):
        date, id = int(time.time() - 86400 * chance.uniform(*days)), chance.getrandbits(60)
        path = maildir / chance.choice(_FOLDERS[label]) / "cur" / f"{date}.M{id}.site:2,{'S' * (chance.random() < 0.8)}"
        varied = _NUMBER.sub(lambda found: b"%d" % chance.randrange(10 ** len(found[0][:9])), raw, 10)
        path.write_bytes(b"Message-ID: <%d@site.test>\n%b" % (id, varied))
        os.utime(path, (date, date))


def measured(argv):
    began, peak = time.monotonic(), 0
    with subprocess.Popen(argv, env=environment(), stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, memory_mb([process.pid]))
            time.sleep(0.2)
        assert process.returncode == 0
        return f"{time.monotonic() - began:.1f} s", f"{peak:.0f} MB", process.stdout.readline().strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--messages", type=int, default=2500, help="of each user")
    parser.add_argument("--doveadm", action="store_true", help="also read them over IMAP")
    args = parser.parse_args()
    chance = random.Random(0)
    with (
        workplace() as folder,
        contextlib.closing(Dovecot("2.3", folder)) if args.doveadm else contextlib.nullcontext() as dovecot,
    ):
        root = public_sets(folder)
        rows = [row for name in ALL_SETS for row in read_index(root / name / "index")]
        mail = [(label, on_the_wire(path).replace(b"\r\n", b"\n")) for label, path in rows]
        homes = [folder / f"home/user{number}@site.test" for number in range(args.users)]
        for home in homes:
            fill(home / "Maildir", mail, args.messages, (4, 89), chance)
        sources = {"Maildir": f"{folder}/home/{{user}}/Maildir"}
        if dovecot:
            for home in homes:
                dovecot.add_user(home.name, home)
            subprocess.run(["chown", "-R", "65534:65534", dovecot.home], check=True)
            dovecot.configure()
            dovecot.start()
            dovecot.doveadm("mailbox", "status", "-A", "messages", "*")  # at a real site its indexes are there
            sources["doveadm"] = f"doveadm:{folder}/dovecot.conf"

        def runs(title):
            for name, where in sources.items():
                yield title, name, *measured([*SPAMD, "train", "--state", folder / name, "--mailboxes", where])

        def nights():
            yield from runs("First run")
            yield from runs("Nothing new")
            for home in homes:
                fill(home / "Maildir", mail, args.messages // 85, (3, 4), chance)
            yield from runs("One more day")

        table(["Run", "Through", "Clock", "Peak (PSS)", "Result"], nights())


if __name__ == "__main__":
    main()
