import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import free_port, running
from tests.support.dovecot import Dovecot, prefix_for
from tests.support.site import Site


@pytest.fixture
def open_folder():
    """One that the servers' own users can enter."""
    with tempfile.TemporaryDirectory(prefix="spamd-test-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(params=["2.3", "2.4"])
def dovecot(request, open_folder, needs, closing):
    """Neither configured nor started."""
    needs("unshare", root=True)
    needs(*[f"Dovecot {request.param}"] * (not prefix_for(request.param)))
    return closing(Dovecot(request.param, open_folder))


@pytest.fixture
def site(serve, hop, open_folder, needs, closing):
    needs("postfix", root=True)
    return lambda *arguments, **options: closing(Site(open_folder, hop, serve, *arguments, **options))


@pytest.fixture
def opendkim(open_folder, needs):
    """Signs for ours.example what comes from 127.0.0.1, and verifies the rest. Yields the settings for main.cf."""
    needs("opendkim", "opendkim-genkey", root=True)
    (folder := open_folder / "keys").mkdir(0o700)
    port, records = free_port(), ""
    for name in ("ours", "theirs"):
        subprocess.run(["opendkim-genkey", "-D", folder, "-s", name, "-d", f"{name}.example"], check=True)
        records += (
            f"{name}._domainkey.{name}.example {''.join((folder / f'{name}.txt').read_text().split(chr(34))[1::2])}\n"
        )
    (folder / "records").write_text(records)
    (folder / "conf").write_text(
        f"Mode sv\nDomain ours.example\nSelector ours\nKeyFile {folder}/ours.private\nRequireSafeKeys no\n"
        f"TestDNSData file:{folder}/records\nSocket inet:{port}@127.0.0.1\nBackground no\n"
    )
    with running(["opendkim", "-x", folder / "conf"], port):
        yield f"smtpd_milters = inet:127.0.0.1:{port}"
