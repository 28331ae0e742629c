"""Ways to keep a text readable and change its letters. The tables are written by hand, apart from Unicode's data."""

import re

_LETTERS = "abcdefghijklmnopqrstuvwxyz"


def _swapping(plain, alike):
    table = str.maketrans(plain, alike)
    return lambda text: text.translate(table)


def _after_each_letter(mark):
    return lambda text: re.sub("[A-Za-z]", lambda letter: letter[0] + mark, text)


def _reversed(text):
    return re.sub(r"[^\r\n]+", lambda line: f"\u202e{line[0][::-1]}\u202c", text)


DISGUISES = {
    "Cyrillic": _swapping("aceijopsxyABCEHKMOPTX", "асеіјорѕхуАВСЕНКМОРТХ"),
    "Greek": _swapping("aiopuvABEHIKMNOPTXYZ", "αιορυνΑΒΕΗΙΚΜΝΟΡΤΧΥΖ"),
    "small capitals": _swapping(_LETTERS, "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘqʀꜱᴛᴜᴠᴡxʏᴢ"),
    "accents": _swapping("aeiou", "áéíóú"),
    "combining marks": _after_each_letter("\u0301"),
    "struck through": _after_each_letter("\u0336"),
    "invisible characters": _after_each_letter("\u200b"),
    "bold letters": _swapping(_LETTERS, "".join(chr(0x1D41A + at) for at in range(26))),
    "reversed": _reversed,
}
