"""Properties of the loop guard, and of the two boundaries."""

from itertools import chain
from unittest.mock import Mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from acp_harness.bridge.policy.loop_guard import LoopGuard
from acp_harness.bridge.policy.tool_calls import ExistingFile, Forward, Retry
from acp_harness.bridge.policy.tools import Call, Tool
from conformance.bridge.in_memory import build_call_policy, run_turn
from conformance.bridge.support import (
    LONG_FILE,
    OPENCODE_TOOLS,
    build_call_messages,
    build_delta,
    build_print_steps,
    build_started_event,
    build_user_message,
    covers,
)

CALLS = [
    ("shell", {"command": ["make", "all"]}),
    ("read", {"path": "a"}),
    ("read", {"limit": 1}),
    ("write", {"path": "a", "fileText": "x"}),
    ("edit", {"path": "new", "streamContent": "x"}),
    ("edit", {"path": "a", "old_string": "x", "new_string": "y"}),
    ("edit", {"filePath": "a", "oldString": 1, "newString": "y"}),
    ("updateTodos", {"todos": [{"content": "a", "status": "todo"}]}),
]
RESULTS = ["ok", "", "Error: it failed", "ENOENT: no file", "Tool execution aborted"]
WRONG_EDIT = {"filePath": "a", "oldString": 1, "newString": "y"}


def count_forwarded_calls(cycle, results, limit, **variables):
    """Simulate OpenCode, and return how many calls are forwarded; None if all `limit` are."""
    messages = [build_user_message()]
    for number in range(limit):
        call_policy = build_call_policy(messages=messages, **variables)
        verdict = call_policy.evaluate_call(Call("same-id", *cycle[number % len(cycle)]))
        if not isinstance(verdict, Forward):
            return number
        messages += build_call_messages(
            verdict.call.name, verdict.call.arguments, results[number % len(results)]
        )
    return None


@covers("LOOP-1", "LOOP-3", "LOOP-4", "LOOP-5")
@given(
    st.lists(st.sampled_from(CALLS), min_size=1, max_size=3),
    st.lists(st.sampled_from(RESULTS), min_size=1, max_size=3),
    st.integers(1, 3),
    st.sampled_from(["v1", "legacy"]),
)
def test_the_guard_ends_every_repeating_sequence(cycle, results, repeat, version):
    # The counts are reset once for each distinct call, and no count exceeds 5N.
    limit = len(cycle) * (len(cycle) * len(results) + 5 * repeat + 1) + 1
    options = {"TOOL_LOOP_MAX_REPEAT": repeat, "PROVIDER_BOUNDARY": version}
    assert count_forwarded_calls(cycle, results, limit, **options) is not None


@covers("CFG-14", "LOOP-1")
@given(st.integers(1, 6))
def test_the_limit_is_n_and_5n_for_exploratory_tools(repeat):
    assert count_forwarded_calls([CALLS[3]], ["ok"], 99, TOOL_LOOP_MAX_REPEAT=repeat) == repeat
    assert count_forwarded_calls([CALLS[1]], ["ok"], 99, TOOL_LOOP_MAX_REPEAT=repeat) == 5 * repeat


@covers("LOOP-3")
@given(st.lists(st.integers(), unique=True, max_size=30), st.sampled_from(["path", "filePath"]))
def test_distinct_changes_are_never_stopped(numbers, path_key):
    cycle = [("write", {path_key: "a", "content": str(number)}) for number in numbers]
    assert count_forwarded_calls(cycle, ["Wrote the file."], len(cycle)) is None


@covers("LOOP-1", "LOOP-2")
@pytest.mark.parametrize("change", ["write", "shell"])
def test_a_successful_change_resets_the_counts(change, snapshot):
    cycle = []
    for number in range(30):
        arguments = {"path": "a", "content": str(number), "command": f"sed -i {number}d a"}
        cycle += [(change, arguments), CALLS[0], ("read", {"path": "src/errors/invalid.py"})]
    results = ["Done.", "Error: 1 failed", "<path>src/errors/invalid.py</path>"]
    assert (
        {"stopped at": count_forwarded_calls(cycle, results, len(cycle))}
        == {"stopped at": None}
        == snapshot
    )


@covers("LOOP-1")
def test_changes_that_undo_each_other_are_stopped(snapshot):
    cycle = [("edit", {"path": "a", "old_string": a, "new_string": b}) for a, b in ("xy", "yx")]
    assert count_forwarded_calls(cycle, ["Edit applied successfully."], 99) == 5 == snapshot


@covers("LOOP-4")
@given(st.integers(1, 3))
def test_different_calls_are_stopped_after_3n_consecutive_failures(repeat):
    def count_edits(results):
        edits = [("edit", {"path": "a", "old_string": str(n), "new_string": ""}) for n in range(20)]
        return count_forwarded_calls(edits, results, 20, TOOL_LOOP_MAX_REPEAT=repeat)

    failure = "Could not find oldString in the file."
    assert count_edits([failure]) == 3 * repeat
    assert count_edits([failure] * (3 * repeat - 1) + ["Edit applied successfully."]) is None
    reads = [("read", {"path": str(number)}) for number in range(20)]
    assert count_forwarded_calls(reads, ["Tool execution aborted"], 20) is None


@covers("LOOP-3", "LOOP-4", "LOOP-5")
def test_verdicts_state_their_reason(snapshot):
    def count_twice(messages, name, arguments):
        guard = LoopGuard([build_user_message(), *messages], 1)
        return [" ".join(guard.count_call(name, arguments)).strip() for _ in range(2)]

    not_json = {"role": "assistant", "tool_calls": [{"name": "t", "arguments": "{oops"}]}
    failures = [build_call_messages("t", {"a": n}, '{"success": false}') for n in range(3)]
    assert {
        "arguments that are not JSON": count_twice([not_json], "t", {"value": "{oops"}),
        "a result without a call": count_twice(failures[0][1:], "t", {}),
        "true is not 1": count_twice(failures[1], "t", {"a": True}),
        "the same failing call": count_twice(failures[1], "t", {"a": 1}),
        "consecutive failures": count_twice(list(chain(*failures)), "t", {"a": 9})[0],
    } == snapshot


@covers("LOOP-6")
@given(st.integers(1, 4))
def test_invalid_calls_end_within_one_turn(repeat):
    events = [build_started_event("edit", {"path": f"f{n}"}, f"c{n}") for n in range(repeat + 5)]
    notices = run_turn(events, TOOL_LOOP_MAX_REPEAT=repeat).notices
    assert notices == ["malformed_call"] * repeat + ["loop_warning", "loop_stop"]


@covers("BND-1", "BND-2")
@given(st.lists(st.sampled_from(CALLS), max_size=6))
@example([CALLS[6]])
def test_the_boundaries_differ_only_in_an_edit_of_a_wrong_type(calls):
    def evaluate_calls(**variables):
        call_policy = build_call_policy(**variables)
        return [call_policy.evaluate_call(Call("c", *call)) for call in calls]

    legacy = evaluate_calls(PROVIDER_BOUNDARY="legacy", PROVIDER_BOUNDARY_AUTOFALLBACK="false")
    assert evaluate_calls() == legacy
    assert (evaluate_calls(PROVIDER_BOUNDARY_AUTOFALLBACK="false") == legacy) == (
        CALLS[6] not in calls
    )


@covers("BND-1")
def test_an_edit_that_lacks_only_another_key_is_forwarded(snapshot):
    schema = {"properties": {"path": {}, "old_string": {}, "why": {}}, "required": ["why"]}
    call_policy = build_call_policy({"edit": Tool("edit", schema=schema)})
    assert (
        call_policy.evaluate_call(Call("c", "edit", {"path": "a", "old_string": "x"})) == snapshot
    )


def build_reader_that_fails_once(text):
    return Mock(side_effect=[RuntimeError("unexpected"), ExistingFile("f", text)])


@covers("BND-3", "CFG-16")
@given(st.sampled_from(["", LONG_FILE]))
def test_a_fallback_counts_once_and_keeps_the_guard(existing):
    call, warnings = Call("c", "edit", {"path": "f", "content": "x"}), []
    options = {
        "read": build_reader_that_fails_once(existing),
        "warn": warnings.append,
        "TOOL_LOOP_MAX_REPEAT": 1,
    }
    assert isinstance(
        build_call_policy(**options).evaluate_call(call), Retry if existing else Forward
    )
    assert "legacy" in warnings[0]
    with pytest.raises(RuntimeError):
        build_call_policy(
            read=build_reader_that_fails_once(""), PROVIDER_BOUNDARY_AUTOFALLBACK="false"
        ).evaluate_call(call)


@covers("BND-3", "HTTP-9")
def test_an_exception_without_fallback_fails_only_the_turn(start_bridge, monkeypatch, snapshot):
    monkeypatch.setattr("acp_harness.bridge.policy.tool_calls.repair_arguments", lambda *_: 1 / 0)
    events = build_delta("Before."), build_started_event("read", {"path": "a"})
    bridge = start_bridge(*build_print_steps(*events), PROVIDER_BOUNDARY_AUTOFALLBACK="false")
    assert bridge.send_chat(tools=OPENCODE_TOOLS).content == snapshot
    assert bridge.send_chat().content == "Before."


@covers("EVT-7", "EDIT-4", "LOOP-5", "BND-2")
def test_notices_name_the_tool_and_cause_in_separate_paragraphs(snapshot):
    lacking = [build_started_event("edit", {"path": "a"}, f"c{n}") for n in range(4)]
    strict = {"PROVIDER_BOUNDARY_AUTOFALLBACK": "false"}
    assert (
        run_turn([build_delta("One."), lacking[0], build_delta("Two."), *lacking[1:]]).content
        == snapshot
    )
    assert (
        run_turn([build_started_event("edit", WRONG_EDIT), build_delta("Late.")], **strict).content
        == snapshot
    )
