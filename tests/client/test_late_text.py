"""Text that the agent sends after the end of a turn does not count for the next turn."""

import asyncio
import select

import pytest

from acp_harness import Client, ProtocolError
from acp_harness.protocol import V1
from acp_harness.protocol.builders import build_update_notification
from acp_harness.transport.memory import create_memory_pair
from acp_harness.wire.jsonrpc import build_result
from tests.support.processes import TIMEOUT_SECONDS

SENDS_ON_REQUEST = """
    def _send(call):
        write(encode_chunk("late") if call["params"]["valid"] else b"[" * 2000 + b"\\n")
"""


async def run_prompt(session):
    return (await session.prompt("go")).text


async def run_stream(session):
    return "".join([update.text async for update in session.stream("go")])


def get_unclaimed_text(session):
    return "".join(update.text for update in session.unclaimed)


def fill_pipe(client, *, valid):
    """Make the agent write a line, and block the event loop until that is in the pipe."""
    client.notify("_send", {"valid": valid})
    assert select.select([client.process._stdout], [], [], TIMEOUT_SECONDS)[0]


async def serve_turns(transport, turns):
    """Answer each prompt with the next of `turns`, a list of (text, message id) pairs."""
    results = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "s"}}
    while delivery := await transport.receive():
        for call in delivery:
            for text, message_id in turns.pop(0) if call["method"] == "session/prompt" else ():
                chunk = V1.build_chunk(text, message_id=message_id)
                transport.send(build_update_notification("s", chunk))
            result = results.get(call["method"], {"stopReason": "end_turn"})
            transport.send(build_result(call["id"], result))


@pytest.mark.parametrize("run_turn", [run_prompt, run_stream])
async def test_text_that_arrived_before_the_prompt_is_unclaimed(open_session, run_turn):
    client, session = await open_session(SENDS_ON_REQUEST)
    fill_pipe(client, valid=True)
    assert (await run_turn(session), get_unclaimed_text(session)) == ("go", "late")


async def test_limit_error_before_the_prompt_closes_the_connection(open_session):
    client, session = await open_session(SENDS_ON_REQUEST)
    fill_pipe(client, valid=False)
    with pytest.raises(ProtocolError, match="200 levels"):
        await session.prompt("go")


@pytest.mark.parametrize("run_turn", [run_prompt, run_stream])
async def test_agent_that_reuses_message_ids_loses_no_text(run_turn):
    turns = [[("a", "1")], [("b", "1"), ("c", "2")]]
    transport, peer = create_memory_pair()
    agent = asyncio.create_task(serve_turns(peer, turns.copy()))
    async with Client(transport, grace=(0, 0)) as client:
        session = await client.new_session()
        assert [await run_turn(session) for _ in turns] == ["a", "bc"]
        assert get_unclaimed_text(session) == ""
    await agent


async def test_id_of_a_replayed_message_does_not_withhold_text(connect):
    client = await connect("""
        capabilities = {"loadSession": True}
        def write_message(text, message_id):
            content = {"type": "text", "text": text}
            write(encode_update("agent_message_chunk", content=content, messageId=message_id))
        def session_load(call):
            write_message("history", "1")
            return {}
        def session_prompt(call):
            write_message("a", "1")
            write_message("b", "2")
            return END
    """)
    assert await run_prompt(await client.load_session("s1")) == "ab"
