"""The `spamd` command. Exit status: 0; 1 if part of the work failed; 2 if it could not start or go on."""

import gc
import importlib
import os
import re
import sys
from types import ModuleType
from typing import NoReturn

from spamd.cli import arguments
from spamd.cli.output import warn
from spamd.errors import SpamdError, cause

_PASSWORD = re.compile(r"(?<=://)[^\s:@/]*:\S*(?=@)|(?<=password=)[^\s&]+")


def run(argv: list[str]) -> int:
    parser = arguments.build()
    try:
        args, extra = parser.parse_known_args(argv)
        # argparse stops collecting positional arguments at the first flag.
        listed = next((name for name in ("paths", "words", "ids") if name in args), None)
        if listed and not any(word.startswith("--") for word in extra):
            getattr(args, listed).extend(extra)
        elif extra:
            parser.error(f"unrecognized arguments: {' '.join(extra)}")
        if not args.command:
            parser.print_help()
            return 2
        status = getattr(_imported(f"spamd.cli.{args.module}"), args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (SpamdError, OSError) as error:
        warn(_PASSWORD.sub("***", cause(error)))  # a misplaced URL can come back in any complaint
        return 2
    except KeyboardInterrupt:
        return 130
    return int(status or 0)


def _imported(name: str) -> ModuleType:
    """Modules live to the end, so the collector need not go through them, now or at exit."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads cost more than all our linear algebra
    gc.set_threshold(5000)  # little of what we make is cyclic, and that is cheaper to collect in bulk
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
