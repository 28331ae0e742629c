"""The last release, from the repository's history, run with the libraries of today."""

import subprocess

from tests.support.daemon import ROOT, SPAMD

RELEASE = "36ac3e3"


def released_program(folder):
    """Its command, for the helpers' `program`; None in a checkout without history."""
    source = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "spamd"], capture_output=True)
    if source.returncode:
        return None
    subprocess.run(["tar", "-xC", folder], input=source.stdout, check=True)
    return [SPAMD[0], "-c", f"import sys; sys.path.insert(0, {str(folder)!r}); from spamd.cli.main import main; main()"]
