"""What a letter can pass for, by Unicode's own data: the characters' names, and the confusables of UTS #39."""

import re
import unicodedata
from functools import cache

LATIN = "LATIN"

# Normalisation leaves these alone, but their names say which letter they are.
_STYLED = re.compile(r"(?:LATIN LETTER SMALL CAPITAL|NEGATIVE \w+ LATIN CAPITAL LETTER) ([A-Z])")
# Those with no letter that passes for a Latin one in running text. It spares most mail the loading of the data.
_UNLIKE = ("CJK", "HANGUL", "HIRAGANA", "KATAKANA", "HALFWIDTH", "THAI", "LAO", "KHMER", "MYANMAR", "ARABIC", "HEBREW")


def script_of(letter: str) -> str:
    """Nothing for what is no letter, or is one that takes no part in disguises."""
    name = unicodedata.name(letter, "")
    if _STYLED.fullmatch(name):
        return LATIN
    is_letter = unicodedata.category(letter) in ("Lu", "Ll", "Lo", "Lt")
    return name.partition(" ")[0] if is_letter and not name.startswith(_UNLIKE) else ""


def is_in_an_alphabet(letter: str) -> bool:
    """For a Latin letter: whether it is one that languages write, and not a phonetic sign."""
    return letter < "\u0250" or "\u1e00" <= letter <= "\u1eff"


@cache
def as_latin(letter: str) -> str:
    """The letter from a to z that it looks like, or nothing."""
    if letter.isascii():
        return letter
    for alike in _family(letter):
        if alike == "rn":  # the data's name for m
            return "m"
        if len(base := unicodedata.normalize("NFD", alike)) == 1 or unicodedata.combining(base[1]):
            if base[0].isascii() and base[0].isalpha():
                return "i" if base[0] == "l" and letter.isupper() and script_of(letter) != LATIN else base[0]
            if styled := _STYLED.fullmatch(unicodedata.name(base[0], "")):
                return styled[1].lower()
    return ""


@cache
def in_script(letter: str, script: str) -> str:
    """The letter of that script that it looks like, or nothing."""
    alike = [each for each in _family(letter) if len(each) == 1 and script_of(each) == script]
    return min(alike, key=lambda each: (each.isupper() != letter.isupper(), each), default="")


def _family(letter: str) -> list[str]:
    """The letter, those that the data pairs it with, and those that it pairs these with."""
    from confusable_homoglyphs.confusables import confusables_data

    near = [each["c"] for each in confusables_data.get(letter, ())]
    return [letter, *near, *(each["c"] for other in near for each in confusables_data.get(other, ()))]
