"""Walks through the tags of HTML and blanks the text that its styles hide, at a bounded cost for each message."""

import cython

from spamd.mail import css

_VOID = frozenset({"!", "?", "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"})
_CLOSED_BY_NEXT = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})
_UNKNOWN_COLOUR = "?"  # of text that is given none: a rule that we do not understand may set it
_MOST_OPEN = cython.declare(cython.int, 256)
_MOST_TAGS = 20_000
_MOST_STYLING = 500_000  # characters of the styles of distinct tags


@cython.cclass
class _Step:
    """What a tag does: it closes an element, opens one with an effect, or neither."""

    closes: cython.int  # the number of an element's name, or 0
    opens: cython.int
    is_link: cython.bint
    ends_its_like: cython.bint  # as one paragraph ends the last
    effect: tuple[bool, bool | None, bool | None, str | None, str | None]  # a css.Effect


@cython.cclass
class _Element:
    """One that is open, with what it hands down to the text inside it."""

    name: cython.int
    parent: "_Element"
    depth: cython.int
    gone: cython.bint
    invisible: cython.bint
    tiny: cython.bint
    colour: str
    background: str
    hides: cython.bint


class Hiding:
    """Once its budget is spent, the rest of the text counts as seen."""

    def __init__(self) -> None:
        self._tags_left = _MOST_TAGS
        self._styling_left = _MOST_STYLING
        self._numbers: dict[str, int] = {}  # of names, since numbers are far quicker to compare

    def blank(self, texts: list[str], tags: list[int], distinct: list[str], names: list[str], sheet: str) -> None:
        """Text and tags take turns. Each tag is a place in `distinct`, which is in the order of first use."""
        rules = css.read_rules(sheet) if sheet else {}
        steps: list[_Step] = []
        inside: _Element = _page()
        count: cython.Py_ssize_t = min(len(tags), self._tags_left)
        self._tags_left -= count
        for at in range(count):
            place: cython.Py_ssize_t = tags[at]
            if place == len(steps):
                if self._styling_left < 0:
                    return
                steps.append(self._step(distinct[place], names[place], rules))
            inside = _after(inside, steps[place])
            if inside.hides:
                texts[at + 1] = ""

    def _step(self, tag: str, name: str, rules: dict[str, str]) -> _Step:
        step: _Step = _Step()
        step.closes, step.opens, step.ends_its_like, step.effect = 0, 0, name in _CLOSED_BY_NEXT, css.NO_EFFECT
        step.is_link = name == "a"
        number = self._numbers.setdefault(name.removeprefix("/"), len(self._numbers) + 1)
        if name.startswith("/"):
            step.closes = number
        elif name not in _VOID:
            style = css.style_of(tag, name, rules)
            self._styling_left -= len(style)
            step.opens, step.effect = number, css.effect_of(style)
        return step


@cython.cfunc
def _page() -> _Element:
    page: _Element = _Element()
    page.name, page.depth, page.colour, page.background = 0, 0, _UNKNOWN_COLOUR, "white"
    page.gone = page.invisible = page.tiny = page.hides = False
    return page


@cython.cfunc
def _after(inside: _Element, step: _Step) -> _Element:
    """The innermost open element after a tag."""
    if step.closes:
        element: _Element = inside
        while element.depth and element.name != step.closes:
            element = element.parent
        return element.parent if element.depth else inside
    if step.ends_its_like and inside.name == step.opens:
        return _opened(inside.parent, step)
    return _opened(inside, step) if step.opens and inside.depth < _MOST_OPEN else inside


@cython.cfunc
def _opened(parent: _Element, step: _Step) -> _Element:
    new: _Element = _Element()
    new.name, new.parent, new.depth = step.opens, parent, parent.depth + 1
    gone, invisible, tiny, colour, background = step.effect
    new.gone = parent.gone or gone
    new.invisible = parent.invisible if invisible is None else invisible
    new.tiny = parent.tiny if tiny is None else tiny
    new.colour = colour or (_UNKNOWN_COLOUR if step.is_link else parent.colour)  # a link has its own
    new.background = background or parent.background
    new.hides = new.gone or new.invisible or new.tiny or new.colour in (new.background, "transparent")
    return new
