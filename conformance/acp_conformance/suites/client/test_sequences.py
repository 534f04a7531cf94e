"""The fixed sequences on files, terminals and permissions. `fuzz-client` explores further ones."""

from acp_conformance.suites.client import sequences
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext


@case(sequences.WRITE_RULE)
async def test_two_files(context: ClientContext) -> None:
    await _run_fixed_sequence(context, "files", "fs.readTextFile", "fs.writeTextFile")


@case(sequences.OUTPUT_RULE, sequences.WAIT_RULE, sequences.KILL_RULE, sequences.RELEASE_RULE)
async def test_two_terminals(context: ClientContext) -> None:
    await _run_fixed_sequence(context, "terminals", "terminal")


@case(sequences.PERMISSION_RULE)
async def test_two_pending_permissions(context: ClientContext) -> None:
    await _run_fixed_sequence(context, "permissions")


async def _run_fixed_sequence(context: ClientContext, name: str, *capabilities: str) -> None:
    await context.open_turn(*capabilities)
    sequence = sequences.TABLE.parse_sequence(sequences.FIXED_SEQUENCES[name])
    await sequences.run_sequence(context, sequence)
