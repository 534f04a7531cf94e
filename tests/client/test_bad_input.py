"""For any agent output, the client continues or raises an error that names the cause."""

import json
import re

import pytest

from acp_harness import (
    AgentError,
    AgentTimeoutError,
    Client,
    ClientError,
    ProgramNotFoundError,
    ProtocolError,
)
from tests.client.support import get_sent_messages
from tests.support.processes import wait_until_async


def get_agent_violations(client):
    return {finding.rule for finding in client.findings if finding.side == "agent"}


@pytest.mark.parametrize("size", [5_000_000, 16 * 2**20])
async def test_long_line_is_received_completely(open_session, size):
    _, session = await open_session(
        f"def session_prompt(call): write(encode_chunk('x' * {size})); return END", transcript=False
    )
    assert (await session.prompt("go")).text == "x" * size


@pytest.mark.parametrize(
    ("flood", "cause"),
    [
        ("while True: write(b'x' * 2**20)", "longer than the limit of 64 MiB"),
        ("write(b'{\"a\":' + b'[' * 100_000 + b']' * 100_000 + b'}\\n')", "limit of 200 levels"),
    ],
)
async def test_input_over_a_limit_fails_pending_requests(open_session, flood, cause):
    client, session = await open_session(f"def session_prompt(call):\n    {flood}")
    with pytest.raises(ProtocolError, match=cause):
        await session.prompt("go")
    await wait_until_async(lambda: client.process.returncode is not None)


async def test_characters_split_across_reads_are_decoded(open_session):
    _, session = await open_session("""
        import fcntl, termios
        def session_prompt(call):
            for byte in encode_chunk("né 界 🙂\\u2028\\r\\n"):
                write(bytes([byte]))
                while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):  # Until the client reads it.
                    os.sched_yield()
            return END
    """)
    assert (await session.prompt("go")).text == "né 界 🙂\u2028\r\n"


async def test_log_lines_are_skipped_recorded_and_reported(open_session):
    junk = []
    client, session = await open_session(
        """
        original = initialize
        def initialize(call):
            write(b'hello\\n42\\n"ready"\\n{"id":%d,"level":"info"}\\n\\xff\\n' % call["id"])
            return original(call)
        """,
        on_junk=junk.append,
    )
    assert client.agent.name == "stub"
    assert (await session.prompt("still here")).text == "still here"
    assert junk == [b"hello", b"42", b'"ready"', b'{"id":1,"level":"info"}', b"\xff"]
    assert [entry.sender for entry in client.transcript[1:7]] == ["agent"] * 6
    assert {"stdio.stdout-clean", "stdio.utf8"} <= get_agent_violations(client)


async def test_large_stderr_output_does_not_block(open_session):
    sizes = []
    client, session = await open_session(
        "def session_prompt(call): sys.stderr.write('é' * 4_000_000 + '!\\n'); return END",
        on_stderr=lambda text: sizes.append(len(text)),
        transcript=False,
    )
    assert (await session.prompt("go")).ok
    await wait_until_async(lambda: sum(sizes) == 4_000_002)
    assert client.process.stderr_tail == "é" * 8190 + "!\n"


async def test_requests_with_colliding_ids_of_any_type_are_answered(open_session):
    _, session = await open_session("""
        def session_prompt(call):
            asked = [send_permission(id=id) for id in (0, "0", "x", call["id"])]
            chosen = [read_result(id)["outcome"]["optionId"] for id in reversed(asked)]
            write(encode(id=999, result={}), encode_chunk(" ".join(chosen)))
            write(encode(id=str(call["id"]), result=END))
            return DEFERRED
    """)
    assert (await session.prompt("go")).text == "no no no no"


async def test_an_unknown_update_kind_is_passed_on(open_session):
    client, session = await open_session(
        "def session_prompt(call): write(encode_chunk('a'), "
        "encode_update('weather_update'), encode_chunk('b')); "
        "return END"
    )
    assert (await session.prompt("go")).text == "ab"
    assert "weather_update" in str(client.transcript)
    assert "weather_update" in [update.kind async for update in session.stream("go")]


async def test_malformed_updates_are_findings_and_break_no_turn(open_session):
    client, session = await open_session("""
        KINDS = '''agent_message_chunk tool_call tool_call_update plan plan_update plan_removed
            available_commands_update current_mode_update config_option_update session_info_update
            usage_update subagent_update'''.split()
        KEYS = '''content toolCallId status entries plan planId availableCommands currentModeId
            configOptions title sessionId state capabilities'''.split()
        def session_prompt(call):
            for value in (None, 5, [], {}, [5], [{"type": "select", "options": 5}], {"text": 5}):
                write(encode(method="session/update", params=value), encode_update(value))
                write(encode(method="session/update", params={"sessionId": value, "update": value}))
                write(encode(method="$/cancel_request", params=value), encode(id=value, result=1))
                write(*(encode_update(kind, **dict.fromkeys(KEYS, value)) for kind in KINDS))
            write(encode_chunk("fine"))
            return END
    """)
    assert (await session.prompt("go")).text == "fine"
    assert "schema.valid" in get_agent_violations(client)


async def test_every_request_is_answered_and_no_notification_is(open_session):
    client, session = await open_session("""
        def session_prompt(call):
            write(encode(method="_x/notification"), encode(method="cursor/task", params={}))
            names = ["_x/unheard_of", "fs/read_text_file", "terminal/create", "elicitation/create"]
            return report_json(
                [*map(call_client, names), call_client("session/request_permission")]
            )
    """)
    assert json.loads((await session.prompt("go")).text) == [-32601] * 4 + [-32602]
    assert len([message for message in get_sent_messages(client) if "method" not in message]) == 5


@pytest.mark.parametrize(
    ("error", "code", "text"),
    [
        ({"code": 77, "message": "Odd", "data": {"details": "why"}}, 77, "(code=77): Odd: why"),
        ({"code": -32603, "message": "No", "data": [{"path": 1}]}, -32603, 'No: [{"path": 1}]'),
        ({"code": "x", "message": "\x1b[2J\n"}, -32603, "\\x1b[2J\\n"),
        ("broken", -32603, "Internal error: broken"),
    ],
)
async def test_error_response_keeps_its_details(open_session, error, code, text):
    _, session = await open_session(
        f"def session_prompt(call): write(encode(id=call['id'], error={error!r})); return DEFERRED"
    )
    with pytest.raises(AgentError, match=re.escape(text)) as caught:
        await session.prompt("go")
    assert (caught.value.code, caught.value.method) == (code, "session/prompt")


async def test_result_without_its_required_field_raises(open_session):
    client, session = await open_session("""
        def session_prompt(call):
            globals()["session_new"] = lambda call: None
    """)
    with pytest.raises(ProtocolError, match="no stopReason"):
        await session.prompt("go")
    with pytest.raises(ProtocolError, match="no sessionId"):
        await client.new_session()


async def test_missing_executable_is_named_in_the_error():
    with pytest.raises(ProgramNotFoundError, match=r"^cannot start no-such-agent: no such program"):
        await Client("no-such-agent acp").start()


async def test_initialize_timeout_quotes_output_and_ends_the_agent():
    client = Client(
        ["sh", "-c", "echo Welcome; echo Log in first >&2; cat >/dev/null; true"], timeout=2
    )
    with pytest.raises(AgentTimeoutError) as caught:
        await client.start()
    said = "the agent did not answer initialize within 2 s; its stray output ends: Welcome; its "
    assert str(caught.value).startswith(f"{said}stderr ends: Log in first")
    assert client.process.returncode is not None


async def test_another_protocol_version_ends_the_connection(stub_command):
    client = Client(stub_command("def initialize(call): return {'protocolVersion': 2}"))
    with pytest.raises(ProtocolError, match="speaks ACP version 2"):
        await client.start()
    assert client.process.returncode == 0


async def test_exception_in_checker_or_callback_does_not_fail_the_turn(open_session, monkeypatch):
    def raise_error(*_):
        raise RuntimeError

    _, session = await open_session("print('hello', flush=True)", on_junk=raise_error)
    monkeypatch.setattr("acp_harness.rules.Checker.feed_event", raise_error)
    assert (await session.prompt("fine")).text == "fine"


async def test_reader_exception_fails_pending_requests(open_session, monkeypatch):
    def raise_memory_error(block):
        raise MemoryError

    client, session = await open_session()
    monkeypatch.setattr("acp_harness.transport.stdio.decode_block", raise_memory_error)
    with pytest.raises(ClientError, match=r"^reading from the agent failed: MemoryError$"):
        await session.prompt("go")
    await wait_until_async(lambda: client.process.returncode is not None)
