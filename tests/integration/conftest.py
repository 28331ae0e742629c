import os
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def open_folder():
    """One that the servers' own users can enter."""
    with tempfile.TemporaryDirectory(prefix="spamd-test-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
