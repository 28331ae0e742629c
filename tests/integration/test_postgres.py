"""Several hosts on one PostgreSQL ledger."""

import contextlib
import os
import re
import signal
import threading
import time

import pytest
import trustme

from spamd.bayes import model
from spamd.bayes.counts import HAM, SPAM
from spamd.bayes.features import Extractor
from spamd.config import Settings
from spamd.errors import LedgerError
from spamd.learning import review
from spamd.learning.review import Review
from spamd.learning.rollback import roll_back
from spamd.learning.store import Store
from spamd.learning.teaching import teach
from spamd.ledger import ledger, postgres
from tests.support.daemon import ROOT, Wire, checked, eventually, free_port, metrics, running, shipped, spamd, status_of
from tests.support.learning import act, assert_counts_equal_ledger, contents, train
from tests.support.mail import mbox, synthetic
from tests.support.postgres import PASSWORD

ODD = synthetic("ham", 999)


@pytest.fixture
def database(cluster, trained, tmp_path):
    """Holds the lessons of `trained`."""
    name = cluster.new_database()
    spamd("backup", "--state", trained, tmp_path / "backup")
    spamd("restore", "--state", tmp_path / "mover", "--ledger", cluster.url(name), tmp_path / "backup")
    return name


@pytest.fixture
def host(cluster, database, tmp_path, closing):
    def opened(name, **settings):
        store = closing(Store(Settings(state=tmp_path / name, ledger=cluster.url(database), **settings)))
        store.load()
        store.follow()
        return store

    return opened


def at_rest(states, url):
    found = [status_of(state, "--ledger", url) for state in states]
    level = all(each["ledger"]["revisions_behind"] == each["review_owed"] == 0 for each in found)
    return level and len({each["ledger"]["revision"] for each in found}) == 1 and found


def test_three_daemons_behind_haproxy(serve, cluster, database, tmp_path, needs):
    needs("haproxy")
    url, public, port, health = cluster.url(database), free_port(), free_port(), free_port()
    rules = ["--ledger", url, "--proxy-networks=127.0.0.1", "--domains=example.org"]
    daemons = [
        serve(*rules, f"--listen=127.0.0.{n}:{port}", f"--metrics=127.0.0.{n}:{health}", state=tmp_path / str(n))
        for n in (11, 12, 13)
    ]
    states, places = [daemon.state for daemon in daemons], {"192.0.2.": "127.0.0.", ":25": f"127.0.0.1:{public}"}
    (tmp_path / "haproxy.cfg").write_text(shipped("haproxy/haproxy.cfg", places | {"10025": port, "10024": health}))

    def verdicts(raw):
        ids = []
        for _ in daemons:
            with Wire(public, source="127.0.0.9") as client:
                ids.append(re.search(r"id=(\w+)", client.send(raw))[1])
        mine = [
            eventually(lambda each=daemon: [e for e in each.events("message") if e["id"] in ids]) for daemon in daemons
        ]
        assert {event["client"] for (event,) in mine} == {"127.0.0.9"}
        return {event["verdict"] for (event,) in mine}

    with running(["haproxy", "-f", tmp_path / "haproxy.cfg"], public):
        eventually(lambda: at_rest(states, url))
        assert verdicts(ODD) == {"ham"}
        daemons[0].drop("spam", "a", ODD)
        eventually(lambda: verdicts(ODD) == {"spam"})
        for n in range(60):
            for daemon, label in zip(daemons, ("spam", "ham", "spam"), strict=True):
                daemon.drop(label, str(n), synthetic("spam", 2000 + n))
        eventually(lambda: sum(len(each.events("learned") + each.events("unchanged")) for each in daemons) == 181)
        found = eventually(lambda: at_rest(states, url))
    assert len({(each["digest"], *each["calibration"].values()) for each in found}) == 1
    assert sum(found[0]["lessons"].values()) == 461


def test_a_reviewing_host_is_killed_and_another_takes_over(serve, cluster, database, tmp_path):
    url = cluster.url(database)
    first = serve("--ledger", url, state=tmp_path / "first")
    first.drop("ham", "many", mbox(synthetic("ham", 3000 + n) for n in range(3000)))
    first.wait_for("learned", 3000, 120)
    with contextlib.closing(ledger.Ledger(postgres.PostgreSQL(url))) as shared:
        eventually(lambda: shared.head().reviewer)
        first.kill()
        assert shared.head().owed > 0
        second = serve("--ledger", url, state=tmp_path / "second")
        assert second.wait_for("reviewed", seconds=120)["lessons"] > 0
        eventually(lambda: not shared.head().owed, 120)
    flags = ["--state", second.state, "--ledger", url, "--next-hop=127.0.0.1:9"]
    assert "the counts equal" in spamd("doctor", *flags, status=1).stdout


@contextlib.contextmanager
def stopped(cluster):
    cluster.stop()
    try:
        yield
    finally:
        cluster.start()


@contextlib.contextmanager
def frozen(cluster):
    pids = [int((cluster.folder / "data/postmaster.pid").read_text().split()[0])]
    pids += [
        pid for (pid,) in cluster.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'spamd-relay'")
    ]
    try:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("outage", [stopped, frozen])
def test_mail_flows_and_corrections_wait_through_an_outage(serve, cluster, database, tmp_path, outage):
    url, state = cluster.url(database), tmp_path / "host"
    first = serve("--ledger", url, state=state)
    first.wait_for("followed")
    with outage(cluster):
        first.drop("spam", "a", ODD)
        assert first.send(ODD)["verdict"] == "ham"
        assert first.wait_for("ledger_failed")["seconds_behind"] is not None
        first.stop()
        second = serve("--ledger", url, f"--metrics=127.0.0.1:{(port := free_port())}", state=state)
        assert second.send(synthetic("spam", 999))["verdict"] == "spam"
        status = status_of(state, "--ledger", url)
        assert status["ready"] and "out of reach" in status["problems"][0] and status["ledger"]["seconds_behind"] > 0
        second.wait_for("ledger_failed")
        assert metrics(port)["spamd_ledger_failing"] == 1 and metrics(port)["spamd_ledger_behind_seconds"] > 0
    second.wait_for("learned")
    second.wait_for("ledger_recovered")
    assert second.send(ODD)["verdict"] == "spam" and status_of(state, "--ledger", url)["lessons"]["spam"] == 201
    assert PASSWORD not in str([first.log, second.log, status]) and not first.events("learned")


def test_a_commit_whose_answer_is_lost_counts_once(host, monkeypatch):
    store, query = host("a"), postgres.PostgreSQL.query

    def losing(self, sql, *parameters):
        rows = query(self, sql, *parameters)
        if sql == "COMMIT" and self._in_transaction and store.counts.lessons == (200, 201):
            raise LedgerError("the connection was lost")
        return rows

    with monkeypatch.context() as patched, pytest.raises(LedgerError):
        patched.setattr(postgres.PostgreSQL, "query", losing)
        teach(store, [act(ODD, SPAM)], bulk=False)
    assert [outcome.change for outcome in teach(store, [act(ODD, SPAM)], bulk=False)] == ["known"]
    assert store.counts.lessons == (200, 201)
    assert_counts_equal_ledger(store)


def test_concurrent_writers_and_a_follower_end_in_one_state(host, cluster, database, tmp_path):
    def write(name, label):
        with contextlib.closing(Store(Settings(state=tmp_path / name, ledger=cluster.url(database)))) as store:
            for n in range(40):
                teach(store, [act(synthetic("ham", 500 + n), label), act(synthetic(name, 900 + n), label)], bulk=False)

    follower, writers = (
        host("c"),
        [threading.Thread(target=write, args=pair) for pair in (("spam", SPAM), ("ham", HAM))],
    )
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        follower.follow()
    follower.follow()
    assert sum(follower.counts.lessons) == 520 and follower.rebuilds == 1
    assert (
        contents(follower.counts)
        == contents(host("spam").counts)
        == contents(host("ham").counts)
        == contents(host("new").counts)
    )


def test_one_host_reviews_at_a_time_and_another_takes_over(host, monkeypatch):
    first, second = host("a"), host("b")
    teach(first, [act(synthetic("ham", n), HAM) for n in range(300, 600)], bulk=True)
    assert Review(first).step() and not Review(second).step()
    monkeypatch.setattr(review, "_LEASE", 0.2)
    time.sleep(0.3)
    successor = Review(second)
    while successor.step():
        pass
    assert second.local.head().owed == 0


@pytest.mark.parametrize("long_away", [False, True])
def test_a_host_that_was_away_catches_up(host, long_away, monkeypatch):
    away, busy = host("away"), host("busy", max_lessons=350)
    if long_away:
        monkeypatch.setattr(ledger, "KEPT_REVISIONS", 1)
        monkeypatch.setattr(ledger, "PRUNE_EVERY", 1)
    since = time.time()
    teach(busy, [act(synthetic("ham", 1), SPAM), act(ODD, SPAM)], bulk=False)
    roll_back(busy, since, dry_run=False)
    teach(busy, [act(synthetic("spam", n), None) for n in (197, 198, 199)], bulk=False)
    train(busy, [act(b"X-Other: headers\r\n" + synthetic("spam", 199), SPAM)])
    assert busy.shared.descends_from(away.local.head()) != long_away
    away.follow()
    assert contents(away.counts) == contents(busy.counts) and sum(away.counts.lessons) == 350
    assert away.local.database.query("SELECT count(*) FROM texts") == [(350,)]
    assert_counts_equal_ledger(away)


def test_a_database_restored_from_an_older_backup(host, cluster, database):
    cluster.execute(f"CREATE DATABASE {database}_old TEMPLATE {database}")
    ahead, other = host("a"), host("b")
    teach(ahead, [act(ODD, SPAM), act(synthetic("ham", 0), None)], bulk=False)
    cluster.execute(f"DROP DATABASE {database} WITH (FORCE)")
    cluster.execute(f"ALTER DATABASE {database}_old RENAME TO {database}")
    teach(other, [act(synthetic("ham", 998), HAM)], bulk=False)
    assert other.local.head().revision == ahead.local.head().revision
    ahead.follow()
    assert contents(ahead.counts) == contents(other.counts) and ahead.counts.lessons == (201, 200)


def test_hosts_with_different_tokenizers_share_a_ledger(host, monkeypatch):
    old = host("old")
    monkeypatch.setattr(model, "TOKENIZER_VERSION", 99)
    monkeypatch.setattr(model, "Extractor", lambda fields, share_out, _: Extractor(fields[1:], share_out))
    new = host("new")
    for store, number, label in ((old, 990, SPAM), (new, 991, SPAM), (new, 990, None), (old, 991, HAM)):
        train(store, [act(synthetic("spam", number), label, store.model.extractor)])
    for store in (old, new):
        store.follow()
        assert store.counts.lessons == (201, 200)
        assert_counts_equal_ledger(store)
    assert old.counts.vocabulary > new.counts.vocabulary


def test_a_site_moves_over_and_back_with_the_same_verdicts(cluster, database, trained, tmp_path):
    (tmp_path / "mail").write_bytes(mbox(synthetic(label, n) for label in ("spam", "ham") for n in range(900, 910)))
    flags, before = ["--ledger", cluster.url(database)], checked(trained, tmp_path / "mail")
    assert checked(tmp_path / "fresh", *flags, tmp_path / "mail") == before
    assert "give --ledger" in spamd("train", "--state", tmp_path / "fresh", "--ham", tmp_path / "mail", status=2).stderr
    spamd("backup", "--state", tmp_path / "fresh", *flags, tmp_path / "back")
    spamd("restore", "--state", tmp_path / "home", tmp_path / "back")
    assert checked(tmp_path / "home", tmp_path / "mail") == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://spamd:SECRET@127.0.0.1:{port}/postgres",
        "postgresql://spamd@127.0.0.1:{port}/postgres?password=SECRET",
        "postgresql://spamd:SEC%52ET@127.0.0.1:{port}/postgres?sslmode=no-such",
        "postgresql://spamd:SECRET%zz@127.0.0.1:{port}/postgres",
        "postgresql://spamd:a@SECRET@127.0.0.1:{port}/postgres",
        "postgresql://spamd:SECRET/a@127.0.0.1:{port}/postgres",
        "postgresql://spamd:SECRET?a#b@127.0.0.1:{port}/postgres",
        "postgresql://spamd:SECRET@127.0.0.1:{port}/postgres?no-such=1",
        "postgres:/spamd:SECRET@127.0.0.1:{port}/postgres",
    ],
)
def test_the_password_never_shows(cluster, hop, tmp_path, url):
    flags = ["--state", tmp_path, "--ledger", url.format(port=cluster.port)]
    for words, status in ((["backup", tmp_path / "b"], 2), (["doctor", "--next-hop", hop.address], 1)):
        done = spamd(*words, *flags, status=status)
        assert "SEC" not in done.stdout + done.stderr


def test_an_emptied_database_is_refilled_from_a_hosts_copy(host, cluster, database, tmp_path):
    store = host("a")
    cluster.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public", database)
    with pytest.raises(LedgerError, match="restore"):
        store.follow()
    spamd("backup", "--state", store.state.root, tmp_path / "copy")
    spamd("restore", "--state", store.state.root, "--ledger", cluster.url(database), tmp_path / "copy")
    assert host("b").counts.lessons == (200, 200)


def test_one_state_folder_goes_over_and_back(cluster, database, trained, tmp_path):
    spamd("train", "--state", trained, "--ledger", cluster.url(database), "--spam", "-", input=ODD)
    assert "give --ledger" in spamd("forget", "--state", trained, "-", input=ODD, status=2).stderr
    spamd("backup", "--state", trained, "--ledger", cluster.url(database), tmp_path / "back")
    assert "201 spam" in spamd("restore", "--replace", "--state", trained, tmp_path / "back").stdout
    assert spamd("forget", "--state", trained, "-", input=ODD).stdout.startswith("1 forgotten")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding(cluster, tmp_path, encoding):
    name = encoding.lower()
    cluster.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    (path := tmp_path / "письмо").write_bytes(ODD)
    for host, label, result in (("a", "--ham", "1 learned"), ("b", "--spam", "1 relabelled")):
        assert spamd("train", "--state", tmp_path / host, "--ledger", cluster.url(name), label, path).stdout.startswith(
            result
        )


def test_behind_pgbouncer(cluster, database, open_folder, tmp_path, needs, closing):
    needs("pgbouncer", root=True)
    (open_folder / "users").write_text(f'"spamd" "{PASSWORD}"\n')
    (open_folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {(port := free_port())}\nunix_socket_dir =\nauth_type = scram-sha-256\n"
        f"auth_file = {open_folder}/users\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    with running(["pgbouncer", "-q", "-u", "nobody", open_folder / "pool.ini"], port):
        hosts = [closing(Store(Settings(state=tmp_path / name, ledger=cluster.url(database, port)))) for name in "ab"]
        for n in range(20):
            teach(hosts[n % 2], [act(synthetic("ham", 500 + n), HAM)], bulk=False)
        assert hosts[1].counts.lessons == (220, 200)
        assert hosts[0].truth.database.query("SHOW idle_in_transaction_session_timeout") == [("0",)]
        for host in hosts:
            host.close()  # newer versions wait for their clients before they stop


def test_a_slow_writer_is_not_taken_for_a_frozen_one(host, monkeypatch):
    monkeypatch.setattr(postgres, "_IDLE_WRITER_MS", 1000)
    store = host("a")
    revision = store.truth.revision()
    with store.editing() as edit:
        time.sleep(2.5)
        review.owe(edit, store.counts, 1)
    assert store.truth.revision() == revision + 1


def test_the_manuals_url_verifies_the_server(cluster, database, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    key = cluster.folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    os.chown(key, cluster.folder.stat().st_uid, -1)
    key.chmod(0o600)
    for setting in (f"ssl_cert_file = '{key}'", f"ssl_key_file = '{key}'", "ssl = on"):
        cluster.execute(f"ALTER SYSTEM SET {setting}")
    with stopped(cluster):
        pass
    options = re.search(r'ledger = ".*(\?.*sslrootcert=)', (ROOT / "docs/scaling.md").read_text())[1]
    flags = ["backup", tmp_path / "b", "--state", tmp_path / "s", "--ledger"]
    assert "400 lessons" in spamd(*flags, f"{cluster.url(database)}{options}{tmp_path}/ca.pem").stdout
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    assert "verify failed" in spamd(*flags, f"{cluster.url(database)}{options}{tmp_path}/ca.pem", status=2).stderr
