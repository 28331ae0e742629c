"""Bytes to text: declared charsets, transfer encodings and RFC 2047 encoded words. Never raises."""

import binascii
import re

import webencodings

from spamd.mail.raw import has_pair

_NOT_BASE64 = bytes(set(range(256)) - set(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="))
_WORD = r"=\?([^?\s]{1,40})\?([bBqQ])\?([^?]*+)\?="
_ENCODED_WORD = re.compile(_WORD)
_ENCODED_RUN = re.compile(rf"{_WORD}(?:\s*+{_WORD})*+")
# Browsers refuse these or know only a part of them, but mail clients read them.
_SEVEN_BIT = re.compile(r"(?:cs|x-)?(?:unicode-?[12]-?[01]-?)?(utf-?7|iso-?2022-?(?:jp|kr|cn)|hz\b)")
_CODECS = {"utf7": "utf-7", "iso2022jp": "iso2022_jp_2", "iso2022kr": "iso2022_kr", "iso2022cn": "hz", "hz": "hz"}
_ESCAPE = 0x1B  # one byte is found far quicker than two
_JIS_2004 = re.compile(rb"\x1b\$\([OPQ]")
_SHIFTED_OUT = re.compile(rb"\x0e++([!-~]*+)")
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++(?=\r\n)")  # RFC 2045 6.7
_MOST_GUESSES = 6  # each costs about a millisecond
# Without the DOS and mainframe code pages, a guess takes a third of the time and is right more often.
_IN_MAIL = (
    *("utf-8", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "iso8859-2", "koi8-r"),
    *("gb18030", "big5", "cp932", "euc-jp", "iso-2022-jp", "cp949"),
)


class Decoder:
    """Decodes the text of one message. Past a few guesses at a charset, the last guess stands."""

    def __init__(self) -> None:
        self._guesses = 0
        self._guess = "utf-8"

    def text(self, data: bytes, label: str = "") -> str:
        if seven_bit := _SEVEN_BIT.match(label):
            if data.isascii() or _ESCAPE in data or seven_bit[1].startswith("utf"):
                return _from_seven_bits(data, seven_bit[1].replace("-", ""))
            label = ""  # then it is wrong
        # "us-ascii" on 8-bit text is a mailer's default, not a statement about the text.
        encoding = webencodings.lookup(label) if label and label != "us-ascii" else None
        if encoding and encoding.name != "replacement":
            return str(webencodings.decode(data, encoding)[0])
        if data.isascii():
            if _ESCAPE in data and b"\x1b$" in data:  # the escapes themselves say which set follows
                return _from_seven_bits(
                    data, "iso2022kr" if b"\x1b$)C" in data else "iso2022cn" if b"\x1b$)A" in data else "iso2022jp"
                )
            return data.decode("ascii")
        if self._guesses < _MOST_GUESSES:
            import chardet

            self._guesses += 1
            self._guess = chardet.detect(data, prefer_superset=True, include_encodings=_IN_MAIL)["encoding"] or "utf-8"
        return data.decode(self._guess, "replace")

    def words(self, value: str) -> str:
        return _ENCODED_RUN.sub(self._run, value) if "=?" in value else value

    def _run(self, run: re.Match[str]) -> str:
        # Mailers split characters between words, so neighbours in one charset are decoded together.
        pieces: list[tuple[str, bytearray]] = []
        for label, kind, text in _ENCODED_WORD.findall(run[0]):
            data = text.encode("utf-8", "replace")
            data = decode_transfer(data, "base64") if kind in "bB" else binascii.a2b_qp(data, header=True)
            label = label.partition("*")[0].lower()
            if pieces and pieces[-1][0] == label:
                pieces[-1][1].extend(data)
            else:
                pieces.append((label, bytearray(data)))
        return "".join(self.text(bytes(data), label) for label, data in pieces)


def _from_seven_bits(data: bytes, name: str) -> str:
    codec = _CODECS[name]
    if name == "iso2022cn":  # Python has no codec for it. Its GB 2312 is that of HZ, between other marks
        data = _SHIFTED_OUT.sub(rb"~{\1~}", data.replace(b"\x1b$)A", b"")).replace(b"\x0f", b"")
    elif name == "iso2022jp":  # no one codec knows all the sets that mail under this label uses
        data = data.replace(b"\x1bN", b"")  # a single shift into an unknown set makes the codec raise
        codec = "iso2022_jp_ext" if b"\x1b(I" in data else "iso2022_jp_2004" if _JIS_2004.search(data) else codec
    return data.decode(codec, "replace").encode("utf-8", "replace").decode()  # UTF-7 can hold lone surrogates


def decode_transfer(data: bytes, encoding: str) -> bytes:
    if encoding == "quoted-printable":
        may_be_padded = has_pair(data, b"= ") or has_pair(data, b"=\t")
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=", data) if may_be_padded else data)
    if encoding != "base64":
        return data
    # Some mailers pad every line, and many leave the padding off.
    runs = data.translate(None, _NOT_BASE64).split(b"=")
    return b"".join(binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==") for run in runs if run)
