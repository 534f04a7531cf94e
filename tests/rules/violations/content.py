"""Schema, content and extensibility."""

from acp_harness.wire.transcript import AGENT
from tests.rules.transcript_builder import build_select, build_text_block
from tests.rules.violations.table import TRACE, add_agent_case, add_client_case, build_image

add_agent_case(
    "schema.valid",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call(kind="shell" if violate else "execute")
        .send_tool_update()
        .end_turn()
    ),
    versions=(1,),
)
add_agent_case(
    "schema.valid",
    lambda t, violate: (
        t.start_turn().send_chunk(content="hi" if violate else build_text_block()).end_turn()
    ),
)
add_agent_case(
    "schema.valid",
    lambda t, violate: t.start_turn().send_update(
        "weather_update" if violate else "session_info_update"
    ),
    versions=(1,),
)
add_agent_case(
    "schema.valid",
    lambda t, violate: (
        t.open_session(modes=5 if violate else None).send_prompt().send_chunk().end_turn()
    ),
    versions=(1,),
)
add_client_case(
    "schema.valid",
    lambda t, violate: t.start_turn({"terminal": "yes" if violate else True}).create_terminal(),
    versions=(1,),
)
add_client_case(
    "schema.valid",
    lambda t, violate: (
        t.start_turn()
        .send_in_session("terminal/create", command="ls")
        .send_result(**{"id" if violate else "terminalId": "x"})
        .send_terminal_request("release")
        .send_result()
    ),
    versions=(1,),
)
add_agent_case(
    "schema.empty-result",
    lambda t, violate: (
        t.open_session().close_session().edit_last_message(result=None if violate else {})
    ),
)
add_client_case(
    "path.absolute",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(cwd="rel" if violate else "/")
        .send_result(sessionId="s")
        .send_prompt()
        .send_tool_call(locations=[{"path": "rel/a" if violate else "/a"}])
        .end_turn()
        .send_call("session/list")
        .send_session_list("s", cwd="rel" if violate else "/")
    ),
    versions=(1,),
)
add_client_case(
    "path.absolute",
    lambda t, violate: t.add_handshake().send_new_session(
        additionalDirectories=["file:///a" if violate else "C:\\a"]
    ),
)
add_client_case(
    "path.absolute",
    lambda t, violate: t.add_handshake().send_new_session(
        mcpServers=[
            {"name": "m", "command": "npx" if violate else "/bin/npx", "args": [], "env": []}
        ]
    ),
    versions=(1,),
)
add_agent_case(
    "path.absolute",
    lambda t, violate: t.start_turn().send_tool_call(
        content=[{"type": "diff", "path": "a" if violate else "\\\\host\\a", "newText": ""}]
    ),
    versions=(1,),
)
add_agent_case(
    "path.absolute",
    lambda t, violate: t.start_turn().request_permission(
        locations=[{"path": "~/a" if violate else "/a"}]
    ),
)
add_agent_case(
    "path.absolute",
    lambda t, violate: (
        t.start_turn()
        .send_in_session("fs/write_text_file", path="a" if violate else "/a", content="")
        .send_error(-32603)
    ),
    versions=(1,),
)
add_agent_case(
    "path.absolute",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list")
        .send_session_list("s", cwd="." if violate else "/")
    ),
)
add_agent_case(
    "path.absolute",
    lambda t, violate: t.start_turn().announce_child(cwd="sub" if violate else "/sub"),
)
add_agent_case(
    "path.absolute",
    lambda t, violate: t.start_turn().send_update(
        "plan_update",
        plan={"type": "markdown", "planId": "p", "content": "", "path": "p" if violate else "/p"},
    ),
)
add_agent_case(
    "path.line-one-based",
    lambda t, violate: t.start_turn().send_in_session(
        "fs/read_text_file", path="/a", line=0 if violate else 1
    ),
    versions=(1,),
)
add_client_case(
    "content.base64",
    lambda t, violate: (
        t.open_session()
        .send_prompt(block := build_image("data:,a" if violate else "YQ=="))
        .send_chunk("user_message", content=block)
    ),
)
add_agent_case(
    "content.base64",
    lambda t, violate: t.start_turn().send_chunk(
        content={
            "type": "resource",
            "resource": {"uri": "a:", "blob": "a b" if violate else "YWJj\r\nYQ=="},
        }
    ),
)
add_agent_case(
    "content.base64",
    lambda t, violate: t.start_turn().send_tool_call(
        content=[{"type": "content", "content": build_image("?" if violate else "")}]
    ),
)
add_agent_case(
    "content.base64",
    lambda t, violate: t.start_turn().send_update(
        "session_message", messageId="m", content=[build_image("?" if violate else "")]
    ),
)
add_agent_case(
    "ext.no-root-fields",
    lambda t, violate: t.open_session(**{"models" if violate else "_meta": {}}),
)
add_agent_case(
    "ext.no-root-fields",
    lambda t, violate: (
        t.start_turn()
        .send_error(-32603)
        .edit_last_message(
            error={"code": -32603, "message": "No", "stack" if violate else "data": "x"}
        )
    ),
    versions=(1,),
)
add_client_case(
    "ext.trace-keys",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(_meta=(meta := {"traceparent": "mine" if violate else TRACE}))
        .send_result(sessionId="s", _meta=meta)
    ),
)
add_agent_case(
    "ext.trace-keys",
    lambda t, violate: t.start_turn().send_chunk(
        _meta={"baggage": {} if violate else "a=1, b=2;c"}
    ),
)
add_agent_case(
    "ext.trace-keys",
    lambda t, violate: t.start_turn().send_chunk(_meta={"tracestate": "on" if violate else "a=1"}),
)
add_agent_case(
    "ext.method-prefix",
    lambda t, violate: (
        t.start_turn().send_call("cursor/task" if violate else "_cursor/task", AGENT).send_result()
    ),
)
add_agent_case(
    "ext.open-values",
    lambda t, violate: t.open_session(
        configOptions=[build_select(category="mine" if violate else "_mine")]
    ),
)
add_agent_case(
    "ext.open-values",
    lambda t, violate: t.open_session().send_update(
        "notice", title="Hi", severity="grave" if violate else "info"
    ),
)
add_client_case(
    "ext.open-values",
    lambda t, violate: (
        t.start_turn().request_form().send_result(action="later" if violate else "_later")
    ),
)
