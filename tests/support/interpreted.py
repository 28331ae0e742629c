"""The hot loops' source beside their compiled form, in one process."""

import importlib
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import SimpleNamespace

import spamd
from spamd.bayes.weights import Weights

_MODULES = (
    "bayes.counts",
    "bayes.features",
    "bayes.methods",
    "bayes.model",
    "bayes.tokens",
    "bayes.views",
    "mail.message",
    "mail.raw",
)


def installed():
    return SimpleNamespace(**{name.split(".")[1]: importlib.import_module(f"spamd.{name}") for name in _MODULES})


def from_source():
    """A second copy of the modules, for which only `.py` files are found."""
    modules, finders = dict(sys.modules), dict(sys.path_importer_cache)
    for name in [name for name in modules if name.partition(".")[0] == "spamd"]:
        del sys.modules[name]
    for package in ("bayes", "mail"):
        folder = str(Path(spamd.__file__).parent / package)
        sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, [".py"]))
    try:
        return installed()
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "spamd"]:
            del sys.modules[name]
        sys.modules.update(modules)
        sys.path_importer_cache.clear()
        sys.path_importer_cache.update(finders)


def results(code, data):
    """All that the hot loops make of some bytes: the message, its features, the counts after it, and its score."""
    message = code.message.read_message(code.raw.with_crlf(data))
    found = [message]
    for name in ("weighted", "bag"):
        model = code.model.Model(name, None)
        features = model.extractor.features(message)
        size = len(features.keys) * 3 // 2 + 9
        counts = code.counts.Counts.create(bytearray(code.counts.buffer_size(size)), size, 0x9E3779B97F4A7C15)
        slots = counts.admit(features.keys)
        changes, total = model.method.change(features, None, Weights(1 + len(data) % 99_999, 7, len(data) ** 2 % 10**8))
        counts.add(slots, 1, changes, 1)
        counts.add_to_class(1, total, 1)
        counts.seal(1)
        assert not counts.is_damaged() and counts.find(features.keys) == slots
        found += [
            features,
            code.features.owned(features, "a@example.org"),
            counts.buffer.tobytes(),
            evidence := model.method.evidence(counts, features, slots),
            code.views.deciding_view(features, evidence),
        ]
    return found
