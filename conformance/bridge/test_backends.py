"""Backend selection, and each backend's behaviour as the client sees it."""

import json
import shutil
import sys

import pytest

from acp_harness.bridge.executables import find_binary
from conformance import sdk_replay as sdk
from conformance.bridge.server_fixture import TOKEN, write_script
from conformance.bridge.support import (
    HERE,
    OPENCODE_TOOLS,
    build_delta,
    build_print_steps,
    build_settings,
    build_user_message,
    covers,
)
from tests.support.processes import is_running, wait_until

KEY = "key-of-the-user"
NO_BINARY = {"PATH": "{bin}"}
STORED_KEY = {"provider": {"cursor-acp": {"options": {"apiKey": "stored"}}}}
SDK_TURN = [
    sdk.build_message_frame("thinking", text="hm"),
    sdk.build_text_frame("Hi"),
    *sdk.build_result_frames(usage={"inputTokens": 4}),
]


def get_permission_responses(bridge):
    """Return the option id of each permission response."""
    events = (entry.message for entry in bridge.fake.transcript if entry.sender == "client")
    outcomes = [e["result"]["outcome"] for e in events if isinstance(e, dict) and "result" in e]
    return [outcome.get("optionId", "cancelled") for outcome in outcomes]


@covers("BACK-1")
def test_binary_search_order(tmp_path, snapshot):
    for name in ("cursor-agent", "other"):
        write_script(tmp_path / name, "")
    on_path = {"PATH": str(tmp_path)}
    named = [on_path | {"CURSOR_AGENT_EXECUTABLE": name} for name in ("~/mine", "other", "absent")]
    found = [find_binary(build_settings(env)) for env in [*named, on_path, {"PATH": "/nowhere"}]]
    assert [path.replace(str(tmp_path), "PATH") for path in found] == snapshot


@covers("AGENT-1", "AGENT-2", "CFG-8", "WS-2")
@pytest.mark.parametrize("force", ["true", "false"])
def test_print_mode_command_line(start_bridge, force, snapshot):
    bridge = start_bridge(FORCE=force)
    assert (
        bridge.send_chat([build_user_message("--yolo; $(touch x)")], model="cursor-acp/auto").text
        == "Hello"
    )
    [process] = bridge.fake.processes
    assert process.cwd == str(bridge.workspace)
    assert ([word.replace(process.cwd, "WS") for word in process.argv], process.prompts) == snapshot


@covers("AGENT-2")
def test_a_model_never_becomes_a_flag(start_bridge, snapshot):
    bridge = start_bridge()
    models = ["--yolo", " cursor-acp/ -f", "a\0b"]
    assert [bridge.post_chat(model=model).status for model in models] == snapshot
    assert bridge.fake.processes == []


@covers("ERR-1", "ERR-2", "ERR-4")
def test_failure_statuses_and_messages(start_bridge, snapshot):
    bridge = start_bridge()
    texts = [
        "Usage limit; resets 1/2/2031",
        "not logged in",
        "Cannot use this model: x.",
        "fetch failed",
    ]
    for text in [*texts, "\x1b[1m\a" + "0123456789" * 30]:
        bridge.fake.turn(*build_print_steps(status=1, stderr=text))
    bridge.fake.turn(*build_print_steps(build_delta("Half"), status=-9))
    assert [
        (reply.status, reply.content) for reply in (bridge.send_chat() for _ in range(6))
    ] == snapshot


@covers("ERR-1", "BACK-2")
def test_a_missing_binary_or_workspace_is_named(start_bridge, snapshot):
    missing, no_workspace = start_bridge(env=NO_BINARY), start_bridge()
    no_workspace.workspace.rmdir()
    assert missing.send_chat().content.replace(str(missing.home), "~") == snapshot
    assert "no such directory" in no_workspace.send_chat().content


@covers("ERR-3")
def test_a_usage_limit_after_a_good_result_is_only_logged(start_bridge, snapshot):
    bridge = start_bridge()
    bridge.fake.turn(*build_print_steps({"type": "result"}, status=1, stderr="usage limit"))
    bridge.fake.turn(
        *build_print_steps(
            build_delta("Hi"), {"type": "result", "is_error": True, "result": "usage limit"}
        )
    )
    assert [bridge.send_chat().nonempty_fields, bridge.send_chat().nonempty_fields] == snapshot
    assert "usage limit was reached after the reply" in bridge.log


@covers("BACK-2", "BACK-4", "CFG-6", "SDK-1", "SDK-2", "S-1")
@pytest.mark.parametrize("source", ["variable", "stored", "bearer", "chosen"])
def test_the_sdk_is_used_when_the_binary_is_missing(start_bridge, source, snapshot):
    with sdk.start_stub_server(SDK_TURN) as helper:
        options = {
            "variable": {"env": helper.env | NO_BINARY | {"CURSOR_API_KEY": "from-variable"}},
            "stored": {"env": helper.env | NO_BINARY, "config": STORED_KEY},
            "bearer": {"env": helper.env | NO_BINARY},
            "chosen": {"env": helper.env, "BACKEND": "sdk"},
        }
        bridge = start_bridge(MODEL_AUTO_REFRESH="false", **options[source])
        parsed_reply = bridge.send_chat(headers={"Authorization": "Bearer brought"})
        bridge.close()
    options_sent = helper.calls[0][1]["options"]
    assert options_sent["local"]["cwd"] == [str(bridge.workspace)]
    assert (
        parsed_reply.text,
        options_sent["apiKey"],
        [name for name, _ in helper.calls],
    ) == snapshot


@covers("BACK-2")
def test_a_failed_turn_never_switches_backend(start_bridge, snapshot):
    with sdk.start_stub_server() as helper:
        bridge = start_bridge({"fail": "fetch failed"}, env=helper.env | {"CURSOR_API_KEY": KEY})
        assert (bridge.send_chat().notices, helper.calls) == snapshot


@covers("BACK-3", "AUTH-2")
def test_the_sdk_without_a_key_is_refused(start_bridge, snapshot):
    with sdk.start_stub_server() as helper:
        bridge = start_bridge(env=helper.env, BACKEND="sdk")
        for bearer in ("cursor-agent", TOKEN):
            response = bridge.post_chat(headers={"Authorization": f"Bearer {bearer}"})
            assert (response.status, json.loads(response.body), helper.calls) == snapshot


@covers("BACK-4")
def test_a_missing_extra_says_how_to_install_it(start_bridge, monkeypatch, snapshot):
    monkeypatch.setattr("acp_harness.backends.sdk.is_installed", lambda: False)
    assert start_bridge(env={"CURSOR_API_KEY": KEY}, BACKEND="sdk").send_chat().content == snapshot


@covers("BACK-4", "BACK-5")
def test_an_sdk_turn_replays_from_its_cassette(start_bridge, snapshot):
    """Delete the cassette and pass --snapshot-update to record it again from the stand-in."""
    path = HERE / "cassettes" / "sdk_turn.yaml"

    def run_recorded_turn(env, record):
        with sdk.use_cassette(path, record=record):
            bridge = start_bridge(env=env | {"CURSOR_API_KEY": KEY}, BACKEND="sdk")
            parsed_reply = bridge.send_chat()
            bridge.close()
        return parsed_reply

    if not path.exists() and snapshot.update_snapshots:
        with sdk.start_stub_server(SDK_TURN) as helper:
            run_recorded_turn(helper.env, record=True)
    assert run_recorded_turn(sdk.REPLAY_VARIABLES, record=False).nonempty_fields == snapshot
    with sdk.use_cassette(path) as recorded:
        assert not any(KEY.encode() in request.body for request in recorded.requests)


@covers("AGENT-3", "CFG-9")
def test_the_pool_starts_one_process_for_each_model(start_bridge, snapshot):
    models = [{"id": "auto", "name": "Auto"}, {"id": "lark", "name": "Lark"}]
    bridge = start_bridge(AGENT_POOL="on", scenario={"profile": "2026.10", "models": models})
    texts = [bridge.send_chat(model=model).text for model in ("auto", "lark", "auto", "lark")]
    chosen = [params["value"] for params in bridge.get_received_params("session/set_config_option")]
    argvs = [process.argv for process in bridge.fake.processes]
    assert (texts, argvs, len(bridge.get_received_params("session/new")), chosen) == snapshot
    bridge.close()
    assert not any(is_running(process.pid) for process in bridge.fake.processes)


@covers("AGENT-3", "CFG-10")
def test_an_idle_or_dead_process_is_replaced(start_bridge, snapshot):
    idle, dying = start_bridge(AGENT_POOL="on", AGENT_POOL_IDLE_MS=1), start_bridge(AGENT_POOL="on")
    dying.fake.turn({"crash": 3})
    first = [bridge.send_chat().nonempty_fields for bridge in (idle, dying)]
    wait_until(lambda: not is_running(idle.fake.processes[0].pid))
    assert (
        first,
        [(bridge.send_chat().text, len(bridge.fake.processes)) for bridge in (idle, dying)],
    ) == snapshot


@covers("AGENT-3")
def test_the_pool_holds_sixteen_processes(start_bridge, snapshot):
    models = [{"id": f"m{number}", "name": "M"} for number in range(17)]
    bridge = start_bridge(AGENT_POOL="on", scenario={"models": models})
    for model in [*models[:16], models[0], models[16]]:
        assert bridge.send_chat(model=model["id"]).text == "Hello"
    pids = [process.pid for process in bridge.fake.processes]
    wait_until(lambda: not is_running(pids[1]))
    assert (len(pids), sum(map(is_running, pids))) == snapshot


@covers("AGENT-4", "CFG-8")
@pytest.mark.parametrize("force", ["true", "false"])
def test_permission_for_cursors_own_call_follows_force(start_bridge, force, snapshot):
    steps = {"run": "touch ran"}, {"say": "Done"}
    bridge = start_bridge(
        *steps, AGENT_POOL="on", FORCE=force, TOOL_LOOP_MODE="off", scenario={"profile": "2026.08"}
    )
    assert (
        bridge.send_chat().text,
        get_permission_responses(bridge),
        (bridge.workspace / "ran").exists(),
    ) == snapshot


@covers("AGENT-4", "TOOL-5")
def test_a_forwarded_call_is_cancelled_and_not_run(start_bridge, snapshot):
    bridge = start_bridge({"run": "touch ran"}, AGENT_POOL="on", scenario={"profile": "2026.08"})
    [call] = bridge.send_chat(tools=OPENCODE_TOOLS).tool_calls
    wait_until(lambda: bridge.get_received_params("session/cancel"))
    bridge.close()
    assert (call["name"], call["arguments"], (bridge.workspace / "ran").exists()) == snapshot


@covers("AGENT-4")
def test_permission_for_a_dropped_call_is_refused(start_bridge, snapshot):
    edit = {"title": "Edit", "name": "edit", "input": {"path": "a"}, "permission": True}
    bridge = start_bridge({"tool": edit}, {"say": "Done"}, AGENT_POOL="on")
    assert (
        bridge.send_chat(tools=OPENCODE_TOOLS).nonempty_fields,
        get_permission_responses(bridge),
    ) == snapshot


@covers("AGENT-4")
@pytest.mark.parametrize("profile", ["2026.08", "2026.10"])
def test_cursors_edits_over_acp_show_no_text_and_are_denied(start_bridge, profile, snapshot):
    writes = [{"write": {"path": f"f{number}", "content": "x"}} for number in range(5)]
    bridge = start_bridge(*writes, {"say": "Done"}, AGENT_POOL="on", scenario={"profile": profile})
    assert (
        bridge.send_chat(tools=OPENCODE_TOOLS).nonempty_fields,
        len(list(bridge.workspace.iterdir())),
    ) == snapshot


@covers("ERR-1", "EVT-6")
def test_acp_failures_empty_replies_and_costs(start_bridge, snapshot):
    bridge = start_bridge(AGENT_POOL="on")
    bridge.fake.turn({"fail": "Quota: usage limit"}).turn({"stop": "end_turn"})
    for currency in ("USD", "EUR"):
        bridge.fake.turn({"say": "Hi"}, {"usage": {"cost": 0.5, "currency": currency}})
    parsed_reply = [bridge.send_chat() for _ in range(4)]
    assert [(item.content, (item.usage or {}).get("cost")) for item in parsed_reply] == snapshot
    logged_out = start_bridge(AGENT_POOL="on", scenario={"logged_in": False})
    assert (logged_out.send_chat().notices, logged_out.get_received_params("authenticate")) == (
        ["error:auth"],
        [],
    )


@covers("ERR-1")
def test_a_failure_notice_in_the_last_acp_chunk_fails_the_turn(start_bridge, snapshot):
    bridge = start_bridge(AGENT_POOL="on", scenario={"profile": "2026.10"})
    bridge.fake.turn({"say": "Half"}, {"fail": "Error: [unauthenticated] Backend rejected it."})
    bridge.fake.turn({"stream": ["It printed:", "\n\nError: network down", ", as expected."]})
    assert [bridge.send_chat().notices, bridge.send_chat().notices] == snapshot


@covers("AGENT-5", "CFG-30", "CFG-31")
@pytest.mark.parametrize("name", ["runner", "runner.mjs"])
def test_a_runner_replaces_the_binary(start_bridge, name, snapshot):
    def prepare_runner(bridge):
        bridge.write_runner(name)
        write_script(
            bridge.bin / "my-node", f'echo "$1" > node-ran; exec {shutil.which("sh")} "$1"'
        )

    options = {"CURSOR_AGENT_RUNNER_PATH": f" {{bin}}/{name} ", "NODE_BIN": "my-node"}
    bridge = start_bridge(prepare=prepare_runner, **options)
    texts = [bridge.send_chat().text, bridge.send_chat().text]
    argvs = [process.argv for process in bridge.fake.processes]
    assert (texts, argvs, (bridge.workspace / "node-ran").exists()) == snapshot


@covers("AGENT-5", "CFG-32")
def test_the_sdk_runner_gets_the_key_and_can_be_pooled(start_bridge, monkeypatch, snapshot):
    monkeypatch.setitem(sys.modules, "acp_harness.backends.sdk", None)
    options = {"BACKEND": "sdk", "SDK_RUNNER_PATH": "{bin}/sdk", "AGENT_POOL": "on"}
    bridge = start_bridge(prepare=lambda bridge: bridge.write_runner("sdk"), **options)
    texts = [
        bridge.send_chat(headers={"Authorization": f"Bearer {key}"}).text
        for key in ("k1", "k2", "k1")
    ]
    assert (
        texts,
        [item.environment["CURSOR_API_KEY"] for item in bridge.fake.processes],
    ) == snapshot


@covers("ERR-4")
@pytest.mark.parametrize("stream", [True, False])
def test_a_failure_before_any_output_is_an_http_error(start_bridge, stream, snapshot):
    bridge = start_bridge(AGENT_POOL="on", scenario={"profile": "2026.10"})
    bridge.fake.turn({"fail": "Please sign in to continue"})
    response = bridge.post_chat(stream=stream)
    error = json.loads(response.body)["error"]
    assert (
        (response.status, error["type"], error["code"])
        == (401, "authentication_error", "auth")
        == snapshot
    )
    bridge.fake.turn({"stream": {"chunks": ["\n\nError: x", " is fine."], "interval": 0.01}})
    assert bridge.send_chat().content == "\n\nError: x is fine."


@covers("EVT-6")
def test_each_backend_counts_the_cache_once(start_bridge, snapshot):
    counts = {"inputTokens": 1000, "outputTokens": 200, "cacheReadTokens": 900}
    with sdk.start_stub_server(
        sdk.build_result_frames(usage=counts | {"reasoningTokens": 150})
    ) as helper:
        sdk_bridge = start_bridge(env=helper.env | {"CURSOR_API_KEY": KEY}, BACKEND="sdk")
        assert sdk_bridge.send_chat().usage["total_tokens"] == 1200
        sdk_bridge.close()
    print_bridge = start_bridge(*build_print_steps({"type": "result", "usage": counts}))
    assert print_bridge.send_chat().usage["total_tokens"] == 2100 == snapshot


def build_image_message(url="data:image/png;base64,AAAA"):
    return build_user_message(["Look:", {"type": "image_url", "image_url": {"url": url}}])


@covers("PROMPT-4")
def test_an_image_reaches_cursor_over_acp(start_bridge, snapshot):
    bridge = start_bridge(scenario={"profile": "2026.10"})
    assert bridge.send_chat([build_image_message()]).text == "Hello" == snapshot
    [params] = bridge.get_received_params("session/prompt")
    assert params["prompt"][1:] == [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]


@covers("PROMPT-4")
def test_an_image_reaches_the_sdk(start_bridge, snapshot):
    with sdk.start_stub_server(SDK_TURN) as helper:
        bridge = start_bridge(env=helper.env | {"CURSOR_API_KEY": KEY}, BACKEND="sdk")
        bridge.send_chat([build_image_message()])
        bridge.close()
    [image] = dict(helper.calls)["Send"]["message"]["images"]
    assert image == {"data": {"data": "AAAA", "mimeType": "image/png"}} == snapshot


@covers("PROMPT-4")
def test_an_image_that_cannot_be_delivered_is_an_error(start_bridge, snapshot):
    bridge = start_bridge(scenario={"capabilities": {}})
    messages = [build_image_message(), build_image_message("https://example.invalid/a.png")]
    replies = [bridge.send_chat([message]) for message in messages]
    assert [(reply.status, reply.content) for reply in replies] == snapshot
    assert bridge.get_received_params("session/prompt") == []
