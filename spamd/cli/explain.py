"""`spamd explain` and `words`."""

import os
import textwrap
from collections.abc import Iterable

import click

from spamd import values
from spamd.bayes.tokens import words_of
from spamd.cli.failures import Failures
from spamd.cli.options import Flags, settings_of, with_settings, with_user
from spamd.cli.output import say, table, warn
from spamd.config import Settings
from spamd.filter.quarantine import ID, Quarantine
from spamd.inspection.explain import Explanation, explanation
from spamd.inspection.words import Counted, of_word, strongest
from spamd.learning.opening import for_judging, users_for
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Found
from spamd.mailboxes.given import require
from spamd.state import State

_WIDTH = 60
_COUNT_TITLES = ("spam", "ham", "spam weight", "ham weight")


@click.command
@click.argument("path", metavar="PATH|ID")
@click.option("--top", type=values.positive, default="12", metavar="N", help="Features on each side (default 12)")
@with_user("Judge it as mail for this address")
@with_settings()
def explain(path: str, top: int, user: str, **flags: Flags) -> int:
    """PATH is a message, or - for standard input. ID is that of one in the quarantine."""
    failures, settings = Failures(), settings_of(flags)
    messages = failures.without(_messages(path, settings))
    with for_judging(settings, warn) as store:
        users = users_for(store, user, warn)
        for number, mail in enumerate(messages):
            if number:
                say()
            found = explanation(store, mail.read(), users, user)
            verdict, probability, score, *_ = found.judgement
            say(f"{mail.source}: {verdict}, probability {probability:.4f}, score {score:.1f}")
            if found.owner:
                say(f'Judged for {found.owner}. In a field marked "own", only that user\'s lessons count')
            if needed := store.model.policy.still_needed(store.counts.lessons):
                say(f"The model {needed}")
            _say_view(found)
            _say_clues(found, top)
    return failures.status


def _messages(path: str, settings: Settings) -> Iterable[Found]:
    if ID.fullmatch(path) and not os.path.lexists(path):
        held, raw = Quarantine(State(settings)).read(path)
        return [held.mail(raw)]
    require([path])
    return Source(path).read()


def _say_view(found: Explanation) -> None:
    if not found.view.text:
        say("Decided by the whole message")
        return
    say(
        f"Decided by the view {found.view.name!r}, less a margin of {found.margin:.1f} points."
        f" The whole message scores {found.whole:.1f}"
    )
    say(f"That view reads: {textwrap.shorten(found.quoted, 4 * _WIDTH, placeholder=' ...')}")


def _say_clues(found: Explanation, top: int) -> None:
    rows = [
        (f"{points:+.2f}", spam, ham, field, text[:_WIDTH]) for points, spam, ham, field, text in found.strongest(top)
    ]
    say()
    table([("points", "spam", "ham", "field", "feature"), *rows], ">>><<")
    say()
    spam = sum(clue.points for clue in found.clues if clue.points > 0)
    ham = sum(clue.points for clue in found.clues if clue.points < 0)
    say(
        f"{found.features:,} features, {len(found.clues):,} known: {spam:+.1f} towards spam and {ham:+.1f}"
        f" towards ham, from a base of {found.judgement.score - spam - ham:.1f}"
    )


@click.command
@click.argument("given", nargs=-1, metavar="[WORD]...")
@click.option("--top", type=values.positive, default="15", metavar="N", help="Words of each class (default 15)")
@with_user("Show what this user's own lessons add to the site's")
@with_settings()
def words(given: tuple[str, ...], top: int, user: str, **flags: Flags) -> None:
    with for_judging(settings_of(flags), warn) as store:
        owner = users_for(store, user, warn).owners_of(user)[0]
        if not given:
            for name, side in strongest(store, top, owner).items():
                rows = [(word[:_WIDTH], *_cells(counted)) for word, counted in side]
                table([(f"strongest {name} words", *_COUNT_TITLES), *rows], "<>>>>")
                say()
            return
        wanted = [word for text in given for word in words_of(text) or [text]]
        rows = [
            (word, place, *_cells(counted)) for word in wanted for place, counted in of_word(store, word, owner).items()
        ]
    table([("word", "in", *_COUNT_TITLES), *rows], "<<>>>>")
    for text in given:
        if not words_of(text):
            say(f"{text!r} is no word: a word has three or more letters or digits")


def _cells(counted: Counted) -> tuple[str, ...]:
    return str(counted.spam), str(counted.ham), f"{counted.spam_weight:.2f}", f"{counted.ham_weight:.2f}"
