"""`spamd check`."""

import json
import sys
from argparse import Namespace

from spamd.cli.common import Failures, opened, sources
from spamd.cli.output import printable, warn
from spamd.mail.mailbox import Mail
from spamd.mail.message import read_identified, read_message
from spamd.parallel import Source, each_message


def check(args: Namespace) -> int:
    wanted, failures = sources(args.paths), Failures()
    with opened(args) as store:
        model = store.model

        def line(mail: Mail, _source: Source) -> str:
            identity, message = read_identified(mail.raw) if args.json else ("", read_message(mail.raw))
            verdict, probability, score, _ = model.judge(store.counts, model.extractor.features(message))
            if not args.json:
                return f"{verdict:9} {probability:.4f} {score:6.1f}  {printable(mail.source)}\n"
            fields = {"source": mail.source, "identity": identity, "verdict": verdict}
            return json.dumps(fields | {"probability": probability, "score": score}) + "\n"

        sys.stdout.writelines(failures.without(each_message(wanted, line, store.settings.processes)))
        if not args.json and (needed := model.policy.still_needed(store.counts.lessons)):
            warn(f"the model in {store.state.root} {needed}")
    return failures.status
