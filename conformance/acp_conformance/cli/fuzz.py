"""`acp-harness fuzz`: fuzzes an agent."""

from typing import Any

import click

from acp_conformance.cli import fuzz_options, options
from acp_harness.wire.transcript import AGENT


@click.command(cls=options.SubjectCommand)
@fuzz_options.add_search_options
@fuzz_options.add_prompts_option
@options.add_subject_options(AGENT)
@options.add_report_options
def run_subcommand(**values: Any) -> None:
    """Fuzz an agent's framing and sessions; the built-in fake if none is given.

    \b
    acp-harness fuzz -- my-agent acp
    acp-harness fuzz --seconds 300 --mock-model -- opencode acp

    No prompt is sent without --mock-model or --prompts. Sequences of actions on several sessions
    are explored only with --mock-model.

    Exits 0 on success, 1 when the agent violated a rule, and 2 when there is no verdict.
    """
    from acp_conformance.cli.fuzz_runner import fuzz_subject

    click.get_current_context().exit(fuzz_subject(AGENT, values))
