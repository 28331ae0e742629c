"""What a mail client makes of a message's parts: the text that it shows, and the text that it may not."""

from typing import NamedTuple

import cython

from spamd.mail.calendar import invitation
from spamd.mail.hiding import Hiding
from spamd.mail.html import render
from spamd.mail.message import Part, fair_shares, form_of


class Reading(NamedTuple):
    seen: list[str]
    hidden: list[str]  # by its styles
    asides: list[str]  # see html.Rendered
    unused: list[str]  # alternatives that most clients pass over
    markup: list[str]  # the parts' types and file names, and the tags of those that are shown


def read_parts(parts: list[Part]) -> Reading:
    reading = seen, hidden, asides, unused, markup = Reading([], [], [], [], [])
    hiding = None
    for type, details, text, is_shown in parts:
        markup.append(f"{type} {details}")
        form = form_of(type, details.split(" ", 2)[-1]) if text else ""
        plain, html = invitation(text) if form == "calendar" else ("", text) if form == "html" else (text, "")
        # An invitation is shown beside the alternative that is chosen.
        texts = seen if is_shown or form == "calendar" else unused
        if plain:
            texts.append(plain)
        if type == "text/plain" and form != "plain":  # a client may also show the file as its type says
            asides.append(text)
        if html:
            page = render(html, hiding := hiding or Hiding())
            texts.append(page.text)
            hidden.append(page.hidden)
            asides.append(page.aside)
            markup.append(page.markup if is_shown else "")
    return reading


def within(texts: list[str], budget: cython.Py_ssize_t, is_prose: bool = True) -> list[str]:
    """Cut texts to a budget, keeping both ends of each: filler in front must not hide what follows.

    In prose, runs of white space go first.
    """
    if sum(map(len, texts)) <= budget:
        return texts
    texts = [" ".join(text.split()) for text in texts] if is_prose else texts
    return [
        text if len(text) <= share else f"{text[: share // 2]} {text[len(text) - share // 2 :]}"
        for text, share in zip(texts, fair_shares(list(map(len, texts)), budget), strict=True)
    ]
