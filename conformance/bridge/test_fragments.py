"""Edits without old text: anchoring them, and never letting one replace a file."""

from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.bridge.policy.fragments import anchor_fragment
from acp_harness.bridge.policy.tool_calls import Forward
from acp_harness.bridge.policy.tools import Call, Tool
from acp_harness.bridge.tools.definitions import LOCAL_TOOLS
from conformance.bridge.in_memory import build_call_policy
from conformance.bridge.server_fixture import write_file
from conformance.bridge.support import (
    LONG_FILE,
    OPENCODE_TOOLS,
    TOOLS,
    build_print_steps,
    build_started_event,
    covers,
    scalars,
)

HANDLERS = "".join(f"def handler_{n}(request):\n    return {n}\n\n" for n in range(40))
SCHEMALESS_TOOLS = {name: Tool(name) for name in ("edit", "write")}


def apply_fragment(content, fragment):
    """Return the file after the anchored edit, or None if `fragment` does not anchor."""
    if (replacement := anchor_fragment(content, fragment)) is None:
        return None
    assert content.count(replacement.old_text) == 1
    return content.replace(*replacement)


@covers("EDIT-5")
@pytest.mark.parametrize(
    ("content", "fragment", "expected"),
    [
        ("a\nb\nc\nd\n", "a\nB\nc", "a\nB\nc\nd\n"),
        ("a\nb\nc\n", "a\nnew\nb\n", "a\nnew\nb\nc\n"),
        ("a\r\nb\r\nc\r\n", "a\nB\nc\n", "a\r\nB\r\nc\r\n"),
        ("a\nb\nc", "a\r\nB\r\nc\r\n", "a\nB\nc"),
        ("a\nb\n", "b\nappended", "a\nb\nappended\n"),
        ("a\nb\n", "prepended\na", "prepended\na\nb\n"),
        ("x\na\nx\nb\nc\nd\n", "x\nb\nC\nd", "x\na\nx\nb\nC\nd\n"),
        ("a\n\nb\n", "a\n\nnew\n\nb", "a\n\nnew\n\nb\n"),
    ],
    ids=["change", "insert", "crlf", "no-eol", "append", "prepend", "long-anchor", "shared-blank"],
)
def test_an_anchored_fragment_changes_only_its_lines(content, fragment, expected, snapshot):
    assert apply_fragment(content, fragment) == expected == snapshot


@covers("EDIT-5")
@pytest.mark.parametrize(
    ("content", "fragment"),
    [
        pytest.param("port = 1\nhost = a\n", "port = 2", id="no-anchor"),
        pytest.param("a\nb\nc\n", "", id="empty"),
        pytest.param("a\nb\nc\n", "a\nnew", id="only-leading"),
        pytest.param("a\nb\nc\n", "new\nc", id="only-trailing"),
        pytest.param("a\nb\nc\nd\na\n", "a\nB\nc", id="repeated-anchor"),
        pytest.param("a\nb\n}\nc\n", "a\nB\n}", id="punctuation-anchor"),
        pytest.param("a\nb\nc\nd\n", "c\nnew\nb", id="reversed-anchors"),
        pytest.param("a\nb\nc\n", "a\nb", id="no-change"),
        pytest.param("a\nb\nc\n", "a\nc", id="deletion"),
        pytest.param(LONG_FILE, "row 1\nnew\nrow 4", id="skips-lines"),
        pytest.param("a\nb\nc\n", "a\n# ... existing code ...\nc", id="elision"),
        pytest.param("a\nb\n\nc\nd\n", "a\n1\n2\n3\nd", id="crosses-blank-line"),
        pytest.param("f:\n x\ng:\n y\n", "f:\n 1\n 2\n y", id="crosses-dedent"),
        pytest.param("xa\nb\na\n", "a\nappended\nb", id="trailing-before-leading"),
        pytest.param("xa\na\n", "a\nappended", id="old-text-not-unique"),
        pytest.param(HANDLERS, "def handler_7(request):\n    return 8", id="equals-later-line"),
    ],
)
def test_an_ambiguous_fragment_does_not_anchor(content, fragment, snapshot):
    assert {"result": apply_fragment(content, fragment)} == {"result": None} == snapshot


@covers("EDIT-5")
@given(st.integers(0, 30), st.integers(1, 3), st.integers(0, 3), st.integers(1, 3))
def test_a_change_between_unique_context_is_applied_exactly(start, context, removed, extra):
    lines = LONG_FILE.splitlines(keepends=True)
    change_start, change_end = start + context, start + context + removed
    added = [f"new {number}\n" for number in range(removed + extra - 1 or 1)]
    fragment = [*lines[start:change_start], *added, *lines[change_end : change_end + context]]
    expected = [*lines[:change_start], *added, *lines[change_end:]]
    assert apply_fragment(LONG_FILE, "".join(fragment)) == "".join(expected)


@covers("EDIT-3", "GUARD-2")
@settings(max_examples=200)
@given(
    st.sampled_from([TOOLS, LOCAL_TOOLS, SCHEMALESS_TOOLS]),
    st.sampled_from(["path", "filePath", "target_file"]),
    st.sampled_from(["new_string", "newString", "content", "streamContent", "fileText"]),
    st.dictionaries(st.sampled_from(["old_string", "oldString", "oldText"]), scalars),
    st.text(),
    st.sampled_from(["x", "\n", LONG_FILE]),
    st.sampled_from(["v1", "legacy"]),
)
@example(TOOLS, "path", "streamContent", {}, LONG_FILE.upper(), LONG_FILE, "v1")
def test_an_edit_never_becomes_a_write_of_a_nonempty_file(
    tools, path_key, new_key, old, text, content, version
):
    policy = build_call_policy(tools, files={"f": content}, PROVIDER_BOUNDARY=version)
    verdict = policy.evaluate_call(Call("c", "edit", {path_key: "f", new_key: text} | old))
    if isinstance(verdict, Forward):
        assert "edit" in verdict.call.name
        assert "" not in map(verdict.call.arguments.get, ("oldString", "old_string"))


@covers("EDIT-5", "WS-3")
def test_paths_are_resolved_against_opencodes_directory(start_bridge, snapshot):
    fragment = "def handler_7(request):\n    check(request)\n    return 7"
    bridge = start_bridge()
    directory = write_file(bridge.workspace / "sub é/lib.py", HANDLERS).parent
    calls = []
    for path in ("lib.py", "new.py"):
        event = build_started_event("edit", {"path": path, "streamContent": fragment})
        bridge.fake.turn(*build_print_steps(event))
        headers = {"X-OpenCode-Directory": quote(str(directory), safe="")}
        calls += bridge.send_chat(tools=OPENCODE_TOOLS, headers=headers).tool_calls
    assert [call["name"] for call in calls] == ["edit", "write"] == snapshot
    old_text = "def handler_7(request):\n    return 7\n"
    assert [(call["name"], call["arguments"]) for call in calls] == [
        ("edit", {"filePath": "lib.py", "oldString": old_text, "newString": f"{fragment}\n"}),
        ("write", {"filePath": str(directory / "new.py"), "content": fragment}),
    ]


@covers("GUARD-2")
def test_the_model_is_asked_to_resend_an_ambiguous_fragment(start_bridge, snapshot):
    bridge = start_bridge()
    path = write_file(bridge.workspace / "f", LONG_FILE)
    envelope = '{"name":"edit","arguments":{"path":"f","oldString":"row 7","newString":"x"}}'
    bridge.fake.turn({"patch": {"path": "f", "old": "row 7", "new": "x"}}).turn({"say": envelope})
    parsed_reply = bridge.send_chat(tools=OPENCODE_TOOLS)
    assert (parsed_reply.content, parsed_reply.tool_calls) == snapshot
    assert f"): {parsed_reply.content.strip()}" in bridge.fake.prompts[1]
    assert path.read_text() == LONG_FILE


@covers("GUARD-2", "WS-2")
@pytest.mark.parametrize("path", ["directory", "dangling", "nul\0", "gone/../long.txt", "latin1"])
def test_a_path_that_cannot_be_compared_is_not_replaced(start_bridge, path, snapshot):
    bridge = start_bridge()
    event = build_started_event("edit", {"path": path, "streamContent": "x"})
    bridge.fake.turn(*build_print_steps(event))
    (bridge.workspace / "directory").mkdir()
    (bridge.workspace / "dangling").symlink_to("nowhere")
    (bridge.workspace / "long.txt").write_text(LONG_FILE)
    (bridge.workspace / "latin1").write_bytes(b"caf\xe9")
    parsed_reply = bridge.send_chat(tools=OPENCODE_TOOLS)
    assert (parsed_reply.notices, parsed_reply.tool_calls) == (["rejected_call"], []) == snapshot
