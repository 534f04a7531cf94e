"""The stdio transport: framing, invalid lines and the agent's stderr."""

import asyncio

from acp_conformance.peer import framing_checks
from acp_conformance.peer.framing_checks import ANY_CHUNKING
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_harness.wire.transcript import AGENT, Entry, Stderr

LOG_LINE = "debug: né 界 🙂, and nothing else has happened\n"
LOG_BYTES = 1 << 20


@case(ANY_CHUNKING)
async def test_a_character_split_between_writes(context: ClientContext) -> None:
    await framing_checks.check_split_character(await context.open_turn())


@case(ANY_CHUNKING)
async def test_several_messages_in_one_write(context: ClientContext) -> None:
    await framing_checks.check_batched_write(await context.open_turn())


@case(ANY_CHUNKING)
async def test_unicode_line_breaks_in_a_string(context: ClientContext) -> None:
    await framing_checks.check_unicode_line_breaks(await context.open_turn())


@case(ANY_CHUNKING)
async def test_a_carriage_return_before_the_newline(context: ClientContext) -> None:
    await framing_checks.check_crlf(await context.open_turn())


@case(ANY_CHUNKING)
async def test_a_long_line(context: ClientContext) -> None:
    await framing_checks.check_long_lines(await context.open_turn(), optional_mebibytes=5)


@case("stdio.stderr-free")
async def test_a_flood_on_stderr(context: ClientContext) -> None:
    """If the client does not read the agent's stderr, the agent's write blocks for ever."""
    turn, expected = await context.open_turn(), f"{LOG_BYTES >> 20} MiB of stderr to be read"
    pipes, transcript = turn.process.client.pipes[turn.peer], turn.peer.transcript
    with turn.attribute_failure_to("stdio.stderr-free", expected):
        transcript.append(Entry(AGENT, Stderr(LOG_LINE), transcript[-1].at))
        turn.peer.checker.feed(transcript[-1])
        writing = asyncio.create_task(pipes.write_stderr(LOG_LINE * (LOG_BYTES // len(LOG_LINE))))
        writing.add_done_callback(lambda _: turn.process.notify_waiters())
        try:
            await turn.wait_until(writing.done, expected)
        finally:
            writing.cancel()
        await turn.wait_until_processed()


@case("rpc.bad-input")
async def test_lines_that_are_no_message(context: ClientContext) -> None:
    lines = b'hello\n42\n"ready"\n{"id":1,"level":"info"}\n'
    await framing_checks.check_invalid_lines(await context.open_turn(), lines)
