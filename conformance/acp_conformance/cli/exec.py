"""`acp-harness exec`: record or replay the agents that any command starts."""

import shlex
import signal
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import pytest

from acp_conformance.plugin.cassette_file import CassetteFailure, CassetteFile
from acp_conformance.plugin.options import CassetteOptions
from acp_conformance.plugin.shim_directory import ShimDirectory
from acp_fake_agent.record import check_output_path
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.printable import escape_text

_TERMINATION_TIMEOUT = 5.0


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--cassette", required=True, type=click.Path(dir_okay=False), help="The cassette.")
@click.option("--record", is_flag=True, help="Start the real agents and record the cassette.")
@click.option("--agent", multiple=True, metavar="CMD", help="An agent, as pytest's --acp-agent.")
@click.option("--ignore", multiple=True, metavar="FIELD", help="Do not compare this field.")
@click.option("--mask", multiple=True, metavar="REGEX", help="Do not compare matching text.")
@click.option("--redact", multiple=True, metavar="TEXT", help="One more secret.")
@click.option("--redact-pattern", multiple=True, metavar="REGEX", help="A pattern of secrets.")
@click.option("--include", multiple=True, metavar="PATTERN", help="Record these ignored paths.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Do not record these paths.")
@click.option("--before-record", multiple=True, metavar="MODULE:FUNCTION", help="Filter entries.")
@click.option("--keep-personal-data", is_flag=True, help="Record account details too.")
@click.option("--partial", is_flag=True, help="COMMAND may use only a part of the cassette.")
@click.option("--trusted", is_flag=True, help="Let clients run recorded terminal commands.")
@click.option("--pace", is_flag=True, help="Keep the recorded timing.")
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
def run_subcommand(
    cassette: str, record: bool, redact_pattern: Sequence[str], argv: Sequence[str], **values: Any
) -> None:
    """Run COMMAND with shims on PATH that replay, or record, the agents that it starts.

    Exits with COMMAND's status, or with 1 if COMMAND succeeds but the replay drifted.
    """
    values = {key: list(value) if type(value) is tuple else value for key, value in values.items()}
    options = CassetteOptions(**values)
    agents = [word for text in options.agent for word in ("--agent", text)]
    record_argv = ["acp-harness", "exec", "--cassette", cassette, "--record", *agents, "--", *argv]
    file = CassetteFile(Path(cassette).absolute(), Path.cwd(), lambda _: shlex.join(record_argv))
    file.options = options
    shims = ShimDirectory([("project", str(Path.cwd()))])
    try:
        options.compile_patterns(redact_pattern)
        status = (
            _record_command(file, shims, argv) if record else _replay_command(file, shims, argv)
        )
    except (CassetteFailure, UsageError, ValueError) as error:
        click.echo("\n".join(map(escape_text, f"acp-harness: {error}".split("\n"))), err=True)
        status = 1 if file.outcome == "drifted" else 2
    finally:
        shims.remove_directory()
    for warning in file.warnings:
        click.echo(escape_text(f"acp-harness: warning: {warning}"), err=True)
    raise click.exceptions.Exit(status)


def _record_command(file: CassetteFile, shims: ShimDirectory, argv: Sequence[str]) -> int:
    check_output_path(str(file.path))
    shims.write_recorders(file.options, Path.cwd())
    status = _run_command(shims, argv)
    recordings = [timed.recording for timed in shims.collect_recordings()]
    if recordings:
        build = partial(file.build_cassette, recordings, shims.roots)
        file.save_recording(build, has_passed=status == 0)
        click.echo(
            escape_text(f"acp-harness: {file.outcome}: {file.format_path(file.path)}"), err=True
        )
    elif status == 0:
        raise CassetteFailure(
            "Nothing was recorded: the command started no known agent through PATH. "
            "Name the agent's command with --agent."
        )
    return status


def _replay_command(file: CassetteFile, shims: ShimDirectory, argv: Sequence[str]) -> int:
    file.load_processes()
    arguments = file.build_replay_arguments(shims.path, shims.roots)
    shims.write_replayers(arguments, file.processes, file.options.agent)
    if status := _run_command(shims, argv):
        file.check_drift(shims.path, has_passed=False)
    else:
        file.finish_replay(shims.path)
        file.promote_failed_recording()
    return status


def _run_command(shims: ShimDirectory, argv: Sequence[str]) -> int:
    """Run `argv` with the shims on PATH, and return its status as a shell would."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        shims.prepend_to_path(monkeypatch)
        process = subprocess.Popen(argv)
    try:
        status = process.wait()
    except KeyboardInterrupt as interrupt:
        process.send_signal(interrupt.args[0] if interrupt.args else signal.SIGINT)
        try:
            process.wait(_TERMINATION_TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()
        raise
    return status if status >= 0 else 128 - status
