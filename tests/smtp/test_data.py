import random
import re

from spamd.frontends.smtp.data import DataDecoder, stuffed
from spamd.mail.stamp import Stamp
from tests.support.mail import as_promised, without_ours


def pieces(data, chance):
    cuts = sorted(chance.sample(range(1, len(data)), chance.choice([0, len(data) // 4, len(data) - 1])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def test_any_stream_decodes_the_same_however_it_is_cut():
    chance = random.Random(0)
    for _ in range(4000):
        stream = (
            b"".join(chance.choices([b"\r", b"\n", b"\r\n", b".", b"a"], k=chance.randrange(20))) + b"\r\n.\r\nQUIT"
        )
        sent, _, rest = (b"\r\n" + stream).partition(b"\r\n.\r\n")
        lines = (sent + b"\r\n").split(b"\r\n")[1:]
        expected = b"\r\n".join(
            re.sub(rb"\r|\n", b"\r\n", line.removeprefix(b".").replace(b"\n..", b"\n.")) for line in lines
        )
        decoder, chunks, decoded = DataDecoder(), pieces(stream, chance), []
        while decoder.rest is None:
            decoded.append(decoder.feed(chunks.pop(0)))
        assert (b"".join(decoded), decoder.rest + b"".join(chunks)) == (expected, rest), stream
        again = DataDecoder()
        assert again.feed(b"".join(stuffed(decoded)) + b".\r\n") == expected and again.rest == b""


def test_stamping_changes_only_what_is_promised_however_the_lines_are_chunked():
    chance = random.Random(0)
    lines = [b"X-Spam-Flag: NO\r\n", b"x-spamd-result : a\r\n", b" X-Spam: folded\r\n", b"To: x-spam\r\n", b"\r\n"]
    for _ in range(1000):
        chunks = [b"".join(chance.choices(lines, k=chance.randrange(1, 4))) for _ in range(chance.randrange(4))]
        stamped = b"".join(Stamp("1", "by us", "ham", 0.1, 4.99, 5.0).apply(chunks))
        assert without_ours(stamped) == as_promised(b"".join(chunks))
    assert b"X-Spam-Status: No, score=4.9 required=5.0\r\nX-Spam-Level: ****\r\n" in stamped
