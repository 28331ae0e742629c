import dataclasses

import pytest

from spamd.config import Settings
from spamd.learning.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def open_store(request, tmp_path, closing):
    cluster = request.getfixturevalue("cluster") if request.param == "postgresql" else None
    settings = Settings(
        state=tmp_path / "state", ledger=cluster and cluster.url(cluster.new_database()), min_lessons=10
    )

    def opened(**changes):
        store = closing(Store(dataclasses.replace(settings, **changes), durable=False))
        store.load()
        store.follow()
        return store

    return opened
