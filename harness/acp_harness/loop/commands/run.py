"""The commands that start an agent."""

import json
from pathlib import Path
from typing import Any

import click

from acp_harness.loop.commands.common import (
    PATH,
    add_setting_options,
    print_diagnostic,
    recover_hooks,
    run_id_option,
    validate_text,
    workspace_option,
)
from acp_harness.printable import escape_text


@click.command("run")
@click.option("--plan", type=PATH, required=True, metavar="FILE", help="A Markdown checklist.")
@click.option("--run-id", metavar="ID", help="A name for the run.  [default: from the time]")
@workspace_option
@add_setting_options
def run_plan(plan: Path, run_id: str | None, workspace: Path, **flags: Any) -> int:
    """Work through a plan until it is done or a limit is reached."""
    from acp_harness.loop import runner

    recover_hooks(workspace, quietly=True)
    return runner.start_run(workspace, plan, run_id, flags)


@click.command("resume")
@run_id_option
@click.option("--plan", type=PATH, metavar="FILE", help="The plan, if it has moved.")
@click.option(
    "--answer",
    metavar="TEXT",
    callback=validate_text,
    help="Your answer to a blocked run, for its next prompt.",
)
@click.option("--accept-plan", is_flag=True, help="Accept items that were removed or rewritten.")
@workspace_option
@add_setting_options
def resume_run(
    plan: Path | None,
    run_id: str | None,
    answer: str | None,
    accept_plan: bool,
    workspace: Path,
    **flags: Any,
) -> int:
    """Continue an unfinished run.

    Its turn count, spend and settings are kept, unless you pass a setting again.
    """
    from acp_harness.loop import runner

    recover_hooks(workspace, quietly=True)
    return runner.resume_run(workspace, plan, run_id, flags, answer=answer, accept_plan=accept_plan)


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--offline", is_flag=True, help="Do not start the agent.")
@click.option("--explain-error", type=PATH, metavar="FILE", help="Print a saved failure's class.")
@workspace_option
@add_setting_options
def run_doctor_command(
    as_json: bool, offline: bool, explain_error: Path | None, workspace: Path, **flags: Any
) -> int:
    """Show each setting with its source, and check the setup."""
    from acp_harness.loop import doctor
    from acp_harness.loop.config import load_configuration

    config = load_configuration(workspace, flags)
    for warning in config.warnings:
        print_diagnostic(f"warning: {warning}")
    if explain_error:
        click.echo(doctor.classify_saved_failure(explain_error, config.settings))
        return 0
    report = doctor.run_checks(workspace, config, offline=offline)
    lines = (
        [json.dumps(report, indent=2)]
        if as_json
        else map(escape_text, doctor.format_report(report))
    )
    click.echo("\n".join(lines))
    return int(any(check["level"] == "fail" for check in report["checks"]))
