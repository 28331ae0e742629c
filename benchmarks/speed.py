"""CPU, time and memory beside the peers, in one run, on the `spamassassin` set. Needs root and the peers' packages."""

import argparse
import contextlib
import shutil
import smtplib
import statistics
import time
from itertools import chain

from benchmarks import peers
from benchmarks.common import public_sets, table, workplace
from benchmarks.usage import cost, cpu_seconds, memory_mb, timed
from tests.support.daemon import SPAMD, Daemon, environment, eventually, spamd
from tests.support.mail import on_the_wire, read_index
from tests.support.postfix import Postfix
from tests.support.release import released_program

SINK = 10026
RUNS = 5
SLICE = 500
MEMORY = "Memory, two workers (PSS)"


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
    return [statistics.median(column) for column in zip(*(measure() for _ in range(runs)), strict=True)]


def settled(*processes):
    """Their ids, once start-up work, such as compiling Hyperscan databases, is over."""
    pids, last = [process.pid for process in processes], -1
    while (now := cpu_seconds(pids)) - last > 0.03:
        last = now
        time.sleep(2)
    return pids


def bogofilter(folder, rows, flag, labels):
    folder.mkdir(exist_ok=True)
    names = "".join(f"{path}\n" for label, path in rows if label in labels).encode()
    return timed(["bogofilter", "-C", "-d", folder, flag, "-b"], input=names)


def in_turns(items, *measures, size=SLICE):
    """Each measure's total. They take turns on slices, so that a machine whose speed drifts slows all alike."""
    turns = [[measure(items[at : at + size]) for measure in measures] for at in range(0, len(items), size)]
    return [sum(column) for column in zip(*turns, strict=True)]


def ours(*arguments):
    return timed([*SPAMD, *arguments], env=environment())


class Race:
    """Each job yields (name, spamd's figure, peer, the peer's figure). `train` leaves the others their models."""

    def __init__(self, folder):
        self._folder, self._index = folder, public_sets(folder) / "spamassassin/index"
        self._rows = read_index(self._index)
        self._state = folder / "state"

    def _train(self):
        shutil.rmtree(self._state, ignore_errors=True)
        return ours("train", "--state", self._state, "--index", self._index)[0]

    def _serve(self):
        return Daemon(self._state, f"127.0.0.1:{SINK}", "--workers=2")

    def _relay(self, daemon, **options):
        return lambda rows: relay_cost(daemon, [on_the_wire(path) for _, path in rows], **options)

    def train(self):
        def bogofilter_training():
            shutil.rmtree(folder := self._folder / "bogo", ignore_errors=True)
            return sum(bogofilter(folder, self._rows, *half)[0] for half in (("-s", ["spam"]), ("-n", ["ham"])))

        job = "Bulk `train`, review included"
        with peers.Rspamd(self._folder / "rspamd") as peer:
            pids = settled(*peer.procs)
            # A review needs the whole set, so spamd trains on all of it in each turn.
            mine, theirs = in_turns(
                self._rows,
                lambda rows: self._train() * len(rows) / len(self._rows),
                lambda rows: cost(pids, lambda: [peer.learn(path.read_bytes(), label) for label, path in rows]),
                size=2 * SLICE,
            )
            peer.save()
        yield job, mine, "rspamd", theirs
        mine, theirs = median_of(lambda: (self._train(), bogofilter_training()))
        yield job, mine, "bogofilter", theirs

    def check(self):
        mailboxes = sorted({path.parent for _, path in self._rows})
        cpu, clock, their_cpu, their_clock = median_of(
            lambda: (
                *ours("check", "--state", self._state, *mailboxes),
                *bogofilter(self._folder / "bogo", self._rows, "-TT", ["spam", "ham"]),
            ),
            9,
        )
        yield "Bulk `check`", cpu, "bogofilter", their_cpu
        yield "Bulk `check`, by the clock", clock, "bogofilter", their_clock

    def scan(self):
        with peers.Rspamd(self._folder / "rspamd") as peer, self._serve() as daemon:
            pids = settled(*peer.procs)
            mine, theirs = in_turns(
                self._rows,
                self._relay(daemon),
                lambda rows: cost(pids, lambda: [peer.classify(path.read_bytes()) for _, path in rows]),
            )
            yield "Relay, kept connection", mine, "rspamd's Bayes scan alone", theirs
            yield MEMORY, memory_mb([daemon.process.pid]), "rspamd with Redis", memory_mb(pids)

    def milter(self):
        # Over TCP this pair waits 40 ms a message for an acknowledgement.
        settings = f"smtpd_milters = unix:{self._folder}/rspamd/db/milter.sock\nlocal_header_rewrite_clients ="
        service = "127.0.0.1:10025 inet n - n - - smtpd"
        with (
            peers.Rspamd(self._folder / "rspamd", rules=True) as peer,
            contextlib.closing(Postfix(self._folder / "postfix", 10025, SINK, service, settings)) as mta,
        ):
            pids = settled(mta.process, *peer.procs)

            def deliver(rows, kept):
                before = mta.log.count("status=sent")
                accepted = send_all(10025, [on_the_wire(path) for _, path in rows], kept=kept)
                eventually(lambda: mta.log.count("status=sent") >= before + accepted, 120, 0.2)

            for job, kept in (("Relay, kept connection", True), ("Relay, a connection for each", False)):
                with self._serve() as daemon:
                    mine, theirs = in_turns(
                        self._rows,
                        self._relay(daemon, kept=kept),
                        lambda rows, kept=kept: cost(pids, lambda: deliver(rows, kept)),
                    )
                yield job, mine, "Postfix with the rspamd milter", theirs

    def html(self):
        """Against the last release. Each turn has new daemons, so that no cache has seen the messages."""
        released, state = released_program(self._folder), self._folder / "released"
        spamd("train", "--state", state, "--index", self._index, program=released)
        rows = read_index(self._index.parents[1] / "commercial/index")

        def turn(state, **options):
            with Daemon(state, f"127.0.0.1:{SINK}", "--workers=2", **options) as daemon:
                self._relay(daemon)(self._rows[-SLICE:])  # its first messages map the counts
                return self._relay(daemon)(rows) * len(self._rows) / len(rows)

        mine, theirs = median_of(lambda: (turn(state=self._state), turn(state=state, program=released)), 9)
        yield "Relay, modern HTML mail", mine, "spamd 0.1", theirs

    def rows(self):
        for job, mine, peer, theirs in chain(self.train(), self.check(), self.scan(), self.milter(), self.html()):
            scale, unit = (1, "MB") if job == MEMORY else (1000 / len(self._rows), "ms")
            yield (
                job,
                f"{mine * scale:.3g} {unit}",
                f"{peer}: {theirs * scale:.3g} {unit}",
                f"{theirs / mine:.2f}",
            )

    def commands(self):
        for words in (("--help",), ("check", "--state", self._state, self._rows[0][1])):
            yield words[0], f"{median_of(lambda words=words: ours(*words), 9)[1]:.3f}"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    peers.isolate()
    with workplace() as folder, peers.Peer(folder / "sink") as sink:
        start_sink(sink)
        race = Race(folder)
        table(["Job (CPU a message, unless said)", "spamd", "Peer", "Peer ÷ spamd"], race.rows())
        table(["Command", "Seconds"], race.commands())


if __name__ == "__main__":
    main()
