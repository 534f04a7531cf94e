"""The stdio transport: framing, invalid lines and the end of input."""

from acp_conformance.peer import framing_checks
from acp_conformance.peer.framing_checks import ANY_CHUNKING
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process import EXIT_TIMEOUT_SECONDS
from acp_harness.wire.framing import encode
from acp_harness.wire.jsonrpc import INVALID_REQUEST


@case(ANY_CHUNKING)
async def test_a_character_split_between_writes(context: AgentContext) -> None:
    await framing_checks.check_split_character(await context.connect_probe())


@case(ANY_CHUNKING)
async def test_several_messages_in_one_write(context: AgentContext) -> None:
    await framing_checks.check_batched_write(await context.connect_probe())


@case(ANY_CHUNKING)
async def test_unicode_line_breaks_in_a_string(context: AgentContext) -> None:
    await framing_checks.check_unicode_line_breaks(await context.connect_probe())


@case(ANY_CHUNKING)
async def test_a_carriage_return_before_the_newline(context: AgentContext) -> None:
    await framing_checks.check_crlf(await context.connect_probe())


@case(ANY_CHUNKING)
async def test_a_long_line(context: AgentContext) -> None:
    await framing_checks.check_long_lines(await context.connect_probe(), optional_mebibytes=2)


@case("rpc.bad-input")
async def test_lines_that_are_no_request(context: AgentContext) -> None:
    """Declared late, because the checker afterwards accepts null ids on this process."""
    lines = b'{"not json\n{"jsonrpc":"2.0","method":7}\n'
    await framing_checks.check_invalid_lines(await context.connect_probe(), lines)


@case("rpc.bad-input", versions=(2,))
async def test_a_batch(context: AgentContext) -> None:
    agent = await context.connect_probe()
    line = b"[%s]\n" % encode(agent.build_ping()).strip()
    await framing_checks.check_invalid_lines(agent, line, INVALID_REQUEST)


@case("stdio.exit-on-eof", last=True)
async def test_the_end_of_input(context: AgentContext) -> None:
    """Runs last, so that no other case has to restart the probe process."""
    agent, rule = await context.connect_probe(), "stdio.exit-on-eof"
    await agent.resolve_requests()
    eof_index, timeout = agent.next_index, min(agent.timeouts.response, EXIT_TIMEOUT_SECONDS)
    agent.peer.send_eof()
    agent.exercised.add(rule)
    if await agent.peer.transport.wait_for_exit(timeout) is None:
        agent.report_violation(rule, "an exit", f"still running after {timeout:g} s", eof_index)
    await agent.process.close()
