"""Each version's builders produce messages that its schema accepts."""

import subprocess
import sys

import pytest

from acp_harness.protocol import V1, V2, VERSIONS, builders
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import AGENT, CLIENT

INFO = {"name": "test", "version": "1"}
PROMPT = jsonrpc.request(7, "session/prompt", builders.build_prompt_params("s", "Hello"))


@pytest.fixture(params=VERSIONS.values(), ids=repr)
def version(request):
    return request.param


def assert_valid(version, method, value, part="params"):
    type_name = getattr(version.methods[method], part)
    assert version.unstable_schema.find_violations(type_name, value) == []
    assert version.unstable_schema.find_unknown_keys(type_name, value) == []


def is_client_feature(version, name):
    if name in version.methods:
        return version.methods[name].sender == AGENT
    return name.startswith(("elicitation.", "auth.", "config.", "update."))


@pytest.mark.parametrize(("side", "part"), [(CLIENT, "params"), (AGENT, "result")])
def test_every_capability_can_be_advertised(version, side, part):
    paths = version.capability_paths
    names = [name for name in paths if is_client_feature(version, name) == (side == CLIENT)]
    capabilities = version.build_capabilities(names)
    payload = version.build_initialize_payload(side, capabilities, INFO)
    assert_valid(version, "initialize", payload, part)
    assert version.get_capabilities(side, payload) == capabilities
    assert version.get_info(side, payload) == INFO
    for name in names:
        assert version.supports_feature(capabilities, name)
        assert version.supports_feature({}, name) == (paths[name] == "")


def test_names_of_another_version_are_unsupported():
    assert V1.supports_feature({}, "session/set_mode")
    assert not V2.supports_feature({"session": {}}, "session/set_mode")
    assert V2.build_capabilities(["fs/read_text_file", "config.boolean"]) == {}


def test_updates_are_valid(version):
    for update in (
        version.build_chunk("Hello", message_id="m"),
        version.build_chunk(builders.build_text_block("Hm"), "agent_thought_chunk", "m"),
        version.build_tool_call("t", "Read", kind="read"),
        version.build_plan([{"content": "Step", "priority": "low", "status": "pending"}]),
    ):
        notification = builders.build_update_notification("s", update)
        assert_valid(version, "session/update", notification["params"])


def test_requests_are_valid(version):
    server = version.build_stdio_mcp_server({"name": "db", "command": "/bin/db"})
    setup = {"cwd": "/", "mcpServers": [server]}
    assert_valid(version, version.load_method, version.build_load_params("s", setup))
    for value in ("fast", True):
        params = version.build_set_config_params("s", "model", value)
        assert_valid(version, "session/set_config_option", params)
    assert_valid(version, "session/prompt", PROMPT["params"])


def test_permission_messages_are_valid(version):
    tool_call = {"toolCallId": "t"}
    option = builders.build_permission_option("yes", "Allow", "allow_once")
    params = version.build_permission_params("s", tool_call, [option])
    assert_valid(version, "session/request_permission", params)
    assert version.get_permission_tool_call(params) == tool_call
    for option_id in ("yes", None):
        result = builders.build_permission_result(option_id)
        assert_valid(version, "session/request_permission", result, "result")


@pytest.mark.parametrize("error", [None, {"code": -32603, "message": "Internal error"}])
def test_tracker_ends_the_turn_at_the_last_built_message(version, error):
    end = version.build_turn_end(PROMPT, "refusal")
    messages = version.build_turn_start(PROMPT, "m")
    messages.append(version.build_turn_failure(PROMPT, error) if error else end)
    tracker = version.create_turn_tracker()
    tracker.track_message(CLIENT, PROMPT)
    *before, (turn,) = [tracker.track_message(AGENT, message) for message in messages]
    assert not any(before)
    assert turn.error == error
    assert error or turn.stop_reason == "refusal"
    for message in messages:
        if "params" in message:
            assert_valid(version, "session/update", message["params"])
        elif "result" in message:
            assert_valid(version, "session/prompt", message["result"], "result")


def test_update_kinds_match_the_schemas(version):
    for schema, expected in (
        (version.stable_schema, version.update_kinds),
        (version.unstable_schema, version.update_kinds | version.unstable_update_kinds),
    ):
        tags = (
            node.get("properties", {}).get("sessionUpdate") for node in schema.definitions.values()
        )
        assert {tag["const"] for tag in tags if tag and "const" in tag} == expected


@pytest.mark.parametrize(
    ("type_name", "value", "expected"),
    [
        (
            "PromptRequest",
            PROMPT["params"] | {"idempotencyKey": ""},
            'idempotencyKey: expected a string of 1 to 255 characters or null, got ""',
        ),
        (
            "UpdateSessionNotification",
            {"sessionId": "s", "update": V2.build_chunk("Hello")},
            "update.messageId: expected a string, got nothing",
        ),
        (
            "UpdateSessionNotification",
            V2.build_turn_failure(PROMPT, {"code": 1})["params"],
            "update.error.message: expected a string, got nothing",
        ),
    ],
)
def test_v2_violation_names_the_path(type_name, value, expected):
    assert list(map(str, V2.stable_schema.find_violations(type_name, value))) == [expected]


def test_import_loads_no_heavy_module():
    source = "import sys, acp_harness.protocol; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert not {"orjson", "jsonschema_rs", "pydantic", "asyncio"} & set(loaded)
