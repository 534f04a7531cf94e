"""The prompt, and resuming a chat in place of sending it whole."""

from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from acp_harness.bridge.policy.prompt import ToolListing, build_full_prompt
from acp_harness.bridge.policy.request import ChatRequest
from acp_harness.bridge.policy.resume import Chat, ChatStore, compute_chat_key
from acp_harness.bridge.policy.tools import McpTool, Tool
from conformance.bridge.support import (
    OPENCODE_TOOLS,
    build_call_messages,
    build_delta,
    build_print_steps,
    build_started_event,
    build_user_message,
    covers,
)

IMAGE_PART = {"type": "image_url", "image_url": {"url": "data:,"}}
ASSISTANT_MESSAGE = {"role": "assistant", "content": "Hello"}
FOLLOW_UP = [build_user_message(), ASSISTANT_MESSAGE, build_user_message("more")]


def get_resumed_ids(bridge):
    """The id that each of the fake's processes was told to resume."""
    argvs = [process.argv for process in bridge.fake.processes]
    return [argv[argv.index("--resume") + 1] if "--resume" in argv else None for argv in argvs]


def build_chat_steps(name, *events, **ending):
    return build_print_steps({"type": "system", "session_id": name}, *events, **ending)


@covers("PROMPT-1", "PROMPT-2", "PROMPT-3", "ENV-1", "MCP-3")
def test_the_full_prompt(snapshot):
    tools = {"write": Tool("write", "Writes.", {"type": "object"}), "task": Tool("task")}
    mcp_tools = [McpTool("notes", "add", "mcp__notes__add", "Adds é.", {"title": "é"})]
    call = {"id": "b", "function": {"name": "grep", "arguments": {"pattern": "é"}}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"content": [{"type": "text", "text": "See:"}, IMAGE_PART, 7, "this"]},
        *build_call_messages("read", {"path": "a"}, "text of a", "a"),
        {"role": "assistant", "content": "And now:", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "b", "name": "own", "content": "none"},
        {"role": "tool", "tool_call_id": "unknown", "content": None},
    ]
    assert (
        build_full_prompt(messages, ToolListing(tools, mcp_tools, uses_envelopes=True)) == snapshot
    )
    assert (
        build_full_prompt([build_user_message()], ToolListing({"task": Tool("task")})) == snapshot
    )


@covers("RES-1", "RES-2", "RES-3", "CFG-11")
@pytest.mark.parametrize("enabled", ["on", "off"])
def test_a_follow_up_resumes_once(start_bridge, enabled, snapshot):
    scenario = {"models": [{"id": name, "name": name} for name in ("auto", "lark")]}
    bridge = start_bridge(
        *build_chat_steps("chat-1", build_delta("Hello")), SESSION_RESUME=enabled, scenario=scenario
    )
    bridge.send_chat([{"role": "system", "content": "It is noon."}, build_user_message()])
    bridge.send_chat()  # A new chat that opens with the same words.
    bridge.send_chat(FOLLOW_UP[:2])
    bridge.send_chat(FOLLOW_UP, model="lark")
    bridge.post_chat([{"role": "system", "content": "It is night."}, *FOLLOW_UP])
    bridge.send_chat(FOLLOW_UP)
    assert list(zip(get_resumed_ids(bridge), bridge.fake.prompts, strict=True)) == snapshot


@covers("RES-3")
def test_results_are_resumed_with_their_calls(start_bridge, snapshot):
    bridge = start_bridge(SESSION_RESUME="on")
    bridge.fake.turn(
        *build_chat_steps(
            "chat-1", build_delta("Reading. "), build_started_event("read", {"path": "a"})
        )
    )
    bridge.send_chat(tools=OPENCODE_TOOLS)
    call, result = build_call_messages("read", {"filePath": "a"}, "text of a", "c1")
    bridge.send_chat(
        [build_user_message(), call | {"content": "Reading."}, result], tools=OPENCODE_TOOLS
    )
    assert (get_resumed_ids(bridge), bridge.fake.prompts[1]) == snapshot


@covers("RES-1")
def test_an_unsafe_id_and_the_pool_never_resume(start_bridge, snapshot):
    unsafe = start_bridge(*build_chat_steps("--force", build_delta("Hello")), SESSION_RESUME="on")
    pooled = start_bridge(SESSION_RESUME="on", AGENT_POOL="on")
    for bridge in (unsafe, pooled):
        bridge.send_chat()
        bridge.send_chat(FOLLOW_UP)
    assert [bridge.fake.prompts[1] for bridge in (unsafe, pooled)] == snapshot


@covers("RES-4")
@pytest.mark.parametrize(
    ("events", "stderr"),
    [([], "Session not found"), ([build_delta("Half")], "Session not found"), ([], "fetch failed")],
    ids=["gone", "gone-midway", "passing"],
)
def test_a_resumed_turn_that_fails(start_bridge, events, stderr, snapshot):
    bridge = start_bridge({"say": "Again"}, SESSION_RESUME="on")
    bridge.fake.turn(*build_chat_steps("chat-1", build_delta("Hello"))).turn(
        *build_print_steps(*events, status=1, stderr=stderr)
    )
    bridge.send_chat()
    assert (
        [bridge.send_chat(FOLLOW_UP).nonempty_fields, bridge.send_chat(FOLLOW_UP).nonempty_fields],
        get_resumed_ids(bridge),
    ) == snapshot


@covers("RES-1")
@given(st.integers(1, 80), st.integers(0, 4000))
@example(64, 3600)
@example(65, 0)
@example(1, 3601)
def test_the_store_keeps_64_chats_for_an_hour(count, age):
    store = ChatStore()
    for number in range(count):
        store.store_chat(Chat(bytes([number]), "id", number))
    assert bool(store.pop_chat(b"\0", age)) == (count <= 64 and age <= 3600)
    assert store.pop_chat(b"\0", 0) is None


@covers("RES-2")
@given(st.text(), st.text(" \n"))
def test_chat_key_fields(text, blanks):
    def compute_key(message, workspace="/w", **changes):
        request = SimpleNamespace(**vars(ChatRequest([], {}, "auto", True)) | changes)
        return compute_chat_key(workspace, request, [message])

    message = build_user_message(text)
    assert compute_key(message) == compute_key(
        build_user_message([{"type": "text", "text": text + blanks}]) | {"name": "me"}
    )
    others = [
        build_user_message(text + "x"),
        build_user_message([text, IMAGE_PART]),
        message | {"role": "assistant"},
    ]
    others += [message | {"tool_call_id": "a"}, message | {"tool_calls": [{"id": "a"}]}]
    keys = [
        compute_key(message),
        compute_key(message, "/x"),
        compute_key(message, model="m"),
        compute_key(message, tools={"t": Tool("t")}),
    ]
    assert len({*keys, *map(compute_key, others)}) == 9
