import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from spamd.config import Settings
from spamd.learning.store import Store
from spamd.ledger.lesson import LABELS
from tests.support.daemon import Daemon
from tests.support.hop import Hop
from tests.support.learning import act, train
from tests.support.mail import synthetic, unpack_corpora
from tests.support.postgres import Cluster
from tests.support.release import released_program


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    if not unpack_corpora(folder):
        pytest.skip("SPAMD_CORPORA is not set")
    return folder


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    state = tmp_path_factory.mktemp("trained") / "state"
    with contextlib.closing(Store(Settings(state=state))) as store:
        train(store, [act(synthetic(name, n), label) for n in range(200) for label, name in enumerate(LABELS)])
    return state


@pytest.fixture
def trained(trained_once, tmp_path):
    """A state folder with the synthetic lessons 0 to 199 of each class."""
    return shutil.copytree(trained_once, tmp_path / "state")


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def hop(closing):
    return closing(Hop())


@pytest.fixture
def serve(trained, hop):
    """Starts daemons, by default on `trained` and in front of `hop`. None may log a fault."""
    daemons = []

    def start(*arguments, state=trained, next_hop=hop.address, **options):
        daemons.append(Daemon(state, next_hop, *arguments, **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()
    assert [event for daemon in daemons for event in daemon.events("fault")] == []


@pytest.fixture(scope="session")
def needs():
    """Skips a test whose programs are missing; in CI that is a failure."""

    def check(*programs, root=False):
        missing = [program for program in programs if not shutil.which(program)] + ["root"] * (
            root and os.geteuid() != 0
        )
        if missing:
            (pytest.fail if os.environ.get("SPAMD_TEST_EVERYTHING") else pytest.skip)(f"needs {', '.join(missing)}")

    return check


@pytest.fixture
def browser(needs):
    needs("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
    quiet.append("--host-resolver-rules=MAP * ~NOTFOUND")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture(scope="session")
def cluster(needs):
    needs(Cluster.program("initdb"))
    with contextlib.closing(Cluster()) as running:
        yield running


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return released_program(tmp_path_factory.mktemp("released")) or pytest.skip("needs the repository's history")
