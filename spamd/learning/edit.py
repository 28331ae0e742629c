"""The changes of one transaction: applied to the workbench's counts as they are made, and saved together."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence

from spamd.bayes.arrays import Integers
from spamd.bayes.features import Extractor, Features
from spamd.bayes.methods import Reweighing
from spamd.learning.workbench import Workbench
from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import Lesson
from spamd.mail.message import Message


class FeatureCache:
    """Spares the review from reading again what was just learned. Keyed by the stored text, so never stale."""

    def __init__(self, extractor: Extractor, most_bytes: int) -> None:
        self._extractor = extractor
        self.most_bytes = self._room = most_bytes
        self._entries: OrderedDict[bytes, Features] = OrderedDict()

    def get(self, text: bytes) -> Features:
        return self._entries.get(text) or self.put(text, self._extractor.features(Message.unpack(text)))

    def put(self, text: bytes, features: Features) -> Features:
        if text not in self._entries:
            self._entries[text] = features
            self._room -= _size(text, features)
            while self._room < 0:
                self._room += _size(*self._entries.popitem(last=False))
        return features


def _size(text: bytes, features: Features) -> int:
    return len(text) + 10 * len(features.keys) + 400


class Edit:
    def __init__(self, ledger: Ledger, workbench: Workbench, cache: FeatureCache) -> None:
        self.ledger = ledger
        self.head = self._first_head = ledger.head()
        self.erased = False
        self._workbench = workbench
        self._cache = cache
        self._before: dict[str, Lesson | None] = {}
        self._after: dict[str, Lesson] = {}
        self._stored: dict[str, bytes] = {}
        self._new_texts: dict[str, bytes] = {}

    @property
    def changed(self) -> bool:
        return bool(self._after) or self.head != self._first_head

    def fetch(self, identities: Iterable[str]) -> None:
        """Read the lessons that are about to be used, all at once."""
        wanted = [identity for identity in identities if identity not in self._before]
        found = self.ledger.lessons(wanted)
        self._before.update({identity: found.get(identity) for identity in wanted})
        self._stored.update(self.ledger.texts(found))

    def get(self, identity: str) -> Lesson | None:
        return self._after.get(identity) or self._before[identity]

    def offer(self, identity: str, text: bytes, features: Features | None = None) -> None:
        """The text for a lesson that may be new. Text that is already stored stays: the counts were made from it."""
        if identity not in self._stored and identity not in self._new_texts:
            self._new_texts[identity] = text
            if features:
                self._cache.put(text, features)

    def text(self, identity: str) -> bytes:
        return self._stored.get(identity) or self._new_texts[identity]

    def features(self, identity: str) -> Features:
        return self._cache.get(self.text(identity))

    def features_and_slots(self, identity: str) -> tuple[Features, Integers]:
        """The slots are for `put`, and hold until those of another lesson are asked for."""
        features = self.features(identity)
        return features, self._workbench.admit(features.keys)

    def put(self, lesson: Lesson, found: tuple[Features, Integers] | None = None) -> None:
        for reweighing in _reweighings(self.get(lesson.identity) or Lesson(lesson.identity, None), lesson):
            found = found or self.features_and_slots(lesson.identity)
            self._workbench.reweigh(*found, reweighing)
        self._after[lesson.identity] = lesson

    def copy(self, lessons: Sequence[Lesson], source: Ledger) -> None:
        """Take over lessons as another ledger has them."""
        self.fetch(lesson.identity for lesson in lessons)
        # A lesson taught anew may have been forgotten in between, and have come back with other headers.
        anew = [
            new.identity
            for new in lessons
            if new.label is not None
            and (not (old := self.get(new.identity)) or old.label is None or old.learned != new.learned)
        ]
        for identity, text in source.texts(anew).items():
            if self._stored.get(identity, text) != text:
                self.put(Lesson(identity, None))
                self.ledger.store(self.head.revision, [Lesson(identity, None)], {})
                del self._stored[identity]
            self.offer(identity, text)
        for lesson in lessons:
            self.put(lesson)

    def save(self, ledger: Ledger) -> None:
        whole: list[Lesson] = []
        reweighed: list[Lesson] = []
        for identity, new in self._after.items():
            old = self._before[identity]
            same = old is not None and old._replace(weight=new.weight, score=new.score, turn=new.turn) == new
            (reweighed if same else whole).append(new)
            self.erased |= new.label is None and identity in self._stored
        texts = {
            identity: text
            for identity, text in self._new_texts.items()
            if identity in self._after and self._after[identity].label is not None
        }
        ledger.store(self.head.revision, whole, texts, reweighed)
        ledger.advance(self.head)


def _reweighings(old: Lesson, new: Lesson) -> Iterator[Reweighing]:
    if old.label != new.label:
        if old.label is not None:
            yield Reweighing(old.label, old.weight, None)
        if new.label is not None:
            yield Reweighing(new.label, None, new.weight)
    elif new.label is not None and old.weight != new.weight:
        yield Reweighing(new.label, old.weight, new.weight)
