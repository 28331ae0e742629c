"""spamd alone: modern mail, latency, a large ledger, abuse, crashes, and PostgreSQL. Needs Postfix's smtp-sink."""

import argparse
import base64
import contextlib
import json
import os
import quopri
import random
import resource
import shutil
import statistics
import subprocess
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import public_sets, table, workplace
from benchmarks.speed import median_of, relay_cost, send_all
from benchmarks.usage import cost, cpu_seconds, descriptors, memory_mb, peak_mb, timed
from spamd.mail.raw import with_crlf
from tests.support.crash import crash_while_learning
from tests.support.daemon import SPAMD, Daemon, Wire, environment, eventually, free_port, running, spamd, status_of
from tests.support.hop import Hop
from tests.support.hostile import HEAD, HOSTILE, attachment
from tests.support.mail import mbox, message, multipart, on_the_wire, read_index, synthetic
from tests.support.postgres import Cluster
from tests.support.soak import soak


class Bench:
    """Each public method yields (what, figure) rows."""

    def __init__(self, folder, sink):
        self._folder, self._sink, self._corpora = folder, sink, public_sets(folder)
        index = self._corpora / "spamassassin/index"
        self._wire = [on_the_wire(path) for _, path in read_index(index)]
        self._sample = random.Random(0).sample(self._wire, 3000)
        spamd("train", "--state", folder / "trained", "--index", index)

    def _serve(self, *flags, state=None, next_hop=None, **options):
        state = state or shutil.copytree(self._folder / "trained", self._folder / str(time.time_ns()))
        options.setdefault("kept", lambda event: event["event"] != "message")
        return Daemon(state, next_hop or self._sink, "--workers=2", *flags, **options)

    def _many(self, count):
        """All four sets over and over; each round with other numbers and some other words, as new mail has."""
        rows = [row for index in sorted(self._corpora.glob("[es]*/index")) for row in read_index(index)]
        random.Random(0).shuffle(rows)
        for number in range(count):
            (label, path), turn = rows[number % len(rows)], number // len(rows)
            digits = bytes.maketrans(
                b"0123456789kw", (b"0123456789" * 2)[turn : turn + 10] + (b"kw", b"wk", b"qw")[turn % 3]
            )
            yield label, b"Message-ID: <%d@new.test>\r\n" % number + on_the_wire(path).translate(digits)

    def _mailboxes(self, count):
        """As the options of `train` and `evaluate`."""
        paths = {name: self._folder / f"{name}{count}" for name in ("spam", "ham")}
        if not paths["spam"].exists():
            mail = list(self._many(count))
            for name, path in paths.items():
                path.write_bytes(mbox(raw for label, raw in mail if label == name))
        return ["--spam", paths["spam"], "--ham", paths["ham"]]

    def _large(self):
        if not (state := self._folder / "large").exists():
            spamd("train", "--state", state, *self._mailboxes(60_000))
        return state

    def shapes(self):
        chance = random.Random(0)
        words = b" ".join(
            raw.partition(b"\r\n\r\n")[2] for raw in self._wire[3000:3100] if b"<" not in raw[-500:]
        ).split()
        cell = b'<tr><td class="c%d" style="font-size:0;padding:%dpx"><a href="https://a.example/%d" '
        cell += b'style="font-size:14px;color:#333333;font-family:Arial,sans-serif">%b</a></td></tr>\n'

        def newsletter():
            rows = (
                cell % (n % 9, n % 20, chance.getrandbits(99), b" ".join(chance.choices(words, k=9)))
                for n in range(380)
            )
            headers = b"Content-Type: text/html; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
            return with_crlf(HEAD + headers + quopri.encodestring(b"<table>%b</table>\n" % b"".join(rows)))

        def chinese():
            text = "".join(
                chance.choices(
                    [
                        "我们",
                        "公司",
                        "提供",
                        "各种",
                        "发票",
                        "价格",
                        "优惠",
                        "欢迎",
                        "来电",
                        "咨询",
                        "的",
                        "会议",
                        "明天",
                        "，",
                    ],
                    k=900,
                )
            )
            headers = b"Content-Type: text/plain; charset=gbk\r\nContent-Transfer-Encoding: base64\r\n\r\n"
            return with_crlf(HEAD + headers + base64.encodebytes(text.encode("gbk")))

        with self._serve() as daemon:
            for name, wire, recipients in (
                ("HTML newsletter, 100 kB", [newsletter() for _ in range(200)], 1),
                ("Attachment, 1 MB", [multipart(b"\r\ntext", attachment(1 << 20))] * 200, 1),
                ("Attachment, 25 MB", [multipart(b"\r\ntext", attachment(25 << 20))] * 10, 1),
                ("Chinese, 1,700 characters", [chinese() for _ in range(500)], 1),
                ("100 recipients", self._sample[:200], 100),
            ):
                seconds = relay_cost(daemon, wire, recipients=[f"{n}@sink.test" for n in range(recipients)])
                yield f"{name}: CPU a message", f"{1000 * seconds / len(wire):.1f} ms"
            envelope = b"MAIL FROM:<a@b>\r\n%bDATA\r\n" % b"".join(b"RCPT TO:<%d@b>\r\n" % n for n in range(100))

            def pipeline():
                with Wire(daemon.port) as client:
                    for _ in range(500):
                        client.socket.sendall(envelope)
                        assert [client.reply() for _ in range(102)][-1].startswith("354")
                        assert client.ask(message() + b".").startswith("250")

            yield "100 recipients, pipelined: CPU a message", f"{2 * cost([daemon.process.pid], pipeline):.1f} ms"

    def commands(self):
        """Seconds by the clock, at 6,000 and at 60,000 lessons."""
        (one := self._folder / "one.eml").write_bytes(self._wire[0])
        seconds = defaultdict(list)
        for count, state in ((6000, self._folder / "trained"), (60_000, self._large())):
            model = ["--state", state]
            for name, words in (
                ("`check` of one message", ["check", one, *model]),
                ("`explain`", ["explain", one, *model]),
                ("`words`", ["words", *model]),
                ("`doctor`", ["doctor", *model, "--next-hop", self._sink, "--listen=127.0.0.1:0"]),
                ("`backup`", ["backup", self._folder / "backup", *model]),
                ("A rebuild", ["status", *model]),
                ("`evaluate`", ["evaluate", *self._mailboxes(count)]),
            ):
                if name == "A rebuild":
                    next(state.glob("counts-*")).unlink()
                seconds[name].append(timed([*SPAMD, *words], env=environment())[1])
        for name, (small, large) in seconds.items():
            yield f"{name}, at 6,000 and at 60,000 lessons", f"{small:.2f} s; {large:.2f} s"

    def memory(self):
        words = ["train", "--state", self._folder / "peak", *self._mailboxes(50_000)]
        with subprocess.Popen([*SPAMD, *words], env=environment(), stdout=subprocess.DEVNULL) as training:
            peak = peak_mb([training.pid], lambda: training.poll() is not None)
        assert training.returncode == 0
        yield "`train` of 50,000 lessons: peak memory of all its processes", f"{peak:.0f} MB"
        raw = multipart(b"\r\ntext", attachment(1_000_000))
        with self._serve() as daemon, contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Wire(daemon.port)) for _ in range(400)]
            for client in clients:
                client.begin()
                client.socket.sendall(raw)
            with ThreadPoolExecutor(400) as pool:
                sending = [pool.submit(client.ask, b".") for client in clients]
                peak = peak_mb(daemon.pids("worker"), lambda: all(each.done() for each in sending))
            assert {each.result()[:3] for each in sending} == {"250"}
            after = memory_mb(daemon.pids("worker"))
            yield "400 clients send 1 MB each: the workers' memory at the peak; after", f"{peak:.0f} MB; {after:.0f} MB"

    def _delays(self, port, rate, until):
        """Milliseconds a transaction, sorted, from one paced client."""
        delays, began = [], time.monotonic()
        with Wire(port) as client:
            while not until(time.monotonic() - began):
                time.sleep(max(0, began + len(delays) / rate - time.monotonic()))
                start = time.monotonic()
                assert client.send(self._sample[len(delays) % len(self._sample)]).startswith("250")
                delays.append(1000 * (time.monotonic() - start))
        return sorted(delays)

    def latency(self):
        def summary(delays):
            return f"median {statistics.median(delays):.1f} ms, p99 {delays[len(delays) * 99 // 100]:.1f} ms"

        with self._serve() as daemon:
            began = time.monotonic()
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda n: send_all(daemon.port, self._wire[n::8]), range(8)))
            rate = len(self._wire) / (time.monotonic() - began) / 2
            yield "Full load, with the client and the sink on the same cores", f"{2 * rate:.0f} messages/s"
            direct, relayed = [], []
            for _ in range(10):
                direct += self._delays(int(self._sink.rpartition(":")[2]), rate, lambda s: s > 2)
                relayed += self._delays(daemon.port, rate, lambda s: s > 2)
            yield "Half load: MAIL to the final reply", summary(sorted(relayed))
            yield "The same straight to the sink, in turns", summary(sorted(direct))
            for number, (label, raw) in enumerate(self._many(20_000)):
                (path := self._folder / "drop" / label / str(number)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(raw)
            for label in ("spam", "ham"):
                (self._folder / "drop" / label).rename(daemon.state / "feedback" / label / "drop")
            began, quiet = time.monotonic(), len(daemon.log)
            delays = self._delays(daemon.port, rate, lambda s: len(daemon.log) >= quiet + 20_000 or s > 200)
            yield (
                "The same during a drop of 20,000 files",
                f"{summary(delays)}; learned in {time.monotonic() - began:.0f} s",
            )
            delays = self._delays(daemon.port, rate, lambda s: daemon.log[-1]["event"] == "reviewed" or s > 200)
            yield "The same during their review", summary(delays)
            assert sum(status_of(daemon.state)["lessons"].values()) == 26_046

    def _correction(self, source, targets):
        """The slowest of five, from the drop until every target gives the new verdict."""
        slowest = 0
        for raw in (raw + b"%d\r\n" % time.time_ns() for raw in self._wire[5000:5500:100]):
            wanted = "ham" if targets[0].send(raw)["verdict"] == "spam" else "spam"
            began = time.monotonic()
            source.drop(wanted, str(time.time_ns()), raw)
            for target in targets:
                eventually(lambda t=target, r=raw, w=wanted: t.send(r)["verdict"] == w)
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(1)
        return f"{slowest:.2f} s"

    def _ratio(self, first, second):
        return median_of(lambda: [relay_cost(first, self._sample) / relay_cost(second, self._sample)], 9)[0]

    def large(self):
        state, began = self._large(), time.monotonic()
        with self._serve(state=state) as large:
            yield "60,000 lessons: ready after", f"{time.monotonic() - began:.1f} s"
            with self._serve() as small:
                yield "60,000 lessons: relay CPU against 6,046", f"{self._ratio(large, small):.2f} times"
            sizes = [f"{next(state.glob(name)).stat().st_size >> 20} MB" for name in ("counts-*", "ledger.sqlite")]
            yield "60,000 lessons: features, counts, ledger", f"{status_of(state)['features']:,}; {'; '.join(sizes)}"
        with self._serve(state=state, kept=None) as daemon:
            yield "60,000 lessons: a correction takes effect in", self._correction(daemon, [daemon])

    def idle(self):
        with self._serve(kept=lambda event: event["event"] not in ("unchanged", "learned")) as daemon:
            for number in range(100_000):
                daemon.drop("ham", str(number), message())
            daemon.drop("ham", "last", b"%PDF-")
            eventually(
                lambda: daemon.events("not_learned") and cost([daemon.process.pid], lambda: time.sleep(1)) < 0.1, 300
            )
        with self._serve(state=daemon.state, kept=None) as daemon:
            time.sleep(5)
            yield (
                "Idle over 100,000 old files",
                f"{cost([daemon.process.pid], lambda: time.sleep(30)) / 0.3:.2f}% of a core",
            )
            yield "Of those, read again at a restart", sum("file" in event for event in daemon.log)
            yield "A correction among them takes effect in", self._correction(daemon, [daemon])

    def abuse(self):
        with self._serve("--workers=1", kept=None) as daemon, Wire(daemon.port) as bystander:
            stalls = {}
            for name, make in HOSTILE.items():
                with Wire(daemon.port) as client:
                    client.begin()
                    sender = threading.Thread(target=client.socket.sendall, args=(make(b"text") + b".\r\n",))
                    sender.start()
                    expected = len(stalls) + 1
                    stalls[name] = 0
                    while len(daemon.events("message", next_hop_reply="250 2.0.0 Ok")) < expected:
                        began = time.monotonic()
                        bystander.ask(b"NOOP")
                        stalls[name] = max(stalls[name], 1000 * (time.monotonic() - began))
                        time.sleep(0.001)
            worst, slowest = max(stalls, key=stalls.get), max(event["score_ms"] for event in daemon.events("message"))
            yield (
                f"Longest wait of another session, over {len(stalls)} hostile messages",
                f"{stalls[worst]:.0f} ms ({worst})",
            )
            yield "Longest scoring of those", f"{slowest:.0f} ms"
        with self._serve() as daemon, ThreadPoolExecutor(100) as pool:
            raw = multipart(b"\r\ntext", attachment(25 << 20)) + b".\r\n"

            def send():
                with Wire(daemon.port) as client:
                    client.begin()
                    client.socket.sendall(raw)
                    return client.reply()

            sending = [pool.submit(send) for _ in range(100)]
            peak = peak_mb([daemon.process.pid], lambda: all(each.done() for each in sending))
            assert {each.result()[:3] for each in sending} == {"250"}
            yield "100 messages of 25 MB at once: peak memory", f"{peak:.0f} MB"
        with self._serve() as daemon, contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Wire(daemon.port)) for _ in range(1000)]
            alone, turns = self._delays(daemon.port, 200, lambda s: s > 3), iter(range(10**6))
            dribbling = self._delays(
                daemon.port,
                200,
                lambda s: not [clients[next(turns) % 1000].socket.send(b"x") for _ in range(5)] or s > 3,
            )
            medians = [f"{statistics.median(delays):.1f} ms" for delays in (alone, dribbling)]
            yield "Median transaction beside 1,000 idle, then dribbling, clients", ", ".join(medians)

    def report(self):
        with self._serve(kept=None) as daemon:
            event = daemon.send(self._wire[0])
        with open(path := self._folder / "log", "w") as file:
            file.writelines(json.dumps(event | {"sender": f"{n}@a.example"}) + "\n" for n in range(1_000_000))
        limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (150 << 20,) * 2)  # noqa: E731
        seconds = timed([*SPAMD, "report", path], env=environment(), preexec_fn=limit)[1]
        yield "`report` on a million events, within 150 MB of address space", f"{seconds:.1f} s"

    def soak(self):
        with contextlib.closing(Hop()) as hop, self._serve("--next-hop-timeout=0.5", next_hop=hop.address) as daemon:
            pids, seen = [daemon.process.pid], []
            replies = soak(
                daemon, hop, 200_000, kill_every=15, watch=lambda: seen.append((memory_mb(pids), descriptors(pids)))
            )
            yield "Soak: replies", f"{dict(replies)}; {len(daemon.events('died'))} workers killed"
            yield (
                "Soak: MB and descriptors, first and last",
                f"{seen[0][0]:.0f}, {seen[0][1]}; {seen[-1][0]:.0f}, {seen[-1][1]}",
            )

    def crashes(self):
        yield (
            "200 kills while learning: none lost or doubled; between the ledger's commit and the counts'",
            crash_while_learning(self._folder / "crash", 200),
        )

    def postgresql(self):
        with contextlib.closing(Cluster()) as cluster:
            url, server = (
                cluster.url(cluster.new_database()),
                [int((cluster.folder / "data/postmaster.pid").read_text().split()[0])],
            )
            spamd("backup", "--state", self._large(), self._folder / "backup")
            spamd("restore", "--state", self._folder / "host0", "--ledger", url, self._folder / "backup")
            began = time.monotonic()
            with self._serve("--ledger", url, state=self._folder / "host1") as shared:
                shared.wait_for("followed", seconds=300)
                yield "A new host catches up with 60,000 lessons in", f"{time.monotonic() - began:.0f} s"
                os.sync()
                with self._serve(state=self._large()) as alone:
                    yield "Relay CPU, PostgreSQL against SQLite", f"{self._ratio(shared, alone):.2f} times"
            shutil.copytree(self._folder / "host1", self._folder / "host2")
            with contextlib.ExitStack() as stack:
                hosts = [
                    stack.enter_context(self._serve("--ledger", url, state=self._folder / f"host{n}", kept=None))
                    for n in range(3)
                ]
                yield "A correction reaches three hosts in", self._correction(hosts[0], hosts)
                time.sleep(12)
                commits = "SELECT xact_commit FROM pg_stat_database WHERE datname = 'site0'"
                before, cpu = cluster.execute(commits)[0][0], cpu_seconds(server)
                time.sleep(20)
                cpu, queries = cpu_seconds(server) - cpu, cluster.execute(commits)[0][0] - before
                yield "Database load of an idle host", f"{queries / 60:.1f} queries/s, {cpu / 0.6:.2f}% of a core"
                # A page's first change after a checkpoint is logged whole. At 10,000 a day, 35 corrections share one.
                cluster.execute("CHECKPOINT")
                corrections = 35
                log, cpu = cluster.execute("SELECT pg_current_wal_lsn() - '0/0'")[0][0], cpu_seconds(server)
                for n in range(corrections):
                    hosts[0].drop("spam", f"n{n}", synthetic("ham", n))
                    time.sleep(2)
                cpu, log = cpu_seconds(server) - cpu, cluster.execute("SELECT pg_current_wal_lsn() - '0/0'")[0][0] - log
                yield (
                    "Database load of a correction with its review, three hosts",
                    f"{1000 * cpu / corrections:.0f} ms of CPU, {log / 1024 / corrections:.0f} kB of WAL",
                )


def main():
    parts = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=parts[:-3], help=f"of {', '.join(parts)}; the last three only if named"
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    args, port, user = parser.parse_args(), free_port(), ["-u", "nobody"] * (os.geteuid() == 0)
    with workplace() as folder, running(["smtp-sink", *user, "-m", "2000", f"127.0.0.1:{port}", "1000"], port):
        bench = Bench(folder, f"127.0.0.1:{port}")
        table(["Measure", "Result"], (row for part in args.parts for row in getattr(bench, part)()))


if __name__ == "__main__":
    main()
