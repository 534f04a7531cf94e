"""Transcripts for the viewer's tests. The manual's screenshot shows `build_v1_transcript`."""

from acp_harness.wire.transcript import AGENT, CLIENT, Entry

PATH = "/app/stats.py"
OLD_TEXT = "def mean(values):\n    return sum(values) / len(values)\n"
NEW_TEXT = OLD_TEXT.replace("    return", "    if not values:\n        return 0.0\n    return")
OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]


def build_entry(sender, at, **fields):
    return Entry(sender, {"jsonrpc": "2.0", **fields}, at)


def build_call(sender, at, request_id, method, **params):
    return build_entry(sender, at, id=request_id, method=method, params=params)


def build_text(text):
    return {"type": "text", "text": text}


def build_update(at, update_kind, session="s", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": update_kind, **fields}}
    return build_entry(AGENT, at, method="session/update", params=params)


def build_chunk(at, text, update_kind="agent_message_chunk", **fields):
    return build_update(at, update_kind, content=build_text(text), **fields)


def build_prompt(at, request_id, text, session="s"):
    prompt = [build_text(text)]
    return build_call(CLIENT, at, request_id, "session/prompt", sessionId=session, prompt=prompt)


def build_handshake(params, result):
    return [
        build_call(CLIENT, 0, 1, "initialize", **params),
        build_entry(AGENT, 0.25, id=1, result=result),
        build_call(CLIENT, 0.25, 2, "session/new", cwd="/app", mcpServers=[]),
        build_entry(AGENT, 0.75, id=2, result={"sessionId": "s"}),
    ]


def build_v1_transcript():
    """One turn that edits a file. Entry 9 (one-based) has a relative path, which is a finding."""
    client = {"clientInfo": {"name": "my-editor", "version": "2.1"}}
    agent = {
        "agentInfo": {"name": "my-agent", "version": "0.4"},
        "agentCapabilities": {"mcpCapabilities": {"http": True}},
    }
    diff = {"type": "diff", "path": PATH, "oldText": OLD_TEXT, "newText": NEW_TEXT}
    edit = {"toolCallId": "edit"}
    permission = {"sessionId": "s", "toolCall": edit, "options": OPTIONS}
    return [
        *build_handshake({"protocolVersion": 1} | client, {"protocolVersion": 1} | agent),
        build_prompt(1, 3, "mean([]) raises ZeroDivisionError. Fix it."),
        build_chunk(1.5, "The function needs ", "agent_thought_chunk"),
        build_chunk(1.6, "a guard for the empty list.", "agent_thought_chunk"),
        build_update(2, "tool_call", **edit, title="Edit stats.py", kind="edit", content=[diff]),
        build_update(2.1, "tool_call_update", **edit, locations=[{"path": "stats.py"}]),
        build_call(AGENT, 2.2, 1, "session/request_permission", **permission),
        build_entry(
            CLIENT, 4.2, id=1, result={"outcome": {"outcome": "selected", "optionId": "allow"}}
        ),
        build_update(4.3, "tool_call_update", **edit, status="in_progress"),
        build_update(4.4, "tool_call_update", **edit, status="completed", title=None),
        build_chunk(4.6, "mean now ret"),
        build_update(4.7, "usage_update", used=1200, size=200000),
        build_chunk(4.8, "urns 0.0 for an empty list."),
        build_entry(AGENT, 5, id=3, result={"stopReason": "end_turn"}),
    ]


def build_v2_transcript():
    info = {"protocolVersion": 2, "info": {"name": "two", "version": "2"}, "capabilities": {}}
    diff = {
        "type": "diff",
        "changes": [{"operation": "move", "oldPath": "/app/a", "path": "/app/b"}],
        "patch": {"format": "git_patch", "text": "@@ -1 +1 @@\n-old\n+new\n"},
    }
    subject = {"type": "command", "command": "make", "cwd": "/app"}
    permission = {"sessionId": "s", "title": "Run?", "subject": subject, "options": OPTIONS}
    return [
        *build_handshake(info, info | {"capabilities": {"session": {}}}),
        build_prompt(1, 3, "Build it"),
        build_update(1.1, "user_message", messageId="m", content=[build_text("Build it")]),
        build_entry(AGENT, 1.25, id=3, result={"messageId": "m"}),
        build_update(1.3, "state_update", state="running"),
        build_chunk(1.5, "Draft", messageId="m"),
        build_update(1.6, "tool_call_update", toolCallId="t", title="Move", status="pending"),
        build_update(1.7, "tool_call_content_chunk", toolCallId="t", content=diff),
        build_update(1.8, "tool_call_update", toolCallId="t", status=None),
        build_call(AGENT, 2, 1, "session/request_permission", **permission),
        build_entry(CLIENT, 2.1, id=1, result={"outcome": {"outcome": "cancelled"}}),
        build_update(2.2, "terminal_update", terminalId="x", command="make"),
        # "\x1b[1mé", split inside the UTF-8 sequence.
        build_update(2.3, "terminal_output_chunk", terminalId="x", data="G1sxbcM="),
        build_update(2.4, "terminal_output_chunk", terminalId="x", data="qQ=="),
        build_update(2.5, "terminal_update", terminalId="x", exitStatus={"exitCode": 0}),
        build_update(2.6, "agent_message", messageId="m", content=[build_text("Built")]),
        build_chunk(2.7, " it.", messageId="m"),
        build_update(3, "state_update", state="idle", stopReason="end_turn"),
    ]
