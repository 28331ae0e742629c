import gzip
import json
import random
from datetime import UTC, datetime

import pytest

from spamd.report.summary import Summary
from tests.support.daemon import spamd
from tests.support.mail import synthetic

MARKUP = '"<img src=x onerror=alert(1)></td><script>alert(2)</script>"@evil.test'


@pytest.fixture
def lines(serve, hop):
    daemon = serve("--reject")
    for n in range(6):
        daemon.send(synthetic("ham", 900 + n))
    with daemon.client() as client:
        for command in (f"MAIL FROM:<{MARKUP}>", "RCPT TO:<postmaster@b>"):
            client.docmd(command)
        client.data(synthetic("spam", 900))
    daemon.wait_for("message", 7)
    hop.script["MAIL"] = "421 <b>busy</b>"
    daemon.send(synthetic("ham", 900))
    daemon.drop("spam", "a", synthetic("ham", 900))
    daemon.wait_for("learned")
    foreign = [b"Started spamd-relay.service.", b'{"event": "message"}', b'{"other": 1}', b"\xff\xfe[]"]
    return b"\n".join([*foreign, *(json.dumps(event).encode() for event in daemon.log)])


def test_a_file_gzip_and_standard_input_give_the_same_summary(lines, tmp_path):
    (tmp_path / "log").write_bytes(lines)
    (tmp_path / "log.1").write_bytes(gzip.compress(lines))
    shown = spamd("report", input=lines).stdout
    assert shown == spamd("report", tmp_path / "log").stdout == spamd("report", tmp_path / "log.1").stdout
    text = " ".join(shown.split())
    for fact in (
        "8 transactions",
        "4 foreign lines",
        "ham 6 85.71%",
        "(unknown) 0 1 0 -",
        "failures: 1",
        "from 9.71",
    ):
        assert fact in text


def test_the_page_shows_markup_as_text_and_loads_nothing(lines, tmp_path, browser):
    spamd("report", "--html", tmp_path / "report.html", input=lines)
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert MARKUP in page.inner_text("main") and "<b>busy</b>" in page.inner_text("main")
    assert page.locator("img, script, td b").count() == 0 and len(requests) == 1
    assert page.locator("svg").count() == 2 and page.locator("svg rect").first.bounding_box()["height"] > 0


def test_the_summary_stays_small_and_exact_in_its_totals():
    chance, summary = random.Random(0), Summary()
    for n in range(60_000):
        event = {"event": "message", "verdict": "ham", "action": "passed", "score": chance.gauss(0, 99)}
        event |= {"timestamp": datetime.fromtimestamp(chance.uniform(0, 50 * n), UTC).isoformat()}
        event |= {"sender": f"{n % 10 and n}@a", "score_ms": n / 600, "next_hop_ms": 0, "total_ms": 1}
        summary.add(json.dumps(event).encode())
    assert len(summary.timeline()) < 100 and sum(counts.total() for _, counts in summary.timeline()) == 60_000
    assert len(summary.senders.counts) <= 20_000 and summary.senders.counts.most_common(1) == [("0@a", 6000)]
    assert len(summary.scores) == 51 and summary.percentile("score_ms", 0.5) == pytest.approx(50, rel=0.025)
