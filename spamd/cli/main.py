"""The `spamd` command. Exit status: 0; 1 if part of the work failed; 2 if it could not start or go on."""

import gc
import importlib
import os
import re
import sys
from itertools import pairwise, takewhile
from typing import NoReturn

import click

from spamd import __version__
from spamd.cli.output import warn
from spamd.errors import SpamdError, cause

# Each with its module. Only the one that is called is imported, so that the others cost it no time.
COMMANDS = {
    "demo": ("demo", "Show the whole loop on bundled synthetic mail"),
    "serve": ("serve", "Run the daemon"),
    "train": ("teach", "Learn from files, folders or mailboxes"),
    "forget": ("teach", "Take lessons back, and erase their stored text"),
    "rollback": ("teach", "Undo everything taught since a time"),
    "check": ("check", "Judge messages, one line each"),
    "explain": ("explain", "Show the features that decide a message's verdict"),
    "words": ("explain", "Show words' counts; with no word, the strongest of each class"),
    "evaluate": ("evaluate", "Measure accuracy on a fresh model"),
    "status": ("status", "Show the training and what is wrong"),
    "doctor": ("doctor", "Check the set-up, and say what to do about each failure"),
    "backup": ("backup", "Copy every lesson to a file; safe while the daemon runs"),
    "restore": ("backup", "Load the lessons of a backup"),
    "trace": ("trace", "Say what became of messages, from the log"),
    "report": ("report", "Summarise the log: volume, mistakes, and whether rejecting is safe"),
    "quarantine": ("quarantine", "List, show or release rejected messages"),
}
_PASSWORD = re.compile(r"(?<=://)[^\s:@/]*:\S*(?=@)|(?<=password=)[^\s&]+")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, summary = COMMANDS[cmd_name]
        gc.disable()  # modules live to the end, so the collector need not go through them, now or at exit
        command: click.Command = getattr(importlib.import_module(f"spamd.cli.{module}"), cmd_name)
        gc.freeze()
        gc.enable()
        command.help = f"{summary}.\n\n{command.help or ''}"
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Where a shell variable was empty, click would take the next flag for the value."""
        name, command, words = super().resolve_command(ctx, args)
        options = [param for param in command.params if isinstance(param, click.Option)] if command else []
        need_values = {flag for option in options if not option.is_flag for flag in option.opts}
        for word, following in pairwise([*takewhile("--".__ne__, words), "--"]):
            if word in need_values and following.startswith("--"):
                raise SpamdError(f"{word} needs a value (see `spamd {name} --help`)")
        return name, command, words

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="spamd %(version)s")
def spamd() -> None:
    """An SMTP relay that filters spam and learns from a feedback folder."""


def run(argv: list[str]) -> int:
    try:
        with spamd.make_context("spamd", argv) as context:
            status = spamd.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "spamd"
        return _fail(f"{' '.join(error.format_message().split()).rstrip('.')} (see `{command} --help`)")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (SpamdError, OSError) as error:
        return _fail(cause(error))
    except KeyboardInterrupt:
        return 130
    return int(status or 0)


def _fail(reason: str) -> int:
    warn(_PASSWORD.sub("***", reason))  # a misplaced URL can come back in any complaint
    return 2


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads cost more than all our linear algebra
    gc.set_threshold(5000)  # little of what we make is cyclic, and that is cheaper to collect in bulk
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
