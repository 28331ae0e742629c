"""`spamd check`."""

import json
import sys
from argparse import Namespace

from spamd.bayes.verdict import Judgement
from spamd.cli.common import Failures, opened, sources
from spamd.cli.output import printable, warn
from spamd.mail.identity import identity_of
from spamd.mail.message import read_message
from spamd.mailboxes.files import Source
from spamd.mailboxes.found import Mail
from spamd.parallel import each_message


def check(args: Namespace) -> int:
    wanted, failures = sources(args.paths), Failures()
    with opened(args) as store:
        model = store.model

        def lines(given: list[tuple[Mail, Source]]) -> list[tuple[str, Source]]:
            messages = [read_message(mail.raw) for mail, _ in given]
            judgements = model.judge_each(store.counts, model.extractor.features_of_each(messages))
            return [
                (_line(mail.source, identity_of(message) if args.json else "", judgement), source)
                for (mail, source), message, judgement in zip(given, messages, judgements, strict=True)
            ]

        results = each_message(wanted, lines, store.settings.processes)
        sys.stdout.writelines(failures.without(line for line, _ in results))
        if not args.json and (needed := model.policy.still_needed(store.counts.lessons)):
            warn(f"the model in {store.state.root} {needed}")
    return failures.status


def _line(source: str, identity: str, judgement: Judgement) -> str:
    """In JSON if there is an identity."""
    verdict, probability, score, _ = judgement
    if not identity:
        return f"{verdict:9} {probability:.4f} {score:6.1f}  {printable(source)}\n"
    fields = {"source": source, "identity": identity, "verdict": verdict, "probability": probability, "score": score}
    return json.dumps(fields) + "\n"
