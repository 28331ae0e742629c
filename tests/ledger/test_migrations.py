"""Ledgers of format 1, which release 0.1 itself wrote, open whole."""

import contextlib
import itertools
import json
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from spamd.ledger.ledger import Ledger
from spamd.ledger.local import LocalLedger
from spamd.ledger.migrations import FORMAT, format_of
from spamd.ledger.postgres import PostgreSQL
from tests.support.daemon import Daemon, checked, environment, spamd, status_of
from tests.support.mail import mbox, message, synthetic

COLUMNS = "identity, label, weight, score, kind, anchor, origin, acted, learned, turn, history"
KILLED_AT_STATEMENT = """
import itertools, os, sys
from spamd.cli.main import main
from spamd.ledger import ledger

def migrate(database, real=ledger.migrate, left=itertools.count(int(sys.argv.pop()), -1)):
    query = database.query
    database.query = lambda *given: query(*given) if next(left) else os.kill(os.getpid(), 9)
    real(database)

ledger.migrate = migrate
main()
"""


class Site:
    """Has lessons of every kind: bulk, relabelled, corrected and forgotten."""

    def __init__(self, folder, url, released):
        self.state, self.url, self.probe = folder / "state", url, folder / "probe"
        self.flags = ["--state", self.state, *(["--ledger", url] if url else [])]
        for name in ("spam", "ham"):
            (folder / name).write_bytes(mbox(synthetic(name, n) for n in range(60)))
        self.probe.write_bytes(mbox(synthetic(name, 900) for name in ("spam", "ham")))
        spamd("train", "--spam", folder / "spam", "--ham", folder / "ham", *self.flags, program=released)
        spamd("train", "--spam", "-", *self.flags, input=synthetic("ham", 0), program=released)
        spamd("forget", "-", *self.flags, input=synthetic("ham", 1), program=released)
        lines = spamd("check", "--json", self.probe, *self.flags, program=released).stdout.splitlines()
        self.verdicts = [json.loads(line)["verdict"] for line in lines]

    def ledger(self):
        ledger = Ledger(PostgreSQL(self.url)) if self.url else LocalLedger(self.state / "ledger.sqlite")
        return contextlib.closing(ledger)

    def assert_whole(self, *flags):
        flags = flags or self.flags
        assert status_of(*flags[1:])["lessons"] == {"spam": 61, "ham": 58}
        assert [line["verdict"] for line in checked(*flags[1:], self.probe)] == self.verdicts == ["spam", "ham"]


def rows(ledger):
    lessons, texts = (
        ledger.database.query(f"SELECT {sql} ORDER BY 1") for sql in (f"{COLUMNS} FROM lessons", "* FROM texts")
    )
    return lessons, texts, ledger.head().slope, ledger.head().intercept


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path, released):
    cluster = request.getfixturevalue("cluster") if request.param == "postgresql" else None
    return Site(tmp_path, cluster and cluster.url(cluster.new_database()), released)


def test_a_kill_at_any_statement_leaves_format_1_and_the_next_start_finishes(site):
    with site.ledger() as ledger:
        before, head = rows(ledger), ledger.head()
        if site.url:
            shutil.rmtree(site.state)  # or every kill would fall in the replica's migration
            spamd("status", "--state", site.state, "--ledger", "postgresql://127.0.0.1:9/none")
        for statement in itertools.count():
            argv = [sys.executable, "-c", KILLED_AT_STATEMENT, "forget", site.probe, *site.flags, str(statement)]
            status = subprocess.run(argv, env=environment(), capture_output=True).returncode
            if format_of(ledger.database) == FORMAT:
                break
            assert status == -signal.SIGKILL and rows(ledger) == before
        lessons, texts, *_ = rows(ledger)  # the command that got through may have added its own two
        assert statement > 5 and set(lessons) >= set(before[0]) and texts == before[1] and ledger.descends_from(head)
    site.assert_whole()


def test_its_lessons_are_weighed_again_with_todays_features(site, hop):
    with site.ledger() as ledger:
        before = {lesson.score for lesson in ledger.all_lessons() if lesson.label is not None}
    with Daemon(site.state, hop.address, *site.flags[2:]) as daemon:
        assert daemon.wait_for("reviewed")["lessons"] >= 119
    with site.ledger() as ledger:
        assert before.isdisjoint(lesson.score for lesson in ledger.all_lessons())
    site.assert_whole()


def test_several_commands_at_once_migrate_it_once(site):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: spamd("forget", site.probe, *site.flags), range(4)))
    site.assert_whole()
    assert spamd("forget", "-", *site.flags, input=synthetic("spam", 3)).stdout.startswith("1 forgotten")


def test_its_backup_is_restored_and_left_as_it_was(site, released, tmp_path):
    spamd("backup", backup := tmp_path / "backup", *site.flags, program=released)
    content = backup.read_bytes()
    spamd("restore", backup, "--state", tmp_path / "new")
    site.assert_whole("--state", tmp_path / "new")
    with site.ledger() as old, contextlib.closing(LocalLedger(tmp_path / "new/ledger.sqlite")) as new:
        assert rows(new) == rows(old)
    spamd("restore", backup, "--replace", *site.flags)
    site.assert_whole()
    assert backup.read_bytes() == content


def test_its_lessons_belong_to_the_site_and_a_user_can_have_one_beside_them(site):
    taught = spamd("train", "--spam", "-", "--user=a@example.org", *site.flags, input=synthetic("ham", 5))
    assert taught.stdout.startswith("1 learned")
    with site.ledger() as ledger:
        owners = Counter(lesson.owner for lesson in ledger.all_lessons() if lesson.label is not None)
        assert owners == {"": 119, "a@example.org": 1}


def test_a_host_that_is_not_yet_upgraded_relays_on_and_keeps_its_corrections(cluster, released, tmp_path, hop, serve):
    site = Site(tmp_path, url := cluster.url(cluster.new_database()), released)
    with Daemon(site.state, hop.address, "--ledger", url, program=released) as old:
        spamd("train", "--ham", "-", "--state", tmp_path / "upgraded", "--ledger", url, input=message(id="new"))
        old.drop("spam", "waits", message(id="old"))
        assert "newer release" in old.wait_for("ledger_failed")["error"]
        assert old.send(synthetic("spam", 900))["action"] == "tagged" and not old.events("learned")
    serve("--ledger", url, state=site.state).wait_for("learned")
    assert status_of(tmp_path / "upgraded", "--ledger", url)["lessons"] == {"spam": 62, "ham": 59}


def test_commands_that_only_read_leave_it_to_the_release(site, released, tmp_path):
    site.assert_whole()
    spamd("train", "--dry-run", "--spam", site.probe, *site.flags)
    assert "Would remove 119" in spamd("rollback", "--dry-run", "--since=1h", *site.flags).stdout
    assert "the counts equal" in spamd("doctor", "--next-hop=127.0.0.1:9", *site.flags, status=1).stdout
    spamd("backup", tmp_path / "backup", *site.flags)
    if site.url:
        site.assert_whole("--state", tmp_path / "new host", "--ledger", site.url)
    assert spamd("train", "--ham", "-", *site.flags, input=message(), program=released).stdout.startswith("1 learned")
    spamd("restore", tmp_path / "backup", "--state", tmp_path / "new")
    site.assert_whole("--state", tmp_path / "new")


def test_a_long_reader_puts_the_migration_off_and_holds_up_no_other_host(cluster, released, tmp_path):
    site = Site(tmp_path, cluster.url(cluster.new_database()), released)
    with site.ledger() as reader, reader.reading():
        reader.size()
        assert "yet to be migrated" in spamd("forget", site.probe, *site.flags, status=2).stderr
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        assert cluster.execute(waiting) == [(0,)]
    spamd("forget", site.probe, *site.flags)


def test_a_daemon_of_the_release_that_still_runs_is_a_problem(released, tmp_path, hop):
    with Daemon(tmp_path / "old", hop.address, program=released):
        assert any("earlier release" in problem for problem in status_of(tmp_path / "old")["problems"])
