"""The commands that inspect or control a run from another terminal."""

import json
import time
from pathlib import Path

import click

from acp_harness.loop.commands.common import (
    recover_hooks,
    run_id_option,
    validate_text,
    workspace_option,
)
from acp_harness.loop.errors import CommandError, UsageError
from acp_harness.loop.run_directory import RunDirectory, list_runs, select_run
from acp_harness.printable import escape_text
from acp_harness.settings.cursor import CursorSettings


@click.command("status")
@run_id_option
@workspace_option
def show_status(run_id: str | None, workspace: Path) -> None:
    """Print a run's state as JSON."""
    click.echo(json.dumps(_open_run(workspace, run_id).read_meta(), indent=2))


@click.command("logs")
@run_id_option
@workspace_option
def show_logs(run_id: str | None, workspace: Path) -> None:
    """Print a run's audit trail as JSON lines."""
    _print_lines(_open_run(workspace, run_id).audit_file)


@click.command("watch")
@run_id_option
@click.option("--follow", "-f", is_flag=True, help="Keep printing while the run is live.")
@workspace_option
def watch_events(run_id: str | None, follow: bool, workspace: Path) -> None:
    """Print what the agent has streamed, as JSON lines."""
    run_directory, printed = _open_run(workspace, run_id), 0
    while follow and run_directory.is_live():
        printed = _print_lines(run_directory.events_file, printed)
        time.sleep(0.2)
    _print_lines(run_directory.events_file, printed)


@click.command("runs")
@workspace_option
def show_runs(workspace: Path) -> None:
    """List the runs, oldest first."""
    recover_hooks(workspace)
    for run_directory, meta in list_runs(workspace):
        click.echo("\t".join(map(escape_text, (run_directory.id, meta["status"], meta["phase"]))))


@click.command("stop")
@run_id_option
@workspace_option
def stop_run(run_id: str | None, workspace: Path) -> None:
    """End a live run after its current turn."""
    _send_command(workspace, run_id, "stop")


@click.command("prompt")
@click.argument("text", callback=validate_text)
@run_id_option
@workspace_option
def queue_prompt(text: str, run_id: str | None, workspace: Path) -> None:
    """Add TEXT to the next prompt of a live or blocked run."""
    _send_command(workspace, run_id, "prompt", text=text)


@click.command("wind-down")
@click.option("--reason", default="", metavar="TEXT", help="Why, for handoff.json.")
@run_id_option
@workspace_option
def wind_down(reason: str, run_id: str | None, workspace: Path) -> None:
    """Like stop, but leave a handoff.json; the run exits 75."""
    _send_command(workspace, run_id, "wind_down", reason=reason)


def _open_run(workspace: Path, run_id: str | None) -> RunDirectory:
    recover_hooks(workspace)
    return select_run(workspace, run_id)


def _send_command(workspace: Path, run_id: str | None, type: str, **fields: str) -> None:
    run_directory = _open_run(workspace, run_id)
    meta = run_directory.read_meta()
    is_answer = type == "prompt" and meta.get("reason") in ("blocked", "no_progress")
    if meta["status"] != "active" and not is_answer:
        raise CommandError(f"run {run_directory.id} is not live: its status is {meta['status']}")
    run_directory.enqueue_command(
        type, **{key: _redact_text(workspace, text) for key, text in fields.items()}
    )
    hint = "; continue it with `cursorloop resume`" if is_answer else ""
    click.echo(f"Queued for run {run_directory.id}{hint}")


def _print_lines(path: Path, start: int = 0) -> int:
    """Print the complete lines from the byte offset `start`, and return the next offset."""
    with path.open("rb") as file:
        file.seek(start)
        while lines := file.readlines(2**20):
            complete_lines = b"".join(line for line in lines if line.endswith(b"\n"))
            click.echo(complete_lines, nl=False)
            start += len(complete_lines)
            if not lines[-1].endswith(b"\n"):  # The last line is still being written.
                break
    return start


def _redact_text(workspace: Path, text: str) -> str:
    from acp_harness.loop.config import load_configuration
    from acp_harness.loop.redaction import LoopRedactor

    try:
        return LoopRedactor(load_configuration(workspace, {}).settings).redact_text(text)
    except UsageError:  # An invalid setting must not prevent a wind-down.
        return LoopRedactor(CursorSettings()).redact_text(text)
