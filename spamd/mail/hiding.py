"""Walks through the tags of HTML and sorts its text into seen and hidden, at a bounded cost for each message."""

import cython

from spamd.mail import css
from spamd.mail.tags import Page, Tag

BREAK = "\r"  # where a line of the page ends

_BLOCKS = """address article aside blockquote center details dd dir div dl dt fieldset figcaption figure footer form
    h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p plaintext pre section summary table ul xmp"""
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_CELLS = "caption tbody td tfoot th thead tr"
_BOXES = "br button img legend option select text textarea"
_EMPTY = """area base basefont br col embed frame head hr html image img input link meta param source track wbr
    circle ellipse line path polygon polyline rect stop use"""  # or as good as; the second line is SVG's
_ENDS_A_PARAGRAPH = cython.declare(frozenset, frozenset(_BLOCKS.split()))
_OF_A_TABLE = cython.declare(frozenset, frozenset(_CELLS.split()))
_VOID = cython.declare(frozenset, frozenset(["", *_EMPTY.split()]))
# Any other tag, an invented one too, leaves a word whole: V<b>ia</b>gra.
_BREAKING = cython.declare(frozenset, frozenset(f"{_BLOCKS} {_CELLS} {_BOXES}".split()))
_CLOSED_BY_NEXT = cython.declare(frozenset, frozenset({"li", "td", "th", "tr", "dd", "dt", "option", "a"}))
_PARAGRAPH = cython.declare(cython.int, 1)
_TABLE = cython.declare(cython.int, 2)
_LINE_BREAK = cython.declare(cython.int, 3)
_HEADING = cython.declare(cython.int, 4)  # the end tag of any closes any other
_MOST_OPEN = cython.declare(cython.int, 256)
_MOST_TAGS = 20_000
_MOST_STYLING = 500_000  # characters of the styles of distinct tags
_OVERRIDE, _END_OF_OVERRIDE = "\u202e", "\u202c"  # how plain text says that it runs from right to left


@cython.cclass
class _Step:
    """What a tag does: it closes an element, or opens one with an effect."""

    name: cython.int  # as a number, which is far quicker to compare
    closes: cython.bint
    is_void: cython.bint
    is_link: cython.bint
    needs_table: cython.bint
    ends_paragraph: cython.bint
    ends_its_like: cython.bint  # as one cell ends the last
    breaks: cython.bint
    effect: tuple  # type: ignore[type-arg]  # a css.Effect


@cython.cclass
class _Element:
    """One that is open, with what it hands down to the text inside it."""

    name: cython.int
    parent: _Element
    depth: cython.int
    in_table: cython.bint
    breaks: cython.bint
    gone: cython.bint
    invisible: cython.bint
    tiny: cython.bint
    is_reversed: cython.bint
    colour: str
    background: str
    hides: cython.bint


@cython.cclass
class _Reading:
    """The text of one page so far."""

    inside: _Element
    seen: list[str]
    hidden: list[str]
    _seen_has_ended: cython.bint  # its line has
    _hidden_has_ended: cython.bint

    def __init__(self, background: str) -> None:
        self.seen, self.hidden = [BREAK], [BREAK]
        self._seen_has_ended = self._hidden_has_ended = True
        self.inside = page = _Element()
        page.name, page.depth, page.colour, page.background = 0, 0, css.UNKNOWN, background
        page.in_table = page.breaks = page.gone = page.invisible = page.tiny = page.is_reversed = page.hides = False

    @cython.cfunc
    def take_text(self, text: str) -> None:
        inside: _Element = self.inside
        if text == " ":
            if inside.hides and not self._hidden_has_ended:
                self.hidden.append(text)
            if not inside.gone and not self._seen_has_ended:
                self.seen.append(text)  # if it is only invisible, it still parts the words on its two sides
        elif text:
            text = f"{_OVERRIDE}{text}{_END_OF_OVERRIDE}" if inside.is_reversed else text
            if inside.hides:
                self.hidden.append(text)
                self._hidden_has_ended = False
            else:
                self.seen.append(text)
                self._seen_has_ended = False
                self._break(True, True)  # of the hidden line alone

    @cython.cfunc
    def take_tag(self, step: _Step) -> None:
        inside: _Element = self.inside
        if step.closes:
            element: _Element = inside
            breaks: cython.bint = element.breaks
            while element.depth and element.name != step.name:
                element = element.parent
                breaks |= element.breaks
            if element.depth:
                self.inside = element.parent
                self._break(breaks, element.gone)
            elif step.name in (_PARAGRAPH, _LINE_BREAK):  # a browser passes over other stray ones
                self._break(True, inside.gone)
        elif inside.in_table or not step.needs_table:
            if (step.ends_its_like and inside.name == step.name) or (step.ends_paragraph and inside.name == _PARAGRAPH):
                inside = inside.parent
            element = _opened(inside, step)
            self.inside = inside if step.is_void or inside.depth >= _MOST_OPEN else element
            self._break(element.breaks, element.gone)

    @cython.cfunc
    def _break(self, breaks: cython.bint, is_gone: cython.bint) -> None:
        if breaks and not self._hidden_has_ended:
            self.hidden.append(BREAK)
            self._hidden_has_ended = True
        if breaks and not is_gone and not self._seen_has_ended:
            self.seen.append(BREAK)
            self._seen_has_ended = True


@cython.cclass
class Hiding:
    """Once its budget is spent, the rest of the text counts as seen."""

    _tags_left: cython.Py_ssize_t
    _styling_left: cython.Py_ssize_t
    _numbers: dict[str, int]

    def __init__(self) -> None:
        self._tags_left = _MOST_TAGS
        self._styling_left = _MOST_STYLING
        self._numbers = {"p": _PARAGRAPH, "table": _TABLE, "br": _LINE_BREAK} | dict.fromkeys(_HEADINGS, _HEADING)

    @cython.locals(texts=list, tags=list, distinct=list, place=cython.Py_ssize_t, done=cython.Py_ssize_t)
    def sort(self, page: Page) -> tuple[str, str]:
        """The text that is seen, and the text that is hidden."""
        texts, tags, distinct = page.texts, page.tags, page.distinct
        rules = css.read_rules(page.sheet) if page.sheet else {}
        reading: _Reading = _Reading(css.background_of_page(rules))
        steps: list[_Step] = []
        reading.take_text(texts[0])
        done = 0
        for place in tags[: self._tags_left]:
            if place == len(steps):
                if self._styling_left < 0:
                    break
                steps.append(self._step(distinct[place], rules))
            done += 1
            reading.take_tag(steps[place])
            reading.take_text(texts[done])
        self._tags_left -= done
        if done < len(tags):
            reading.seen.append(unstyled(page, done + 1))
        return "".join(reading.seen).replace(_END_OF_OVERRIDE + _OVERRIDE, ""), "".join(reading.hidden)

    @cython.cfunc
    @cython.locals(tag=tuple, name=str)
    def _step(self, tag: Tag, rules: dict[str, str]) -> _Step:
        step: _Step = _Step.__new__(_Step)
        name, _, attributes = tag
        step.closes = name.startswith("/")
        name = name[1:] if step.closes else name
        step.name = self._numbers.setdefault(name, len(self._numbers) + 1)
        step.is_void, step.breaks = name in _VOID, name in _BREAKING
        if not step.closes:
            step.is_link, step.needs_table = name == "a", name in _OF_A_TABLE
            step.ends_paragraph, step.ends_its_like = name in _ENDS_A_PARAGRAPH, name in _CLOSED_BY_NEXT
            style: str = css.style_of(name, attributes, rules)
            self._styling_left -= len(style)
            step.effect = css.effect_of(style)
        return step


def unstyled(page: Page, first: int = 0) -> str:
    """All its texts from that one on, whatever their styles."""
    gaps = [BREAK if tag[0].removeprefix("/") in _BREAKING else "" for tag in page.distinct]
    texts, tags = page.texts, page.tags
    return "".join([gaps[tags[at - 1]] + texts[at] if at else texts[at] for at in range(first, len(texts))])


@cython.cfunc
def _opened(parent: _Element, step: _Step) -> _Element:
    new: _Element = _Element.__new__(_Element)
    new.name, new.parent, new.depth = step.name, parent, parent.depth + 1
    new.in_table = parent.in_table or step.name == _TABLE
    gone, invisible, tiny, colour, background, breaks, is_reversed = step.effect
    new.breaks = step.breaks if breaks is None else breaks
    new.gone = parent.gone or gone
    new.invisible = parent.invisible if invisible is None else invisible
    new.tiny = parent.tiny if tiny is None else tiny
    new.is_reversed = parent.is_reversed if is_reversed is None else is_reversed
    new.colour = colour or (css.UNKNOWN if step.is_link else parent.colour)  # a link has its own
    new.background = background or parent.background
    new.hides = new.gone or new.invisible or new.tiny or new.colour in (new.background, "transparent")
    return new
