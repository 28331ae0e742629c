"""The options that several commands share."""

import os
from collections.abc import Callable
from typing import Any

import click

from spamd import config, values
from spamd.config import SPECS, Settings, Spec, flag
from spamd.users import SITE, user_name

Function = Callable[..., Any]
Flags = Any  # the values of the options that `with_settings` adds

_METAVARS = {"path": "PATH", "network": "NETWORK", "ledger_url": "URL", "size": "SIZE"}
_METAVARS |= dict.fromkeys(("parse", "parse_listener", "parse_plain_listener"), "ADDRESS")


def with_settings(*, everything: bool = False) -> Callable[[Function], Function]:
    """An option for each setting; or only for those that bear on the model."""

    def decorate(function: Function) -> Function:
        for name, spec in reversed(SPECS.items()):
            if everything or spec.model:
                function = _option_for(name, spec)(function)
        text = "TOML file of settings. It, and SPAMD_* variables, can set all that follows"
        return click.option("--config", metavar="FILE", help=text)(function)

    return decorate


def _option_for(name: str, spec: Spec) -> Callable[[Function], Function]:
    text = spec.help + (f" (default {spec.default})" if spec.default else "; repeats" if spec.many else "")
    if spec.parse is values.switch:
        return click.option(f"{flag(name)}/{flag('no_' + name)}", default=None, help=text)
    return click.option(flag(name), multiple=spec.many, metavar=_METAVARS.get(spec.parse.__name__, "VALUE"), help=text)


def settings_of(flags: dict[str, Flags]) -> Settings:
    return config.load({name: value for name, value in flags.items() if value != ()}, os.environ)


def with_user(text: str) -> Callable[[Function], Function]:
    def checked(_context: click.Context, _option: click.Parameter, given: str | None) -> str:
        try:
            return SITE if given is None else user_name(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return click.option("--user", callback=checked, metavar="ADDRESS", help=text)


def with_logs(function: Function) -> Function:
    text = (
        "Read the journal of spamd-relay, as it does on a terminal with no LOG. Otherwise no LOG means standard input"
    )
    function = click.option("--journal", is_flag=True, help=text)(function)
    return click.argument("logs", nargs=-1, metavar="[LOG]...")(function)


def with_labelled_mail(function: Function) -> Function:
    """For a LabelledCommand."""
    options = [
        click.option("--spam", multiple=True, metavar="PATH...", help="File, folder or mailbox of spam; repeats"),
        click.option("--ham", multiple=True, metavar="PATH...", help="File, folder or mailbox of ham; repeats"),
        click.option(
            "--index", multiple=True, metavar="FILE", help="File of 'spam PATH' and 'ham PATH' lines; repeats"
        ),
        click.option(
            "--all", "everything", is_flag=True, help="Leave nothing out, not even Junk, Trash or deleted mail"
        ),
    ]
    for option in reversed(options):
        function = option(function)
    return function


class LabelledCommand(click.Command):
    """Lets --spam and --ham each take all the paths that a shell makes of a wildcard."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        for word in args:
            if spelled_out[-2:-1] in (["--spam"], ["--ham"]) and (word == "-" or not word.startswith("-")):
                spelled_out.append(spelled_out[-2])
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)
