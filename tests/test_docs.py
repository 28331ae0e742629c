"""The manual against the code."""

import ast
import json
import re
import subprocess

from spamd.cli.main import COMMANDS
from spamd.config import SPECS
from tests.support.daemon import ROOT
from tests.support.mail import message, synthetic

MONITORING, REFERENCE = ((ROOT / "docs" / name).read_text() for name in ("monitoring.md", "reference.md"))


def test_log_events_and_their_fields():
    documented = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", MONITORING.partition("| Field |")[0], re.M)
    logged = {
        (*(name.value for name in call.args), *(keyword.arg for keyword in call.keywords))
        for path in (ROOT / "spamd").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and re.match(r"log\.(info|warning|error)", ast.unparse(call.func))
    }
    logged.discard((None,))
    for path in (ROOT / "spamd").rglob("*.py"):  # those that a command can post to the daemon
        for fields in ast.walk(ast.parse(path.read_text())):
            if isinstance(fields, ast.Dict) and fields.keys and ast.unparse(fields.keys[0] or fields) == "'event'":
                logged.add((fields.values[0].value, *(key.value for key in fields.keys[1:])))
    assert logged == {(event, *re.findall(r"\w+", fields)) for event, fields in documented}


def test_settings_and_commands():
    for name, spec in SPECS.items():
        default, marks = spec.default and f"`{spec.default}`", " (list)" * spec.many + " (restart)" * spec.restart
        assert f"| `{name}` | {default} | {spec.help}{marks} |" in REFERENCE
    assert len(re.findall(r"^\| `", REFERENCE.partition("## Settings")[2].partition("## ")[0], re.M)) == len(SPECS)
    for command in COMMANDS:
        assert re.search(rf"`{command}\b", REFERENCE)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                assert anchor in [
                    re.sub(r"[^\w-]", "", title.lower().replace(" ", "-"))
                    for title in re.findall(r"^#+ (.*)", path.read_text(), re.M)
                ]


def test_each_recipe_finds_its_one_answer(serve, hop, needs):
    needs("jq")
    daemon = serve()
    daemon.send(message())
    daemon.send(synthetic("spam", 900))
    hop.script["DOT"] = "hang up"
    daemon.send(synthetic("ham", 900))
    daemon.drop("spam", "a", synthetic("ham", 900))
    daemon.wait_for("learned")
    recipes, log = re.findall(r"^jq .*", MONITORING, re.M), "\n".join(map(json.dumps, daemon.log))
    answers = [subprocess.check_output(recipe, shell=True, input=log, text=True) for recipe in recipes]
    assert [answer.count("\n") for answer in answers] == [1] * 5
