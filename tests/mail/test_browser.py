"""Chromium as the oracle for what HTML shows. It runs no scripts and loads nothing, like a mail client."""

import json
import os
import random
import re
from pathlib import Path

import pytest

from spamd.bayes.tokens import words_of
from spamd.mail.html import render
from spamd.mail.message import read_message
from spamd.mail.tags import page_of
from tests.support.mail import on_the_wire, read_index

# Text nodes that take up room on the page, in a colour other than the one behind them.
SHOWN = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
  const behind = element => {
    for (; element; element = element.parentElement) {
      const style = getComputedStyle(element);
      if (style.backgroundImage != "none") return "an image";
      if (style.backgroundColor != "rgba(0, 0, 0, 0)") return style.backgroundColor;
    }
    return "rgb(255, 255, 255)";
  };
  const isClipped = element => element && (
    getComputedStyle(element).overflow == "hidden" && element.getBoundingClientRect().height < 2
    || isClipped(element.parentElement));
  const found = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, element = node.parentElement;
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect(), style = getComputedStyle(element);
    const isShown = element.checkVisibility({opacityProperty: true, visibilityProperty: true}) && !isClipped(element)
      && box.right > 0 && box.width > 0 && parseFloat(style.fontSize) >= 3 && style.color != behind(element);
    found.push([node.data, isShown]);
  }
  return found;
}"""
PARSED = """pages => pages.map(html => {
  const walker = document.createTreeWalker(new DOMParser().parseFromString(html, "text/html"), NodeFilter.SHOW_TEXT);
  let text = "";
  while (walker.nextNode())
    if (!walker.currentNode.parentElement.matches("script, style, title, iframe, noembed, noframes"))
      text += walker.currentNode.data;
  return text;
})"""
SOUP = """< > </ <! <? <!-- --> --!> - -- " ' = / <p <b </b <i title= title=" title=' <style> </style> <script> </script
    <script <title> </title> <title-x> <textarea> </textarea> <iframe> </iframe> <![CDATA[ ]]> <!doctype </STYLE"""


@pytest.fixture
def shown(browser):
    page = browser.new_context(java_script_enabled=False, offline=True).new_page()

    def texts(html):
        page.set_content(html, wait_until="domcontentloaded")
        return page.evaluate(SHOWN)

    return texts


def test_text_is_told_from_markup_as_in_a_browser(browser):
    chance, pages = random.Random(0), []
    for _ in range(3000):
        pieces = chance.choices([*SOUP.split(), " ", ">", ">"], k=chance.randrange(14))
        pages.append("".join(piece + chance.choice(["", "", f"w{at}", " "]) for at, piece in enumerate(pieces)))
    for html, theirs in zip(pages, browser.new_page().evaluate(PARSED, pages), strict=True):
        assert "".join("".join(page_of(html).texts).split()) == "".join(theirs.split()), html


def test_no_text_that_a_browser_shows_is_dropped(corpora, shown):
    cases = json.loads(Path(os.environ["SPAMD_CORPORA"], "../faults/visible-html.json").read_text())
    taken_for_hidden = []
    for name, frame in cases.items():
        html = frame.replace("{text}", "unmistakable needle")
        assert any("needle" in text and is_shown for text, is_shown in shown(f"<!doctype html>{html}")), name
        ours = render(html)
        assert "unmistakable needle" in ours.text + ours.hidden, name
        taken_for_hidden += [name] * ("needle" not in ours.text)
    assert set(taken_for_hidden) <= {"specificity", "class case", "text-indent 2nd line", "invalid value"}


def test_newsletters_are_read_as_a_browser_shows_them(corpora, shown):
    visible = missed = invisible = believed = 0
    for _, path in read_index(corpora / "commercial/index"):
        for part in read_message(on_the_wire(path)).parts:
            if part.type == "text/html":
                ours, nodes = render(part.text), shown(part.text)
                seen, hidden = (re.sub(r"\W", "", " ".join(words_of(text))) for text in (ours.text, ours.hidden))
                theirs = {word for text, is_shown in nodes if is_shown for word in words_of(text)}
                unseen = {word for text, is_shown in nodes if not is_shown for word in words_of(text)} - theirs
                assert [word for word in theirs if word not in seen + hidden] == [], path
                visible, missed = visible + len(theirs), missed + sum(word not in seen for word in theirs)
                invisible, believed = invisible + len(unseen), believed + len(unseen & set(words_of(ours.text)))
    assert visible > 5000 and missed < visible / 200 and believed < invisible / 50
