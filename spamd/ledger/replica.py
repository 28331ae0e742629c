"""What a host's replica lacks of the shared ledger."""

from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import Lesson


def differences(shared: Ledger, replica: Ledger) -> list[Lesson]:
    """The lessons to put into the replica. Ask within the shared ledger's `reading` or `writing`."""
    head = replica.head()
    if shared.descends_from(head):
        return shared.changed_after(head.revision)
    # New here, long away, or the database was restored: compare every lesson.
    stale = {(lesson.identity, lesson.owner): lesson for lesson in replica.all_lessons()}
    changed = [lesson for lesson in shared.all_lessons() if stale.pop((lesson.identity, lesson.owner), None) != lesson]
    return changed + [Lesson(old.identity, None, owner=old.owner) for old in stale.values() if old.label is not None]
