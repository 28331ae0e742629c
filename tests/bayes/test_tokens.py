import random
import re
from collections import Counter

import pytest

import spamd
from spamd.bayes.features import WHOLE_SHARE, Extractor, word_key
from spamd.bayes.tokens import fold, text_parse, words_of
from spamd.mail.message import Message, Part, read_message
from tests.support.learning import EXTRACTOR
from tests.support.mail import message, multipart


def test_the_rule_and_its_trap():
    text = "This book is the best book on Python or M.L. I have ever laid eyes upon."
    expected = ["this", "book", "the", "best", "book", "python", "have", "ever", "laid", "eyes", "upon"]
    assert spamd.text_parse(text) == expected
    assert [word for word in re.split(r"\W*", text) if len(word) > 2] == []


def test_the_vectorised_path_agrees_with_the_rule():
    chance, extractor = random.Random(0), Extractor(words_only=True)
    alphabet = "abAB_01 \n\t.-'@\0éÉßİıΣςжЖ٣²½ﬁＡ\u00a0\u00ad\u200b\u0301\u2028😀한𝐀"
    for _ in range(2000):
        text = "".join(chance.choices(alphabet, k=chance.randrange(60)))
        words = text_parse(fold(text))
        assert words_of(text) == words
        keys, occurrences = extractor.features(Message([], "", [Part("text/plain", "", text, True)]))
        assert dict(zip(keys.tolist(), occurrences.tolist(), strict=True)) == Counter(map(word_key, words))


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
    assert len({field for field, _ in names}) == 11
    assert {("header pair", "x-mailer: bulk mail"), ("subject word", "sale"), ("body chunk", "now!")} <= names
    assert {text for field, text in names if field == "body pair"} == {"buy it now"}
    assert not any("x-spam" in text or "status" in text for _, text in names)
    assert ((EXTRACTOR.features(read).shares / WHOLE_SHARE) ** 2).sum() == pytest.approx(1, abs=1e-3)


def test_an_image_alone_still_has_features():
    read = read_message(multipart(b"Content-Type: image/gif; name=offer.gif\r\n\r\nGIF89a"))
    assert {("markup", "gif"), ("markup", "offer")} <= set(EXTRACTOR.names(read).values())


def test_stop_words():
    read = read_message(message("the cat and THE dog"))
    names = set(Extractor(words_only=False, stop_words=["The", "and"]).names(read).values())
    assert {text for field, text in names if field in ("body word", "body chunk")} == {"cat", "dog"}


def random_message(chance):
    def text(most):
        words = ["a", "to", "the", "Sale!", "x.y", "café", "北京", "我", "<b>", "\n", "\0", ""]
        return " ".join(chance.choices(words, k=chance.randrange(most)))

    headers = [(chance.choice(["to", "received", "x-spam"]), text(6)) for _ in range(chance.randrange(5))]
    kinds = chance.choices(["text/plain", "text/html"], k=chance.randrange(3))
    return Message(headers, text(4), [Part(kind, "", text(chance.choice([2, 60, 9000])), True) for kind in kinds])


@pytest.mark.parametrize("words_only", [False, True])
@pytest.mark.parametrize("stop_words", [(), ("the", "我")])
def test_a_message_has_the_same_features_in_any_company(words_only, stop_words):
    chance, extractor = random.Random(1), Extractor(words_only=words_only, stop_words=stop_words)
    messages = [random_message(chance) for _ in range(150)]
    for read, together in zip(messages, extractor.features_of_each(messages), strict=True):
        alone = extractor.features(read)
        assert together.keys.tolist() == alone.keys.tolist() == sorted(extractor.names(read))
        assert together.shares.tolist() == alone.shares.tolist()


def test_pairs_stay_within_their_section():
    fields = [("to", "aaa bbb"), ("cc", "ccc"), ("received", "ddd"), ("received", "eee")]
    names = EXTRACTOR.names(Message(fields, "fff ggg", [Part("text/plain", "", "hhh i jjj", True)])).values()
    assert {named for named in names if named[0].endswith("pair")} == {
        *(("header pair", "to: aaa bbb"), ("header pair", "received: ddd eee"), ("subject pair", "fff ggg")),
        *(("body pair", "hhh i jjj"), ("opening pair", "hhh i"), ("opening pair", "i jjj")),
    }


def test_every_budget_can_be_full_at_once():
    filler = "ﬁ" * 400
    parts = [Part("text/plain", filler, "x" * 9000 + " needle", True)] * 2000
    read = Message([(f"x-{number}", filler) for number in range(300)], filler * 9, parts)
    assert word_key("needle") in EXTRACTOR.features(read).keys
