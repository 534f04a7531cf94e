"""The click command class of the subcommands that start a subject."""

import os
from typing import Any

import click
from click.core import ParameterSource

from acp_conformance.cli import config_file
from acp_conformance.cli.option_types import KeyValuePair
from acp_harness.printable import escape_text

_MOCK_OPTIONS = ("preset", "tools", "keep_home", "model_log")
_DEFAULTS = "acp_conformance.defaults"
"""The key in `click.Context.meta` for the values from the configuration file."""


class SubjectCommand(click.Command):
    """A command whose last arguments are the subject's command line, including its options.

    If its module is named after one of `config_file.TABLE_NAMES`, that table gives its defaults.
    """

    allow_interspersed_args = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._table_name = str(self.callback.__module__).rpartition(".")[2].replace("_", "-")
        if self._table_name not in config_file.TABLE_NAMES:
            return
        for param in self.params:  # A flag that the file sets must be possible to unset.
            if getattr(param, "is_bool_flag", False) and not param.secondary_opts:
                param.secondary_opts = [f"--no-{max(param.opts, key=len).lstrip('-')}"]
        self.params += [
            click.Option(
                ["--config", "config_file"],
                type=click.Path(exists=True, dir_okay=False),
                is_eager=True,
                callback=self._load_config_file,
                help="Read defaults from FILE.  [default: acp-harness.toml or pyproject.toml]",
            ),
            # Click processes it before an absent --config.
            click.Option(["--no-config"], is_flag=True, is_eager=True, help="Read no such file."),
            # For `action.yml`, whose empty `command` input must not check the fake and pass.
            click.Option(["--no-fake"], is_flag=True, is_eager=True, hidden=True),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        has_separator = "--" in args
        remaining = super().parse_args(ctx, args)
        command = ctx.params["command"]
        # As in `check -- $AGENT` with AGENT unset, which must not check the fake and pass.
        if (command or has_separator) and not "".join(command[:1]).strip():
            ctx.fail("the command to check is empty.")
        if (defaults := ctx.meta.get(_DEFAULTS)) is not None:
            self._merge_defaults(ctx, defaults)
        needs_subject = "client" in self._table_name or ctx.params.get("no_fake")
        if needs_subject and not any(map(ctx.params.get, config_file.SUBJECT_KEYS)):
            ctx.fail("the command to check is missing; give it after --, or in acp-harness.toml.")
        self._validate_mock_options(ctx)
        return remaining

    def _load_config_file(self, ctx: click.Context, _: object, path: str | None) -> str | None:
        """Set click's defaults from the file. Return its path, or None if no table applies."""
        if not path and _is_on_command_line(ctx, "no_config"):
            return None
        file = config_file.read_config_file(path) if path else config_file.find_config_file()
        if file is None:
            return None
        if (defaults := config_file.load_defaults(file, self._table_name, ctx)) is None:
            if path:
                ctx.fail(f"{path} has no table {file.format_table_name(self._table_name)}.")
            return None
        ctx.meta[_DEFAULTS] = defaults
        ctx.default_map = {
            name: value for name, value in defaults.items() if name not in config_file.SUBJECT_KEYS
        }
        return file.path

    def _merge_defaults(self, ctx: click.Context, defaults: dict[str, Any]) -> None:
        """Apply the values that do not simply yield to the option of the same name."""
        values, path = ctx.params, ctx.params["config_file"]
        for param in self.params:
            if isinstance(param.type, KeyValuePair) and param.name in defaults:
                name = str(param.name)
                pairs = (*defaults[name], *values[name])
                values[name] = tuple({pair.partition("=")[0]: pair for pair in pairs}.values())
        if not any(map(values.get, config_file.SUBJECT_KEYS)):
            subject = {
                name: defaults[name] for name in config_file.SUBJECT_KEYS if name in defaults
            }
            if not subject:
                ctx.fail(f"{path} sets no command; add `command` to it, or give one after --.")
            values.update(subject)
            values["cwd"] = values["cwd"] or os.path.dirname(path) or None
        click.echo(f"Using the settings in {escape_text(path)}.", err=True)

    def _validate_mock_options(self, ctx: click.Context) -> None:
        if ctx.params.get("mock_model"):
            return
        is_disabled = _is_on_command_line(ctx, "mock_model")
        for param in self.params:
            name = str(param.name)
            if name in _MOCK_OPTIONS and ctx.params[name]:
                if not is_disabled or _is_on_command_line(ctx, name):
                    ctx.fail(f"{param.opts[0]} needs --mock-model.")
                del ctx.params[name]


def _is_on_command_line(ctx: click.Context, name: str) -> bool:
    return ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
