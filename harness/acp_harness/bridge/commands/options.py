"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "--config": {
        "type": click.Path(path_type=Path, dir_okay=False, readable=False),
        "metavar": "F",
        "help": "OpenCode's configuration.  [default: ~/.config/opencode/opencode.json[c]]",
    },
    "--plugin-dir": {
        "type": click.Path(path_type=Path, file_okay=False, readable=False),
        "metavar": "D",
        "help": "OpenCode's plugin directory.  [default: ~/.config/opencode/plugin]",
    },
    "--no-backup": {"is_flag": True, "help": "Keep no copy of the configuration."},
    "--dry-run": {"is_flag": True, "help": "Print what would change, and change nothing."},
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def add_file_options(*visible_names: str) -> Callable[[F], F]:
    """Add the file options. Those not in `visible_names` are accepted but hidden and ignored."""

    def add_options(function: F) -> F:
        for name, details in reversed(_FILE_OPTIONS.items()):
            is_visible = name in visible_names
            function = click.option(
                name, hidden=not is_visible, expose_value=is_visible, **details
            )(function)
        return function

    return add_options


def add_grouping_options(function: F) -> F:
    """Add `--variants` and `--compact`. The command validates them with `check_grouping`."""
    variants = "Show a family of models as one model with variants."
    compact = "With --variants, remove the entries that became variants."
    function = click.option("--compact", is_flag=True, help=compact)(function)
    return click.option("--variants", is_flag=True, help=variants)(function)


def check_grouping(variants: bool, compact: bool) -> None:
    """Raise `UsageError` for `--compact` without `--variants`."""
    if compact and not variants:
        raise click.UsageError("--compact needs --variants.")
