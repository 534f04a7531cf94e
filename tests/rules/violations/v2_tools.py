"""Tool calls, terminals, diffs and background work in v2."""

from acp_harness.wire.transcript import AGENT, CLIENT
from tests.rules.transcript_builder import OPTIONS
from tests.rules.violations.table import add_v2_case

CAN_CANCEL = {"capabilities": {"cancel": {}}}
TOOL = {"type": "tool_call", "toolCallId": "t"}
TERMINAL = {"type": "terminal", "terminalId": "x"}


def build_diff(path="/a", header="", paths=("/a",)):
    text = f"{header}diff --git {path} {path}\n--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+++ text\n"
    changes = [{"operation": "add", "path": path} for path in paths]
    return [{"type": "diff", "changes": changes, "patch": {"format": "git_patch", "text": text}}]


add_v2_case(
    "tool.reported:title",
    lambda t, violate: t.start_turn().send_tool_update(title=None if violate else "Tool"),
)
add_v2_case(
    "tool.final-status",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(status="in_progress")
        .end_turn(background=[] if violate else [TOOL])
    ),
)
add_v2_case(
    "tool.status-order",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call()
        .send_tool_update(status="failed" if violate else "completed")
    ),
)
add_v2_case(
    "tool.status-order:pending",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(status="in_progress")
        .send_tool_update(status=None if violate else "paused")
    ),
)
for name, deny_request in {
    "permission.honoured": lambda t: t.select_option("no"),
    "permission.honoured:unknown-outcome": lambda t: t.select_option("unlisted"),
    "permission.honoured:cancelled": lambda t: t.select_option(None),
    "permission.honoured:error": lambda t: t.send_error(-32603),
}.items():
    add_v2_case(
        name,
        lambda t, violate, deny_request=deny_request: (
            deny_request(t.start_turn().block_on_permission())
            .send_tool_update(status="in_progress")
            .send_tool_update(status="completed" if violate else "failed")
        ),
        provoked=True,
        partial=True,
    )
add_v2_case(
    "permission.honoured:status",
    lambda t, violate: (
        t.start_turn()
        .block_on_permission()
        .select_option("no")
        .send_tool_update(status="completed" if violate else "failed")
    ),
    partial=True,
)
add_v2_case(
    "tool.cancel",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(**CAN_CANCEL)
        .send_in_session("tool_call/cancel", toolCallId="t")
        .send_error_or_result(not violate and -32602)
    ),
    provoked=True,
)
add_v2_case(
    "tool.cancel:terminal",
    lambda t, violate: (
        t.start_turn()
        .send_in_session("terminal/cancel", terminalId="x")
        .send_error(-32603 if violate else -32602)
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "tool.cancel:advertised",
    lambda t, violate: (
        t.start_turn()
        .send_terminal_update(**CAN_CANCEL)
        .send_in_session("terminal/cancel", terminalId="x")
        .send_error_or_result(violate and -32601)
    ),
    partial=True,
)
add_v2_case(
    "tool.cancel:finished",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(**CAN_CANCEL)
        .apply_if(not violate, lambda t: t.send_tool_update(capabilities=None))
        .end_turn()
    ),
    partial=True,
)
add_v2_case(
    "cap.item-cancel",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(status="paused", **CAN_CANCEL)
        .send_tool_update(capabilities={})
        .apply_if(violate, lambda t: t.add_round_trip(AGENT))
        .send_in_session("tool_call/cancel", toolCallId="t")
    ),
    side=CLIENT,
)
add_v2_case(
    "cap.item-cancel:terminal",
    lambda t, violate: (
        t.start_turn()
        .send_terminal_update(**{} if violate else CAN_CANCEL)
        .send_in_session("terminal/cancel", terminalId="x")
    ),
    side=CLIENT,
)
add_v2_case(
    "terminal.exit-last",
    lambda t, violate: (
        t.start_turn()
        .apply_if(violate, lambda t: t.send_terminal_update(exitStatus={}))
        .send_update("terminal_output_chunk", terminalId="x", data="YQ==")
        .send_terminal_update(exitStatus={})
    ),
)
add_v2_case(
    "content.base64",
    lambda t, violate: t.start_turn().send_terminal_update(
        output={"data": "plain text" if violate else "YQ=="}
    ),
)
add_v2_case(
    "path.absolute",
    lambda t, violate: t.start_turn().send_terminal_update(cwd="a" if violate else "/a"),
)
add_v2_case(
    "path.absolute",
    lambda t, violate: t.start_turn().send_update(
        "tool_call_content_chunk",
        toolCallId="t",
        content={
            "type": "diff",
            "changes": [{"operation": "move", "path": "/a", "oldPath": "b" if violate else "/b"}],
        },
    ),
)
add_v2_case(
    "path.absolute",
    lambda t, violate: t.start_turn().send_in_session(
        "session/request_permission",
        title="Run",
        options=OPTIONS,
        subject={"type": "command", "command": "ls", "cwd": "a" if violate else "/a"},
    ),
)
add_v2_case(
    "diff.consistent",
    lambda t, violate: t.start_turn().send_tool_call(content=build_diff("/b" if violate else "/a")),
)
add_v2_case(
    "diff.consistent:format",
    lambda t, violate: t.start_turn().send_tool_call(
        content=build_diff(header="#" * violate)  # It precedes `diff --git` on its line.
    ),
)
add_v2_case(
    "diff.consistent:absolute",
    lambda t, violate: t.start_turn().send_tool_call(
        content=build_diff("b/a" if violate else "/a")
    ),
)
add_v2_case(
    "diff.consistent:commit-header",
    lambda t, violate: t.start_turn().send_tool_call(
        content=build_diff(header="From 1234567 Mon\n" * violate)
    ),
)
add_v2_case(
    "diff.consistent:duplicate-path",
    lambda t, violate: t.start_turn().send_tool_call(
        content=build_diff(paths=["/a", "/a" if violate else "/b"])
    ),
)
add_v2_case(
    "background.every-state",
    lambda t, violate: (
        t.open_session()
        .send_state("idle", background=[])
        .send_state("idle", **{} if violate else {"background": []})
    ),
)
add_v2_case(
    "background.every-state:null",
    lambda t, violate: (
        t.open_session()
        .send_state("idle", background=[])
        .send_state("idle", background=None if violate else [])
    ),
)
add_v2_case(
    "background.announced",
    lambda t, violate: (
        t.open_session()
        .apply_if(not violate, lambda t: t.send_terminal_update())
        .send_state("idle", background=[TERMINAL])
    ),
)
add_v2_case(
    "background.announced",
    lambda t, violate: (
        t.open_session()
        .apply_if(not violate, lambda t: t.announce_child())
        .send_state("idle", background=[{"type": "subagent", "sessionId": "c"}])
    ),
)
add_v2_case(
    "background.announced:resume",
    lambda t, violate: (
        t.open_session()
        .send_terminal_update()
        .close_session()
        .send_resume()
        .apply_if(not violate, lambda t: t.send_terminal_update())
        .send_state("idle", background=[TERMINAL])
        .send_bare_result()
    ),
)
add_v2_case(
    "background.announced:resume",
    lambda t, violate: (
        t.open_session()
        .send_load()
        .announce_child()
        .send_marker("c")
        .send_marker()
        .apply_if(not violate, lambda t: t.announce_child())
        .send_state("idle", background=[{"type": "subagent", "sessionId": "c"}])
        .send_bare_result()
    ),
)
add_v2_case(
    "background.outcome",
    lambda t, violate: (
        t.open_session()
        .send_terminal_update()
        .send_state("idle", background=[TERMINAL])
        .apply_if(not violate, lambda t: t.send_terminal_update(exitStatus={}))
        .send_state("idle", background=[])
    ),
)
add_v2_case(
    "background.outcome:listed-once",
    lambda t, violate: (
        t.open_session()
        .send_terminal_update()
        .send_tool_call(status="in_progress", content=[TERMINAL])
        .send_state("idle", background=[TERMINAL] + [TOOL] * violate)
    ),
    partial=True,
)
