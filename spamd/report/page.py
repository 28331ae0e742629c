"""A summary as one HTML page with no script and no outside resource. The template escapes all that it is given."""

import jinja2

from spamd.report.charts import charts
from spamd.report.summary import Summary
from spamd.report.tables import headline, tables


def page(summary: Summary) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("spamd.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["printable"] = _printable
    template = templates.get_template("page.html")
    return template.render(headline=headline(summary), charts=charts(summary), tables=tables(summary))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)
