"""Undoes what hides words from a filter but not from a reader: look-alike letters, piled-on marks, reversed text.

Real words of any language stay themselves. Where a word could be either, the rest of the text decides.
"""

import re
import unicodedata
from functools import lru_cache

import cython

from spamd.bayes.lookalikes import LATIN, as_latin, in_script, is_in_an_alphabet, script_of
from spamd.bayes.normal import INVISIBLE, normalised

Kinds = cython.typedef(cython.ushort[::1])  # type: ignore[misc]

# Flags by code point, filled as characters turn up. Above them is the number of a letter's script.
_KNOWN = cython.declare(cython.int, 1)
_VOWEL = cython.declare(cython.int, 2)
_MARKED = cython.declare(cython.int, 4)  # a mark, or a letter that has one
_UNSEEN = cython.declare(cython.int, 8)
_ALIKE = cython.declare(cython.int, 16)  # it is no ordinary Latin letter, but looks like one
_GENUINE = cython.declare(cython.int, 32)  # it is not Latin, and does not look it; or it has a dot below
_STYLED = cython.declare(cython.int, 64)  # bold or italic, as for mathematics
_CAPITAL = cython.declare(cython.int, 128)
_LATIN = cython.declare(cython.int, 1)
_KINDS = memoryview(bytearray(2 * 0x110000)).cast("H")
_SCRIPTS = ["", LATIN]

# Marks on Latin letters count for a disguise and bare vowels twice against it. No language keeps that sum above zero.
_MARKS_IN_ALL = cython.declare(cython.int, 5)
_MARKS_IN_A_STRETCH = cython.declare(cython.int, 30)
_WHOLE_FOR_A_MIXED = 6  # words with only look-alike letters, that say as much as one word of mixed scripts
_SIGNS_OF_DISGUISE = 3  # words; fewer may be slips of the keyboard
_FEWEST_SWAPS = 8

_FORMULA = re.compile("[A-Z]+[\u03b1-\u03c9][A-Z]*")  # such as NFκB
_OVERRIDDEN = re.compile("\u202e((?:[\u202a\u202b]\u202c|[^\u202c\u202e\u2029\n])*+)")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")


@cython.cclass
class _Survey:
    """What the words of a text are like."""

    mixed: list[tuple[int, int]]  # where those lie that mix scripts, or have phonetic signs for letters
    whole: list[tuple[int, int]]  # all of one other script, with each letter a look-alike
    genuine: cython.int
    broken: cython.int  # Latin, with invisible characters or loose marks among its letters, or with styled ones
    marked: cython.int  # with a mark on a vowel
    is_overmarked: cython.bint

    @cython.locals(kinds=Kinds, kind=cython.int, script=cython.int, first=cython.int, flags=cython.int)
    @cython.locals(before=cython.int, stretch=cython.longlong, total=cython.longlong, at=cython.Py_ssize_t)
    @cython.locals(of_small=cython.longlong, capitals=cython.longlong, start=cython.Py_ssize_t)
    def __init__(self, text: str) -> None:
        self.mixed, self.whole, self.genuine, self.broken, self.is_overmarked = [], [], 0, 0, False
        kinds, self.marked = _KINDS, 0
        at = start = first = flags = before = total = of_small = stretch = 0
        is_mixed: cython.bint = False
        syllables = on_vowels = on_others = capitals = breaks = 0
        for character in text + " ":
            kind = kinds[ord(character)] or _learned(character)
            if script := kind >> 8:
                if not first:
                    start, first = at, script
                is_mixed |= script != first
                flags |= kind
                if kind & _VOWEL:
                    syllables += not before & _VOWEL
                    on_vowels += 1 if kind & _MARKED else -2
                    capitals += 0 if not kind & _CAPITAL else 1 if kind & _MARKED else -2
                before = kind
            elif first and kind & (_MARKED | _UNSEEN):
                breaks += first == _LATIN and not (kind & _MARKED and before & _VOWEL)
                if kind & _MARKED and before & _VOWEL:
                    on_vowels += 1 if before & _MARKED else 3
                    before |= _MARKED
                elif kind & _MARKED and before >> 8 == _LATIN:
                    on_others += 1
            elif first:
                if is_mixed or (first == _LATIN and flags & _ALIKE):
                    self.mixed.append((start, at))
                elif flags & _GENUINE:
                    self.genuine += 1
                elif first != _LATIN:
                    self.whole.append((start, at))
                self.broken += breaks > 1 or (flags & _STYLED != 0 and at - start > 2)
                # Vietnamese marks most of its vowels, but its words have one syllable.
                marks = on_others + (on_vowels if syllables > 1 else min(0, on_vowels))
                marks = -4 if first == _LATIN and flags & _GENUINE else marks  # Yoruba marks those of long words too
                self.marked += on_vowels > -2 * syllables
                of_small += marks - capitals if syllables > 1 else min(0, marks - capitals)
                total, stretch = total + marks, max(0, stretch + marks)
                self.is_overmarked |= stretch >= _MARKS_IN_A_STRETCH
                first = flags = before = syllables = on_vowels = on_others = capitals = breaks = 0
                is_mixed = False
            at += 1
        self.is_overmarked |= max(total, of_small) >= _MARKS_IN_ALL  # a sender may leave capitals bare


@cython.cfunc
def _learned(character: str) -> cython.int:
    kind = _KINDS[ord(character)] = _classified(character)
    return kind


def _classified(character: str) -> int:
    decomposed = unicodedata.normalize("NFKD", character)
    if unicodedata.category(character) in ("Mn", "Me") and not "\ufe00" <= character <= "\ufe0f":
        return _KNOWN | _MARKED
    if INVISIBLE.match(character):
        return _KNOWN | (0 if character == "\xad" else _UNSEEN)  # a soft hyphen is only typography
    letter, is_marked = decomposed[0], bool(unicodedata.combining(decomposed[-1]))
    if not (script := script_of(letter)) or character in "\u2122\u2116\xb5":  # signs for trade mark, number and micro
        return _KNOWN
    if script not in _SCRIPTS:
        _SCRIPTS.append(script)
    kind = _KNOWN | min(255, _SCRIPTS.index(script)) << 8 | (_MARKED if is_marked else 0)
    if script != LATIN:
        return kind | (_ALIKE if as_latin(letter) and not is_marked else _GENUINE)
    is_alike = not is_in_an_alphabet(letter) and as_latin(letter)
    kind |= (_ALIKE if is_alike else 0) | (_VOWEL if letter in "aeiouAEIOU" or (is_marked and letter in "yY") else 0)
    kind |= _GENUINE if "\u0323" in decomposed else 0
    is_styled = unicodedata.decomposition(character).startswith("<font>")
    return kind | (_STYLED if is_styled else 0) | (_CAPITAL if letter.isupper() else 0)


def unmasked(text: str) -> tuple[str, bool]:
    """The text as it reads, and whether it was disguised."""
    if not _has_suspects(text):
        return text, False
    plain = _OVERRIDDEN.sub(_as_shown, text) if "\u202e" in text else text
    survey: _Survey = _Survey(plain)
    is_overmarked = survey.is_overmarked or (survey.marked >= _FEWEST_SWAPS and _has_a_swapped_vowel(plain))
    is_disguised = is_overmarked or survey.broken >= _SIGNS_OF_DISGUISE or plain != text
    if is_overmarked:
        plain = "".join(map(_bare, plain))
        survey = _Survey(plain)
    has_mixed = any(end - start > 2 for start, end in survey.mixed)  # shorter ones may be units, such as μm
    if not has_mixed and len(survey.whole) < _WHOLE_FOR_A_MIXED * (survey.genuine + 1):
        return plain, is_disguised
    words = [plain[start:end] for start, end in survey.mixed]
    others = [_in_its_own_script(word) for word in words]
    genuine = survey.genuine + sum(map(bool, others))
    is_latin = len(words) - sum(map(bool, others)) + len(survey.whole) // _WHOLE_FOR_A_MIXED > genuine
    pieces, done, changed = [], 0, 0
    for start, end in sorted(survey.mixed + survey.whole) if is_latin else survey.mixed:
        word = plain[start:end]
        read = _in_latin(word) or _in_its_own_script(word) if is_latin else _read_among_others(word)
        pieces += [plain[done:start], read or word]
        done, changed = end, changed + bool(read and not _FORMULA.fullmatch(word))
    return "".join([*pieces, plain[done:]]), is_disguised or changed >= _SIGNS_OF_DISGUISE


@cython.cfunc
@cython.locals(kinds=Kinds, kind=cython.int, before=cython.int)
def _has_suspects(text: str) -> cython.bint:
    """Most text that is not ASCII has only signs, such as curly quotes, and invisible characters between words."""
    kinds, before = _KINDS, 0
    for character in text:
        kind = kinds[ord(character)] or _learned(character)
        if character > "\x7f" and (kind >> 8 or (kind != _KNOWN and before >> 8) or character == "\u202e"):
            return True
        before = kind
    return False


def _has_a_swapped_vowel(text: str) -> bool:
    """Whether one of the commonest is nearly always written with the same mark, as no language does."""
    for vowel in "aeo":
        if 9 * (bare := text.count(vowel)) <= len(text) // 4:  # or else it is too common for that
            forms = [text.count(each) for each in set(text) if each != vowel and _bare(each) == vowel]
            if max(forms, default=0) >= max(_FEWEST_SWAPS, 0.9 * (bare + sum(forms))):
                return True
    return False


def _as_shown(run: re.Match[str]) -> str:
    is_genuine = 4 * len(_RIGHT_TO_LEFT.findall(run[1])) > len(run[1])
    return run[0] if is_genuine else normalised(run[1])[::-1]


@lru_cache(maxsize=4096)
def _bare(character: str) -> str:
    """A Latin letter without its marks; nothing for a mark."""
    letter = unicodedata.normalize("NFD", character)[0]
    if unicodedata.category(letter) in ("Mn", "Me"):
        return ""
    return as_latin(letter) or letter if script_of(letter) == LATIN else character


def _letters(word: str) -> list[str]:
    return [letter for letter in normalised(word) if script_of(letter)]


def _in_latin(word: str) -> str:
    """Nothing if one of its letters cannot pass for Latin. So too below."""
    return _spelled([_latin_letter(letter) for letter in _letters(word)])


@lru_cache(maxsize=4096)
def _latin_letter(letter: str) -> str:
    decomposed = unicodedata.normalize("NFD", letter)
    if script_of(letter) == LATIN:
        return letter if is_in_an_alphabet(letter) else as_latin(letter) or letter
    return latin + decomposed[1:] if (latin := as_latin(decomposed[0])) else ""


def _in_script(word: str, script: str) -> str:
    return _spelled([each if script_of(each) == script else in_script(each, script) for each in _letters(word)])


def _in_its_own_script(word: str) -> str:
    """For a word with a letter that shows it not to be Latin, such as Russian with some Latin look-alikes."""
    return next((_in_script(word, script_of(each)) for each in _letters(word) if not _latin_letter(each)), "")


def _read_among_others(word: str) -> str:
    """For a word of mixed scripts in a text that is really written in another than Latin."""
    script = next((script for letter in _letters(word) if (script := script_of(letter)) != LATIN), LATIN)
    return (script != LATIN and _in_script(word, script)) or _in_latin(word)


def _spelled(letters: list[str]) -> str:
    return "".join(letters) if all(letters) else ""
