"""The default agent in ACP v2. Every message that it sends must pass the v2 schema."""

import subprocess
from base64 import b64decode

import pytest

from acp_fake_agent import cues
from acp_harness.protocol import V2
from acp_harness.wire.request_tracker import DuplexRequestTracker

INFO = {"name": "driver", "version": "1"}


def assert_schema_valid(driver):
    methods = DuplexRequestTracker()
    for entry in (entry for entry in driver.transcript if isinstance(entry.message, dict)):
        message = entry.message
        method = methods.track_message(entry.sender, message, message.get("method"))
        if entry.sender == "agent" and "error" not in message:
            definition = V2.methods[method or message["method"]]
            type_name, key = (
                (definition.result, "result") if method else (definition.params, "params")
            )
            assert V2.unstable_schema.find_violations(type_name, message[key]) == []
            assert V2.unstable_schema.find_unknown_keys(type_name, message[key]) == []


@pytest.fixture
def connect(spawn):
    drivers = []

    def connect_agent(**capabilities):
        drivers.append(driver := spawn())
        driver.initialize_result = driver.call_method(
            "initialize", protocolVersion=2, info=INFO, capabilities=capabilities
        )
        driver.new_session()
        return driver

    yield connect_agent
    for driver in drivers:
        assert_schema_valid(driver)


def send_prompt(driver, *steps, **params):
    blocks = [{"type": "text", "text": cues.prompt(*steps) if steps else "Go"}]
    return driver.send_request("session/prompt", sessionId=driver.session, prompt=blocks, **params)


def wait_for_state(driver, state):
    def has_state(message):
        params = message.get("params", {})
        is_own = params.get("sessionId") == driver.session
        return is_own and params.get("update", {}).get("state") == state

    return driver.read_until(has_state)["params"]["update"]


def run_turn(driver, *steps, **params):
    driver.received.clear()
    send_prompt(driver, *steps, **params)
    return wait_for_state(driver, "idle")


def list_events(driver):
    """Return the state, update kind or method of each received message, or `response`."""
    updates = [
        (message, message.get("params", {}).get("update", {})) for message in driver.received
    ]
    return [
        update["state"]
        if update.get("sessionUpdate") == "state_update"
        else update.get("sessionUpdate", message.get("method", "response"))
        for message, update in updates
    ]


def resume_session(driver, session_id, **params):
    driver.received.clear()
    driver.session = session_id
    return driver.call_method("session/resume", sessionId=session_id, cwd=str(driver.cwd), **params)


@pytest.mark.parametrize(
    ("served", "requested", "expected"),
    [(None, 0, 1), (None, 1, 1), (None, 2, 2), (None, 99, 2), ([1], 2, 1), ([2], 99, 2)],
)
def test_negotiates_highest_common_version(fake, spawn, served, requested, expected):
    fake.script(protocol_versions=served)
    result = spawn().call_method("initialize", protocolVersion=requested, info=INFO)
    assert result["protocolVersion"] == expected


def test_v2_only_agent_rejects_v1(fake, spawn):
    fake.script(protocol_versions=[2])
    error = spawn().call_expecting_error("initialize", protocolVersion=1)
    assert (error["code"], error["data"]) == (-32022, {"requested": 1, "supported": [2]})


def test_initialize_repeats_only_before_other_requests(spawn):
    driver = spawn()
    assert driver.call_expecting_error("initialize", protocolVersion=2)["code"] == -32602
    driver.send_initialize()
    driver.call_method("initialize", protocolVersion=2, info=INFO)
    driver.new_session()
    assert driver.call_expecting_error("initialize", protocolVersion=2, info=INFO)["code"] == -32600


def test_scripted_capabilities_are_converted(fake, connect):
    fake.script(capabilities={"promptCapabilities": {"image": True}})
    assert connect().initialize_result["capabilities"] == {
        "session": {"prompt": {"image": {}}, "mcp": {"stdio": {}}}
    }


def test_turn_reports_message_and_states(fake, connect):
    fake.turn({"say": "Hello"})
    driver = connect()
    assert run_turn(driver)["stopReason"] == "end_turn"
    assert list_events(driver) == [
        "user_message",
        "response",
        "running",
        "agent_message_chunk",
        "idle",
    ]
    assert (
        driver.get_updates("user_message")[0]["messageId"]
        == driver.received[1]["result"]["messageId"]
    )


def test_every_step_has_a_valid_v2_form(fake, connect):
    fake.turn(
        *({"think": "Hm"}, {"plan": ["One"]}, {"plan": []}, {"notice": "Note"}, "compact"),
        *({"usage": 5}, {"mode": "plan"}, {"tool": "Look"}, {"run": "echo hi"}, "ask"),
        {"subagent": {"steps": [{"write": {"path": "a", "content": "A"}}, {"read": "a"}]}},
    )
    driver = connect(elicitation={"form": {}})
    driver.handlers["elicitation/create"] = lambda params: {"action": "decline"}
    assert run_turn(driver)["stopReason"] == "end_turn"
    assert b64decode(driver.get_updates("terminal_output_chunk")[0]["data"]) == b"hi\n"
    assert {"plan_update", "notice", "subagent_update", "requires_action"} <= set(
        list_events(driver)
    )
    assert not {"tool_call", "plan", "current_mode_update"} & set(list_events(driver))


@pytest.mark.parametrize("old_text", [None, "one\ntwo"])
@pytest.mark.parametrize("name", ["a.txt", 'tab\t"b"'])
def test_git_applies_the_reported_patch(connect, tmp_path, old_text, name):
    path = tmp_path / name
    if old_text:
        path.write_text(old_text)
    driver = connect()
    run_turn(driver, {"write": {"path": name, "content": "one\n2\n"}})
    patch = driver.get_updates("tool_call_update")[-1]["content"][0]["patch"]["text"]
    command = ["git", "apply", "--reverse", f"-p{len(tmp_path.parts)}"]
    subprocess.run(command, input=patch, text=True, cwd=tmp_path, check=True)
    assert (path.read_text() if path.exists() else None) == old_text


def test_failure_after_insertion_is_an_idle_update(connect):
    idle = run_turn(connect(), {"fail": "Overloaded"})
    assert (idle["stopReason"], idle["error"]["message"]) == ("error", "Overloaded")


def test_failure_before_insertion_is_an_error_response(fake, connect):
    fake.script(before={"session/prompt": ["fail"]})
    driver = connect()
    assert "error" in driver.wait_for_response(send_prompt(driver))
    assert driver.get_updates("user_message") == []


@pytest.mark.parametrize("method", ["session/cancel", "session/close"])
def test_cancellation_withdraws_permission_and_held_prompts(connect, method):
    driver = connect()
    del driver.handlers["session/request_permission"]
    send_prompt(driver, {"run": "true"})
    wait_for_state(driver, "requires_action")
    held_id = send_prompt(driver)
    driver.received.clear()
    driver.send_cancel() if method == "session/cancel" else driver.send_request(
        method, sessionId=driver.session
    )
    assert wait_for_state(driver, "idle")["stopReason"] == "cancelled"
    assert list_events(driver) == ["response", "$/cancel_request", "tool_call_update", "idle"]
    assert driver.wait_for_response(held_id)["error"]["code"] == -32800
    assert driver.get_tool_statuses() == ["cancelled"]


@pytest.mark.parametrize(("strategy", "idle_count"), [("hold", 2), ("insert", 1)])
def test_prompt_during_a_turn_follows_the_concurrent_prompts_setting(
    fake, connect, strategy, idle_count
):
    fake.script(concurrent_prompts=strategy)
    driver = connect()
    handler = driver.handlers.pop("session/request_permission")
    send_prompt(driver, {"run": "true"})
    permission = driver.wait_for_request("session/request_permission")
    second_id = send_prompt(driver, {"say": "second"})
    driver.call_method("session/list")
    assert any(message.get("id") == second_id for message in driver.received) == (
        strategy == "insert"
    )
    driver.send_message(id=permission["id"], result=handler(permission["params"]))
    for _ in range(idle_count):
        wait_for_state(driver, "idle")
    assert driver.get_chunk_texts() == ["second"]


def test_idempotency_key_survives_a_restart(connect):
    first = connect()
    run_turn(first, idempotencyKey="key")
    expected = {"messageId": first.get_updates("user_message")[0]["messageId"]}
    assert first.wait_for_response(send_prompt(first, idempotencyKey="key"))["result"] == expected
    second = connect()
    resume_session(second, first.session)
    assert second.wait_for_response(send_prompt(second, idempotencyKey="key"))["result"] == expected
    assert second.get_updates("user_message") == []


def test_replay_clears_messages_and_completes_before_the_state(fake, connect):
    fake.turn({"say": "Hello"}, "compact", "subagent")
    first = connect()
    run_turn(first)
    second = connect()
    resume_session(second, first.session, replayFrom={"type": "start"})
    events = list_events(second)
    assert events[:4] == [
        "user_message",
        "user_message_chunk",
        "agent_message",
        "agent_message_chunk",
    ]
    assert events[-4:] == ["replay_complete", "replay_complete", "idle", "response"]
    assert not any("state" in update for update in second.get_updates("subagent_update"))


def test_v1_session_replays_in_v2(fake, spawn, connect):
    fake.turn({"plan": ["One"]}, {"write": {"path": "a", "content": "A"}})
    old = spawn()
    old.send_initialize()
    old.new_session()
    old.run_prompt()
    driver = connect()
    resume_session(driver, old.session, replayFrom={"type": "start"})
    assert {"plan_update", "tool_call_update"} <= set(list_events(driver))


@pytest.mark.parametrize(
    ("step", "method"),
    [
        ({"run": {"command": "sleep 1000", "background": True}}, "terminal/cancel"),
        ({"tool": {"title": "Watch", "background": True}}, "tool_call/cancel"),
    ],
)
def test_background_work_is_listed_until_cancelled(fake, connect, step, method):
    fake.turn(step)
    driver = connect()
    [reference] = run_turn(driver)["background"]
    driver.send_cancel()
    resume_session(driver, driver.session)
    assert driver.get_updates("state_update")[-1]["background"] == [reference]
    params = {"sessionId": driver.session} | {
        key: reference[key] for key in reference if key != "type"
    }
    driver.call_method(method, **params)
    assert wait_for_state(driver, "idle")["background"] == []
    assert driver.call_expecting_error(method, **params)["code"] == -32602


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("session/prompt", {"prompt": []}),
        ("session/prompt", {"prompt": [{"type": "_custom"}]}),
        ("session/prompt", {"prompt": [{"type": "text", "text": "Go"}], "idempotencyKey": ""}),
        ("session/resume", {"replayFrom": {"type": "_middle"}}),
        ("session/resume", {"mcpServers": [{"type": "sse", "name": "a"}]}),
        ("session/resume", {"mcpServers": [{"type": "stdio", "name": "a", "command": "a"}]}),
        ("session/resume", {"mcpServers": [{"type": "stdio", "name": "a", "command": "/a"}] * 2}),
        ("session/resume", {"configOptions": [{"configId": "a", "type": "_x", "value": 1}]}),
        ("session/set_config_option", {"configId": "mode", "type": "_x", "value": "plan"}),
    ],
)
def test_invalid_params_are_rejected(connect, method, params):
    driver = connect()
    error = driver.call_expecting_error(
        method, sessionId=driver.session, cwd=str(driver.cwd), **params
    )
    assert error["code"] == -32602


def test_config_change_is_also_notified(connect):
    driver = connect()
    params = {"sessionId": driver.session, "configId": "mode", "type": "id", "value": "plan"}
    options = driver.call_method("session/set_config_option", **params)["configOptions"]
    assert options[0]["currentValue"] == "plan"
    assert driver.get_updates("config_option_update")[0]["configOptions"] == options


def test_v1_methods_and_ids_are_rejected(connect):
    driver = connect()
    assert driver.call_expecting_error("session/load", sessionId=driver.session)["code"] == -32601
    driver.send_message(id=None, method="session/list", params={})
    assert driver.wait_for_response(None)["error"]["code"] == -32600
