"""`spamd check`."""

import json
import sys

import click

from spamd.bayes.verdict import Judgement
from spamd.cli.failures import Failures
from spamd.cli.options import Flags, settings_of, with_settings, with_user
from spamd.cli.output import printable, warn
from spamd.filter.decision import Knowledge, decide
from spamd.learning.opening import for_judging, users_for
from spamd.mail.identity import identity_of
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Mail
from spamd.mailboxes.given import sources
from spamd.parallel import each_message


@click.command
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line")
@with_user("Judge them as mail for this address")
@with_settings()
def check(paths: tuple[str, ...], as_json: bool, user: str, **flags: Flags) -> int:
    """A PATH is a file, folder or mailbox; - is standard input."""
    wanted, failures, settings = sources(paths), Failures(), settings_of(flags)
    with for_judging(settings, warn) as store:
        model, counts = store.model, store.counts
        known = Knowledge(model, counts, users_for(store, user, warn))

        def lines(mail: Mail, _: Source) -> list[str]:
            message = mail.read()
            decision = decide(None, message, known, settings, user)
            return [_line(mail.source, identity_of(message) if as_json else "", decision.judgement)]

        sys.stdout.writelines(failures.without(line for line, _ in each_message(wanted, lines, settings.processes)))
        if not as_json and (needed := model.policy.still_needed(counts.lessons)):
            warn(f"the model in {store.state.root} {needed}")
    return failures.status


def _line(source: str, identity: str, judgement: Judgement) -> str:
    """In JSON if there is an identity."""
    verdict, probability, score, *_ = judgement
    if not identity:
        return f"{verdict:9} {probability:.4f} {score:6.1f}  {printable(source)}\n"
    fields = {"source": source, "identity": identity, "verdict": verdict, "probability": probability, "score": score}
    return json.dumps(fields | {"view": judgement.view}) + "\n"
