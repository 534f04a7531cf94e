"""`acp-harness fuzz-client`: fuzzes a client."""

from typing import Any

import click

from acp_conformance.cli import fuzz_options, options
from acp_harness.wire.transcript import CLIENT


@click.command(cls=options.SubjectCommand)
@fuzz_options.add_search_options
@options.add_subject_options(CLIENT)
@options.add_report_options
def run_subcommand(**values: Any) -> None:
    """Fuzz a client's framing, files, terminals and permissions.

    \b
    acp-harness fuzz-client -- acpx --agent '{agent} acp' exec hello

    The command must start an agent, send it a prompt and wait for the response. {agent} stands for
    the agent's path; it is also first on PATH as `agent`.

    Exits 0 on success, 1 when the client violated a rule, and 2 when there is no verdict.
    """
    from acp_conformance.cli.fuzz_runner import fuzz_subject

    click.get_current_context().exit(fuzz_subject(CLIENT, values))
