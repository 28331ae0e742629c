"""The fields: which tokens of a message become features. To add one, add a line here and raise the version."""

from typing import NamedTuple

from spamd.bayes.tokens import CHUNKS, WORDS, Unit

# Raise it when any stored message would get other features: the counts are then rebuilt. fixtures/ holds it to that.
TOKENIZER_VERSION = 4


class Field(NamedTuple):
    name: str
    section: str  # an attribute of sections.Sections
    unit: Unit
    pairs: bool = False  # each token with the next, and not each by itself


FIELDS = (
    Field("header pair", "headers", WORDS, pairs=True),
    Field("header chunk", "headers", CHUNKS),
    Field("subject word", "subject", WORDS),
    Field("subject pair", "subject", WORDS, pairs=True),
    Field("subject chunk", "subject", CHUNKS),
    Field("body word", "body", WORDS),
    Field("body pair", "body", WORDS, pairs=True),
    Field("body chunk", "body", CHUNKS),
    Field("opening chunk", "opening", CHUNKS),
    Field("opening pair", "opening", CHUNKS, pairs=True),
    Field("markup", "markup", WORDS),
)

TEXTBOOK_FIELDS = (Field("body word", "subject_and_body", WORDS),)
