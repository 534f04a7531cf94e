"""The specification's vectors. The vector is the oracle; the snapshot shows the case in review."""

import json

from acp_harness.backends.print_mode import build_arguments
from acp_harness.backends.stream_json import LineDecoder
from acp_harness.bridge.policy.arguments import repair_arguments
from acp_harness.bridge.policy.backend import choose_backend, parse_bearer_value, select_api_key
from acp_harness.bridge.policy.envelope import parse_envelope
from acp_harness.bridge.policy.errors import diagnose_failure
from acp_harness.bridge.policy.fragments import is_much_smaller
from acp_harness.bridge.policy.login import list_login_paths
from acp_harness.bridge.policy.loop_guard import LoopGuard, is_failed_result
from acp_harness.bridge.policy.mcp import build_full_name, parse_mcp_servers
from acp_harness.bridge.policy.models import merge_models, parse_models
from acp_harness.bridge.policy.request import get_model
from acp_harness.bridge.policy.resume import is_chat_lost
from acp_harness.bridge.policy.tools import Tool, match_tool_name
from acp_harness.bridge.policy.usage import build_openai_usage
from acp_harness.bridge.policy.validation import validate_arguments
from acp_harness.bridge.policy.workspace import find_workspace, serves_workspace
from acp_harness.settings.bridge import BridgeSettings
from conformance.bridge.in_memory import build_call_policy
from conformance.bridge.support import build_print_steps, build_settings, parametrize_vectors


@parametrize_vectors("env")
def test_env_matches_its_vector(given, expected, snapshot):
    [name] = (
        setting.name
        for setting in BridgeSettings.list_settings()
        if setting.variable == given["name"]
    )
    parsed = [getattr(build_settings({given["name"]: value}), name) for value in given["values"]]
    assert {"values": parsed} == expected == snapshot


@parametrize_vectors("backend")
def test_backend_matches_its_vector(given, expected, snapshot):
    bearer = parse_bearer_value(given.get("authorization", ""))
    key = select_api_key(given.get("env_key"), given.get("stored_key"), bearer)
    backend = choose_backend(given["preference"], given["agent_available"], key)
    assert {"backend": backend, "key": key} == expected == snapshot


@parametrize_vectors("argv")
def test_argv_matches_its_vector(given, expected, snapshot):
    force = build_settings(given.get("env")).force
    argv = build_arguments(given["workspace"], get_model(given), given.get("resume"), force=force)
    assert {"args": argv} == expected == snapshot


@parametrize_vectors("workspace")
def test_workspace_matches_its_vector(given, expected, snapshot):
    settings = build_settings(given["vars"])
    result = find_workspace(settings, given["cwd"], given["worktree"], given["directory"])
    assert {"workspace": result.replace(str(settings.home), "~")} == expected == snapshot


@parametrize_vectors("reuse")
def test_reuse_matches_its_vector(given, expected, snapshot):
    assert {"reuse": serves_workspace(given["health"], given["workspace"])} == expected == snapshot


@parametrize_vectors("tool_name")
def test_tool_name_matches_its_vector(given, expected, snapshot):
    names = [
        match_tool_name(key.removesuffix("ToolCall"), given["offered"]) for key in given["keys"]
    ]
    assert {"names": names} == expected == snapshot


@parametrize_vectors("tool_args")
def test_tool_args_matches_its_vector(given, expected, snapshot):
    tool = Tool(given["tool"], schema=given["schema"])
    repaired = repair_arguments(tool, given["arguments"], build_settings(given.get("env")))
    faults = {key: list(keys) for key, keys in vars(validate_arguments(tool, repaired)).items()}
    assert {"arguments": repaired} | faults == expected == snapshot


@parametrize_vectors("write_guard")
def test_write_guard_matches_its_vector(given, expected, snapshot):
    guarded = build_settings(given.get("env")).write_overwrite_guard
    refused = guarded and is_much_smaller(given["existing"], given["content"])
    assert {"refused": refused} == expected == snapshot


@parametrize_vectors("envelope")
def test_envelope_matches_its_vector(given, expected, snapshot):
    tools = {name: Tool(name, schema=given.get("write_schema")) for name in given["offered"]}
    call = parse_envelope(given["text"], tools)
    call = call and build_call_policy(tools).evaluate_call(call).call
    assert {"call": call and vars(call)} == expected == snapshot


@parametrize_vectors("result_status")
def test_result_status_matches_its_vector(given, expected, snapshot):
    assert {"failed": is_failed_result(given["tool"], given["message"])} == expected == snapshot


@parametrize_vectors("loop_guard")
def test_loop_guard_matches_its_vector(given, expected, snapshot):
    guard = LoopGuard(given["messages"], given["max_repeat"])
    assert (
        {"verdicts": [guard.count_call(**call).action for call in given["calls"]]}
        == expected
        == snapshot
    )


@parametrize_vectors("lines")
def test_lines_matches_its_vector(given, expected, snapshot):
    lines, reads = LineDecoder(), [*map(bytes.fromhex, given["reads_hex"]), b""]
    assert {"lines": [line for read in reads for line in lines.feed(read)]} == expected == snapshot


@parametrize_vectors("usage")
def test_usage_matches_its_vector(given, expected, snapshot):
    assert {"usage": build_openai_usage(**given)} == expected == snapshot


@parametrize_vectors("error")
def test_error_matches_its_vector(given, expected, snapshot):
    result = diagnose_failure(given["text"])
    details = {key: vars(result)[key] for key in ("reset_date", "model") if vars(result)[key]}
    assert (
        {"class": result.kind, "recoverable": result.recoverable} | details == expected == snapshot
    )


@parametrize_vectors("resume_failure")
def test_resume_failure_matches_its_vector(given, expected, snapshot):
    assert {"forget": is_chat_lost(given["text"])} == expected == snapshot


@parametrize_vectors("auth_paths")
def test_auth_paths_matches_its_vector(given, expected, snapshot):
    paths = list_login_paths(build_settings(given["vars"]), "linux")
    assert {"paths": list(map(str, paths))} == expected == snapshot


@parametrize_vectors("model_list")
def test_model_list_matches_its_vector(given, expected, snapshot):
    models = [{"id": model, "name": name} for model, name in parse_models(given["output"]).items()]
    assert {"models": models} == expected == snapshot


@parametrize_vectors("model_merge")
def test_model_merge_matches_its_vector(given, expected, snapshot):
    result = {model["id"]: model["name"] for model in given["discovered"]}
    how = {key: given[key] for key in ("variants", "compact")}
    assert {"models": merge_models(given["existing"], result, **how)} == expected == snapshot


@parametrize_vectors("mcp_name")
def test_mcp_name_matches_its_vector(given, expected, snapshot):
    assert {"name": build_full_name(**given)} == expected == snapshot


@parametrize_vectors("mcp_config")
def test_mcp_config_matches_its_vector(given, expected, snapshot):
    assert {"servers": list(parse_mcp_servers(given["config"]))} == expected == snapshot


@parametrize_vectors("turn")
def test_turn_matches_its_vector(given, expected, start_bridge, snapshot):
    bridge = start_bridge(env=given.get("env"))
    for name, text in given.get("files", {}).items():
        (bridge.workspace / name).write_text(text)
    events = _replace_text(given["events"], "{WS}", bridge.workspace)
    ending = {"status": given.get("exit_code", 0), "stderr": given.get("stderr", "")}
    bridge.fake.script(steps=build_print_steps(*events, **ending))
    parsed_reply = bridge.send_chat(given.get("messages"), tools=given.get("tools"))
    assert _replace_text(parsed_reply.summary, bridge.workspace, "{WS}") == expected == snapshot


def _replace_text(value, old, new):
    return json.loads(json.dumps(value, ensure_ascii=False).replace(str(old), str(new)))
