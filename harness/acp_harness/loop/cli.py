"""The `cursorloop` command."""

import click

from acp_harness.command_line import HELP_OPTIONS, run_command_line
from acp_harness.platform_support import require_posix

require_posix("cursorloop")  # The commands import POSIX-only modules.

# ruff: noqa: E402
from acp_harness.loop.commands import control, hooks, run
from acp_harness.loop.commands.common import redact_diagnostic
from acp_harness.loop.errors import CommandError


@click.group(
    context_settings=HELP_OPTIONS | {"max_content_width": 100},
    commands=[
        *(run.run_plan, run.resume_run, run.run_doctor_command),
        *(control.show_status, control.show_logs, control.watch_events, control.show_runs),
        *(control.stop_run, control.queue_prompt, control.wind_down),
        *(hooks.reset_hooks, hooks.hooks_group),
    ],
)
@click.version_option(package_name="acp-harness", prog_name="cursorloop")
def cli() -> None:
    """Run a plan unattended on any ACP agent, within limits on turns, time and cost.

    \b
    CURSORLOOP_MAX_DOLLARS=5 cursorloop run --plan plan.md --max-turns 40 --turn-timeout 300
    """


def main() -> None:
    run_command_line(cli, "cursorloop", errors=(CommandError,), redact=redact_diagnostic)
