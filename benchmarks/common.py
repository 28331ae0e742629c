"""What the benchmarks share."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.support.mail import unpack_corpora

SETS = ("spamassassin", "enron1", "enron2", "enron3")
ALL_SETS = (*SETS, "enron4")


@contextlib.contextmanager
def workplace():
    """A scratch folder that the peers' own users can enter."""
    with tempfile.TemporaryDirectory(prefix="spamd-bench-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def public_sets(folder):
    if not unpack_corpora(folder / "corpora"):
        sys.exit("Give an index, or set SPAMD_CORPORA to the folder with the archives of the public sets.")
    return folder / "corpora"


def table(titles, rows):
    print("| " + " | ".join(titles) + " |\n|" + "---|" * len(titles))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
