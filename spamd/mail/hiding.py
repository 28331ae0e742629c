"""Walks through the tags of HTML and blanks the text that its styles hide, at a bounded cost for each message."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from spamd.mail import css

_VOID = frozenset({"!", "?", "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"})
_CLOSED_BY_NEXT = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})
_LINK = re.compile(r'="http(?<=(?:href| src)="http)[^\s"\'>]*+')
_MOST_OPEN = 256
_MOST_TAGS = 20_000
_MOST_STYLING = 250_000  # characters of distinct tags and of their styles
_EACH_TAG = 60  # what any distinct tag costs, in characters

_Step = tuple[str, str, css.Effect | None]  # the element that a tag closes, or the one that it opens and its effect


class Hiding:
    """Once its budget is spent, the rest of the text counts as seen."""

    def __init__(self) -> None:
        self._tags_left = _MOST_TAGS
        self._styling_left = _MOST_STYLING

    def blank(self, pieces: list[str], names: dict[str, str], sheet: str) -> None:
        """Text and tags take turns in `pieces`. `names` has the name of each tag, in the order of their first use."""
        tags = pieces[1 : 2 * self._tags_left : 2]
        self._tags_left -= len(tags)
        # Most of a newsletter's tags differ only in their links.
        plain = _LINK.sub('="http', ">".join(islice(names, len(tags)))).split(">")
        rules = css.read_rules(sheet) if sheet else {}
        known: dict[str, _Step] = {}
        for tag, name in dict(zip(plain, names.values(), strict=False)).items():
            if not (step := self._step(tag, name, rules)):
                break
            known[tag] = step
        steps = dict(zip(names, map(known.get, plain), strict=False))
        _walk(pieces, map(steps.get, tags))

    def _step(self, tag: str, name: str, rules: dict[str, str]) -> _Step | None:
        self._styling_left -= _EACH_TAG + len(tag)
        if self._styling_left < 0:
            return None
        if name[0] == "/":
            return name[1:], "", None
        if name in _VOID:
            return "", "", None
        style = css.style_of(name, tag[len(name) :], rules)
        self._styling_left -= len(style)
        return "", name, css.effect_of(style) if style else None


def _walk(pieces: list[str], steps: Iterable[_Step | None]) -> None:
    inside, look = "", css.Look()
    around: list[tuple[str, css.Look]] = []
    depths: defaultdict[str, int] = defaultdict(int)
    at = 0
    for step in steps:
        if step is None:
            return
        closes, opens, effect = step
        if closes:
            while depths[closes]:
                closed = inside
                depths[closed] -= 1
                inside, look = around.pop()
                if closed == closes:
                    break
        elif opens == inside and opens in _CLOSED_BY_NEXT:
            look = css.inherit(around[-1][1], effect) if effect else around[-1][1]
        elif opens and len(around) < _MOST_OPEN:
            around.append((inside, look))
            inside = opens
            depths[opens] += 1
            if effect:
                look = css.inherit(look, effect)
        at += 2
        if look.hidden:
            pieces[at] = ""
