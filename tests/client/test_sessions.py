"""Authentication, session lifecycle, config options and capability checks."""

import asyncio
import shutil
from pathlib import Path

import pytest

from acp_harness import (
    AgentError,
    AgentTimeoutError,
    AuthRequiredError,
    Client,
    ClientClosedError,
    ProtocolError,
    UnsupportedError,
)
from tests.client.support import get_sent_methods, get_sent_params
from tests.support.processes import wait_until_async

ALL_CAPABILITIES = """
    names = "resume list close delete title additionalDirectories".split()
    capabilities = {
        "loadSession": True,
        "auth": {"logout": {}, "status": {}},
        "mcpCapabilities": {"http": True},
        "promptCapabilities": {"image": True},
        "sessionCapabilities": {**{name: {} for name in names}, "systemPrompt": {}},
    }
"""
REQUIRES_LOGIN = (
    ALL_CAPABILITIES
    + """
    auth_methods = [{"id": "first", "name": "A"}, {"id": "second", "name": "B"}]
    logins, original = [], session_new
    def authenticate(call): logins.append(call); return {}
    def logout(call): logins.clear(); return {}
    def auth_status(call): return {"state": "authenticated" if logins else "unauthenticated"}
    def session_new(call):
        if not logins:
            raise RpcError(-32000, "Authentication required", {"message": "Run 'agent login'"})
        return original(call)
"""
)
IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}


@pytest.mark.parametrize(("auth", "used"), [(True, "first"), ("second", "second")])
async def test_client_logs_in_once_on_demand(connect, auth, used):
    client = await connect(REQUIRES_LOGIN, auth=auth)
    assert (await client.auth_status()).state == "unauthenticated"
    await asyncio.gather(client.new_session(), client.new_session())
    assert get_sent_methods(client)[2:5] == ["session/new", "session/new", "authenticate"]
    assert get_sent_params(client, "authenticate") == [{"methodId": used}]
    await client.logout()
    await client.new_session()
    assert (await client.auth_status()).state == "authenticated"


@pytest.mark.parametrize(
    ("change", "options", "attempt"),
    [
        ("", {"auth": False}, "login'$"),
        ("", {"auth": "third"}, "no login method 'third'"),
        ("auth_methods[:] = [{'id': 't', 'name': 'T', 'type': 'terminal'}]", {}, "no login method"),
        ("def authenticate(call): return {}", {}, "login'$"),
        ("def authenticate(call): raise RpcError(-32602, 'No browser')", {}, "No browser"),
    ],
)
async def test_failed_login_raises_a_one_line_error(connect, change, options, attempt):
    client = await connect(f"{REQUIRES_LOGIN}    {change}", **options)
    with pytest.raises(AuthRequiredError, match=f"^the agent is not logged in: .*{attempt}"):
        await client.new_session()


@pytest.mark.parametrize(
    "order", ["write(notification); write(answer)", "write(answer, notification)"]
)
async def test_updates_around_the_response_reach_the_new_session(connect, order):
    client = await connect(f"""
        def commands(name):
            listed = [{{"name": name, "description": "d"}}]
            return encode_update("available_commands_update", availableCommands=listed)
        def session_new(call):
            notification, answer = commands("early"), encode_result(call, {{"sessionId": "s1"}})
            {order}
            return DEFERRED
        def session_prompt(call):
            write(encode_result(call, END), commands("between"))
            return DEFERRED
    """)
    session = await client.new_session()
    assert [command.name for command in session.state.commands] == ["early"]
    await session.prompt("go")
    await wait_until_async(lambda: session.state.commands[0].name == "between")


async def test_state_follows_the_updates(open_session):
    _, session = await open_session(
        """
        def session_prompt(call):
            entry = {"content": "c", "priority": "low", "status": "pending"}
            write(
                encode_update("session_info_update", title="T"),
                encode_update("session_info_update"),
            )
            write(
                encode_update("plan", entries=[entry]),
                encode_update("usage_update", used=1, size=2),
            )
            for id in "ab":
                write(
                    encode_update("plan_update",
                                  plan={"type": "items", "planId": id, "entries": []})
                )
            write(
                encode_update("plan_removed", planId="a"),
                encode_update("plan_removed", planId="unknown"),
            )
            write(*(encode_update("tool_call", toolCallId=str(n), title="t") for n in range(1100)))
            return END
        """,
        capabilities={"plan": {}},
        transcript=False,
    )
    await session.prompt("go")
    state = session.state
    assert (state.title, state.plan[0]["content"], state.usage["used"]) == ("T", "c", 1)
    assert (list(state.plans), len(state.tool_calls)) == (["b"], 1000)


async def test_setup_shorthands_expand_to_valid_params(connect, tmp_path):
    client = await connect(ALL_CAPABILITIES)
    servers = [
        {"name": "a", "command": "sh", "env": {"A": "1"}},
        {"name": "b", "type": "http", "url": "http://127.0.0.1/mcp"},
    ]
    session = await client.new_session(
        cwd="sub", additional_directories=[tmp_path], mcp_servers=servers, system_prompt="Be brief."
    )
    await session.prompt(["Look", tmp_path / "a b.txt", IMAGE])
    (new,), (prompt,) = (
        get_sent_params(client, "session/new"),
        get_sent_params(client, "session/prompt"),
    )
    assert (new["cwd"], new["additionalDirectories"]) == (str(tmp_path / "sub"), [str(tmp_path)])
    stdio, http = new["mcpServers"]
    assert (stdio["command"], stdio["env"][0]["name"]) == (shutil.which("sh"), "A")
    assert (http["headers"], new["systemPrompt"]["mode"]) == ([], "append")
    assert prompt["prompt"][1]["uri"].endswith("/a%20b.txt")


async def test_nothing_that_was_not_advertised_is_sent(open_session):
    client, session = await open_session()
    calls = [
        client.load_session("x"),
        client.resume_session("x"),
        client.list_sessions(),
        client.delete_session("s1"),
        client.logout(),
        client.auth_status(),
        client.authenticate(),
        client.new_session(additional_directories=["/"]),
        client.new_session(system_prompt="x"),
        client.new_session(mcp_servers=[{"type": "sse", "name": "x", "url": "http://127.0.0.1"}]),
        session.prompt(IMAGE),
        session.set_title("x"),
        session.set_mode("x"),
        session.set_model("x"),
        session.set_config_option("x", "y"),
    ]
    for call in calls:
        with pytest.raises(UnsupportedError):
            await call
    await session.close()
    assert get_sent_methods(client) == ["initialize", "session/new"]


async def test_invalid_arguments_are_named_in_the_error(open_session):
    client, session = await open_session()
    with pytest.raises(ValueError, match=r"prompt\[0\]\.text must be a string"):
        await session.prompt({"type": "text"})
    with pytest.raises(ValueError, match="no such program for an MCP server: no-such-server"):
        await client.new_session(mcp_servers=[{"name": "x", "command": "no-such-server"}])
    with pytest.raises(ValueError, match="command must be a string"):
        await client.new_session(mcp_servers=[{"name": "x"}])
    with pytest.raises(TypeError, match="no option 'mcpServers'"):
        await client.new_session(mcpServers=[])
    with pytest.raises(ClientClosedError, match="not been started"):
        await Client(Path("agent")).new_session()


async def test_load_replays_and_resume_does_not(connect):
    client = await connect(
        ALL_CAPABILITIES
        + """
    def session_load(call):
        if call["params"]["sessionId"] != "s1":
            raise RpcError(-32002, "Resource not found")
        write(
            encode_chunk("old"),
            encode_result(call, {}),
            encode_update("session_info_update", title="T"),
        )
        return DEFERRED
    """
    )
    first = await client.load_session("s1")
    assert [update.text for update in first.history] == ["old"]
    received = []
    await client.load_session("s1", listener=received.extend)
    assert received[0].text == "old"
    with pytest.raises(ClientClosedError):
        await first.prompt("replaced")
    resumed = await client.resume_session("s1")
    assert (resumed.history, (await resumed.prompt("new")).text) == ([], "new")
    with pytest.raises(AgentError, match="-32002"):
        await client.load_session("missing")


async def test_list_paginates_and_rejects_a_repeated_cursor(connect, tmp_path):
    client = await connect(
        ALL_CAPABILITIES
        + """
    def session_list(call):
        cursor, last = call["params"].get("cursor"), None if "cwd" in call["params"] else "2"
        page = [{"sessionId": cursor or "1", "cwd": "/", "title": "T"}]
        return {"sessions": page, "nextCursor": last if cursor else "2"}
    """
    )
    assert [info.session_id for info in await client.list_sessions(tmp_path)] == ["1", "2"]
    with pytest.raises(ProtocolError, match="repeated a nextCursor"):
        await client.list_sessions()


async def test_session_is_renamed_closed_and_deleted(open_session):
    client, session = await open_session(
        ALL_CAPABILITIES
        + """
    def session_set_title(call): return {"title": call["params"]["title"].strip()}
    def session_delete(call):
        raise RpcError(-32002 if call["params"]["sessionId"] == "s1" else -32603, "No")
    """
    )
    assert await session.set_title(" Name ") == session.state.title == "Name"
    await client.delete_session(session.id)
    await session.close()
    assert get_sent_methods(client)[3:] == ["session/close", "session/delete"]
    with pytest.raises(AgentError):
        await client.delete_session("locked")


MODES = """
    listed = [{"id": id, "name": id} for id in ("ask", "plan")]
    setup = {"modes": {"currentModeId": "ask", "availableModes": listed}}
"""


async def test_set_mode_works_without_config_options(open_session):
    client, session = await open_session(MODES)
    assert session.state.mode == "ask"
    await session.set_mode("plan")
    assert (session.state.mode, get_sent_methods(client)[-1]) == ("plan", "session/set_mode")


async def test_config_options_take_precedence_over_modes(open_session):
    client, session = await open_session(
        MODES
        + """
    def values(*names): return [{"value": name, "name": name} for name in names]
    def option(id, type, current, **more):
        return {"id": id, "name": id, "type": type, "currentValue": current, **more}
    setup["configOptions"] = options = [
        option("m", "select", "ask", category="mode", options=values("ask", "plan")),
        option("model", "select", "a", options=[dict(group="g", name="G", options=values(*"ab"))]),
        option("fast", "boolean", False, category="_odd"),
    ]
    def session_set_config_option(call):
        (one,) = (one for one in options if one["id"] == call["params"]["configId"])
        one["currentValue"] = call["params"]["value"]
        return {"configOptions": options}
    """
    )
    await session.set_mode("plan")
    await session.set_model("b")
    options = await session.set_config_option("fast", True)
    assert [option.current_value for option in options] == ["plan", "b", True]
    assert session.state.mode == "plan"
    assert get_sent_methods(client)[2:] == ["session/set_config_option"] * 3
    with pytest.raises(UnsupportedError, match=r"no model 'c'; it offers \['a', 'b'\]"):
        await session.set_model("c")


async def test_timed_out_request_is_cancelled(open_session):
    client, session = await open_session("def _slow(call): return DEFERRED")
    with pytest.raises(AgentTimeoutError, match="did not answer _slow"):
        await client.request("_slow", timeout=0.01)
    assert get_sent_params(client, "$/cancel_request") == [{"requestId": 3}]
    assert (await session.prompt("still works")).ok


async def test_secrets_of_the_environment_stay_out_of_transcript_and_errors(connect):
    key = "k3y-8f2a61c0b7d94e55"
    client = await connect(
        "def session_new(call): raise RpcError(-32603, 'Bad ' + os.environ['MY_API_KEY'])",
        env={"MY_API_KEY": key},
    )
    with pytest.raises(AgentError, match="Bad") as caught:
        await client.new_session()
    assert key not in f"{caught.value!r} {client.transcript} {client!r}"


async def test_prompt_is_not_retried_after_auth_required(open_session):
    client, session = await open_session("def session_prompt(call): raise RpcError(-32000, 'No')")
    with pytest.raises(AuthRequiredError, match=r"^the agent is not logged in: session/prompt"):
        await session.prompt("go")
    assert get_sent_methods(client)[2:] == ["session/prompt"]


async def test_single_value_is_accepted_for_a_list_option(connect, tmp_path):
    client = await connect(
        "capabilities['sessionCapabilities'] = {'additionalDirectories': {}}", secrets="plum"
    )
    session = await client.new_session(
        additional_directories="/src", mcp_servers={"name": "db", "command": "/bin/sh"}
    )
    await session.prompt(tmp_path)
    assert [str(root) for root in session.roots] == [str(tmp_path), "/src"]
    assert [item["name"] for item in get_sent_params(client, "session/new")[0]["mcpServers"]] == [
        "db"
    ]
    assert get_sent_params(client, "session/prompt")[0]["prompt"][0]["uri"] == tmp_path.as_uri()
    assert client.redact_text("a plump lump") == "a [redacted]p lump"
