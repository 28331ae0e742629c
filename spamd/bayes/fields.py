"""The fields: which tokens of a message become features. To add one, add a line here and raise the version."""

from typing import NamedTuple

from spamd.bayes.tokens import CHUNKS, WORDS, Unit

# Raise it when any stored message would get other features: the counts are then rebuilt. fixtures/ holds it to that.
TOKENIZER_VERSION = 5

# The groups of fields, to which one lesson can give different weights. Unrelated mail seldom shares what is particular.
# The last two count only for a user who has corrected such mail, and their fields come last.
GENERAL, MARKUP, PARTICULAR, SENDER, ITSELF = range(5)


class Field(NamedTuple):
    name: str
    section: str  # an attribute of sections.Sections
    unit: Unit
    pairs: bool = False  # each token with the next, and not each by itself
    group: int = GENERAL


FIELDS = (
    Field("header pair", "headers", WORDS, pairs=True),
    Field("header chunk", "headers", CHUNKS),
    Field("subject word", "subject", WORDS),
    Field("subject pair", "subject", WORDS, pairs=True, group=PARTICULAR),
    Field("subject chunk", "subject", CHUNKS, group=PARTICULAR),
    Field("body word", "body", WORDS),
    Field("body pair", "body", WORDS, pairs=True, group=PARTICULAR),
    Field("body chunk", "body", CHUNKS),
    Field("opening chunk", "opening", CHUNKS),
    Field("opening pair", "opening", CHUNKS, pairs=True, group=PARTICULAR),
    Field("markup", "markup", WORDS, group=MARKUP),
    Field("sender", "sender", CHUNKS, group=SENDER),
    Field("this message", "itself", CHUNKS, group=ITSELF),
)

OWNED = 0x80  # in a key's top byte, beside its field's number
GROUPS = bytes([0, *(field.group for field in FIELDS)]).ljust(OWNED, b"\0") * 2  # by that byte

TEXTBOOK_FIELDS = (Field("body word", "subject_and_body", WORDS),)
