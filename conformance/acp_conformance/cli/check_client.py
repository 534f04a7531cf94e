"""`acp-harness check-client`: the client suite."""

from typing import Any

import click

from acp_conformance.cli import options
from acp_harness.wire.transcript import CLIENT


@click.command(cls=options.SubjectCommand)
@options.add_subject_options(CLIENT)
@options.add_selection_options
@options.add_report_options
@options.add_traffic_option
@options.add_worker_options
def run_subcommand(**values: Any) -> None:
    """Check a client against the protocol's rules, by acting as its agent.

    The command should start an agent, send one prompt and exit. {agent} in it stands for the
    agent's program, which is also first on PATH as `agent` and `cursor-agent`.

    \b
    acp-harness check-client -- python my_client.py
    acp-harness check-client -- acpx --agent "{agent} acp" --approve-all exec hi

    Exits 0 on success, 1 when the client violated a rule, and 2 when there is no verdict.
    """
    from acp_conformance.cli.check_runner import check_subject

    click.get_current_context().exit(check_subject(CLIENT, values))
