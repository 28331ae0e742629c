"""The other files in deploy/, and installing."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sys

import yaml

from tests.support.daemon import ROOT, SPAMD, Wire, environment, eventually, free_port, metrics, running, shipped, spamd
from tests.support.mail import message


def test_the_unit_is_valid_and_hardened(tmp_path, needs):
    needs("systemd-analyze", "systemd-sysusers", root=True)
    unit = tmp_path / "spamd-relay.service"
    unit.write_text(shipped("systemd/spamd-relay.service", {"/opt/spamd-relay": sys.prefix}))
    (tmp_path / "spamd-relay.service.d").mkdir()
    shutil.copy(ROOT / "deploy/systemd/port-25.conf", tmp_path / "spamd-relay.service.d")
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and "spamd-relay" not in verified.stderr
    for kind in ("service", "timer"):
        nightly = tmp_path / f"spamd-relay-mailboxes.{kind}"
        nightly.write_text(shipped(f"systemd/{nightly.name}", {"/opt/spamd-relay": sys.prefix}))
        verified = subprocess.run(["systemd-analyze", "verify", nightly], capture_output=True, text=True)
        assert verified.returncode == 0 and "spamd-relay" not in verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)
    (tmp_path / "etc").mkdir()
    subprocess.run(["systemd-sysusers", f"--root={tmp_path}", ROOT / "deploy/systemd/sysusers.conf"], check=True)
    subprocess.run(
        ["systemd-tmpfiles", "--create", f"--root={tmp_path}", ROOT / "deploy/systemd/tmpfiles.conf"], check=True
    )

    # What root makes in the service's state must stay usable by the service.
    state = tmp_path / "var/lib/spamd-relay"
    spamd("train", "--state", state, "--ham", "-", input=message())
    assert {path.stat().st_uid for path in state.rglob("*")} == {state.stat().st_uid} != {0}


def test_the_units_command_notifies_readiness(trained, hop, open_folder, closing):
    command = re.search(
        r"ExecStart=\S+ (.*)", shipped("systemd/spamd-relay.service", {"/var/lib/spamd-relay": trained})
    )[1]
    systemd, port = closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)), free_port()
    systemd.bind(address := str(open_folder / "notify"))
    systemd.settimeout(60)
    variables = environment(NOTIFY_SOCKET=address, SPAMD_LISTEN=f"127.0.0.1:{port}", SPAMD_NEXT_HOP=hop.address)
    with running([*SPAMD, *shlex.split(command)], port, env=variables) as process:
        assert systemd.recv(99) == b"READY=1"
        assert closing(Wire(port)).send(message()).startswith("250")
    assert systemd.recv(99) == b"STOPPING=1" and process.returncode == 0


def test_the_containers_settings_command_and_health_check(tmp_path, hop):
    """Without a container engine: the same program, variables and commands, on loopback."""
    port, state = free_port(), "/var/lib/spamd-relay"
    text = shipped(
        "container/Containerfile", {"0.0.0.0": "127.0.0.1", "10025": port, "10024": free_port(), state: tmp_path}
    )
    steps = dict(line.split(" ", 1) for line in text.splitlines() if line and not line.startswith("#"))
    service = yaml.safe_load(shipped("container/compose.yaml", {}))["services"]["spamd-relay"]
    assert service["volumes"] == [f"state:{state}"] and (ROOT / service["build"]["dockerfile"]).exists()
    given = {"NEXT_HOP": hop.address, "DOMAINS": "example.org"}
    variables = dict(pair.split("=") for pair in steps["ENV"].split())
    variables |= {name: given[re.match(r"\$\{(\w+)", value)[1]] for name, value in service["environment"].items()}
    health = [sys.executable, *json.loads(steps["HEALTHCHECK"].removeprefix("CMD "))[1:]]
    assert subprocess.run(health, capture_output=True).returncode
    with running([*SPAMD, *json.loads(steps["CMD"])], port, env=environment(**variables)):
        eventually(lambda: not subprocess.run(health, capture_output=True).returncode)
        with Wire(port) as client:
            assert [client.send(message(), to)[:3] for to in (b"a@example.org", b"a@other.example")] == ["250", "554"]


def test_alert_rules(needs, serve, cluster, tmp_path):
    needs("promtool")
    folder, port = ROOT / "deploy/prometheus", free_port()
    subprocess.run(["promtool", "check", "rules", folder / "alerts.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", folder / "alerts.test.yml"], check=True)
    serve(f"--metrics=127.0.0.1:{port}", "--ledger", cluster.url(cluster.new_database()), state=tmp_path / "new")
    rules = [rule for group in yaml.safe_load((folder / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
    used = {name for rule in rules for name in re.findall(r"spamd_\w+", rule["expr"])}
    assert len(used) > 5
    eventually(lambda: used <= {series.partition("{")[0] for series in metrics(port)}, 10, 0.2)


def test_journald_splits_no_event(serve, hop, open_folder, needs):
    needs("unshare", "systemd-cat", "/usr/lib/systemd/systemd-journald", root=True)
    daemon, recipients = serve(), [b"%d%b@example.org" % (n, b"\xc3\xa9" * 1500) for n in range(30)]
    hop.script["RCPT"] = lambda line: b"<0" not in line and "550 5.1.1 " + "unknown " * 120
    with Wire(daemon.port) as client:
        for command in (b"MAIL FROM:<a@b>", *(b"RCPT TO:<%b>" % each for each in recipients), b"DATA"):
            client.ask(command)
        client.ask(message() + b".")
    event = daemon.wait_for("message")
    assert event["shortened"] and len(event["refused"]) > 9 and event["action"] == "passed"
    (open_folder / "line").write_text(json.dumps(event, separators=(",", ":")) + "\nend\n")
    (open_folder / "id").write_text("1" * 32 + "\n")
    script = f"""mount -t tmpfs none /run && mount -t tmpfs none /var/log
    mount --bind {open_folder}/id /etc/machine-id
    /usr/lib/systemd/systemd-journald & trap "kill $!" EXIT
    for try in $(seq 100); do [ -S /run/systemd/journal/stdout ] || sleep 0.1; done
    systemd-cat -t ours < {open_folder}/line
    for try in $(seq 100); do journalctl -t ours -o cat | grep -q '^end' && break; sleep 0.1; done
    journalctl -t ours -o cat"""
    lines = subprocess.check_output(["unshare", "-m", "sh", "-c", script], text=True).splitlines()
    assert [json.loads(lines[0]), *lines[1:]] == [event, "end"]
