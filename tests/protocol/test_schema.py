import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.protocol import V1
from acp_harness.protocol.schema import MAX_VIOLATIONS
from tests.wire.test_framing import values


def build_update_params(kind, **fields):
    return {"sessionId": "s", "update": {"sessionUpdate": kind} | fields}


@pytest.mark.parametrize(
    ("type_name", "value", "expected"),
    [
        ("NewSessionRequest", None, "value: expected an object, got null"),
        ("NewSessionRequest", {"cwd": 5, "mcpServers": []}, "cwd: expected a string, got 5"),
        (
            "NewSessionRequest",
            {"cwd": "/", "mcpServers": [{"type": "http", "name": "n", "headers": []}]},
            "mcpServers[0].url: expected a string, got nothing",
        ),
        (
            "InitializeRequest",
            {"protocolVersion": 1.5},
            "protocolVersion: expected an integer from 0 to 65535, got 1.5",
        ),
        (
            "InitializeRequest",
            {"protocolVersion": -1},
            "protocolVersion: expected an integer from 0 to 65535, got -1",
        ),
        (
            "InitializeResponse",
            {"protocolVersion": 1, "agentCapabilities": {"loadSession": None}},
            "agentCapabilities.loadSession: expected a boolean, got null",
        ),
        (
            "InitializeResponse",
            {
                "protocolVersion": 1,
                "authMethods": [{"type": "terminal", "id": "a", "name": "A", "args": 1}],
            },
            "authMethods[0].args: expected an array, got 1",
        ),
        (
            "PromptResponse",
            {"stopReason": "done\x1b"},
            'stopReason: expected "end_turn", "max_tokens", "max_turn_requests", "refusal" or '
            '"cancelled", got "done\\u001b"',
        ),
        (
            "SessionNotification",
            build_update_params("agent_message_chunk", content={"text": "x"}),
            'update.content.type: expected "text", "image", "audio", "resource_link" or '
            '"resource", got nothing',
        ),
        (
            "SessionNotification",
            build_update_params("current_mode_update", modeId="m"),
            "update.currentModeId: expected a string, got nothing",
        ),
        (
            "SessionNotification",
            build_update_params("notice", severity="info", title=""),
            'update.title: expected a string that is not empty, got ""',
        ),
        (
            "CreateElicitationResponse",
            {"action": "accept", "content": 3},
            "content: expected an object or null, got 3",
        ),
        (
            "SetSessionConfigOptionRequest",
            {"sessionId": "s", "configId": "c", "type": "boolean", "value": "yes"},
            'value: expected a boolean, got "yes"',
        ),
    ],
)
def test_violation_has_path_and_expected_value(type_name, value, expected):
    assert [str(problem) for problem in V1.stable_schema.find_violations(type_name, value)] == [
        expected
    ]


def test_unstable_parts_are_valid_only_in_the_unstable_schema():
    suggestions = build_update_params("prompt_suggestions_update", suggestions=[])
    assert (
        V1.stable_schema.find_violations("SessionNotification", suggestions)[0].path
        == "update.sessionUpdate"
    )
    assert V1.unstable_schema.find_violations("SessionNotification", suggestions) == []
    suggestions["update"]["suggestions"] = [{"id": "a", "prompt": []}]
    assert "1 or more items" in str(
        V1.unstable_schema.find_violations("SessionNotification", suggestions)
    )
    result = {"stopReason": "end_turn", "usage": None}
    assert V1.stable_schema.find_unknown_keys("PromptResponse", result) == ["usage"]
    assert V1.unstable_schema.find_unknown_keys("PromptResponse", result) == []


def test_unknown_keys_exclude_meta_and_explicit_default_tags():
    server = {"type": "stdio", "name": "n", "command": "/c", "args": [], "env": [], "cwd": "/"}
    params = {"cwd": "/", "mcpServers": [server], "_meta": {"any": {"thing": [1]}}}
    assert V1.stable_schema.find_violations("NewSessionRequest", params) == []
    assert V1.stable_schema.find_unknown_keys("NewSessionRequest", params) == ["mcpServers[0].cwd"]


def test_violation_count_is_limited():
    params = {"sessionId": "s", "prompt": [1] * 1000}
    assert len(V1.stable_schema.find_violations("PromptRequest", params)) == MAX_VIOLATIONS


@given(
    st.sampled_from(sorted(V1.update_kinds)), st.sampled_from(["content", "state", "plan"]), values
)
def test_every_invalid_value_has_a_violation(kind, field, value):
    params = build_update_params(kind, **{field: value})
    valid = V1.stable_schema.get_validator("SessionNotification")(params)
    assert valid == (V1.stable_schema.find_violations("SessionNotification", params) == [])
