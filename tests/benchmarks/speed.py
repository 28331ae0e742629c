"""CPU, time and memory beside the peers, in one run, on the `spamassassin` set. Needs root and the peers' packages."""

import argparse
import contextlib
import smtplib
import statistics
import time

from tests.benchmarks import peers
from tests.benchmarks.common import public_sets, table, workplace
from tests.benchmarks.usage import cost, cpu_seconds, memory_mb, timed
from tests.support.daemon import SPAMD, Daemon, environment, eventually
from tests.support.mail import on_the_wire, read_index
from tests.support.postfix import Postfix

SINK = 10026
RUNS = 5


def start_sink(peer, port=SINK):
    peer.spawn(["smtp-sink", "-u", "nobody", "-h", "sink.test", f"127.0.0.1:{port}", "1000"], port)


def send_all(port, wire, *, kept=True, recipients=("to@sink.test",)):
    """Returns how many were accepted."""
    accepted = 0
    for batch in [wire] if kept else ([raw] for raw in wire):
        with smtplib.SMTP("127.0.0.1", port, "client.test", timeout=120) as client:
            for raw in batch:
                with contextlib.suppress(smtplib.SMTPDataError):
                    accepted += client.sendmail("from@client.test", list(recipients), raw) == {}
    return accepted


def relay_cost(daemon, wire, **options):
    def work():
        assert send_all(daemon.port, wire, **options) == len(wire)
        time.sleep(0.1)

    return cost([daemon.process.pid], work)


def median_of(measure, runs=RUNS):
    return [statistics.median(column) for column in zip(*(measure(run) for run in range(runs)), strict=True)]


def settle(pids):
    """Until start-up work, such as compiling Hyperscan databases, is over."""
    last = -1
    while (now := cpu_seconds(pids)) - last > 0.03:
        last = now
        time.sleep(2)


def bogofilter(folder, rows, flag, labels):
    folder.mkdir(exist_ok=True)
    names = "".join(f"{path}\n" for label, path in rows if label in labels).encode()
    return timed(["bogofilter", "-C", "-d", folder, flag, "-b"], input=names)


def measure_rspamd(folder, rows, wire):
    found = {}
    mail = [(label, path.read_bytes()) for label, path in rows]
    with peers.Rspamd(folder / "rspamd") as peer:
        settle(pids := [process.pid for process in peer.procs])
        found["learn"] = cost(pids, lambda: [peer.learn(raw, label) for label, raw in mail])
        peer.save()
    with peers.Rspamd(folder / "rspamd") as peer:
        settle(pids := [process.pid for process in peer.procs])
        found["scan"] = cost(pids, lambda: [peer.classify(raw) for _, raw in mail])
        found["memory"] = memory_mb(pids)
    # Over TCP this pair waits 40 ms a message for an acknowledgement.
    milter = f"smtpd_milters = unix:{folder}/rspamd/db/milter.sock\nlocal_header_rewrite_clients ="
    with (
        peers.Rspamd(folder / "rspamd", rules=True) as peer,
        contextlib.closing(
            Postfix(folder / "postfix", 10025, SINK, "127.0.0.1:10025 inet n - n - - smtpd", milter)
        ) as mta,
    ):
        settle(pids := [mta.process.pid, *(process.pid for process in peer.procs)])

        def relay(kept):
            expected = mta.log.count("status=sent") + send_all(10025, wire, kept=kept)
            eventually(lambda: mta.log.count("status=sent") >= expected, 120, 0.2)

        found["kept"], found["new"] = cost(pids, lambda: relay(True)), cost(pids, lambda: relay(False))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-rspamd", action="store_true", help="leave out the slow part")
    args = parser.parse_args()
    peers.isolate()
    with workplace() as folder, peers.Peer(folder / "sink") as sink:
        start_sink(sink)
        index = public_sets(folder) / "spamassassin/index"
        rows = read_index(index)
        wire, state = [on_the_wire(path) for _, path in rows], folder / "state0"
        mailboxes = sorted({path.parent for _, path in rows})

        def ours(*arguments):
            return timed([*SPAMD, *arguments], env=environment())

        def bogofilter_training(run):
            halves = (bogofilter(folder / f"bogo{run}", rows, *half) for half in (("-s", ["spam"]), ("-n", ["ham"])))
            return map(sum, zip(*halves, strict=True))

        train = median_of(lambda run: ours("train", "--state", folder / f"state{run}", "--index", index), 3)
        bogo_train = median_of(bogofilter_training, 3)
        check = median_of(lambda _: ours("check", "--state", state, *mailboxes))
        bogo_check = median_of(lambda _: bogofilter(folder / "bogo0", rows, "-TT", ["spam", "ham"]))
        with Daemon(state, f"127.0.0.1:{SINK}", "--workers=2") as daemon:
            kept, new = median_of(lambda _: (relay_cost(daemon, wire), relay_cost(daemon, wire, kept=False)), 3)
            memory = memory_mb([daemon.process.pid])
        rspamd = {} if args.no_rspamd else measure_rspamd(folder, rows, wire)

        def row(job, mine, peer, theirs, target, unit="ms"):
            scale = 1000 / len(rows) if unit == "ms" else 1
            theirs = theirs or float("nan")
            return [
                job,
                f"{mine * scale:.3g} {unit}",
                f"{peer}: {theirs * scale:.3g} {unit}",
                f"{theirs / mine:.2f}",
                target,
            ]

        milter = "Postfix with the rspamd milter"
        table(
            ["Job (CPU a message, unless said)", "spamd", "Peer", "Peer ÷ spamd", "Goal"],
            [
                row("Relay, kept connection", kept, milter, rspamd.get("kept"), 8),
                row("Relay, kept connection", kept, "rspamd's Bayes scan alone", rspamd.get("scan"), 4),
                row("Relay, a connection for each", new, milter, rspamd.get("new"), 5),
                row("Bulk `check`", check[0], "bogofilter", bogo_check[0], 1),
                row("Bulk `check`, by the clock", check[1], "bogofilter", bogo_check[1], 2),
                row("Bulk `train`, review included", train[0], "rspamd", rspamd.get("learn"), 4),
                row("Bulk `train`, review included", train[0], "bogofilter", bogo_train[0], "none"),
                row("Memory, two workers (PSS)", memory, "rspamd with Redis", rspamd.get("memory"), 2, "MB"),
            ],
        )
        commands = (("--help",), ("check", "--state", state, rows[0][1]))
        table(
            ["Command", "Seconds"],
            [[words[0], f"{median_of(lambda _, w=words: ours(*w), 9)[1]:.3f}"] for words in commands],
        )


if __name__ == "__main__":
    main()
