import random

import pytest

from tests.support.fixtures import MAIL
from tests.support.interpreted import from_source, installed, results

SPLINTERS = [
    b"<",
    b">",
    b"<!--",
    b"<style>",
    b"</",
    b'="',
    b"&#",
    b";",
    b":",
    b"\n",
    b"\r",
    b" ",
    b"\0",
    b"\xff",
    b"=?",
]


def test_compiled_and_interpreted_give_equal_results_on_mangled_mail():
    compiled, source = installed(), from_source()
    if not compiled.tokens.IS_COMPILED:
        pytest.skip("the hot loops are not compiled here")
    assert not source.tokens.IS_COMPILED
    chance, samples = random.Random(0), [path.read_bytes() for path in MAIL]
    for _ in range(400):
        data = bytearray(chance.choice(samples))
        for _ in range(chance.randrange(9)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 1, 999])] = chance.choice(SPLINTERS)
        assert results(compiled, bytes(data)) == results(source, bytes(data)), bytes(data)
