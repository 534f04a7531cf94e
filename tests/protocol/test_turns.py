"""The messages at which the trackers end turns."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.protocol import V1, V2, VERSIONS, builders
from acp_harness.protocol.v2 import build_state_update
from acp_harness.protocol.v2.turns import MAX_USER_MESSAGES
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import AGENT, CLIENT


def build_entry(step):
    """Return the sender and message for a step such as `prompt:1` or `idle:end_turn`."""
    name, _, argument = step.partition(":")
    session = {"sessionId": "s"}
    messages = {
        "prompt": lambda: (CLIENT, jsonrpc.request(int(argument), "session/prompt", session)),
        "cancel": lambda: (CLIENT, jsonrpc.build_notification("session/cancel", session)),
        "close": lambda: (CLIENT, jsonrpc.request(99, "session/close", session)),
        "accept": lambda: (AGENT, {"id": int(argument), "result": {"messageId": f"m{argument}"}}),
        "duplicate": lambda: (AGENT, {"id": int(argument), "result": {"messageId": "m1"}}),
        "no_id": lambda: (AGENT, {"id": int(argument), "result": {}}),
        "v1_result": lambda: (AGENT, {"id": int(argument), "result": {"stopReason": "end_turn"}}),
        "reject": lambda: (AGENT, {"id": int(argument), "error": {"code": -32800}}),
    }
    if name in messages:
        return messages[name]()
    update = {
        "user": builders.build_update("user_message", messageId=f"m{argument}"),
        "user_chunk": builders.build_update("user_message_chunk", messageId=f"m{argument}"),
        "text": V2.build_chunk("Hello", message_id="m1"),
        "tool": V2.build_tool_call("t", "Read"),
        "replay_complete": builders.build_update(name),
    }.get(name) or build_state_update(name, stopReason=argument or None)
    return AGENT, builders.build_update_notification("s", update)


V2_TRACES = {
    "documented order": "prompt:1 accept:1 user:1 running text idle:end_turn=1",
    "whole turn before the response": "prompt:1 user:1 running idle:end_turn accept:1=1",
    "running before the user message": "prompt:1 running user_chunk:1 accept:1 idle=1",
    "starts blocked": "prompt:1 accept:1 requires_action running idle=1",
    "initial idle snapshot": "prompt:1 idle accept:1 idle running idle=1 idle",
    "repeated stop reason": "running idle:end_turn prompt:1 accept:1 idle:end_turn running idle=1",
    "old cancelled reason": "idle:cancelled prompt:1 accept:1 idle:cancelled running idle=1",
    "unknown state": "prompt:1 accept:1 unknown idle running unknown idle=1",
    "custom state": "prompt:1 accept:1 _paused idle=1",
    "background update while idle": "prompt:1 accept:1 tool idle running idle=1",
    "inserted prompt": "prompt:1 accept:1 running prompt:2 accept:2 idle=1,2",
    "held prompt": "prompt:1 accept:1 running prompt:2 idle=1 accept:2 running idle=2",
    "held behind the agent's own work": "running prompt:1 idle accept:1 user:1 running idle=1",
    "held prompt is cancelled": "prompt:1 accept:1 running prompt:2 cancel reject:2=2 idle=1",
    "prompt while stopping": "prompt:1 accept:1 running cancel prompt:2 accept:2 idle:cancelled=1"
    " running idle=2",
    "late response while stopping": "running cancel prompt:1 user:1 idle:cancelled running idle"
    " accept:1=1",
    "cancel while idle": "cancel prompt:1 accept:1 running idle=1",
    "cancel before insertion": "prompt:1 cancel prompt:2 reject:1=1 accept:2 running idle=2",
    "cancel before running": "idle:cancelled prompt:1 accept:1 cancel idle:cancelled=1",
    "cancel crosses the response": "idle:cancelled prompt:1 cancel accept:1 idle:cancelled=1",
    "prompt after a cancel that crosses the response": "prompt:1 cancel prompt:2 accept:1 running"
    " accept:2 idle:cancelled=1 running idle=2",
    "close": "prompt:1 accept:1 running close idle:cancelled=1",
    "failed hook": "prompt:1 running reject:1=1 idle:error",
    "retry of a finished prompt": "prompt:1 user:1 accept:1 running idle=1 prompt:2 duplicate:2=2",
    "retry of a running prompt": "prompt:1 accept:1 running prompt:2 duplicate:2 idle=1,2",
    "retry after a replay": "user:1 replay_complete idle prompt:2 duplicate:2=2",
    "agent omits running": "prompt:1 accept:1 text idle=1 prompt:2 accept:2 idle:end_turn=2",
    "own work starts after the prompt": "user:9 prompt:1 running idle accept:1 running idle=1",
    "pipelined prompts": "prompt:1 prompt:2 accept:1 running idle=1 accept:2 running idle=2",
    "agent omits the user message": "prompt:1 running idle accept:1=1",
    "agent omits messageId in a late response": "prompt:1 user:1 running idle no_id:1=1",
    "agent responds as in v1": "prompt:1 text v1_result:1=1",
    "agent omits messageId": "prompt:1 no_id:1 running idle=1",
}


@pytest.mark.parametrize("trace", V2_TRACES.values(), ids=V2_TRACES)
def test_v2_turns_end_at_the_marked_steps(trace):
    """`step=1,2` means that the step ends the turns of the requests 1 and 2."""
    tracker = V2.create_turn_tracker()
    actual = []
    for step in (step.partition("=")[0] for step in trace.split()):
        ids = ",".join(str(turn.request_id) for turn in tracker.track_message(*build_entry(step)))
        actual.append(f"{step}={ids}" if ids else step)
    assert actual == trace.split()
    assert tracker.get_open_turns() == []


def test_v2_forgets_the_oldest_user_messages():
    tracker = V2.create_turn_tracker()
    users = [f"user:{number}" for number in range(1, MAX_USER_MESSAGES + 2)]
    for step in (*users, "running", "idle", "prompt:1"):
        tracker.track_message(*build_entry(step))
    assert not tracker.track_message(*build_entry("accept:1"))


def test_v1_turn_ends_with_its_response():
    tracker = V1.create_turn_tracker()
    for step in ("prompt:1", "cancel", "prompt:2", "idle:end_turn"):
        assert not tracker.track_message(*build_entry(step))
    first, second = tracker.get_open_turns("s")
    assert (first.cancel_requested, second.cancel_requested) == (True, False)
    assert not tracker.track_message(CLIENT, jsonrpc.build_result(1, {}))
    response = jsonrpc.build_result("1", {"stopReason": "cancelled"})
    assert list(tracker.track_message(AGENT, response)) == [first]
    assert (first.has_ended, first.stop_reason) == (True, "cancelled")
    assert not tracker.handle_response(first, response)
    assert tracker.get_open_turns() == [second]


STEPS = sorted({step.partition("=")[0] for trace in V2_TRACES.values() for step in trace.split()})


@settings(derandomize=True, max_examples=100)
@given(st.sampled_from(list(VERSIONS.values())), st.lists(st.sampled_from(STEPS), max_size=30))
def test_each_turn_is_open_or_ends_once(version, steps):
    tracker = version.create_turn_tracker()
    ended = [turn for step in steps for turn in tracker.track_message(*build_entry(step))]
    turns = ended + tracker.get_open_turns()
    assert len(set(turns)) == len(turns) == sum(step.startswith("prompt") for step in steps)
