import json
import os
import pty
import signal
import subprocess
import time

import pytest

from spamd.bayes.counts import HEADER_BYTES
from tests.support.crash import crash_while_learning
from tests.support.daemon import (
    SPAMD,
    Wire,
    environment,
    eventually,
    free_port,
    get,
    is_listening,
    metrics,
    running,
    spamd,
    status_of,
)
from tests.support.hop import Hop
from tests.support.mail import mbox, message, synthetic
from tests.support.soak import soak

HAM, SPAM = synthetic("ham", 900), synthetic("spam", 900)


def test_sigterm_finishes_transactions_in_flight(serve, hop):
    daemon = serve("--workers=2")
    with Wire(daemon.port) as busy, Wire(daemon.port) as idle:
        busy.begin()
        daemon.process.terminate()
        assert idle.reply().startswith("421 4.3.2")
        eventually(lambda: not is_listening(daemon.port))
        assert busy.ask(HAM + b".").startswith("250") and busy.reply().startswith("421")
    assert daemon.stop() == 0 and len(hop.deliveries) == 1
    assert daemon.events("message", action="passed") and daemon.log[-1]["event"] == "stopped"


def test_sighup_keeps_connections_and_a_bad_file_keeps_the_settings(serve, tmp_path):
    (config := tmp_path / "spamd.toml").write_text("")
    daemon = serve("--config", config, "--workers=2")
    with Wire(daemon.port) as client:
        client.begin()
        config.write_text('deny_senders = ["client.test"]\nmethod = "bag"')
        daemon.process.send_signal(signal.SIGHUP)
        event = daemon.wait_for("reloaded")
        assert (event["changed"], event["needs_restart"]) == (["deny_senders"], ["method"])
        assert client.ask(HAM + b".").startswith("250")
        config.write_text("max_size = 'huge'")
        daemon.process.send_signal(signal.SIGHUP)
        assert "max_size" in daemon.wait_for("reload_failed")["error"]
        assert client.send(HAM).startswith("250")
    daemon.wait_for("message", 2)
    assert [event["action"] for event in daemon.events("message")] == ["passed", "tagged"]


@pytest.mark.parametrize("role", ["worker", "learner"])
def test_a_process_that_dies_is_restarted_ever_more_slowly(serve, role):
    daemon = serve()
    for count in range(1, 5):
        os.kill(daemon.wait_for("started", count, role=role)["pid"], signal.SIGKILL)
    assert daemon.wait_for("died", 4)["restart_in"] == 8 * daemon.wait_for("died")["restart_in"] > 0
    daemon.drop("spam", "a", HAM)
    daemon.wait_for("learned")
    assert daemon.send(HAM)["verdict"] == "spam"


def test_children_leave_with_a_killed_supervisor(serve):
    daemon = serve("--workers=2")
    daemon.process.kill()
    eventually(lambda: not is_listening(daemon.port) and not status_of(daemon.state)["serving"])


def test_a_port_or_state_in_use_is_named(serve, tmp_path):
    daemon = serve("--workers=2")
    stderr = spamd("serve", "--state", tmp_path / "other", "--listen", daemon.listen, "--workers=2", status=2).stderr
    assert stderr == f"spamd: cannot listen on {daemon.listen}: Address already in use\n"
    assert "already serving" in spamd("serve", "--state", daemon.state, "--listen=127.0.0.1:0", status=2).stderr


def test_train_beside_the_daemon_reaches_every_worker_even_when_the_table_grows(serve, tmp_path):
    daemon = serve("--workers=2")
    assert {daemon.send(HAM)["verdict"] for _ in range(8)} == {"ham"}
    (tmp_path / "ham").write_bytes(HAM)
    (tmp_path / "wordy").write_bytes(mbox(message(" ".join(f"w{m}q{n}" for n in range(9000))) for m in range(5)))
    size = next(daemon.state.glob("counts-*")).stat().st_size
    spamd("train", "--state", daemon.state, "--spam", tmp_path / "wordy", tmp_path / "ham")
    assert next(daemon.state.glob("counts-*")).stat().st_size > size
    assert {daemon.send(HAM)["verdict"] for _ in range(8)} == {"spam"}


def test_counts_that_are_damaged_or_deleted_are_rebuilt(serve, trained):
    with open(path := next(trained.glob("counts-*")), "r+b") as file:
        file.seek(HEADER_BYTES + 20_000)
        file.write(b"\xff" * 5000)
    daemon = serve()
    assert daemon.send(SPAM)["verdict"] == "spam" and daemon.wait_for("rebuilt")["lessons"] == 400
    path.unlink()
    daemon.wait_for("rebuilt", 2)
    daemon.drop("spam", "a", HAM)
    daemon.wait_for("learned")
    assert daemon.send(HAM)["verdict"] == "spam"


def test_it_starts_on_the_last_counts_when_the_ledger_cannot_be_opened(serve, trained):
    good = (ledger := trained / "ledger.sqlite").read_bytes()
    ledger.write_bytes(b"ruined" * 999)
    daemon = serve()
    daemon.drop("spam", "a", HAM)
    assert daemon.send(SPAM)["verdict"] == "spam" and daemon.wait_for("ledger_failed")
    ledger.write_bytes(good)
    daemon.wait_for("learned")


def test_a_full_disk_stops_no_mail_and_loses_no_lesson(serve, trained, tmp_path, needs):
    needs("unshare", root=True)
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size=12m none {disk} && cp -a {trained}/. {disk} && exec "$@"'
    if subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    daemon = serve(
        "--feedback-folder", trained / "feedback", state=disk, prefix=["unshare", "-m", "sh", "-c", script, "sh"]
    )
    filler = f"/proc/{daemon.process.pid}/root{disk}/filler"
    with pytest.raises(OSError, match="No space"), open(filler, "wb", buffering=0) as file:
        for _ in range(4000):
            file.write(bytes(4096))
    (trained / "feedback/spam/a").write_bytes(HAM)
    assert "full" in daemon.wait_for("ledger_failed")["error"]
    assert daemon.send(SPAM)["action"] == "tagged" and not daemon.events("learned")
    assert daemon.send(message("line\n" * 400_000))["reply"].startswith("452")
    os.unlink(filler)
    daemon.wait_for("learned")
    daemon.wait_for("ledger_recovered")
    assert daemon.send(HAM)["verdict"] == "spam" and not daemon.events("died")


def test_on_a_terminal_the_log_is_coloured_text_and_mail_cannot_steer_it(trained, hop):
    (ours, theirs), port = pty.openpty(), free_port()
    argv = [*SPAMD, "serve", "--state", trained, "--next-hop", hop.address, f"--listen=127.0.0.1:{port}"]
    with running(argv, port, stdout=theirs, env=environment()), Wire(port) as client:
        client.send(message(id="\x1b[2J\x9b"))
        shown = b""
        while b"total_ms" not in shown:
            shown += os.read(ours, 9999)
    assert b"\x1b[32m" in shown and b"\\x1b[2J" in shown and b"\x1b[2J" not in shown and b"\xc2\x9b" not in shown


def test_kill_9_while_learning(tmp_path):
    crash_while_learning(tmp_path / "state", kills=10)


def test_soak(serve, hop):
    replies = soak(
        serve("--workers=2", "--next-hop-timeout=0.5", "--next-hop-data-timeout=0.5"), hop, 3000, kill_every=1
    )
    assert replies["250"] > 2400 and replies["451"] and replies["550"] and set(replies) <= {"250", "451", "550", ""}


def test_a_blocked_log_blocks_no_mail_and_long_lines_never_mix(serve, closing):
    hop, port = closing(Hop()), free_port()
    daemon = serve("--workers=2", f"--metrics=127.0.0.1:{port}", next_hop=hop.address)
    daemon.reading.clear()
    recipients = [b"%d%b@b" % (n, b"x" * 3000) for n in range(14)]
    clients = [closing(Wire(daemon.port)) for _ in range(8)]
    for n in range(600):
        assert clients[n % 8].send(HAM, *recipients).startswith("250")
    dropped = metrics(port)["spamd_log_events_dropped_total"]
    daemon.reading.set()
    eventually(lambda: sum(event["count"] for event in daemon.events("events_dropped")) == dropped)
    assert dropped and eventually(lambda: len(daemon.events("message")) == 600 - dropped)


def test_metrics_are_summed_over_workers_and_outlive_them(serve, hop, needs):
    daemon = serve("--workers=2", f"--metrics=127.0.0.1:{(port := free_port())}")
    for raw in [HAM, SPAM, SPAM] * 4:
        daemon.send(raw)
    os.kill(daemon.pids("worker")[0], signal.SIGKILL)
    hop.script["MAIL"] = "hang up"
    time.sleep(0.1)
    daemon.send(HAM)
    daemon.drop("spam", "a", HAM)
    daemon.wait_for("learned")
    expected = {'messages_total{action="tagged"}': 8, 'verdicts_total{verdict="ham"}': 4, "next_hop_failures_total": 1}
    expected |= {"corrections_total": 1, "restarts_total": 1, 'lessons{label="spam"}': 201, "latency_seconds_count": 12}
    found = metrics(port)
    assert {name: found[f"spamd_{name}"] for name in expected} == expected
    assert json.loads(get(port, "/health")) == {"accepting": True, "trained": True, "learning": True}
    needs("promtool")
    subprocess.run(["promtool", "check", "metrics"], input=get(port, "/metrics"), text=True, check=True)
