"""The changes of one transaction: applied to the workbench's counts as they are made, and saved together."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

from spamd.bayes.arrays import Integers
from spamd.bayes.features import Extractor, Features
from spamd.learning.workbench import Workbench
from spamd.ledger.ledger import Ledger, is_only_reweighed
from spamd.ledger.lesson import Lesson
from spamd.mail.message import Message
from spamd.users import SITE


class FeatureCache:
    """Spares the review from reading again what was just learned. Keyed by the stored text, so never stale."""

    def __init__(self, extractor: Extractor, most_bytes: int) -> None:
        self._extractor = extractor
        self.most_bytes = self._room = most_bytes
        self._entries: OrderedDict[bytes, Features] = OrderedDict()

    def halve(self) -> None:
        self.most_bytes //= 2
        self._room -= self.most_bytes

    def get(self, text: bytes) -> Features:
        return self._entries.get(text) or self.put(text, self._extractor.features(Message.unpack(text)))

    def put(self, text: bytes, features: Features) -> Features:
        if text not in self._entries:
            self._entries[text] = features
            self._room -= _size(text, features)
            while self._room < 0 and self._entries:
                self._room += _size(*self._entries.popitem(last=False))
        return features


def _size(text: bytes, features: Features) -> int:
    return len(text) + 10 * len(features.keys) + 8 * len(features.unseen) + 6 * len(features.members) + 900


class Edit:
    def __init__(self, ledger: Ledger, workbench: Workbench, cache: FeatureCache) -> None:
        self.ledger = ledger
        self.head = self._first_head = ledger.head()
        self.erased = self.has_changed_users = False
        self._workbench = workbench
        self._cache = cache
        self._copies: dict[str, dict[str, Lesson]] = {}  # by identity and owner, with the changes
        self._before: dict[tuple[str, str], Lesson | None] = {}  # of those that were changed
        self._stored: dict[str, bytes] = {}
        self._new_texts: dict[str, bytes] = {}

    @property
    def changed(self) -> bool:
        return bool(self._before) or self.head != self._first_head

    def fetch(self, identities: Iterable[str]) -> None:
        """Read the lessons that are about to be used, all at once."""
        wanted = [identity for identity in dict.fromkeys(identities) if identity not in self._copies]
        self._copies.update({identity: {} for identity in wanted})
        for lesson in self.ledger.copies(wanted):
            self._copies[lesson.identity][lesson.owner] = lesson
        self._stored.update(self.ledger.texts(identity for identity in wanted if self._copies[identity]))

    def get(self, identity: str, owner: str = SITE) -> Lesson:
        """One with no label if there is none."""
        return self._copies[identity].get(owner) or Lesson(identity, None, owner=owner)

    def live(self, identity: str) -> list[Lesson]:
        """Every owner's lesson of a message."""
        return [lesson for lesson in self._copies[identity].values() if lesson.label is not None]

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
        """The slots are for the next `put`, and hold until then."""
        features = self.features(identity)
        return features, self._workbench.admit(features.keys)

    def put(self, lesson: Lesson, slots: Integers | None = None) -> None:
        identity, owner = lesson.identity, lesson.owner
        self._workbench.recount(self.get(identity, owner), lesson, lambda: self.features(identity), slots)
        self._before.setdefault((identity, owner), self._copies[identity].get(owner))
        self._copies[identity][owner] = lesson

    def put_copies(self, copies: Iterable[Lesson], slots: Integers | None) -> None:
        for lesson in copies:
            if lesson is not self.get(lesson.identity, lesson.owner):
                self.put(lesson, slots)
                slots = None

    def remove(self, trace: Lesson) -> None:
        """Put a lesson with no label. If the site's weight went with it, the other copies are reviewed first."""
        had_weight = self.get(trace.identity, trace.owner).weight
        self.put(trace)
        for other in self.live(trace.identity)[:1] if had_weight else ():
            self.put(other._replace(turn=0.0))

    def copy(self, lessons: Sequence[Lesson], source: Ledger) -> None:
        """Take over lessons as another ledger has them."""
        self.fetch(lesson.identity for lesson in lessons)
        # A lesson taught anew may have been forgotten in between, and have come back with other headers.
        anew = {
            new.identity
            for new in lessons
            if new.label is not None
            and ((old := self.get(new.identity, new.owner)).label is None or old.learned != new.learned)
        }
        for identity, text in source.texts(anew).items():
            if self._stored.get(identity, text) != text:
                gone = [Lesson(identity, None, owner=old.owner) for old in self.live(identity)]
                self.put_copies(gone, None)
                self.ledger.store(self.head.revision, gone, {})
                self._before.update({(identity, lesson.owner): lesson for lesson in gone})
                del self._stored[identity]
            self.offer(identity, text)
        for lesson in lessons:
            self.put(lesson)

    def save(self, ledger: Ledger) -> None:
        whole: list[Lesson] = []
        reweighed: list[Lesson] = []
        for (identity, owner), old in self._before.items():
            new = self._copies[identity][owner]
            (reweighed if is_only_reweighed(old, new) else whole).append(new)
        self.erased = any(new.label is None and new.identity in self._stored for new in whole)
        self.has_changed_users = any(new.owner for new in whole)
        texts = {identity: text for identity, text in self._new_texts.items() if self.live(identity)}
        ledger.store(self.head.revision, whole, texts, reweighed)
        ledger.advance(self.head)
