"""What import-linter cannot hold."""

import ast
import re

from tests.support.daemon import ROOT

SQL = re.compile(r"\b(SELECT|INSERT INTO|UPDATE|DELETE FROM|PRAGMA|ORDER BY|IS (NOT )?NULL)\b")


def test_no_sql_leaves_the_ledger():
    places = {
        path.relative_to(ROOT / "spamd").parts[0]
        for path in (ROOT / "spamd").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if (isinstance(node, ast.Constant) and SQL.search(str(node.value))) or getattr(node, "attr", "") == "database"
    }
    assert places == {"ledger"}
