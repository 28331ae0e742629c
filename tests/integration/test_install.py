"""Installing, with a compiler and without one."""

import os
import subprocess
import sys

import pytest

from spamd.bayes.tokens import IS_COMPILED
from tests.support.daemon import ROOT, SPAMD, environment, spamd, status_of
from tests.support.mail import read_index

pytestmark = pytest.mark.skipif(
    not os.environ.get("SPAMD_TEST_EVERYTHING"), reason="downloads every dependency; set SPAMD_TEST_EVERYTHING=1"
)


def installed(folder, package, **variables):
    """Returns the command, once it has passed the demo and drawn a report outside the checkout."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", package], check=True, env=os.environ | variables)
    program = [folder / "venv/bin/spamd"]
    demo = subprocess.run([*program, "demo", "--once"], cwd=folder, capture_output=True, text=True)
    assert demo.stdout.endswith("The demo passed.\n"), demo.stderr
    spamd("report", "--html", folder / "page", input=b"", program=program)
    return program


def diagnosis(program, folder):
    argv = [*program, "doctor", "--state", folder / "empty", "--next-hop=127.0.0.1:9"]
    return subprocess.run(argv, env=environment(), capture_output=True, text=True).stdout


@pytest.mark.timeout(600)
def test_a_wheel_from_the_source_archive_is_compiled(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    program = installed(tmp_path, next(tmp_path.glob("*.whl")))
    assert diagnosis(program, tmp_path).startswith("ok    the hot loops are compiled")


@pytest.mark.timeout(600)
def test_without_a_compiler_it_installs_and_gives_the_same_results(tmp_path, corpora):
    interpreted = installed(tmp_path, f"git+{ROOT.as_uri()}", CC="/no/such/compiler")
    assert "apt install gcc" in diagnosis(interpreted, tmp_path) and IS_COMPILED
    rows = read_index(corpora / "spamassassin/index")[::30] + read_index(corpora / "commercial/index")[::10]
    (tmp_path / "index").write_text("".join(f"{label} {path}\n" for label, path in rows))
    results = []
    for name, program in (("compiled", SPAMD), ("interpreted", interpreted)):
        state = ["--state", tmp_path / name]
        spamd("train", *state, "--index", tmp_path / "index", program=program)
        lines = spamd(
            "check", "--json", *state, ROOT / "fixtures/mail", corpora / "spamassassin/hard-ham-1", program=program
        )
        results.append((status_of(tmp_path / name)["digest"], lines.stdout))
    assert results[0] == results[1]
