"""`Client(protocol_version=2)`. The tests play the agent over the in-memory transport."""

import asyncio
from collections import deque

import pytest

from acp_harness import (
    AgentDiedError,
    AgentError,
    AuthRequiredError,
    Client,
    ProtocolError,
    UnsupportedError,
)
from acp_harness.protocol import V2, builders
from acp_harness.protocol.builders import build_text_block, build_update
from acp_harness.protocol.v2 import build_state_update
from acp_harness.transport.memory import create_memory_pair
from acp_harness.wire import jsonrpc
from tests.client.support import get_sent_methods, get_sent_params, yield_to_event_loop

INFO = {"name": "stub", "version": "1"}
RUNNING, END_TURN = build_state_update("running"), build_state_update("idle", stopReason="end_turn")
USER_MESSAGE = build_update("user_message", messageId="u1", content=[build_text_block("Hello")])
OPTIONS = [builders.build_permission_option("yes", "Allow", "allow_once")]
CANCELLED = builders.build_permission_result(None)


def build_chunk(text, message_id="a1"):
    return V2.build_chunk(text, message_id=message_id)


def build_agent_message(text, message_id="a1"):
    return build_update("agent_message", messageId=message_id, content=[build_text_block(text)])


class StubAgent:
    """The agent's end of the connection. It validates each request against the v2 schema."""

    def __init__(self, transport):
        self.transport = transport
        self.unread = deque()

    async def receive_message(self):
        if not self.unread:
            self.unread += await self.transport.receive()
        return self.unread.popleft()

    async def expect_call(self, method):
        call = await self.receive_message()
        assert call.get("method") == method
        if call["params"].get("protocolVersion", 2) == 2:
            type_name = V2.methods[method].params
            assert V2.stable_schema.find_violations(type_name, call["params"]) == []
            assert V2.stable_schema.find_unknown_keys(type_name, call["params"]) == []
        return call

    async def serve_call(self, awaitable, method, result, *updates):
        """Run `awaitable`, send `updates` and `result` for its request, and return its value."""
        task = asyncio.ensure_future(awaitable)
        self.last_call = await self.expect_call(method)
        self.send_updates(*updates)
        self.send_result(self.last_call, result)
        return await task

    async def accept_prompt(self, awaitable, *updates):
        """Run `awaitable` in a task, accept its prompt, send `updates`, and return the task."""
        task = asyncio.ensure_future(awaitable)
        call = await self.expect_call("session/prompt")
        self.transport.send(*V2.build_turn_start(call, f"user-{call['id']}"))
        self.send_updates(*updates)
        return task

    async def wait_until_processed(self):
        """Wait until the client has processed all earlier messages, and sent nothing else."""
        self.transport.send(jsonrpc.request("ping", "_ping"))
        assert (await self.receive_message())["id"] == "ping"

    def send_result(self, call, result):
        is_error = isinstance(result, jsonrpc.RpcError)
        build_response = jsonrpc.build_error if is_error else jsonrpc.build_result
        self.transport.send(build_response(call["id"], result))

    def send_updates(self, *updates):
        self.transport.send(*(builders.build_update_notification("s", item) for item in updates))

    def request_permission(self, tool_call_id, session_id="s"):
        params = V2.build_permission_params(session_id, {"toolCallId": tool_call_id}, OPTIONS)
        self.transport.send(jsonrpc.request(tool_call_id, "session/request_permission", params))


@pytest.fixture
async def create_client():
    clients = []

    def create_pair(**options):
        transport, peer = create_memory_pair()
        clients.append(Client(transport, protocol_version=2, grace=(0, 0), **options))
        return clients[-1], StubAgent(peer)

    yield create_pair
    for client in clients:
        await client.close()


@pytest.fixture
def open_v2_session(create_client):
    async def open_session(setup=None, auth_methods=(), **options):
        client, agent = create_client(**options)
        capabilities = V2.build_capabilities(["session/new", "mcp.stdio"])
        result = V2.build_initialize_payload("agent", capabilities, INFO, authMethods=auth_methods)
        await agent.serve_call(client.start(), "initialize", result)
        setup = {"sessionId": "s"} | (setup or {})
        return client, await agent.serve_call(client.new_session(), "session/new", setup), agent

    return open_session


async def collect_updates(stream):
    return [update async for update in stream]


async def wait_forever(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize("value", [0, 3, "2", True, None])
def test_unknown_protocol_version_is_rejected(value):
    with pytest.raises(ValueError, match="protocol_version must be 1 or 2"):
        Client("agent", protocol_version=value)


async def test_turn_ends_at_idle_not_at_the_response(open_v2_session):
    client, session, agent = await open_v2_session()
    assert (client.protocol_version, client.agent.name, client.agent.version) == (2, "stub", "1")
    task = await agent.accept_prompt(session.prompt("Hello"), build_chunk("a"))
    await agent.wait_until_processed()
    assert (task.done(), session.state.activity) == (False, "running")
    agent.send_updates(build_chunk("b"), END_TURN, build_chunk("late", "a2"))
    result = await task
    assert result == {"stopReason": "end_turn", "messageId": "user-3"}
    assert (result.ok, result.text, session.unclaimed[-1].text) == (True, "ab", "late")


async def test_whole_turn_may_precede_the_response(open_v2_session):
    _, session, agent = await open_v2_session()
    updates = USER_MESSAGE, RUNNING, build_chunk("a"), build_state_update("idle")
    prompt = session.prompt("Hello")
    result = await agent.serve_call(prompt, "session/prompt", {"messageId": "u1"}, *updates)
    assert (result.text, result.stop_reason, result.ok) == ("a", "", False)


async def test_message_upserts_replace_text_and_stream_only_the_addition(open_v2_session):
    _, session, agent = await open_v2_session()
    streamed = []
    session.listener = streamed.extend
    task = await agent.accept_prompt(
        session.prompt("Hello"),
        build_chunk("Hé"),
        build_agent_message("draft", "a2"),
        build_agent_message("Héllo"),
        build_update("agent_message", messageId="a1", _meta={}),
        build_agent_message(" world", "a2"),
        build_chunk(","),
        END_TURN,
    )
    assert (await task).text == "Héllo, world"
    texts = [update.text for update in streamed if update.text]
    assert texts == ["Hé", "draft", "llo", " world", ","]


async def test_stream_yields_updates_until_idle(open_v2_session):
    _, session, agent = await open_v2_session()
    task = await agent.accept_prompt(collect_updates(session.stream("Hi")), END_TURN, RUNNING)
    assert [update.kind for update in await task] == ["user_message", *["state_update"] * 2]
    assert session.last_result.ok


@pytest.mark.parametrize(
    ("error", "exception", "message"),
    [
        ({"code": -32603, "message": "Model failed"}, AgentError, "Model failed"),
        ({"code": -32000, "message": "Log in"}, AuthRequiredError, "not logged in"),
        (None, AgentError, "failed without details"),
    ],
)
async def test_error_stop_reason_raises(open_v2_session, error, exception, message):
    _, session, agent = await open_v2_session()
    failure = build_state_update("idle", stopReason="error", error=error)
    with pytest.raises(exception, match=message):
        await (await agent.accept_prompt(session.prompt("Hello"), failure))
    assert (await (await agent.accept_prompt(session.prompt("Again"), END_TURN))).ok


async def test_disconnect_after_the_response_fails_the_turn(open_v2_session):
    _, session, agent = await open_v2_session()
    task = await agent.accept_prompt(session.prompt("Hello"))
    await agent.transport.close()
    with pytest.raises(AgentDiedError):
        await task


async def test_prompt_cancelled_before_insertion_has_the_stop_reason_cancelled(open_v2_session):
    _, session, agent = await open_v2_session()
    task = asyncio.create_task(session.prompt("Hello"))
    call = await agent.expect_call("session/prompt")
    session.cancel()
    agent.send_result(call, jsonrpc.RpcError(jsonrpc.REQUEST_CANCELLED))
    assert await task == {"stopReason": "cancelled"}


async def test_cancel_leaves_background_work_and_elicitations_to_the_agent(open_v2_session):
    _, session, agent = await open_v2_session(permissions=wait_forever, on_url=wait_forever)
    background = [
        {"type": "tool_call", "toolCallId": "watcher"},
        {"type": "subagent", "sessionId": "child"},
    ]
    task = await agent.accept_prompt(
        session.prompt("Hello"),
        build_update("subagent_update", sessionId="child"),
        build_state_update("running", background=background),
    )
    agent.request_permission("watcher")
    agent.request_permission("child-tool", "child")
    agent.request_permission("edit")
    url = {"mode": "url", "message": "Go", "elicitationId": "e", "url": "https://example.invalid"}
    agent.transport.send(jsonrpc.request("url", "elicitation/create", {"sessionId": "s", **url}))
    await agent.wait_until_processed()
    session.cancel()
    await agent.expect_call("session/cancel")
    assert await agent.receive_message() == jsonrpc.build_result("edit", CANCELLED)
    await agent.wait_until_processed()
    for request_id, expected in (("url", {"action": "cancel"}), ("watcher", CANCELLED)):
        params = {"requestId": request_id}
        agent.transport.send(jsonrpc.build_notification("$/cancel_request", params))
        assert await agent.receive_message() == jsonrpc.build_result(request_id, expected)
    agent.send_updates(build_state_update("idle", stopReason="cancelled"))
    assert (await task).stop_reason == "cancelled"


async def test_tool_calls_are_upserts(open_v2_session):
    _, session, agent = await open_v2_session(
        permissions=lambda request: request.tool_call.id == "t"
    )
    item = {"type": "content", "content": build_text_block("output")}
    start = V2.build_tool_call("t", "Run", rawInput={}, content=[item], _meta={"a": 1, "b": 2})
    updates = []
    session.listener = updates.extend
    task = await agent.accept_prompt(session.prompt("Hello"), start)
    agent.request_permission("t")
    assert (await agent.receive_message())["result"] == builders.build_permission_result("yes")
    chunk = build_update("tool_call_content_chunk", toolCallId="t", content=item)
    end = V2.build_tool_call("t", "Run", status="cancelled", rawInput=None, _meta={"a": None})
    agent.send_updates(chunk, chunk, end, END_TURN)
    (tool_call,) = (await task).tool_calls
    expected = {"title": "Run", "status": "cancelled", "content": [item] * 3, "_meta": {"b": 2}}
    assert (tool_call, session.state.tool_calls) == ({"toolCallId": "t"} | expected, {})
    assert start in updates


@pytest.mark.parametrize("subject", [None, {"type": "command", "command": "ls", "cwd": "/"}])
async def test_permission_request_without_a_tool_call_reaches_the_callback(
    open_v2_session, subject
):
    requests = []
    _, session, agent = await open_v2_session(permissions=requests.append)
    params = {"sessionId": "s", "title": "Continue?", "subject": subject, "options": OPTIONS}
    agent.transport.send(jsonrpc.request(1, "session/request_permission", params))
    assert (await agent.receive_message())["result"] == CANCELLED
    assert (requests, requests[0].tool_call, session.state.tool_calls) == ([params], {}, {})


async def test_state_follows_v2_updates(open_v2_session):
    choices = [{"value": name, "name": name} for name in ("ask", "plan")]
    option = {"configId": "mode", "name": "Mode", "type": "select", "options": choices}
    commands = [{"type": "command", "name": "init", "description": "Initialize"}]
    setup = {"configOptions": [option | {"currentValue": "ask"}], "availableCommands": commands}
    _, session, agent = await open_v2_session(setup)
    entry = {"content": "Step", "priority": "low", "status": "pending"}
    await agent.serve_call(
        session.set_mode("plan"),
        "session/set_config_option",
        {"configOptions": [option | {"currentValue": "plan"}]},
        V2.build_plan([entry], "p"),
        build_update("usage_update", used=1, size=9),
        build_update("usage_update", used=2),
    )
    state = session.state
    assert (state.mode, state.commands[0].name, state.plan) == ("plan", "init", [entry])
    assert (state.usage["used"], state.usage["size"]) == (2, 9)
    agent.send_updates(build_update("plan_removed", planId="p"))
    await agent.wait_until_processed()
    assert (state.plan, state.plans) == ([], {})


async def test_load_session_resumes_with_a_replay(open_v2_session):
    client, _, agent = await open_v2_session()
    assert client.supports("session/load") and not client.supports("session/set_mode")
    replay = build_agent_message("old"), build_update("replay_complete"), END_TURN
    load = client.load_session("s", mcp_servers={"name": "db", "command": "/bin/sh"})
    session = await agent.serve_call(load, "session/resume", {}, *replay)
    assert agent.last_call["params"]["replayFrom"] == {"type": "start"}
    assert "".join(update.text for update in session.history) == "old"
    task = await agent.accept_prompt(session.prompt("Hello"), build_chunk("new", "a2"), END_TURN)
    assert (await task).text == "new"
    await agent.serve_call(session.close(), "session/close", {})


async def test_login_and_logout_use_the_v2_methods(open_v2_session):
    methods = [{"type": "agent", "methodId": "key", "name": "Key"}]
    client, _, agent = await open_v2_session(auth_methods=methods)
    await agent.serve_call(client.authenticate(), "auth/login", {})
    assert agent.last_call["params"] == {"methodId": "key"}
    await agent.serve_call(client.logout(), "auth/logout", {})


async def test_v1_only_features_are_unavailable(open_v2_session):
    client, _, agent = await open_v2_session(files=True, terminals=True, transcript=True)
    assert get_sent_params(client, "initialize")[0]["capabilities"] == {}
    agent.transport.send(jsonrpc.request(1, "fs/read_text_file", {"sessionId": "s", "path": "/a"}))
    assert (await agent.receive_message())["error"]["code"] == jsonrpc.METHOD_NOT_FOUND
    with pytest.raises(UnsupportedError, match="version 2 does not support an MCP server of type"):
        await client.new_session(mcp_servers={"type": "sse", "name": "n", "url": "http://a"})
    with pytest.raises(UnsupportedError, match="auth/logout needs a login method"):
        await client.logout()


@pytest.mark.parametrize("first", [{"protocolVersion": 1}, jsonrpc.RpcError(-32602)])
async def test_fallback_on_a_provided_transport_repeats_initialize(create_client, first):
    client, agent = create_client(files=True)
    task = asyncio.create_task(client.start())
    agent.send_result(await agent.expect_call("initialize"), first)
    call = await agent.expect_call("initialize")
    assert call["params"]["clientCapabilities"]["fs"]["readTextFile"]
    is_repeat = isinstance(first, dict)
    agent.send_result(call, jsonrpc.RpcError(-32600) if is_repeat else {"protocolVersion": 1})
    await task
    assert (client.protocol_version, client.process) == (1, None)


@pytest.mark.parametrize(("second_code", "expected_code"), [(-32022, -32602), (-32603, -32603)])
async def test_failed_fallback_raises_the_informative_error(
    create_client, second_code, expected_code
):
    client, agent = create_client()
    task = asyncio.create_task(client.start())
    for code in (-32602, second_code):
        agent.send_result(await agent.expect_call("initialize"), jsonrpc.RpcError(code))
    with pytest.raises(AgentError) as caught:
        await task
    assert caught.value.code == expected_code


async def test_version_above_the_offer_is_rejected(create_client):
    client, agent = create_client()
    with pytest.raises(ProtocolError, match="speaks ACP version 3; the client offered 2"):
        await agent.serve_call(client.start(), "initialize", {"protocolVersion": 3})


@pytest.mark.parametrize(
    "source",
    ["", "def initialize(call): return {'protocolVersion': call['params']['protocolVersion']}"],
    ids=["selects v1", "echoes the offer"],
)
async def test_fallback_restarts_a_v1_agent_with_v1_capabilities(open_session, source):
    client, session = await open_session(source, protocol_version=2, files=True)
    assert (client.protocol_version, (await session.prompt("Hello")).text) == (1, "Hello")
    assert get_sent_methods(client) == ["initialize", "session/new", "session/prompt"]
    assert get_sent_params(client, "initialize")[0]["clientCapabilities"]["fs"]["writeTextFile"]


async def test_output_of_unprompted_work_does_not_count_for_a_queued_prompt(open_v2_session):
    _, session, agent = await open_v2_session()
    agent.send_updates(RUNNING, build_chunk("own ", "a0"))
    turn = asyncio.create_task(session.prompt("Hello"))
    call = await agent.expect_call("session/prompt")
    agent.send_updates(V2.build_tool_call("t0", "Run"), build_chunk("work ", "a1"), USER_MESSAGE)
    agent.send_updates(build_chunk("Reply", "a2"))
    agent.send_result(call, {"messageId": "u1"})
    agent.send_updates(END_TURN)

    result = await turn
    assert (result.text, result.tool_calls) == ("Reply", ())
    assert "".join(update.text for update in session.unclaimed) == "own work "


async def test_response_alone_joins_a_prompt_to_unprompted_work(open_v2_session):
    _, session, agent = await open_v2_session()
    agent.send_updates(RUNNING)
    prompt = session.prompt("Hello")
    turn = asyncio.create_task(agent.serve_call(prompt, "session/prompt", {"messageId": "u1"}))
    await yield_to_event_loop()
    agent.send_updates(build_chunk("Reply"), END_TURN)
    assert (await turn).text == "Reply"
