"""Messages made to be costly to read, each with `text` somewhere that a mail client would show it."""

import base64
import random

from tests.support.mail import multipart

HEAD = b"From: a@example.net\r\nSubject: hello\r\n"
HTML = HEAD + b"Content-Type: text/html\r\n\r\n"


def nested(text, depth=30_000):
    opening = b"".join(b"Content-Type: multipart/mixed; boundary=b%d_\r\n\r\n--b%d_\r\n" % (n, n) for n in range(depth))
    return HEAD + opening + b"\r\n" + text + b"".join(b"\r\n--b%d_--" % n for n in reversed(range(depth))) + b"\r\n"


def attachment(size):
    encoded = base64.encodebytes(random.Random(size).randbytes(size * 3 // 4)).replace(b"\n", b"\r\n")
    return b"Content-Type: application/pdf; name=a.pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n" + encoded


def in_base64(text):
    return b"Content-Transfer-Encoding: base64\r\n\r\n" + base64.encodebytes(text).replace(b"\n", b"\r\n")


HOSTILE = {
    "100,000 parts": lambda text: multipart(*[b"\r\nx"] * 100_000, b"\r\n" + text, headers=HEAD),
    "false delimiters": lambda text: (
        multipart(b"Content-Type: image/png\r\n" + b"\r\n--bx" * 200, b"\r\n" + text, headers=HEAD) + b"--bx\r\n" * 200
    ),
    "styles in a drawing": lambda text: HTML + text + b"<svg>" + b"<style>" * 36_000 + b"\r\n",
    "many comments": lambda text: HTML + b"".join(b"<!%d>" % n for n in range(30_000)) + text + b"\r\n",
    "30,000 levels": nested,
    "attached messages": lambda text: (
        HEAD + b"Content-Type: message/rfc822\r\n\r\n" * 30_000 + b"\r\n" + text + b"\r\n"
    ),
    "megabytes of headers": lambda text: HEAD + b"X-Filler: a b c\r\n" * 400_000 + in_base64(text),
    "one endless header": lambda text: (
        HEAD + b"X-Filler: " + b"=?utf-8?q?a?= " * 400_000 + b"\r\n\r\n" + text + b"\r\n"
    ),
    "8-bit headers": lambda text: HEAD + b"X-Filler: \xe9\xf1\xfc\r\n" * 3000 + b"\r\n" + text + b"\r\n",
    "one endless line": lambda text: HEAD + b"\r\n" + b"a" * 20_000_000 + b" " + text + b"\r\n",
    "empty lines": lambda text: HEAD + b"\r\n" * 3_000_000 + text + b"\r\n" * 500_000,
    "nothing but <": lambda text: HTML + b"<" * 5_000_000 + b" " + text + b"\r\n",
    "unclosed tags": lambda text: HTML + b'<b style="opacity:1">' * 200_000 + text + b"\r\n",
    "unclosed comments": lambda text: HTML + b"<!-- <style <script " * 100_000 + b"> " + text + b"\r\n",
    "a huge comment": lambda text: (
        HTML + b"<!--" + random.Random(0).randbytes(2 << 20).hex().encode() + b"-->" + text + b"\r\n"
    ),
    "a huge style sheet": lambda text: HTML + b"<style>" + b"@a {b{display:none}" * 3000 + b"</style>" + text + b"\r\n",
    "a long style for every tag": lambda text: (
        HTML
        + b"<style>.a,.b,.c,b.a,b.b,b.c,b {%b}</style>" % (b"opacity:1;" * 60)
        + b"".join(b'<b class="a b c"text=%d></b>' % n for n in range(1900))
        + text
        + b"\r\n"
    ),
    "long numbers": lambda text: HTML + b"&#" + b"1" * 30_000 + b"; &#x" + b"f" * 30_000 + b"; " + text + b"\r\n",
    "combining marks": lambda text: HEAD + b"\r\na" + "\u0315\u0300\u0f73".encode() * 9000 + b" " + text + b"\r\n",
    "Thai between letters": lambda text: (
        HEAD + b"Content-Type: text/plain; charset=tis-620\r\n\r\n" + b"\xa1a" * 15_000 + b" " + text + b"\r\n"
    ),
    "a word of fillers": lambda text: HEAD + b"\r\n" + "\u3164".encode() * 11_000 + b" " + text + b"\r\n",
    "ligatures": lambda text: HEAD + b"\r\n" + "\ufdfa".encode() * 20_000 + b" " + text + b"\r\n",
    "a large attachment first": lambda text: multipart(attachment(25 << 20), b"\r\n" + text, headers=HEAD),
}
