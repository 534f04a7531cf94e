"""`acp-harness check`: the agent suite."""

from typing import Any

import click

from acp_conformance.cli import options
from acp_conformance.cli.remote_options import add_remote_options
from acp_harness.wire.transcript import AGENT


@click.command(cls=options.SubjectCommand)
@options.add_subject_options(AGENT)
@add_remote_options
@options.add_logout_option
@options.add_selection_options
@options.add_report_options
@options.add_traffic_option
@options.add_worker_options
def run_subcommand(**values: Any) -> None:
    """Check an agent against the protocol's rules; the built-in fake if none is given.

    \b
    acp-harness check -- my-agent acp
    acp-harness check --mock-model --html report.html -- opencode acp
    acp-harness check --url wss://HOST/acp --header "Authorization: Bearer $TOKEN"

    Exits 0 on success, 1 when the agent violated a rule, and 2 when there is no verdict.
    """
    from acp_conformance.cli.check_runner import check_subject

    click.get_current_context().exit(check_subject(AGENT, values))
