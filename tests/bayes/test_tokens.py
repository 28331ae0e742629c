import random
import re
import unicodedata
from collections import Counter

import pytest

import spamd
from spamd.bayes.features import Extractor
from spamd.bayes.fields import FIELDS, Field
from spamd.bayes.folding import fold
from spamd.bayes.methods import METHODS
from spamd.bayes.model import Model
from spamd.bayes.shares import WHOLE_SHARE
from spamd.bayes.tokens import WORDS, text_parse, words_of
from spamd.mail.message import Message, Part, read_message
from tests.support.learning import EXTRACTOR, word_key
from tests.support.mail import message, multipart


def test_the_rule_and_its_trap():
    text = "This book is the best book on Python or M.L. I have ever laid eyes upon."
    expected = ["this", "book", "the", "best", "book", "python", "have", "ever", "laid", "eyes", "upon"]
    assert spamd.text_parse(text) == expected
    assert [word for word in re.split(r"\W*", text) if len(word) > 2] == []


def test_the_loop_agrees_with_the_rule():
    chance, extractor = random.Random(0), Model("bag", None).extractor
    alphabet = "abAB_01 \n\t.-'@\0éÉßİıΣςжЖ٣²½ﬁＡ\u00a0\u00ad\u200b\u0301\u2028😀한𝐀"
    for _ in range(2000):
        text = "".join(chance.choices(alphabet, k=chance.randrange(60)))
        words = text_parse(fold(text))
        assert words_of(text) == words
        keys, occurrences, *_ = extractor.features(Message([], "", [Part("text/plain", "", text, True)]))
        assert dict(zip(keys.tolist(), occurrences.tolist(), strict=True)) == Counter(
            word_key(word, extractor) for word in words
        )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("V\u200bi\u00adagra ＦＲＥＥ 𝐜𝐚𝐬𝐡", ["viagra", "free", "cash"]),
        ("我爱北京天安门abc", ["我", "爱", "北京", "天安门", "abc"]),
        ("ありがとう", ["あり", "りが", "がと", "とう"]),
        ("สวัสดี", ["สว", "วั", "ัส", "สด", "ดี"]),
        ("Gru\u0308sse", ["grüsse"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_fields_and_shares():
    read = read_message(
        message("Buy it now!", "Big sale", headers="X-Mailer: Bulk Mail\nX-Spam-Flag: YES\nStatus: RO\n")
    )
    names = set(EXTRACTOR.names(read).values())
    assert len({field for field, _ in names}) == 15
    assert {("header pair", "x-mailer: bulk mail"), ("subject word", "sale"), ("body chunk", "now!")} <= names
    assert {text for field, text in names if field == "body pair"} == {"buy it now"}
    assert not any("x-spam" in text or "status" in text for _, text in names)
    assert sum((share / WHOLE_SHARE) ** 2 for share in EXTRACTOR.features(read).shares) == pytest.approx(1, abs=1e-3)


def test_an_image_alone_still_has_features():
    read = read_message(multipart(b"Content-Type: image/gif; name=offer.gif\r\n\r\nGIF89a"))
    assert {("markup", "gif"), ("markup", "offer")} <= set(EXTRACTOR.names(read).values())


def test_stop_words():
    read = read_message(message("the cat and THE dog"))
    names = set(Model("weighted", None, ["The", "and"]).extractor.names(read).values())
    assert {text for field, text in names if field in ("body word", "body chunk")} == {"cat", "dog"}


def test_a_new_field_needs_only_its_declaration():
    fields = [*FIELDS, Field("markup pair", "markup", WORDS, pairs=True)]
    extractor, read = Extractor(fields, METHODS["set"].share_out), read_message(message())
    assert set(extractor.names(read).values()) - set(EXTRACTOR.names(read).values()) == {("markup pair", "text/plain")}
    assert sorted(extractor.features(read).keys) == sorted(extractor.names(read))


def test_folding_in_stretches_equals_folding_the_whole():
    chance, alphabet = (
        random.Random(2),
        [*"aZ. \n…ﬁＡ\u200b\u00a0\u1100\u1161😀", "pe\u0301rez", " жЖ ", "plain words " * 3],
    )
    for _ in range(2000):
        text = "".join(chance.choices(alphabet, k=chance.randrange(12)))
        assert fold(text) == unicodedata.normalize("NFKC", text).lower().replace("\u200b", "")


def test_pairs_stay_within_their_section():
    fields = [("to", "aaa bbb"), ("cc", "ccc"), ("received", "ddd"), ("received", "eee")]
    names = EXTRACTOR.names(Message(fields, "fff ggg", [Part("text/plain", "", "hhh i jjj", True)])).values()
    assert {named for named in names if named[0].endswith("pair")} == {
        *(("header pair", "to: aaa bbb"), ("subject pair", "fff ggg")),
        *(("body pair", "hhh i jjj"), ("opening pair", "hhh i"), ("opening pair", "i jjj")),
    }


def test_every_budget_can_be_full_at_once():
    filler = "ﬁ" * 400
    parts = [Part("text/plain", filler, "x" * 9000 + " needle", True)] * 2000
    read = Message([(f"x-{number}", filler) for number in range(300)], filler * 9, parts)
    assert word_key("needle") in EXTRACTOR.features(read).keys
