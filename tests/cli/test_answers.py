"""A postmaster's questions, answered from the log."""

import gzip
import json
import re
import time

import pytest

from spamd.filter.safety import Safety
from tests.support.daemon import eventually, free_port, metrics, spamd
from tests.support.logs import ODD_USER, site_log
from tests.support.mail import mbox, message, synthetic

REJECTING = ("--reject", "--reject-threshold=0.95")


def by(address, raw):
    return raw.replace(b"From: a@example.net", f'From: "Secret name" <{address}>'.encode())


def words(done):
    return " ".join(done.stdout.split())


def test_trace_gives_each_matchs_fate_and_what_came_later(serve, hop, trained, tmp_path):
    hop.script = {"DOT": "250 2.0.0 Ok: queued as 4B1D7", "RCPT": lambda line: b"gone" in line and "550 5.1.1 no"}
    daemon = serve(*REJECTING)
    passed = daemon.send(by("Billing@Vendor.example", synthetic("ham", 900)), recipients=["ann+shop@example.org"])
    rejected = daemon.send(by("news@vendor.example", synthetic("spam", 900)), recipients=["ann@example.org"])
    daemon.send(by("\x1b[2Jevil@vendor.example", synthetic("ham", 901)), recipients=["bob@example.org", "gone@b"])
    daemon.drop("users/ann@example.org/spam", "it", hop.deliveries[0].data)
    daemon.wait_for("learned")
    assert "spam, probability" in spamd("explain", "--state", trained, rejected["id"]).stdout
    spamd("quarantine", "release", rejected["id"], "--state", trained, "--next-hop", hop.address)
    spamd("rollback", "--since=1h", "--user=ann@example.org", "--state", trained)
    daemon.wait_for("taken_back")
    (tmp_path / "log.1.gz").write_bytes(gzip.compress(b"\n".join(daemon.lines().split(b"\n")[:7])))
    (tmp_path / "log").write_bytes(b"\n".join(daemon.lines().split(b"\n")[7:]))

    found = spamd("trace", "--to=Ann@example.org", "--from=VENDOR", input=daemon.lines())
    assert found.stdout == spamd("trace", "--to=ann", tmp_path / "log", tmp_path / "log.1.gz").stdout
    first, second = re.sub(r"\d+-\d+-\d+ \d+:\d+:\d+", "TIME", words(found)).split(f"TIME {rejected['id']} ")
    assert first == (
        f"TIME {passed['id']} from Billing@Vendor.example to ann+shop@example.org passed: ham, score"
        f" {passed['score']:.1f} queued as 4B1D7 TIME corrected to spam for ann@example.org (folder)"
        " TIME its lesson was taken back for ann@example.org (rollback) "
    )
    for fact in ("rejected: spam", "points: headers", "550 5.7.1", "corrected to ham (release)", "released to ann@"):
        assert fact in second
    other = spamd("trace", "--to=gone@b", input=daemon.lines()).stdout
    assert "not taken for gone@b: 550" in other and "\x1b" not in other and b"Secret" not in daemon.lines()
    assert spamd("trace", "--id=4b1d7", input=daemon.lines()).stdout.count("passed") == 2
    assert "among 3 messages" in spamd("trace", "--from=nobody", input=daemon.lines(), status=1).stderr


def test_the_events_points_add_up_as_explain_has_them(serve, trained, tmp_path):
    (path := tmp_path / "it").write_bytes(raw := synthetic("spam", 900))
    points = serve().send(raw)["points"]
    clues = re.findall(
        r"^ *([+-][\d.]+) +\d+ +\d+  (\w+)", spamd("explain", "--state", trained, "--top=999", path).stdout, re.M
    )
    assert list(points) == ["headers", "subject", "body", "markup"] and points["body"] > points["subject"] > 0.5
    assert points["subject"] == pytest.approx(
        sum(float(value) for value, field in clues if field == "subject"), abs=0.1
    )


def test_commands_are_logged_and_counted_even_if_the_daemon_starts_later(serve, trained, tmp_path):
    (tmp_path / "many").write_bytes(mbox(synthetic("ham", n) for n in range(300, 450)))
    spamd("train", "--state", trained, "--ham", tmp_path / "many")
    spamd("train", "--state", trained, "--dry-run", "--spam", "-", input=message())
    daemon = serve(f"--metrics=127.0.0.1:{(port := free_port())}")
    daemon.send(missed := synthetic("ham", 900))
    spamd("train", "--state", trained, "--spam", "-", "--user=to@example.org", input=missed)
    assert daemon.wait_for("taught")["lessons"] == 150 and daemon.wait_for("learned", by="train")["mistake"]
    assert "to@example.org 1 1 0 1000.0" in words(spamd("report", input=daemon.lines()))
    spamd("forget", "--state", trained, "-", input=missed)
    daemon.wait_for("taken_back", by="forget")
    assert "example.org 1 0 0 0.0" in words(spamd("report", input=daemon.lines()))
    counted = [metrics(port)[f"spamd_{name}_total"] for name in ("lessons_learned", "mistakes", "lessons_taken_back")]
    assert counted == [151, 1, 1] and not (trained / "outbox").exists()


def test_a_rollback_to_an_earlier_label_brings_its_mistake_back(serve, trained):
    daemon, raw, flags = serve(), synthetic("ham", 900), ["--state", trained, "--user=to@example.org"]
    daemon.send(raw)
    spamd("train", *flags, "--spam", "-", input=raw)
    between = time.time()
    spamd("train", *flags, "--ham", "-", input=raw)
    spamd("rollback", *flags, f"--since={between}")
    daemon.wait_for("taken_back", restored=True)
    assert "to@example.org 1 1 0 " in words(spamd("report", input=daemon.lines()))


def test_the_report_counts_by_week_and_names_the_user_who_is_out_of_line():
    lines = list(site_log(12_000))
    text = words(spamd("report", input="\n".join(reversed(lines)).encode()))
    weeks = re.findall(r"2027-\d\d-\d\d 2,000 (\d+) (\d+) ", text)
    assert len(weeks) == 6 and sum(int(count) for week in weeks for count in week) == len(lines) - 12_000
    assert re.findall(r"(\S+) is far out of line", text) == [ODD_USER]
    others = "\n".join(line for line in lines if json.loads(line).get("user") != ODD_USER)
    assert "out of line" not in spamd("report", input=others.encode()).stdout


@pytest.mark.parametrize(
    ("counts", "answer"),
    [((0, 0, 0), False), ((3000, 0, 9), False), ((3900, 0, 9), True), ((3900, 0, 0), False), ((3900, 1, 9), False)],
)
def test_reject_is_safe_only_on_enough_mail_from_users_who_report(counts, answer):
    assert Safety(*counts).answer(0.999)[0] is answer


def test_doctor_and_the_report_agree_on_whether_reject_is_safe(serve, hop, trained):
    daemon = serve("--reject-threshold=0.9", "--tag-threshold=0.9")

    def answers():
        flags = ["--state", trained, "--next-hop", hop.address, "--reject-threshold=0.9"]
        return [
            re.search(r"safe\? (.*?); the limit", words(spamd(*command, input=daemon.lines())))
            for command in (["doctor", *flags], ["report"])
        ]

    def agreed(start):
        return (found := answers())[0] and found[0][1] == found[1][1] and found[0][1].startswith(start)

    for number in range(40):
        daemon.send(synthetic("spam", 900 + number))
    daemon.drop("spam", "missed", synthetic("ham", 900))
    eventually(lambda: agreed("Yes: 0 rescued of 40 messages"))
    daemon.drop("ham", "rescued", hop.deliveries[0].data)
    eventually(lambda: agreed("Not yet: 1 rescued of 40 messages"))
