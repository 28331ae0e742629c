import pytest


@pytest.fixture
def fronts(serve):
    """Starts a daemon with all three front ends."""
    return lambda *flags, **options: serve("--milter=127.0.0.1:0", "--spamc=127.0.0.1:0", *flags, **options)
