"""The default agent's handshake, errors and session methods."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from acp_fake_agent import cues
from tests.fake import mcp_server
from tests.fake.driver import ALL_CAPABILITIES, find_violated_rules
from tests.support.processes import is_running, wait_until


def list_sessions(agent, **params):
    return [entry["sessionId"] for entry in agent.call_method("session/list", **params)["sessions"]]


def get_option_values(result):
    return {option["id"]: option["currentValue"] for option in result["configOptions"]}


def test_only_initialize_may_come_first(spawn):
    agent = spawn()
    assert agent.call_expecting_error("session/new", **agent.build_setup_params())["code"] == -32600
    assert agent.call_method("initialize", protocolVersion=7)["protocolVersion"] == 2
    assert agent.call_expecting_error("no/such")["code"] == -32601


def test_bad_lines_get_their_errors_and_change_nothing(connect):
    agent = connect()
    agent.run_prompt()
    deep = b'{"a":' * 5000 + b"1" + b"}" * 5000
    for line, id, code in [
        (b"{", None, -32700),
        (b'"\xff"', None, -32700),
        (deep, None, -32700),
        (b"[]", None, -32600),
        (b"{}", None, -32600),
        (b'{"id":"a","method":"logout"}', "a", -32600),
        (b'{"jsonrpc":"2.0","id":[],"method":"logout"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":0,"method":"logout","params":[]}', 0, -32602),
    ]:
        agent.process.stdin.write(line + b"\n")
        agent.process.stdin.flush()
        answer = agent.read()
        assert (answer["id"], answer["error"]["code"]) == (id, code), line[:60]
    agent.write(b'\n{"method":"x"}\n{"jsonrpc":"2.0","id":9}\n{"id":99,"result":1}\n')
    agent.send_message(method="session/cancel", params={"sessionId": 5})
    agent.send_message(method="$/cancel_request", params={"requestId": "never"})
    agent.send_message(method="_unknown")
    id = agent.send_request("auth/status")
    assert agent.read()["id"] == id


def test_invalid_params_get_an_error(connect):
    agent = connect()
    session = {"sessionId": agent.session}
    text = [{"type": "text", "text": "x"}]
    image = [{"type": "image", "data": "", "mimeType": "image/png"}]
    twice = [{"configId": "mode", "value": "ask"}] * 2
    for method, params in [
        ("initialize", {"protocolVersion": True}),
        ("authenticate", {"methodId": "other"}),
        ("session/new", agent.build_setup_params(cwd="relative")),
        ("session/new", agent.build_setup_params(cwd="/nul\0")),
        ("session/new", agent.build_setup_params(additionalDirectories=["relative"])),
        (
            "session/new",
            agent.build_setup_params(systemPrompt={"mode": "override", "content": text}),
        ),
        (
            "session/new",
            agent.build_setup_params(systemPrompt={"mode": "append", "content": image}),
        ),
        ("session/new", agent.build_setup_params(configOptions=twice)),
        ("session/prompt", {**session, "prompt": [{"type": "text"}]}),
        ("session/prompt", {**session, "prompt": [{"type": "text", "text": "acp-cue: ["}]}),
        ("session/set_mode", {**session, "modeId": "other"}),
        ("session/set_config_option", {**session, "configId": "model", "value": "other"}),
        ("session/set_config_option", {**session, "configId": "other", "value": "x"}),
        ("session/set_title", {**session, "title": " "}),
        ("session/list", {"cursor": "made-up"}),
        ("session/list", {"archived": "other"}),
        ("session/fork", agent.build_setup_params(**session, cursorId="other")),
    ]:
        assert agent.call_expecting_error(method, **params)["code"] == -32602, (method, params)
    assert list_sessions(agent) == [agent.session]
    assert agent.new_session(systemPrompt={"mode": "append", "content": text})


@pytest.mark.parametrize("name", ["never-made", "../login", "0" * 36])
def test_an_unknown_session_is_not_found(connect, name):
    agent = connect()
    error = agent.call_expecting_error("session/load", **agent.build_setup_params(sessionId=name))
    assert (error["code"], error["data"]) == (-32002, {"sessionId": name})
    assert agent.call_method("session/delete", sessionId=name) == {}


def test_session_methods_require_login(spawn):
    agent = spawn("--logged-out", "acp")
    assert [method["id"] for method in agent.send_initialize()["authMethods"]] == ["fake-login"]
    assert agent.call_expecting_error("session/new", **agent.build_setup_params())["code"] == -32000
    assert agent.call_method("auth/status") == {"state": "unauthenticated"}
    agent.call_method("authenticate", methodId="fake-login")
    assert agent.wait_for_request("auth/status_update")["params"]["state"] == "authenticated"
    agent.call_method("authenticate", methodId="fake-login")
    agent.new_session()
    agent.call_method("logout")
    assert agent.run_prompt()["code"] == -32000
    assert find_violated_rules(agent) == set()


def test_terminal_login_persists(fake, spawn, run, connect):
    fake.script(logged_in=False)
    method = spawn().send_initialize({"auth": {"terminal": True}})["authMethods"][1]
    assert run("acp", *method["args"]).returncode == 0
    assert connect().run_prompt() == "end_turn"


def test_second_process_loads_and_resumes_without_a_state_directory(spawn, tmp_path):
    first, second = (spawn(program="acp-fake-agent") for _ in range(2))
    first.send_initialize()
    first.new_session()
    first.run_prompt(cues.prompt({"stream": 3}, {"read": "missing"}))
    first.wait_for_exit()
    second.send_initialize()
    second.session = first.session
    assert second.call_method("session/status", sessionId=first.session) == {"status": "saved"}
    assert second.run_prompt()["code"] == -32002
    second.call_method("session/load", **second.build_setup_params(sessionId=first.session))
    assert second.get_chunk_texts() == ["w0 w1 w2 "]
    assert (
        len(second.get_chunk_texts("user_message_chunk"))
        == len(second.get_updates("tool_call"))
        == 1
    )
    second.call_method("session/close", sessionId=first.session)
    second.received.clear()
    second.call_method("session/resume", **second.build_setup_params(sessionId=first.session))
    assert second.get_chunk_texts() == []
    assert second.run_prompt() == "end_turn"


def test_old_or_orphaned_temporary_sessions_are_deleted(spawn, env, tmp_path):
    directory = Path(env["TMPDIR"], f"acp-fake-agent-{os.getuid()}")
    directory.mkdir(mode=0o700)
    (directory / "old.history").touch()
    os.utime(directory / "old.history", (0, 0))
    first, second = (spawn(program="acp-fake-agent") for _ in range(2))
    first.send_initialize()
    for cwd in (tmp_path / "gone", tmp_path):
        first.new_session(cwd=str(cwd))
        first.run_prompt()
    second.send_initialize()
    assert list_sessions(second) == [first.session]
    assert {path.stem for path in directory.iterdir()} == {first.session, "last-cleanup"}


def test_world_readable_temporary_directory_is_not_used(spawn, env):
    directory = Path(env["TMPDIR"], f"acp-fake-agent-{os.getuid()}")
    directory.mkdir()
    directory.chmod(0o755)
    agent = spawn(program="acp-fake-agent")
    agent.send_initialize()
    agent.new_session()
    agent.run_prompt("kept in memory")
    agent.received.clear()
    agent.call_method("session/load", **agent.build_setup_params(sessionId=agent.session))
    assert agent.get_chunk_texts() == ["kept in memory"]
    agent.wait_for_exit()
    assert agent.stderr.count(b"sessions will not be kept") == 1
    assert not list(directory.iterdir())


def test_listing_pages_filters_archives_and_deletes(connect):
    agent = connect()
    made = {agent.session} | {agent.new_session()["sessionId"] for _ in range(24)}
    page = agent.call_method("session/list")
    rest = list_sessions(agent, cursor=page["nextCursor"])
    assert sorted([entry["sessionId"] for entry in page["sessions"]] + rest) == sorted(made)
    one = agent.new_session(cwd="/", additionalDirectories=["/tmp"])["sessionId"]
    assert agent.call_method("session/set_title", sessionId=one, title=" A ") == {"title": "A"}
    agent.run_prompt()
    [entry] = agent.call_method("session/list", cwd="/")["sessions"]
    assert (entry["title"], entry["additionalDirectories"]) == ("A", ["/tmp"])
    agent.call_method("session/archive", sessionId=one)
    assert (list_sessions(agent, cwd="/"), list_sessions(agent, archived="only")) == ([], [one])
    agent.call_method("session/unarchive", sessionId=one)
    assert list_sessions(agent, cwd="/") == [one]
    agent.call_method("session/delete", sessionId=one)
    assert list_sessions(agent, cwd="/", archived="include") == []
    assert find_violated_rules(agent) == set()


def test_modes_and_options_stay_consistent(connect):
    agent = connect(ALL_CAPABILITIES)
    session = {"sessionId": agent.session}
    agent.call_method("session/set_mode", **session, modeId="plan")
    assert get_option_values(agent.get_updates("config_option_update")[-1])["mode"] == "plan"
    agent.call_method("session/set_config_option", **session, configId="mode", value="ask")
    assert agent.get_updates("current_mode_update")[-1]["currentModeId"] == "ask"
    flag = {"configId": "verbose", "type": "boolean", "value": True}
    now = get_option_values(agent.call_method("session/set_config_option", **session, **flag))
    assert now == {"mode": "ask", "model": "fake-small", "verbose": True}
    assert get_option_values(agent.call_method("session/options", cwd="/", **session)) == now
    assert get_option_values(agent.call_method("session/options", cwd="/"))["mode"] == "agent"
    initial = [flag, {"configId": "model", "value": "none"}]
    assert get_option_values(agent.new_session(configOptions=initial)) == now | {"mode": "agent"}
    assert find_violated_rules(agent) == set()
    assert "verbose" not in get_option_values(connect().new_session())


def test_a_fork_ends_at_its_cursor(connect):
    agent = connect(ALL_CAPABILITIES)
    agent.run_prompt("one")
    [cursor] = agent.get_updates("cursor_update")
    agent.run_prompt("two")
    for at, expected in (({"cursorId": cursor["cursorId"]}, ["one"]), ({}, ["one", "two"])):
        fork = agent.call_method(
            "session/fork", **agent.build_setup_params(sessionId=agent.session, **at)
        )
        agent.received.clear()
        agent.call_method("session/load", **agent.build_setup_params(sessionId=fork["sessionId"]))
        assert agent.get_chunk_texts() == expected
    assert find_violated_rules(agent) == set()


@pytest.mark.parametrize("ending", ["close", "eof"])
def test_a_stdio_mcp_server_is_started_used_and_ended(fake, connect, tmp_path, ending):
    fake.turn({"mcp": {"tool": "echo", "arguments": {"a": 1}}}, {"mcp": "other"})
    fake.turn({"mcp": {"tool": "echo", "server": "missing"}})
    missing = {"name": "missing", "command": "/no/such", "args": [], "env": []}
    agent = connect(mcpServers=[missing, mcp_server.build_server_config(tmp_path / "pid")])
    agent.run_prompt()
    assert agent.get_updates("tool_call_update")[1]["rawOutput"]["structuredContent"] == {"a": 1}
    assert agent.get_tool_statuses()[-1] == "failed"
    agent.run_prompt()
    assert agent.get_tool_statuses()[-1] == "failed"
    agent.call_method(
        "session/close", sessionId=agent.session
    ) if ending == "close" else agent.wait_for_exit()
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_an_http_mcp_server_is_used_on_loopback(fake, connect):
    headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            headers.append((self.path, self.headers["X-Key"], self.headers["Mcp-Session-Id"]))
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Mcp-Session-Id", "s")
            self.end_headers()
            self.wfile.write(
                f"event: message\ndata: {mcp_server.build_response(request)}\n\n".encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fake.turn({"mcp": "echo"})
        url = f"http://127.0.0.1:{server.server_port}/mcp?a=1"
        config = {"name": "h", "url": url, "headers": [{"name": "X-Key", "value": "v"}]}
        agent = connect(mcpServers=[config | {"type": "sse"}, config | {"type": "http"}])
        agent.run_prompt()
        server.shutdown()
    assert agent.get_tool_statuses()[-1] == "completed"
    assert headers == [("/mcp?a=1", "v", None)] + [("/mcp?a=1", "v", "s")] * 3
    assert agent.wait_for_exit() == 0
    assert b"an MCP server is not used" in agent.stderr


def test_initial_value_of_the_wrong_type_is_rejected(connect):
    driver = connect(ALL_CAPABILITIES)
    options = [{"configId": "verbose", "type": "boolean", "value": "x"}]
    assert (
        driver.call_expecting_error(
            "session/new", **driver.build_setup_params(configOptions=options)
        )["code"]
        == -32602
    )
