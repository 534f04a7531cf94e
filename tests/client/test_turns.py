"""Prompts, streams, listeners and backpressure."""

import asyncio
import json
import tracemalloc

import pytest

from acp_harness import AgentTimeoutError, ClientClosedError, PromptResult
from acp_harness.client import flow_control
from tests.client.support import get_sent_methods
from tests.support.processes import TIMEOUT_SECONDS, wait_until_async

WAITS_FOR_CANCEL = """
    def session_prompt(call):
        if call["params"]["prompt"][0]["text"] != "stall":
            return report_json("next")
        write(encode_chunk("working"))
        read_call("session/cancel")
        write(encode_update("tool_call", toolCallId="t1", title="Late"), encode_chunk(" late"))
        return CANCELLED
"""
# Writes as many blocks of 1,000 chunks as it is asked to, and logs a dot for each.
FLOODS = """
    setup = {"modes": {"currentModeId": "a", "availableModes": [{"id": "a", "name": "A"}]}}
    def flood(call):
        block = encode_chunk("x" * 100, call["params"]["sessionId"]) * 1000
        for _ in range(int(call["params"]["prompt"][0]["text"])):
            write(block)
            os.write(2, b".")
        write(encode_result(call, END))
    def session_prompt(call):
        threading.Thread(target=flood, args=(call,), daemon=True).start()
        return DEFERRED
"""


def is_reader_paused(client):
    """Return whether the reader task is suspended in `wait_for_capacity`."""
    coroutine = client._connection._reader.get_coro()
    while coroutine and getattr(coroutine, "__name__", "") != "wait_for_capacity":
        coroutine = getattr(coroutine, "cr_await", None)
    return coroutine is not None


async def test_a_result_is_the_agents_dict_with_attributes(open_session):
    client, session = await open_session("""
        def session_prompt(call):
            write(encode_update("agent_thought_chunk", content={"type": "text", "text": "hm"}) * 3)
            write(
                encode_update("tool_call", toolCallId="t", title="Run", rawInput={"a": 1}),
                encode_chunk("a"),
            )
            write(encode_update("tool_call_update", toolCallId="t", status="completed", title=None))
            write(encode_chunk("b"), encode_chunk("c"), encode_chunk(""))
            return {"stopReason": "end_turn", "_meta": {"n": 1}}
    """)
    result = await session.prompt("go")
    assert isinstance(result, PromptResult)
    assert result == json.loads(json.dumps(result)) == {"stopReason": "end_turn", "_meta": {"n": 1}}
    assert (result.stop_reason, result.text, result.last_chunk) == ("end_turn", "abc", "c")
    (call,) = result.tool_calls
    assert (call.id, call.title, call.status, call.raw_input) == ("t", "Run", "completed", {"a": 1})
    assert result.ok
    assert client.findings == []


@pytest.mark.parametrize("transcript", [False, True])
async def test_stream_listener_and_notifications_receive_the_same_updates(open_session, transcript):
    messages, received = [], []
    _, session = await open_session(
        "def session_prompt(call): write(*(encode_chunk(f'{n}\"é') for n in range(500))); "
        "return END",
        transcript=transcript,
        on_notification=messages.append,
    )
    session.listener = received.extend
    streamed = [update async for update in session.stream("go")]
    assert [update.text for update in streamed] == [f'{n}"é' for n in range(500)]
    assert streamed == received == [message["params"]["update"] for message in messages]
    assert session.last_result == {"stopReason": "end_turn"}


async def test_updates_before_the_session_response_are_kept_without_checker(connect):
    client = await connect(
        "def session_new(call): write(b'junk\\n', *map(encode_chunk, 'abc')); return "
        "{'sessionId': 's1'}",
        check=False,
        transcript=False,
    )
    session = await client.new_session()
    assert ([update.text for update in session.unclaimed], client.findings) == (list("abc"), [])


@pytest.mark.parametrize("session_id", ["s1", "unknown"])
@pytest.mark.parametrize("fault", ["", ", odd=1", ", messageId=5"])
async def test_chunk_batching_does_not_change_findings(open_session, session_id, fault):
    source = f"""
        def session_prompt(call):
            texts = ({{"type": "text", "text": str(n)}} for n in range(50))
            said = [
                encode_update("agent_message_chunk", {session_id!r}, content=t{fault})
                for t in texts
            ]
            write(*said, b"junk\\n")
            return END
    """
    outcomes = []
    for transcript in (True, False):  # Keeping a transcript turns the shortcut off.
        client, session = await open_session(source, transcript=transcript)
        outcomes.append(((await session.prompt("go")).text, client.findings))
    assert outcomes[0] == outcomes[1]
    assert 55 in [finding.entries[-1] for finding in client.findings]


async def test_sessions_run_concurrently_with_responses_in_any_order(connect):
    client = await connect("""
        def session_prompt(first):
            second = read_call("session/prompt")
            for call in (first, second, first, second):
                write(
                    encode_chunk(call["params"]["prompt"][0]["text"], call["params"]["sessionId"])
                )
            write(encode_result(second, END))
            return END
    """)
    a, b = await asyncio.gather(client.new_session(), client.new_session())
    results = await asyncio.gather(a.prompt("a"), b.prompt("b"))
    assert [result.text for result in results] == ["aa", "bb"]


async def test_prompts_of_one_session_run_sequentially(open_session):
    _, session = await open_session()
    results = await asyncio.gather(*(session.prompt(word) for word in "abc"))
    assert [result.text for result in results] == ["a", "b", "c"]


async def test_cancel_ends_the_turn_and_later_updates_still_count(open_session):
    client, session = await open_session(WAITS_FOR_CANCEL)
    session.listener = lambda updates: updates and updates[0].text and session.cancel()
    result = await session.prompt("stall")
    assert (result.stop_reason, result.text, result.ok) == ("cancelled", "working late", False)
    assert result.tool_calls[0].title == "Late"
    assert "session/cancel" in get_sent_methods(client)


@pytest.mark.parametrize("mode", ["task", "asyncio.timeout", "timeout=", "break", "kept stream"])
async def test_abandoned_turn_is_cancelled_and_does_not_affect_the_next(open_session, mode):
    client, session = await open_session(WAITS_FOR_CANCEL)
    if mode == "task":
        task = asyncio.create_task(session.prompt("stall"))
        await wait_until_async(lambda: "session/prompt" in get_sent_methods(client))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    elif mode == "asyncio.timeout":
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await session.prompt("stall")
    elif mode == "timeout=":
        with pytest.raises(AgentTimeoutError, match=r"did not end the turn within 0\.05 s"):
            await session.prompt("stall", timeout=0.05)
    elif mode == "break":
        async for _ in session.stream("stall"):
            break
    else:
        stream = session.stream("stall")
        await anext(stream)
    assert (await session.prompt("again")).text == '"next"'
    assert get_sent_methods(client)[2:] == ["session/prompt", "session/cancel", "session/prompt"]
    if mode == "kept stream":
        assert [update async for update in stream] == []


async def test_an_agent_that_ignores_a_cancel_does_not_hang_the_next_prompt(open_session):
    client, session = await open_session("def session_prompt(call): return DEFERRED")
    with pytest.raises(AgentTimeoutError):
        await session.prompt("one", timeout=0.01)
    client.timeout = 0.05
    with pytest.raises(AgentTimeoutError, match="did not end the previous turn"):
        await session.prompt("two")


async def test_a_failing_listener_cancels_the_turn_and_is_raised(open_session, caplog):
    client, session = await open_session(WAITS_FOR_CANCEL)
    session.listener = lambda updates: 1 / 0
    with pytest.raises(ZeroDivisionError):
        await session.prompt("stall")
    assert get_sent_methods(client)[-1] == "session/cancel"
    await wait_until_async(lambda: "outside a turn" in caplog.text)


@pytest.mark.parametrize("what", ["client", "session"])
async def test_closing_cancels_and_fails_an_open_turn(open_session, what):
    client, session = await open_session(WAITS_FOR_CANCEL)
    task = asyncio.create_task(session.prompt("stall"))
    queued = asyncio.create_task(session.prompt("never sent"))
    await wait_until_async(lambda: "session/prompt" in get_sent_methods(client))
    await {"client": client, "session": session}[what].close()
    for call in (task, queued, session.prompt("later")):
        with pytest.raises(ClientClosedError, match=f"the {what} is closed"):
            await call
    assert get_sent_methods(client)[2:] == ["session/prompt", "session/cancel"]


async def test_a_listener_may_close_the_client(open_session):
    client, session = await open_session(WAITS_FOR_CANCEL)
    session.listener = lambda updates: client.close()
    with pytest.raises(ClientClosedError):
        await session.prompt("stall")
    await wait_until_async(lambda: client.process.returncode is not None)


async def test_updates_after_the_response_are_unclaimed(open_session):
    _, session = await open_session(
        "def session_prompt(call): write(encode_chunk('a'), encode_result(call, END), "
        "encode_chunk('z')); return DEFERRED"
    )
    assert (await session.prompt("go")).text == "a"
    await wait_until_async(lambda: [update.text for update in session.unclaimed] == ["z"])
    batches = []
    session.listener = batches.append
    assert [update.text async for update in session.stream("go")] == ["a"]
    await wait_until_async(
        lambda: [update.text for batch in batches for update in batch] == ["a", "z"]
    )


async def test_listener_gets_an_empty_list_for_other_messages(open_session):
    _, session = await open_session("""
        def session_prompt(call):
            write(encode(method="_x/busy"))
            read_call("session/cancel")
            return CANCELLED
    """)
    batches = []
    session.listener = lambda updates: (batches.append(updates), session.cancel())[1]
    await session.prompt("go")
    assert batches[0] == []


@pytest.mark.parametrize("consumer", ["stream", "listener", "on_notification"])
async def test_slow_consumer_applies_backpressure(open_session, consumer):
    first_update_received, resume, count = asyncio.Event(), asyncio.Event(), 0

    async def consume_updates(updates):
        nonlocal count
        first_update_received.set()
        await resume.wait()
        count += len(updates) if isinstance(updates, list) else 1

    async def consume_stream():
        async for update in session.stream("40"):
            await consume_updates(update)

    options = {"on_notification": consume_updates} if consumer == "on_notification" else {}
    client, session = await open_session(FLOODS, transcript=False, **options)
    session.listener = consume_updates if consumer == "listener" else None
    task = asyncio.create_task(consume_stream() if consumer == "stream" else session.prompt("40"))
    await first_update_received.wait()
    await wait_until_async(lambda: is_reader_paused(client))
    assert len(client.process.stderr_tail) <= 3
    resume.set()
    await task
    assert count == 40_000


@pytest.mark.parametrize("consumer", ["stream", "listener"])
async def test_a_consumer_may_call_the_agent(open_session, consumer, monkeypatch):
    monkeypatch.setattr(flow_control, "MAX_BACKLOG_BYTES", 0)
    client, session = await open_session(FLOODS, transcript=False)
    other, done = await client.new_session(), []

    async def call_once(_=None):
        if not done:
            await session.set_mode("a")
            done.extend(await asyncio.gather(other.prompt("1", timeout=TIMEOUT_SECONDS)))

    if consumer == "listener":
        session.listener = call_once
        await session.prompt("10")
    else:
        async for _ in session.stream("10"):
            await call_once()
    assert len(done[0].text) == 100_000


async def test_a_stalled_stream_delays_other_sessions_only_past_a_limit(open_session):
    # The answer to each turn of the second session lies behind so many MiB for the first.
    source = """
        def session_prompt(call):
            write(encode_chunk("x" * 2**16) * 16 * int(call["params"]["prompt"][0]["text"]))
            return DEFERRED if call["params"]["sessionId"] == "s1" else END
    """
    client, slow = await open_session(source, transcript=False)
    quick = await client.new_session()
    stream = slow.stream("1")
    await asyncio.ensure_future(anext(stream))  # In a task that is not ours.
    assert (await quick.prompt("14", timeout=TIMEOUT_SECONDS)).ok
    held = asyncio.create_task(quick.prompt("2", timeout=TIMEOUT_SECONDS))
    await wait_until_async(
        lambda: slow.callback_queue.backlog_bytes > flow_control.MAX_BACKLOG_BYTES
    )
    assert is_reader_paused(client)
    assert not held.done()
    await stream.aclose()
    assert (await held).ok


@pytest.mark.parametrize("mode", ["stream", "prompt"])
async def test_memory_use_is_independent_of_turn_length(open_session, mode):
    _, session = await open_session(FLOODS, transcript=False)

    async def measure_peak_bytes(block_count):
        tracemalloc.start()
        try:
            if mode == "prompt":
                await session.prompt(str(block_count), collect=False)
            else:
                async for _ in session.stream(str(block_count)):
                    pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert await measure_peak_bytes(3) + 1_000_000 > await measure_peak_bytes(
        30
    )  # The longer turn has 3 MB of text.


async def test_idle_listener_is_not_called_for_other_sessions(open_session):
    client, session = await open_session()
    batches = []
    await client.new_session(listener=batches.append)
    await session.prompt("go")
    assert batches == []
