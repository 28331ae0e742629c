import os
import tempfile
from pathlib import Path

import pytest

from tests.support.dovecot import Dovecot, prefix_for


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
