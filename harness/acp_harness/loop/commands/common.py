"""Options and helpers that the commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from acp_harness.command_line import describe_error
from acp_harness.loop.hooks import Hooks
from acp_harness.loop.workspace import check_state_directory
from acp_harness.printable import escape_text
from acp_harness.settings.cursor import CursorSettings
from acp_harness.settings.loop import LoopSettings

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
_METAVARS = {
    "agent": "COMMAND",
    "verify": "COMMAND",
    "log_file": "FILE",
    "log_level": "LEVEL",
    "model": "NAME",
}


def _validate_workspace(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
    check_state_directory(path)
    return path


workspace_option = click.option(
    "--cwd",
    "workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    callback=_validate_workspace,
    metavar="DIR",
    help="The workspace.  [default: the current directory]",
)
run_id_option = click.option(
    "--run-id", metavar="ID", help="Which run.  [default: the newest live run, else the newest]"
)


def add_setting_options(command: Command) -> Command:
    """Add a flag for each setting. Flags default to None, so that a variable can apply."""
    for setting in reversed(LoopSettings.list_settings()):
        if setting.flag:
            has_simple_default = isinstance(setting.default, str | int)
            default_text = f"; default: {setting.default}" if has_simple_default else ""
            flag, metavar = setting.flag, _METAVARS.get(setting.name, "N")
            if isinstance(setting.default, bool):
                flag += f"/--no-{flag.removeprefix('--')}"
            elif isinstance(setting.default, tuple):
                metavar = "TERMS"
            text = f"{setting.meaning}.  [{setting.variable}{default_text}]"
            command = click.option(flag, setting.name, default=None, metavar=metavar, help=text)(
                command
            )
    return command


def recover_hooks(workspace: Path, *, quietly: bool = False) -> None:
    """Restore the user's hooks if a crashed run left the managed ones installed."""
    hooks = Hooks(workspace)
    try:
        if hooks.recover_config() and not quietly:
            print_diagnostic(f"Restored {hooks.file} after a crash")
    except OSError as error:
        print_diagnostic(f"warning: cannot restore hooks: {describe_error(error)}")


def print_diagnostic(text: str) -> None:
    """Print one redacted line on stderr."""
    click.echo(escape_text(redact_diagnostic(text)), err=True)


def redact_diagnostic(text: str) -> str:
    """Redact `text` without the loop's settings, which may be invalid."""
    from acp_harness.loop.redaction import LoopRedactor

    return LoopRedactor(CursorSettings()).redact_text(text)


def validate_text(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("it is blank")
    return text
