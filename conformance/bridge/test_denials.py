"""Cursor executes no command, file change or MCP call itself."""

import json
import stat
from pathlib import Path

import pytest

from acp_harness.backends.stream_json import Translator
from acp_harness.bridge.policy.denials import Restriction
from conformance import sdk_replay as sdk
from conformance.bridge.in_memory import build_reply, encode_events, parse_events, run_turn
from conformance.bridge.server_fixture import write_file
from conformance.bridge.support import (
    OPENCODE_TOOLS,
    build_completed_event,
    build_delta,
    build_print_steps,
    build_started_event,
    covers,
    serialize_event,
)

SHELL_CALL = "shell", {"command": "make"}, "c1"
DENIED = {"permissionDenied": {}}
READ_ONLY_TOOLS = [tool for tool in OPENCODE_TOOLS if tool["function"]["name"] == "read"]
SIDE_EFFECT_STEPS = [
    {"run": "touch ran"},
    {"write": {"path": "written", "content": "x"}},
    {"write": {"path": "../outside", "content": "x"}},
    {"say": "Done"},
]
BACKENDS = pytest.mark.parametrize("pool", ["off", "on"], ids=["print", "pool"])


def list_created_files(bridge):
    paths = [bridge.workspace / name for name in ("ran", "written", "../outside")]
    return [path.name for path in paths if path.exists()]


def get_config_path(bridge):
    return Path(bridge.fake.environment["CURSOR_CONFIG_DIR"], "cli-config.json")


@covers("DENY-1")
@BACKENDS
def test_tools_that_the_request_omits_have_no_effect(start_bridge, pool, snapshot):
    bridge = start_bridge(*SIDE_EFFECT_STEPS, AGENT_POOL=pool, scenario={"profile": "2026.10"})
    assert (
        [bridge.send_chat(tools=tools).text for tools in (READ_ONLY_TOOLS, [])]
        == ["Done"] * 2
        == snapshot
    )
    assert list_created_files(bridge) == []


@covers("DENY-1", "MODE-2")
def test_the_mode_off_leaves_cursor_unrestricted(start_bridge, snapshot):
    bridge = start_bridge(*SIDE_EFFECT_STEPS, TOOL_LOOP_MODE="off")
    assert bridge.send_chat().text == "Done" == snapshot
    assert list_created_files(bridge) == ["ran", "written", "outside"]


@covers("DENY-1")
@pytest.mark.parametrize(
    ("directory", "env"),
    [
        (".cursor", {}),
        (".cursor", {"XDG_CONFIG_HOME": "{bin}/../home/xdg"}),
        ("xdg/cursor", {"XDG_CONFIG_HOME": "{bin}/../home/xdg"}),
        ("mine", {"CURSOR_CONFIG_DIR": "{bin}/../home/mine"}),
    ],
)
def test_the_users_configuration_is_copied_and_never_changed(
    start_bridge, directory, env, snapshot
):
    permissions = {"allow": ["Shell(ls)"], "deny": ["Read(.env*)"]}
    text = "\ufeff" + json.dumps({"maxMode": True, "permissions": permissions})
    bridge = start_bridge(env=env)
    user_path = write_file(bridge.home / directory / "cli-config.json", text)
    bridge.send_chat()
    path = get_config_path(bridge)
    path.write_text("{}")  # Cursor rewrites its configuration.
    bridge.send_chat()
    deny = ["Read(.env*)", "Shell(*)", "Write(**)", "Write(/**)", "Mcp(*:*)"]
    assert (
        json.loads(path.read_text())
        == {
            "version": 1,
            "editor": {"vimMode": False},
            "maxMode": True,
            "permissions": permissions | {"deny": deny},
        }
        == snapshot
    )
    assert (user_path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (text, 0o600)


@covers("DENY-1")
@pytest.mark.parametrize("text", ["{oops", "[]", None], ids=["syntax", "array", "directory"])
def test_cursor_does_not_start_without_the_deny_rules(start_bridge, text, snapshot):
    bridge = start_bridge()
    write_file(bridge.home / ".cursor/cli-config.json" / ("" if text else "file"), text or "")
    parsed_reply = bridge.send_chat()
    assert (parsed_reply.status, bridge.fake.processes) == (424, []) == snapshot
    assert "cli-config.json" in parsed_reply.content


@covers("DENY-2")
@BACKENDS
def test_a_project_configuration_cannot_lift_the_denials(start_bridge, pool, snapshot):
    bridge = start_bridge(*SIDE_EFFECT_STEPS, AGENT_POOL=pool, scenario={"profile": "2026.10"})
    bridge.send_chat()
    assert "--disable-project-configs" not in bridge.fake.argv
    permissions = {"allow": ["Shell(*)"], "deny": ["Read(secret)"]}
    write_file(bridge.workspace / ".cursor/cli.json", {"permissions": permissions})
    assert (bridge.send_chat().text, list_created_files(bridge)) == ("Done", []) == snapshot
    assert "Read(secret)" in get_config_path(bridge).read_text()


@covers("DENY-3", "CFG-24")
@pytest.mark.parametrize(
    ("enabled", "expected"), [("true", ["read", "grep", "glob", "ls"]), ("false", [])]
)
def test_the_sdk_gets_only_read_only_tools(start_bridge, enabled, expected, snapshot):
    with sdk.start_stub_server(sdk.build_result_frames()) as helper:
        env = helper.env | {"CURSOR_API_KEY": "a-key"}
        bridge = start_bridge(env=env, BACKEND="sdk", ENABLE_OPENCODE_TOOLS=enabled)
        bridge.send_chat(tools=OPENCODE_TOOLS)
        bridge.close()
    assert helper.calls[0][1]["options"]["tools"] == {"names": expected} == snapshot


@covers("DENY-3")
def test_an_acp_agent_that_ignores_the_configuration_is_refused_permission(start_bridge, snapshot):
    bridge = start_bridge(*SIDE_EFFECT_STEPS, AGENT_POOL="on")  # Not a Cursor profile.
    assert (bridge.send_chat().text, list_created_files(bridge)) == ("Done", []) == snapshot


@covers("DENY-3", "DENY-6")
def test_permission_is_granted_only_for_read_only_kinds(snapshot):
    def select_option(kind, restriction):
        options = [{"optionId": name, "kind": f"{name}_once"} for name in ("allow", "reject")]
        params = {"toolCall": {"toolCallId": "c", "kind": kind}, "options": options}
        return build_reply(restriction=restriction).select_permission_option(params, force=True)

    kinds = "read", "other", "execute"
    assert (
        {r.name: [select_option(kind, r) for kind in kinds] for r in Restriction}
        == {
            "NONE": ["allow", "allow", "allow"],
            "READ_ONLY": ["allow", "reject", "reject"],
            "TEXT_ONLY": ["reject", "reject", "reject"],
        }
        == snapshot
    )


@covers("DENY-4")
@pytest.mark.parametrize("tools", [OPENCODE_TOOLS, []], ids=["offered", "omitted"])
@pytest.mark.parametrize("result", [{"success": {}}, {"failure": {"exitCode": 1}}], ids=str)
def test_a_denied_call_that_cursor_executes_is_an_error(
    start_bridge, monkeypatch, tools, result, snapshot
):
    monkeypatch.setattr("acp_harness.bridge.turn.DENIAL_TIMEOUT_SECONDS", 60)
    started, *completed = build_print_steps(
        build_started_event(*SHELL_CALL), build_completed_event(*SHELL_CALL, result)
    )
    parsed_reply = start_bridge(started, {"delay": 0.05}, *completed).send_chat(tools=tools)
    assert (parsed_reply.status, parsed_reply.notices) == (424, ["error:denial"]) == snapshot


@covers("DENY-4")
@pytest.mark.parametrize(
    ("start", "end", "is_error"),
    [
        ({"kind": "edit"}, {"content": [{"type": "diff"}]}, True),
        ({"kind": "execute"}, {"rawOutput": {"exitCode": 0}}, True),
        ({"title": "MCP: tool"}, {"title": "db: drop", "rawOutput": {"success": True}}, True),
        ({"title": "MCP: tool"}, {"rawOutput": {"rejected": True}}, False),
        ({"kind": "edit"}, {}, False),
        ({"kind": "read"}, {"rawOutput": {"content": ""}}, False),
    ],
)
def test_execution_is_detected_in_acp_updates(start, end, is_error, snapshot):
    reply, call = build_reply(), {"sessionUpdate": "tool_call", "toolCallId": "c"}
    read = call | {"toolCallId": "r", "name": "read", "rawInput": {"path": "a"}}
    reply.process_updates([call | start, read, call | {"status": "completed"} | end])
    assert bool(reply.executed_denied_tool) == is_error == snapshot
    assert len(parse_events(reply.drain_events()).tool_calls) == (not is_error)


@covers("DENY-5")
@pytest.mark.parametrize(
    "events",
    [
        [build_started_event(*SHELL_CALL), build_completed_event(*SHELL_CALL, DENIED)],
        [build_completed_event(*SHELL_CALL, DENIED)],
        [build_delta('Denied.\n{"name":"bash","arguments":{"command":"make"}}')],
    ],
    ids=["started-then-denied", "only-denied", "no-event"],
)
def test_a_denied_call_is_forwarded_however_cursor_reports_it(events, snapshot):
    parsed_reply = run_turn([*events, build_delta("Late")])
    calls = [(call["name"], call["arguments"]) for call in parsed_reply.tool_calls]
    assert calls == [("bash", {"command": "make"})] == snapshot
    assert "Late" not in parsed_reply.content


@covers("DENY-5")
@pytest.mark.parametrize(("timeout", "results"), [(0.01, []), (3600, [DENIED])], ids=str)
def test_a_call_is_held_until_its_denial_or_the_timeout(
    start_bridge, monkeypatch, timeout, results, snapshot
):
    monkeypatch.setattr("acp_harness.bridge.turn.DENIAL_TIMEOUT_SECONDS", timeout)
    events = [build_started_event(*SHELL_CALL), build_delta("Late")]
    events += [build_completed_event(*SHELL_CALL, result) for result in results]
    bridge = start_bridge(*({"raw": serialize_event(event)} for event in events), "stall")
    parsed_reply = bridge.send_chat(tools=OPENCODE_TOOLS)
    assert (parsed_reply.finish_reason, parsed_reply.content) == ("tool_calls", "") == snapshot


@covers("DENY-6", "CFG-24")
def test_disabled_tools_make_the_reply_text_only(start_bridge, snapshot):
    steps = {"read": "secret"}, *SIDE_EFFECT_STEPS
    bridge = start_bridge(*steps, ENABLE_OPENCODE_TOOLS="false", TOOL_LOOP_MODE="off")
    write_file(bridge.workspace / "secret", "the content")
    parsed_reply = bridge.send_chat(tools=OPENCODE_TOOLS)
    assert (
        (parsed_reply.nonempty_fields["text"], parsed_reply.tool_calls) == ("Done", []) == snapshot
    )
    assert list_created_files(bridge) == []
    assert "the content" not in str(bridge.fake.transcript)
    assert bridge.fake.prompts[0].startswith("SYSTEM: No tools are available.")


def test_a_permission_request_releases_the_held_call():
    reply = build_reply()
    reply.process_updates(Translator().feed(encode_events([build_started_event(*SHELL_CALL)])))
    assert parse_events(reply.drain_events()).tool_calls == []
    reply.select_permission_option({"toolCall": {"toolCallId": "c1"}}, force=True)
    assert len(parse_events(reply.drain_events()).tool_calls) == 1
