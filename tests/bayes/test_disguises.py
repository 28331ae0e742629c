import os
import unicodedata
from pathlib import Path

import pytest

from spamd.bayes.folding import fold
from spamd.bayes.sections import sections_of
from spamd.bayes.tokens import words_of
from spamd.mail.message import read_message
from spamd.mail.raw import with_crlf
from tests.support.disguises import DISGUISES
from tests.support.mail import message

PITCH = """Cheap WATCHES and pills, shipped today! Buy now, or ask for a free quote.
Exclusive offer: claim your jackpot PRIZE in just seven days. Copy a space, I hope."""
GENUINE = {
    "Russian": "Сегодня у нас совещание в три часа. Сора и роса, а он с ней. Отчёт в Excel пришлю, iPhone рос.",
    "short Russian": "Ура, все хорошо",
    "Russian under English": "Thanks for the report, we will look at it on Monday and reply.\nС уважением, Вера",
    "Ukrainian": "Привіт, це наші нові рахунки і пропозиції. Дякую, Ірина",
    "Serbian": "Моја сестра је данас у Београду, а ја сам код куће",
    "Greek": "Καλημέρα, το και να είναι ΤΟ ΝΕΟ ΚΑΤΑΣΤΗΜΑ. Στείλε το email για την προσφορά",
    "Vietnamese": "Chúng tôi rất vui được gửi đến quý khách những ưu đãi mới nhất. Việt Nam, người đẹp ở đây",
    "Vietnamese, decomposed": unicodedata.normalize("NFD", "Chúng tôi rất vui được gửi đến quý khách những ưu đãi"),
    "French": "L'été dernier, l'élève a préféré célébrer déjà à côté de la forêt. Réservé, répété, téléphoné.",
    "Czech": "Příliš žluťoučký kůň úpěl ďábelské ódy, a potom odešel domů k rodině na večeři do města",
    "Hungarian": "Kérjük, erősítse meg a rendelését. Köszönjük a türelmét, és további szép napot kívánunk.",
    "Polish": "Życzymy miłego dnia. Jeśli chcesz złożyć zamówienie, wyślij wiadomość już dziś, dziękuję",
    "French in capitals": "SOLDES D'ÉTÉ : RÉSERVÉ AUX ABONNÉS, livraison offerte dès à présent",
    "short Czech": "Příští úterý přijíždí",
    "Turkish": "Görüşmek üzere, teşekkürler. Yarın öğleden sonra müdürle buluşacağız.",
    "Hindi": "नमस्ते, आपका खाता तैयार है",
    "Hebrew": "שלום, החשבון שלך מוכן",
    "science": "At 5 μm the α and β phases differ by 3 K, and 10 kΩ",
}


def tricks(body):
    return [text for _, text in sections_of(read_message(message(body))).tricks]


@pytest.mark.parametrize("name", DISGUISES)
def test_a_disguise_gives_the_plain_words_and_is_noticed(name):
    assert words_of(DISGUISES[name](PITCH)) == words_of(PITCH)
    assert tricks(DISGUISES[name](PITCH)) == ["disguised-letters"] and tricks(PITCH) == []


@pytest.mark.parametrize("name", GENUINE)
def test_real_languages_stay_themselves(name):
    assert fold(GENUINE[name]) == unicodedata.normalize("NFKC", GENUINE[name]).lower()
    assert tricks(GENUINE[name]) == []


def test_only_a_script_that_runs_from_the_right_is_left_reversed():
    assert words_of("\u202epa\u202a\u202cehc \u05d0") == ["cheap"] and words_of("\u202eשלום") == ["שלום"]


def test_one_swapped_vowel_and_blank_letters_are_undone_and_formulas_are_no_trick():
    assert words_of(PITCH.replace("e", "é")) == words_of(PITCH.replace(" ", "\u3164")) == words_of(PITCH)
    assert tricks("TNFα, IFNγ and NFκB rose.") == tricks("Ọ̀rẹ́ mi, ẹ ṣé púpọ̀") == []


def test_russian_with_latin_look_alikes_becomes_russian():
    text = "Только сегодня большие скидки на все товары нашего магазина"
    assert fold(text.translate(str.maketrans("аеос", "aeoc"))) == text.lower()


def test_what_a_mail_client_shows_is_read(corpora):
    folder = Path(os.environ["SPAMD_CORPORA"], "../faults/mail")

    def words(path):
        return set(words_of(sections_of(read_message(with_crlf(path.read_bytes()))).body[0][1]))

    plain, others = words(folder / "reference/undisguised.eml"), list(folder.glob("unread-*.eml"))
    assert len(plain) > 5 and len(others) >= 4
    assert {path.name: plain - words(path) for path in others} == {path.name: set() for path in others}
