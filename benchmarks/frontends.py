"""CPU of the spamc and milter front ends beside the peers' own processes, in one run. Needs root and their packages."""

import contextlib
import subprocess

from benchmarks import peers
from benchmarks.common import public_sets, table, workplace
from benchmarks.speed import SINK, in_turns, send_all, settled, start_sink
from benchmarks.usage import cost
from tests.support.clients import asked
from tests.support.daemon import Daemon, eventually, free_port, spamd
from tests.support.mail import on_the_wire, read_index
from tests.support.postfix import Postfix

SLICE = 250


def serving(folder, *flags):
    return Daemon(folder / "state", "127.0.0.1:9", "--listen=off", "--workers=2", *flags)


def taught(peer, rows):
    for label, path in rows:
        peer.learn(path.read_bytes(), label)
    return settled(*peer.procs)


def checks(folder, peer, rows, wire):
    pids = taught(peer, rows)
    ask = peer.classify if isinstance(peer, peers.Rspamd) else lambda raw: peer.ask("CHECK", raw)
    with serving(folder, "--spamc=127.0.0.1:0") as daemon:

        def ours(raws):
            return cost([daemon.process.pid], lambda: [asked(daemon.spamc, "CHECK", raw) for raw in raws])

        ours(wire[:SLICE])  # its first messages map the counts
        return in_turns(wire, ours, lambda raws: cost(pids, lambda: list(map(ask, raws))), size=SLICE)


def milters(folder, peer, wire):
    """Each has its own Postfix, whose CPU does not count, and a Unix socket."""

    def behind_postfix(name, path, pids):
        path.chmod(0o666)
        service = f"127.0.0.1:{(port := free_port())} inet n - n - - smtpd"
        settings = f"smtpd_milters = unix:{path}\nlocal_header_rewrite_clients ="
        mta = stack.enter_context(contextlib.closing(Postfix(folder / name, port, SINK, service, settings)))

        def deliver(raws):
            before = mta.log.count("status=sent")
            accepted = send_all(port, raws)
            eventually(lambda: mta.log.count("status=sent") >= before + accepted, 120, 0.2)
            assert accepted > len(raws) / 2

        deliver(wire[:SLICE])
        return lambda raws: cost(pids, lambda: deliver(raws))

    with serving(folder, f"--milter=unix:{folder}/milter.sock") as daemon, contextlib.ExitStack() as stack:
        theirs = behind_postfix("theirs", peer.state / "db/milter.sock", settled(*peer.procs))
        ours = behind_postfix("ours", folder / "milter.sock", [daemon.process.pid])
        return in_turns(wire, ours, theirs, size=SLICE)


def race(folder):
    rows = read_index(public_sets(folder) / "spamassassin/index")
    (folder / "index").write_text("".join(f"{label} {path}\n" for label, path in rows[::2]))
    spamd("train", "--state", folder / "state", "--index", folder / "index")
    wire = [on_the_wire(path) for _, path in rows[1::2]]
    rspamd = "rspamd " + subprocess.check_output(["rspamd", "--version"], text=True).split()[3]

    def row(job, peer, mine, theirs):
        return (
            job,
            f"{1000 * mine / len(wire):.3g} ms",
            f"{peer}: {1000 * theirs / len(wire):.3g} ms",
            f"{theirs / mine:.1f}",
        )

    with peers.Rspamd(folder / "rspamd") as peer:
        yield row("spamc CHECK", f"{rspamd}, Bayes scan", *checks(folder, peer, rows[::2], wire))
        peer.save()
    with peers.Rspamd(folder / "rspamd", rules=True) as peer:
        yield row("Milter behind Postfix", f"{rspamd} as a milter", *milters(folder, peer, wire))
    with peers.SpamAssassin(folder / "spamassassin") as peer:
        yield row("spamc CHECK", "SpamAssassin's daemon, Bayes only", *checks(folder, peer, rows[::2], wire))


if __name__ == "__main__":
    peers.isolate()
    with workplace() as place, peers.Peer(place / "sink") as sink:
        start_sink(sink)
        table(["Job (CPU a message)", "spamd", "Peer", "Peer ÷ spamd"], race(place))
