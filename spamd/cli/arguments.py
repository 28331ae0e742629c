"""The commands and their flags. Imports nothing heavy, so that `--help` is quick."""

import argparse
from typing import NoReturn

from spamd import __version__, values
from spamd.config import SPECS, flag
from spamd.errors import SpamdError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SpamdError(f"{message} (see `{self.prog} --help`)")


def _add_settings(parser: argparse.ArgumentParser, *, everything: bool) -> None:
    group = parser.add_argument_group("settings (also SPAMD_* variables and the TOML file)")
    group.add_argument("--config", metavar="FILE", help="TOML file of settings")
    for name, spec in SPECS.items():
        if not (everything or spec.model):
            continue
        text = spec.help + (f" (default {spec.default})" if spec.default else "; repeats" if spec.many else "")
        if spec.parse is values.switch:
            group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
        else:
            kind = {"path": "PATH", "parse": "ADDRESS", "network": "NETWORK", "ledger_url": "URL", "size": "SIZE"}
            metavar = kind.get(spec.parse.__name__, "VALUE")
            group.add_argument(flag(name), action="append" if spec.many else "store", metavar=metavar, help=text)


def _add_labelled_mail(parser: argparse.ArgumentParser) -> None:
    for name in ("spam", "ham"):
        text = f"file, folder or mailbox of {name}; repeats"
        parser.add_argument(f"--{name}", action="extend", nargs="+", default=[], metavar="PATH", help=text)
    text = "file of 'spam PATH' and 'ham PATH' lines; repeats"
    parser.add_argument("--index", action="append", default=[], metavar="FILE", help=text)
    parser.add_argument("--all", action="store_true", help="leave nothing out, not even Junk, Trash or deleted mail")


def build() -> argparse.ArgumentParser:
    parser = _Parser(prog="spamd", description="An SMTP relay that filters spam and learns from a feedback folder.")
    parser.add_argument("--version", action="version", version=f"spamd {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")

    def command(name: str, module: str, text: str, settings: str = "model") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(module=module)
        if settings:
            _add_settings(sub, everything=settings == "all")
        return sub

    reports = "the folders hold users' reports: take the messages that are attached to them"
    sub = command("demo", "demo", "Show the whole loop on bundled synthetic mail", "")
    sub.add_argument("--once", action="store_true", help="stop after the tour instead of serving on")
    command("serve", "serve", "Run the relay", "all")
    sub = command("train", "teach", "Learn from files, folders or mailboxes")
    _add_labelled_mail(sub)
    sub.add_argument("--dry-run", action="store_true", help="only say what each folder would teach")
    sub.add_argument("--reports", action="store_true", help=reports)
    sub = command("forget", "teach", "Take lessons back, and erase their stored text")
    sub.add_argument("paths", nargs="+", metavar="PATH")
    sub.add_argument("--reports", action="store_true", help=reports)
    sub = command("rollback", "teach", "Undo everything taught since a time")
    sub.add_argument("--since", required=True, metavar="TIME", help="such as 2027-01-31T14:00 (local time), or 2h ago")
    sub.add_argument("--dry-run", action="store_true", help="only list what would be undone")
    sub = command("check", "check", "Judge messages, one line each")
    sub.add_argument("paths", nargs="+", metavar="PATH", help="file, folder or mailbox; - is standard input")
    sub.add_argument("--json", action="store_true", help="one JSON object a line")
    sub = command("explain", "explain", "Show the features that decide a message's verdict")
    sub.add_argument("path", metavar="PATH", help="a message; - is standard input")
    sub.add_argument("--top", type=values.positive, default=12, metavar="N", help="features on each side (default 12)")
    sub = command("words", "explain", "Show words' counts; with no word, the strongest of each class")
    sub.add_argument("words", nargs="*", metavar="WORD")
    sub.add_argument("--top", type=values.positive, default=15, metavar="N", help="words of each class (default 15)")

    sub = commands.add_parser("evaluate", help="Measure accuracy on a fresh model", allow_abbrev=False)
    sub.set_defaults(module="evaluate")
    _add_labelled_mail(sub)
    sub.add_argument("--feedback", dest="taught", choices=("all", "errors"), default="all", help="what is taught")
    sub.add_argument("--holdout", type=values.positive, metavar="N", help="test on N random messages instead")
    sub.add_argument("--repeat", type=values.positive, default=1, metavar="K", help="hold-out runs (default 1)")
    sub.add_argument("--seed", type=values.count, default=0, metavar="N", help="of the hold-out draws (default 0)")
    sub.add_argument("--scores", metavar="OUT.tsv", help="write path, label, score, probability and verdict")
    sub.add_argument("--plot", metavar="FILE", help="draw the ROC, learning curve, scores and calibration")
    _add_settings(sub, everything=False)

    sub = command("status", "status", "Show the training and what is wrong")
    sub.add_argument("--json", action="store_true", help="one JSON object")
    command("doctor", "doctor", "Check the set-up, and say what to do about each failure", "all")
    sub = command("backup", "backup", "Copy every lesson to a file; safe while the daemon runs")
    sub.add_argument("file", metavar="FILE")
    sub = command("restore", "backup", "Load the lessons of a backup")
    sub.add_argument("file", metavar="FILE")
    sub.add_argument("--replace", action="store_true", help="discard the lessons that the ledger now holds")
    sub = command("report", "report", "Summarise JSON logs", "")
    sub.add_argument("logs", nargs="*", default=["-"], metavar="LOG", help="plain or gzip; standard input if none")
    sub.add_argument("--html", metavar="FILE", help="also write a self-contained page")
    sub = command("quarantine", "quarantine", "List, show or release rejected messages", "all")
    sub.add_argument("action", choices=("list", "show", "release"))
    sub.add_argument("ids", nargs="*", metavar="ID")
    return parser
