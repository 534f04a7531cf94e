"""The vectors, OpenCode's tool schemas, and builders of events and messages."""

import json
from pathlib import Path

import pytest
from hypothesis import strategies as st

from acp_harness.bridge.policy.request import parse_tools
from acp_harness.settings.bridge import PREFIX, BridgeSettings

HERE = Path(__file__).parent
VECTORS = [json.loads(line) for line in (HERE / "vectors.jsonl").read_bytes().splitlines()]
OPENCODE_TOOLS = json.loads((HERE / "opencode_tools.json").read_bytes())
TOOLS = parse_tools(OPENCODE_TOOLS)
LONG_FILE = "".join(f"row {number}\n" for number in range(40))

scalars = st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab -{\n", max_size=4)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "command", "args", "status"]), inner)
    ),
    max_leaves=5,
)


def parametrize_vectors(kind):
    """Parametrize `given, expected` with the vectors of `kind`, each tagged with its rule."""
    cases = [
        pytest.param(
            vector["input"], vector["expected"], id=vector["id"], marks=covers(vector["rule"])
        )
        for vector in VECTORS
        if vector["kind"] == kind
    ]
    return pytest.mark.parametrize(("given", "expected"), cases)


def covers(*ids):
    return pytest.mark.covers(*ids)


def build_variables(**variables):
    """Return `CURSOR_ACP_*` variables, from their names without the prefix."""
    return {PREFIX + name: str(value) for name, value in variables.items()}


def build_settings(env=None, **variables):
    """Return the settings for `env` (None is unset) and the `CURSOR_ACP_*` `variables`."""
    provided = {name: value for name, value in (env or {}).items() if value is not None}
    return BridgeSettings({"HOME": "/home/u"} | provided | build_variables(**variables))


def build_delta(text):
    """Return a print-mode event with new text."""
    message = {"content": [{"type": "text", "text": text}]}
    return {"type": "assistant", "message": message, "timestamp_ms": 1}


def build_started_event(name, arguments, call_id="c1"):
    """Return a print-mode event that starts a call."""
    call = {f"{name}ToolCall": {"args": arguments}}
    return {"type": "tool_call", "subtype": "started", "call_id": call_id, "tool_call": call}


def build_completed_event(name, arguments, call_id="c1", result=None):
    """Return the print-mode event that ends a call with `result`, by default a success."""
    event = build_started_event(name, arguments, call_id) | {"subtype": "completed"}
    event["tool_call"][f"{name}ToolCall"]["result"] = result or {"success": {}}
    return event


def serialize_event(event):
    return event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)


def build_print_steps(*events, status=0, stderr=""):
    """Return steps with which the fake prints exactly `events`, and exits."""
    exit_step = {"crash": {"status": status, "stderr": stderr}}
    return [*({"raw": serialize_event(event)} for event in events), exit_step]


def build_user_message(text="go"):
    return {"role": "user", "content": text}


def build_call_messages(name, arguments, result, call_id="h"):
    """Return an earlier call and its result, as messages."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]
