import re

import pytest

from spamd import config
from spamd.address import Address
from spamd.errors import SpamdError
from tests.support.daemon import ROOT


@pytest.fixture
def load(tmp_path):
    def loaded(content, flags=(), **environment):
        (tmp_path / "spamd.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load({"config": tmp_path / "spamd.toml", **dict(flags)}, environment)

    return loaded


def test_flags_over_variables_over_the_file(load, tmp_path):
    text = 'workers = 1\nmin-lessons = 1\nmax_size = "2M"\nreject = true\nstate = "here"\ndomains = ["a.test"]'
    settings = load(
        text,
        {"workers": "3", "reject": False},
        SPAMD_WORKERS="2",
        SPAMD_MIN_LESSONS="2",
        SPAMD_DOMAINS="B.test, c.test",
    )
    assert (settings.workers, settings.min_lessons, settings.max_size, settings.reject) == (3, 2, 2 << 20, False)
    assert (settings.state, settings.domains) == (tmp_path / "here", ("b.test", "c.test"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_as_editors_save_it(load, encoding):
    assert load("# Grüße\r\ntag_cost = 19\r\n".encode(encoding)).tag_at == 0.95


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("next_hopp = 'a:1'", "did you mean next_hop"),
        ("workers = ", "not valid TOML"),
        ("workers = -1", "workers: expected a whole number, not '-1'"),
        ("tag_threshold = 1", "between 0 and 1"),
        ("listen = ['a:1']", "single value"),
        ('subject_tag = "a\\r\\nBcc: b"', "printable characters"),
        ("trusted_networks = ['10.0.0.0/33']", "a network"),
        ("ledger = 'mysql://u:secret@h'", r"postgresql://USER@HOST/DATABASE$"),
    ],
)
def test_mistakes(load, text, complaint):
    with pytest.raises(SpamdError, match=complaint):
        load(text)


@pytest.mark.parametrize(
    "text", ["a.test:25", "[::1]:25", "unix:/run/s", "lmtp:unix:/run/s", "lmtp:127.0.0.1:24", "lmtp:24"]
)
def test_addresses(text):
    assert str(Address.parse(text)) == text


def test_the_example_file_is_the_real_settings(load):
    example = (ROOT / "deploy/spamd.toml").read_text()
    entries = re.findall(r"^# (.*)\n#(\w+) = .*", example, re.M)
    assert entries == [
        (spec.help + " (restart)" * spec.restart + "; for example" * (not spec.default), name)
        for name, spec in config.SPECS.items()
    ]
    settings, defaults = load(re.sub(r"(?m)^#(?=\w)", "", example)), config.Settings()
    for name, spec in config.SPECS.items():
        assert (getattr(settings, name) == getattr(defaults, name)) == bool(spec.default), name


def test_an_item_of_an_array_may_hold_a_comma(load, tmp_path):
    settings = load('watch_spam = ["Spam, old", "b"]\ndomains = "a.test, b.test"')
    assert (settings.watch_spam, settings.domains) == ((tmp_path / "Spam, old", tmp_path / "b"), ("a.test", "b.test"))


@pytest.mark.parametrize(
    ("listen", "next_hop", "loop"),
    [
        ("127.0.0.2:25", "localhost:25", False),
        ("localhost:25", "127.0.0.2:25", False),
        ("0.0.0.0:25", "[::1]:25", False),
        ("127.0.0.1:25", "127.0.0.1:26", False),
        ("127.0.0.1:25", "localhost:25", True),
        ("0.0.0.0:25", "127.0.0.2:25", True),
        ("[::]:25", "localhost:25", True),
        ("unix:/s", "lmtp:unix:/s", True),
    ],
)
def test_loops(listen, next_hop, loop):
    assert Address.parse(listen).answers_at(Address.parse(next_hop)) == loop
