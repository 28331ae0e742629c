"""The fields: which tokens of a message become features. To add one, add a line here and raise the version."""

from typing import NamedTuple

from spamd.bayes.tokens import CHUNKS, WORDS

# Raise it when any stored message would get other features: the counts are then rebuilt. fixtures/ holds it to that.
TOKENIZER_VERSION = 6

# The groups of fields, to which one lesson can give different weights. Unrelated mail seldom shares what is particular.
# Only corrections give weight to the last two. Their fields stand apart: they take no share, and come last.
GENERAL, MARKUP, PARTICULAR, SENDER, ITSELF = range(5)


class Field(NamedTuple):
    name: str
    section: str  # an attribute of sections.Sections
    unit: int  # WORDS or CHUNKS
    pairs: bool = False  # each token with the next, and not each by itself
    group: int = GENERAL
    emphasis: float = 1.0  # scales its features' shares
    most: int = 0  # if given, only so many of the section's tokens; if negative, from its end


# As fields of their own, the first chunks cut ranking errors by 3 to 9% on every public set, and the last by 4%.
_OPENING, _CLOSING = 30, -30

# The emphases were chosen on spamassassin, enron1 and enron4.
FIELDS = (
    Field("header pair", "headers", WORDS, pairs=True),
    Field("header chunk", "headers", CHUNKS, emphasis=1.25),
    Field("client", "client", CHUNKS),
    Field("subject word", "subject", WORDS),
    Field("subject pair", "subject", WORDS, pairs=True, group=PARTICULAR),
    Field("subject chunk", "subject", CHUNKS, group=PARTICULAR),
    Field("body word", "body", WORDS),
    Field("body pair", "body", WORDS, pairs=True, group=PARTICULAR),
    Field("body chunk", "body", CHUNKS),
    Field("opening chunk", "body", CHUNKS, most=_OPENING),
    Field("opening pair", "body", CHUNKS, pairs=True, group=PARTICULAR, most=_OPENING),
    Field("closing chunk", "body", CHUNKS, emphasis=0.7, most=_CLOSING),
    Field("size", "size", CHUNKS, emphasis=1.7),
    Field("markup", "markup", WORDS, group=MARKUP, emphasis=0.7),
    Field("trick", "tricks", CHUNKS, emphasis=1.7),
    Field("sender", "sender", CHUNKS, group=SENDER, emphasis=0),
    Field("this message", "itself", CHUNKS, group=ITSELF, emphasis=0),
)

OWNED = 0x80  # in a key's top byte, beside its field's number
GROUPS = bytes([0, *(field.group for field in FIELDS)]).ljust(OWNED, b"\0") * 2  # by that byte

TEXTBOOK_FIELDS = (Field("body word", "subject_and_body", WORDS),)
