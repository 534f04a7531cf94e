"""The commands that install and remove the managed hooks manually."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from acp_harness.loop.commands.common import PATH, recover_hooks, workspace_option
from acp_harness.loop.errors import CommandError
from acp_harness.loop.hooks import Hooks, HooksError, merge_hooks
from acp_harness.loop.workspace import lock_directory
from acp_harness.printable import escape_text


@click.command("reset")
@workspace_option
def reset_hooks(workspace: Path) -> None:
    """Restore .cursor/hooks.json after a crash."""
    hooks = Hooks(workspace)
    with lock_directory(workspace) as held:
        if not held and hooks.read_state():
            raise CommandError("a run is live, and restores the hooks itself when it ends")
        restored = held and hooks.restore_original()
    click.echo(f"Restored {escape_text(str(hooks.file))}" if restored else "Nothing to restore")


@click.group("hooks")
def hooks_group() -> None:
    """Manage cursorloop's entries in .cursor/hooks.json."""


hooks_group.add_command(reset_hooks, "restore")


@hooks_group.command("status")
@workspace_option
def show_hooks_status(workspace: Path) -> None:
    """Print whether the entries are installed."""
    recover_hooks(workspace)
    click.echo("installed" if Hooks(workspace).read_state() else "not installed")


@hooks_group.command("install")
@click.option("--plan", type=PATH, default="plan.md", metavar="FILE", help="The plan to name.")
@workspace_option
def install_hooks(plan: Path, workspace: Path) -> None:
    """Add the entries, until `hooks restore` or the next run."""
    from acp_harness.loop.policy.prompts import build_instructions

    hooks = Hooks(workspace)
    with lock_directory(workspace) as held:
        if not held:
            raise CommandError("a run is live in this workspace")
        hooks.restore_original()
        with _report_hooks_error():
            hooks.install_entries(build_instructions(str(plan.absolute())), manual=True)
    click.echo(f"Installed in {escape_text(str(hooks.file))}")


@hooks_group.command("diff")
@workspace_option
def show_hooks_diff(workspace: Path) -> None:
    """Show the entries that would be added to your file."""
    import difflib

    recover_hooks(workspace)
    original = Hooks(workspace).read_original()
    with _report_hooks_error():
        versions = original, merge_hooks(original)
    before, after = (data.decode("utf-8-sig").splitlines() for data in versions)
    for line in difflib.unified_diff(before, after, "original", "managed", lineterm=""):
        click.echo(escape_text(line, keep="\t"))


@contextmanager
def _report_hooks_error() -> Iterator[None]:
    try:
        yield
    except HooksError as error:
        raise CommandError(f".cursor/hooks.json {error}") from None
