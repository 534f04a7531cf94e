"""The Cursor profiles over ACP."""

import pytest

from tests.fake import mcp_server
from tests.fake.driver import ALL_CAPABILITIES, build_permission_handler, find_violated_rules
from tests.support.processes import wait_until

WRITE = {"write": {"path": "a", "content": "A"}}
TOOLS = [WRITE, WRITE, {"read": "a"}, {"run": "cat a"}]


@pytest.fixture(autouse=True)
def use_latest_profile(fake):
    fake.script(profile="2026.10")


def get_completed_updates(agent):
    return [
        update
        for update in agent.get_updates("tool_call_update")
        if update.get("status") == "completed"
    ]


@pytest.mark.parametrize(
    ("profile", "read_title", "shell_input", "starts_mcp"),
    [
        ("2026.06", "Read File", {}, False),
        ("2026.08", "Read File", {"command": "cat a"}, True),
        ("2026.10", "Read a", {"command": "cat a"}, True),
    ],
)
def test_profiles_run_their_own_tools(
    fake, connect, tmp_path, profile, read_title, shell_input, starts_mcp
):
    fake.script(profile=profile, steps=[*TOOLS, {"usage": 5}])
    agent = connect(ALL_CAPABILITIES, mcpServers=[mcp_server.build_server_config(tmp_path / "pid")])
    assert agent.run_prompt() == "end_turn"
    assert agent.get_request_methods() == ["session/request_permission"]
    _, _, read, shell = agent.get_updates("tool_call")
    assert (read["title"], shell["rawInput"]) == (read_title, shell_input)
    assert "\n" in shell["toolCallId"]
    created, changed, _, ran = get_completed_updates(agent)
    assert created["content"][0]["newText"] == f"++ b/{tmp_path}/a\nA"
    assert changed["content"][0]["oldText"] == "A"
    assert ran["rawOutput"] == {"exitCode": 0, "stdout": "A", "stderr": ""}
    assert len(agent.get_updates("available_commands_update")) <= 1
    assert not agent.get_updates("usage_update")
    if starts_mcp:
        wait_until((tmp_path / "pid").exists)
    assert (tmp_path / "pid").exists() == starts_mcp
    assert "schema.valid" not in find_violated_rules(agent)


@pytest.mark.parametrize(("profile", "request_count"), [("2026.08", 1), ("2026.10", 0)])
def test_force_skips_permission_requests_only_in_the_newest_profile(
    fake, connect, profile, request_count
):
    fake.script(profile=profile, steps=[{"run": "true"}])
    agent = connect(None, "--yolo", "acp")
    agent.run_prompt()
    assert len(agent.get_request_methods()) == request_count


def test_no_tool_ever_fails(fake, connect, tmp_path):
    asking = {"path": "b", "permission": True}
    fake.turn(
        {"run": "touch b"}, {"write": asking | {"content": ""}}, {"read": asking}, {"mcp": "x"}
    )
    fake.turn({"read": "."}, {"write": {"path": ".", "content": ""}}, {"mcp": "x"}, {"mcp": "echo"})
    fake.turn(
        {"tool": {"title": "T", "status": "failed"}}, {"tool": {"title": "U", "status": "pending"}}
    )
    agent = connect(mcpServers=[mcp_server.build_server_config(tmp_path / "pid")])
    agent.handlers["session/request_permission"] = build_permission_handler("reject_once")
    agent.run_prompt()
    assert [update.get("rawOutput") for update in get_completed_updates(agent)] == [None] * 3 + [
        {"rejected": True}
    ]
    assert not (tmp_path / "b").exists()
    agent.handlers["session/request_permission"] = build_permission_handler("allow_once")
    agent.run_prompt()
    assert [list(update["rawOutput"]) for update in get_completed_updates(agent)] == [
        ["error"]
    ] * 3 + [["success"]]
    agent.run_prompt()
    assert agent.get_tool_statuses() == ["in_progress", "completed", "in_progress"]


def test_a_failed_turn_is_reported_as_success(fake, connect):
    fake.script(steps=[{"say": "a"}, {"fail": "Upgrade your plan to continue"}])
    fake.script(before={"session/list": ["fail"]})
    agent = connect()
    assert agent.run_prompt() == "end_turn"
    assert agent.get_chunk_texts() == ["a", "\n\nUpgrade your plan to continue"]
    assert agent.call_expecting_error("session/list")["code"] == -32603


def test_extensions_come_as_requests_without_a_session(fake, connect):
    fake.turn({"plan": ["a"]}, "ask", "subagent", {"mode": "plan"}, {"plan": ["a"]})
    names = [f"cursor/{name}" for name in ("update_todos", "ask_question", "task", "create_plan")]
    agent = connect()
    agent.handlers = dict.fromkeys(names, lambda params: {"code": -32601, "message": "No"})
    assert agent.run_prompt() == "end_turn"
    assert agent.get_request_methods() == names
    assert not any("sessionId" in m["params"] for m in agent.received if m.get("method") in names)


def test_error_codes_match_cursor(connect):
    agent = connect()
    session = {"sessionId": agent.session}
    agent.write(b"not json\n")
    agent.write(b'{"id":"a","method":"no/such"}\n')
    assert (
        agent.read_until(lambda m: "id" in m)["error"]["message"] == '"Method not found": no/such'
    )
    assert agent.call_expecting_error("session/cancel", **session)["code"] == -32601
    assert agent.call_expecting_error("session/new")["data"][0]["code"] == "invalid_type"
    assert (
        agent.call_expecting_error("session/load", **agent.build_setup_params(**session))["code"]
        == -32602
    )
    assert agent.call_expecting_error("session/prompt", sessionId="x", prompt=[])["code"] == -32603
    assert agent.call_expecting_error("session/set_mode", **session, modeId="x")["code"] == -32603
    assert (
        agent.call_expecting_error("session/set_model", **session, modelId="default")["code"]
        == -32602
    )
    option = {"configId": "fast", "value": "true"}
    assert (
        agent.call_expecting_error("session/set_config_option", **session, **option)["code"]
        == -32602
    )
    assert agent.call_expecting_error("authenticate", methodId="x")["code"] == -32602


def test_models_are_offered_as_model_state_and_as_config_options(connect):
    agent = connect(None, "--model", "composer-2.5", "--plan", "acp")
    result = agent.new_session()
    assert result["models"]["currentModelId"] == "composer-2.5[fast=true]"
    assert result["modes"]["currentModeId"] == "plan"
    assert agent.call_method("session/set_mode", sessionId=agent.session, modeId="ask") == {}
    assert (
        agent.call_method("session/set_model", sessionId=agent.session, modelId="default[]") == {}
    )
    assert agent.call_method("cursor/list_available_models")["models"][0]["value"] == "default"
    bare = connect({"_meta": {"parameterizedModelPicker": True}})
    for id, value in (("mode", "ask"), ("model", "composer-2.5"), ("fast", "false")):
        change = {"sessionId": bare.session, "configId": id, "value": value}
        options = bare.call_method("session/set_config_option", **change)["configOptions"]
    assert [option["currentValue"] for option in options] == ["ask", "composer-2.5", "false"]


def test_load_replays_whole_messages(fake, connect):
    fake.turn({"say": "a"}, {"say": "b"}, {"read": "x"}, {"mode": "plan"})
    first = connect()
    first.run_prompt("Remember")
    second = connect()
    [entry] = second.call_method("session/list")["sessions"]
    assert (entry["sessionId"], entry["title"]) == (first.session, "Remember")
    assert "sessionId" not in second.call_method(
        "session/load", **second.build_setup_params(sessionId=first.session)
    )
    assert (second.get_chunk_texts("user_message_chunk"), second.get_chunk_texts()) == (
        ["Remember"],
        ["ab"],
    )
    assert second.get_updates("tool_call")[0]["toolCallId"] == "replay-0-1"


def test_session_requires_a_valid_key_or_a_login(fake, spawn, run, env):
    fake.script(api_key="right")
    for key, code in (("", -32000), ("wrong", -32603)):
        env["CURSOR_API_KEY"] = key
        agent = spawn()
        assert (
            agent.call_expecting_error("session/new", **agent.build_setup_params())["code"] == code
        )
    assert spawn("--api-key", "right", "acp").new_session()
    del env["CURSOR_API_KEY"]
    waiting = spawn()
    id = waiting.send_request("authenticate", methodId="cursor_login")
    assert "agentInfo" not in waiting.send_initialize()
    env["NO_OPEN_BROWSER"] = "1"
    assert (
        "browser"
        in spawn().call_expecting_error("authenticate", methodId="cursor_login")["data"]["message"]
    )
    run("login")
    assert waiting.wait_for_response(id)["result"] == {}
