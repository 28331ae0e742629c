"""Keeps the ledger's share of spam in step with the mail that arrives."""

from spamd.bayes import prior
from spamd.learning.store import Store


class Arrivals:
    def __init__(self, store: Store, messages: float = 0.0, spam: float = 0.0) -> None:
        self._store, self._messages, self._spam = store, messages, spam

    def take(self, messages: float, spam: float) -> bool:
        """From running totals of the messages and of their probabilities. Returns whether that made a step."""
        store, new = self._store, (messages - self._messages, spam - self._spam)
        if not (store.model.method.heeds_weights and prior.is_enough(*new)):
            return False
        if prior.next_share(store.counts.spam_share, *new) != store.counts.spam_share:
            with store.editing() as edit:
                edit.head = edit.head._replace(spam_share=prior.next_share(store.counts.spam_share, *new))
        self._messages, self._spam = messages, spam
        return True
