"""A copy that a filter has marked, or a server has encoded anew, is still the message."""

import email.message
import email.policy
import random
import subprocess
import unicodedata

import pytest

from spamd.mail.identity import former_identity
from spamd.mail.message import read_message
from spamd.mail.original import original_of
from spamd.mail.raw import with_crlf
from spamd.mail.stamp import Stamp
from tests.support.learning import EXTRACTOR, identity
from tests.support.mail import message, multipart

PLAIN = message("Grüße, and the prices.", "Prices", headers="Content-Type: text/plain; charset=utf-8\n")


def essence(raw):
    original = original_of(with_crlf(raw)).raw
    return identity(original), EXTRACTOR.features(read_message(original)).keys.tolist()


def stamped(raw, tag=""):
    return b"".join(Stamp("ab12", "from a by b", "spam", 0.99, 7.0, 5.0, tag).apply([with_crlf(raw)]))


@pytest.mark.parametrize("safe", [0, 1, 2])
def test_spamassassin_before_us_or_after(safe, tmp_path, needs):
    needs("spamassassin")

    def filtered(raw):
        rules = [f"report_safe {safe}", "required_score -99", "rewrite_header Subject Unwanted _SCORE_:", "use_bayes 0"]
        rules += ["rewrite_header From spam"] * safe
        command = ["spamassassin", "-L", "-x", *(f"--cf={rule}" for rule in rules)]
        done = subprocess.run(
            command, input=raw, capture_output=True, check=True, env={"HOME": tmp_path, "PATH": "/usr/bin"}
        )
        assert b"Subject: Unwanted" in done.stdout
        return done.stdout

    assert essence(stamped(filtered(PLAIN), "[Спам]")) == essence(PLAIN)
    after = filtered(stamped(PLAIN))
    assert essence(after)[0] == essence(PLAIN)[0] and (not safe or essence(after) == essence(PLAIN))


@pytest.mark.parametrize(
    "tag",
    [
        *("*****SPAM(7.3)*****", "*** SPAM ***", "{Spam?} {Disarmed}", "[SPAM 12.1]", "[Possible Spam]", "(SPAM)"),
        *(
            "[SUSPECTED SPAM]",
            "SPAM:",
            "[!!Spam]",
            "[Spam-Verdacht]",
            "[JUNK]",
            "***UNCHECKED***",
            "[Norton AntiSpam]",
            "[***SPAM*** Score/Req: 08.2/5.0]",
            "***SPAM*** Score/Req: 07.10/5.0 -",
            "[SPAM-HIGH]",
            "***SPAM***(5.2)",
            "[EXTERNAL] [SPAM]",
            "*** GMX Spamverdacht ***",
            "[PMX:####]",
            "[SPAM][7.2]",
            "[Spam]:",
        ),
    ],
)
def test_subject_tags(tag):
    assert essence(PLAIN.replace(b"Subject:", f"Subject: {tag}".encode())) == essence(PLAIN)


@pytest.mark.parametrize(
    "subject", ["[Spambayes] a", "[spam-l] a", "Spam: a history", "Junk-yard sale", "Re: [SPAM] a"]
)
def test_other_subjects_stay(subject):
    assert read_message(message(subject=subject)).subject == subject


def test_verdict_headers_are_no_features():
    names = """X-Forefront-Antispam-Report X-MS-Exchange-Organization-SCL X-Microsoft-Antispam-Mailbox-Delivery
        X-example-MailScanner-SpamScore X-Barracuda-Bayes X-Proofpoint-Virus-Version X-DSPAM-Result X-Rspamd-Action
        X-CRM114-Status X-Bogosity X-YahooFilteredBulk X-IronPort-Anti-Spam-Result X-Amavis-Alert X-VR-STATUS"""
    assert essence("".join(f"{name}: yes indeed\r\n" for name in names.split()).encode() + PLAIN) == essence(PLAIN)
    assert essence(b"X-Mailer: yes indeed\r\n" + PLAIN) != essence(PLAIN)


def test_a_forged_wrapper_or_old_subject_hides_nothing():
    innocent = b"Content-Type: message/rfc822; x-spam-type=original\r\n\r\n" + PLAIN
    for raw in (
        multipart(b"\r\npitch", b"\r\nmore", innocent),
        multipart(b"\r\npitch", innocent),
        message(subject="pitch", headers="X-Spam-Prev-Subject: Minutes\n"),
    ):
        assert original_of(raw).raw == raw


def encoded_anew(text, chance, html):
    mail = email.message.EmailMessage(email.policy.SMTP)
    mail["From"] = chance.choice(
        ['"Café Shop" <a@example.net>', "Café Shop <A@example.net>", "a@example.net (Shop)", "a@example.net"]
    )
    mail["Date"] = chance.choice(["Mon, 4 Jan 2027 10:00:00 +0100", "04 Jan 2027 09:00:00 -0000"])
    mail["Message-ID"], mail["Subject"] = "<one@example.net>", "Très bon marché"
    how = {
        "charset": chance.choice(["utf-8", "iso-8859-1"]),
        "cte": chance.choice(["base64", "quoted-printable", "8bit"]),
    }
    if how["charset"] == "utf-8":
        text = unicodedata.normalize(chance.choice(["NFC", "NFD"]), text)
    mail.set_content(f"made by server {chance.random()}" if html else text, **how)
    if html:
        head = chance.choice(["", '<head><meta charset="x"><style>p {margin: 0}</style></head>'])
        body = chance.choice([text, text.encode("ascii", "xmlcharrefreplace").decode()])
        mail.add_alternative(f"<html>{head}<p>{body}</p></html>", subtype="html", **how)
    mail.add_attachment(b"1234", "application", "pdf", filename="a.pdf")
    return mail.as_bytes()


@pytest.mark.parametrize("words", [5, 3000, 80_000])
def test_a_copy_that_was_encoded_anew(words):
    chance = random.Random(words)
    text = "".join(chance.choice(["déjà", "vu", "größer", "1=2"]) + chance.choice("  \n") for _ in range(words))
    assert len({identity(encoded_anew(text, chance, html=n % 2)) for n in range(16)}) == 1
    assert identity(encoded_anew("other " + text, chance, False)) != identity(encoded_anew(text, chance, False))


def test_identities_never_change():
    """Stored lessons are found by them. The former one is what release 0.1 printed."""
    assert (identity(PLAIN), former_identity(PLAIN)) == (
        "ddc2152507ce7f5a0b46829bf86630e249d57b8b",
        "45a8e1e4a97d2088c2dff4eb08e9783f",
    )
