"""HTML to the text that a reader sees, in linear time. A tree-building parser is quadratic on hostile nesting."""

from typing import NamedTuple

import cython

from spamd.mail import css
from spamd.mail.hiding import BREAK, Hiding, unstyled
from spamd.mail.tags import page_of

_LABELS = cython.declare(tuple, ("alt", "value", "label", "placeholder", "srcdoc"))


class Rendered(NamedTuple):
    text: str
    hidden: str  # what its styles seem to hide
    aside: str  # what only some clients show: comments, the title, the stand-ins for images
    markup: str  # each distinct tag, once


@cython.locals(name=str)
def render(html: str, hiding: Hiding | None = None) -> Rendered:
    """The parts of one message share a `hiding`."""
    hiding, page = hiding or Hiding(), page_of(html)
    seen, hidden = hiding.sort(page)
    asides = css.contents(page.sheet)
    for aside in dict.fromkeys(page.asides):
        inner = page_of(aside)
        asides += [unstyled(inner), *inner.asides]
    markup = {}
    for name, source, attributes in page.distinct:
        if name and name[0] != "/":
            markup[source] = True
            for label in _LABELS if attributes else ():
                if label in attributes:
                    asides.append(attributes[label])
    return Rendered(_text(seen), _text(hidden), _text(BREAK.join(asides)), "\n".join(markup))


def _text(source: str) -> str:
    """A line of the source is not one of the page."""
    return source.replace("\0", "").replace("\n", " ").replace(BREAK, "\n")
