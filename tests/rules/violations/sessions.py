"""Sessions."""

from acp_harness.rules import NONEXISTENT_MARKER
from tests.rules.transcript_builder import build_text_block
from tests.rules.violations.table import (
    LINK,
    add_agent_case,
    add_client_case,
    build_system_prompt,
    select_if,
)

add_agent_case(
    "session.new", lambda t, violate: t.add_handshake().create_session(5 if violate else "s")
)
add_agent_case(
    "session.id-unique",
    lambda t, violate: (
        t.start_turn()
        .send_tool_call()
        .end_turn()
        .create_session(id := "s" if violate else "z")
        .send_prompt(session=id)
        .send_tool_call(session=id)
        .end_turn()
    ),
)
add_client_case(
    "session.setup-first",
    lambda t, violate: t.open_session().send_prompt(session="z" if violate else "s"),
)
add_agent_case(
    "session.known-id",
    lambda t, violate: t.start_turn().send_chunk(session="z" if violate else "s").end_turn(),
)
add_agent_case(
    "session.known-id",
    lambda t, violate: t.start_turn({"subagents": None}).request_permission(
        "z" if violate else "s"
    ),
)
add_agent_case(
    "session.known-id",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session()
        .send_chunk(session="z" if violate else "s")
        .send_result(sessionId="s")
        .send_chunk()
    ),
)
add_agent_case(
    "mcp.http", lambda t, violate: t.add_handshake(agent={"mcpCapabilities": {"http": not violate}})
)
add_client_case(
    "sysprompt.text-only",
    lambda t, violate: t.add_handshake().send_new_session(
        systemPrompt=build_system_prompt(LINK if violate else build_text_block())
    ),
)
add_client_case(
    "sysprompt.text-only",
    lambda t, violate: t.add_handshake().send_new_session(
        systemPrompt=build_system_prompt(*[build_text_block()] * (not violate))
    ),
)
add_client_case(
    "sysprompt.text-only",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(systemPrompt=build_system_prompt(build_text_block()))
        .send_result(sessionId="s")
        .send_load(systemPrompt=select_if(not violate, build_system_prompt(build_text_block())))
    ),
    clause="resend",
)
add_agent_case(
    "sysprompt.rejects",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(systemPrompt=build_system_prompt(LINK))
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    provoked=True,
)
add_agent_case(
    "sysprompt.rejects",
    lambda t, violate: (
        t.add_handshake()
        .send_new_session(systemPrompt=build_system_prompt(build_text_block(), mode="shout"))
        .send_error_or_result(not violate and -32603, sessionId="s")
    ),
    versions=(1,),
)
add_agent_case(
    "load.replays-all",
    lambda t, violate: t.add_handshake().send_load().send_error_or_result(violate and -32601),
    partial=True,
    clause="error",
    versions=(1,),
)
add_agent_case(
    "load.replay-first",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .send_chunk("user_message")
        .apply_if(not violate, lambda t: t.send_chunk())
        .send_result()
        .send_chunk()
    ),
    partial=True,
    versions=(1,),
)
add_agent_case(
    "load.replay-first",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .apply_if(not violate, lambda t: t.send_chunk("user_message"))
        .send_result()
        .apply_if(violate, lambda t: t.send_chunk("user_message"))
    ),
    partial=True,
    versions=(1,),
)
add_agent_case(
    "resume.succeeds",
    lambda t, violate: (
        t.add_handshake()
        .send_resume()
        .send_error_or_result(violate and -32601)
        .apply_if(not violate, lambda t: t.send_prompt().end_turn())
    ),
)
add_agent_case(
    "resume.no-replay",
    lambda t, violate: (
        t.start_turn()
        .send_chunk()
        .end_turn()
        .close_session()
        .send_resume()
        .apply_if(violate, lambda t: t.send_chunk())
        .send_result()
    ),
)
add_agent_case(
    "load.replays-all",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_load()
        .send_chunk("user_message")
        .send_update("notice", severity="info", title="Old")
        .apply_if(violate, lambda t: t.send_chunk())
        .send_result()
    ),
    clause="notice",
    partial=True,
    versions=(1,),
)
add_agent_case(
    "close.succeeds",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_in_session("session/close")
        .send_error_or_result(violate and -32002)
    ),
    clause="inactive",
)
add_agent_case(
    "close.succeeds",
    lambda t, violate: (
        t.open_session().send_in_session("session/close").send_error_or_result(violate and -32603)
    ),
)
add_agent_case(
    "close.cancels",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .send_in_session("session/close")
        .select_option(None, -2)
        .end_turn("end_turn" if violate else "cancelled", 0)
        .send_result()
    ),
    versions=(1,),
)
add_agent_case(
    "list.succeeds",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list")
        .send_error_or_result(violate and -32603, sessions=[])
    ),
)
add_agent_case(
    "list.succeeds",
    lambda t, violate: (
        t.add_handshake().send_call("session/list").send_result(sessions=None if violate else [])
    ),
)
add_agent_case(
    "list.succeeds",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list")
        .send_session_list(
            "s", updatedAt="yesterday" if violate else "2026-01-02t03:04:05.123456789z"
        )
    ),
    clause="timestamp",
)
add_agent_case(
    "list.cwd-filter",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list", cwd="/tmp/a/")
        .send_session_list("z", cwd="/work" if violate else "/private/tmp/a")
    ),
    clause="other-directory",
    partial=True,
)
add_agent_case(
    "list.cwd-filter",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list")
        .send_session_list()
        .send_call("session/list", cwd="/a")
        .send_error_or_result(violate and -32002, sessions=[])
    ),
    partial=True,
)
add_agent_case(
    "list.bad-cursor",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list", cursor=NONEXISTENT_MARKER)
        .send_error_or_result(not violate and -32602, sessions=[])
    ),
    provoked=True,
)
add_client_case(
    "list.cursor-opaque",
    lambda t, violate: (
        t.add_handshake()
        .send_call("session/list")
        .send_result(sessions=[], nextCursor="a")
        .send_call("session/list", cursor="A" if violate else "a")
        .send_session_list()
    ),
)
add_agent_case(
    "delete.unlisted",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_call("session/list")
        .send_session_list("s")
        .send_in_session("session/delete")
        .send_result()
        .send_call("session/list")
        .send_session_list(*"s" * violate)
    ),
)
add_agent_case(
    "delete.unlisted",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_in_session("session/delete")
        .send_error_or_result(violate and -32603)
        .send_call("session/list")
        .send_session_list()
    ),
    partial=True,
)
add_agent_case(
    "delete.idempotent",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .send_in_session("session/delete")
        .send_result()
        .send_in_session("session/delete")
        .send_error_or_result(violate and -32002)
    ),
)
add_agent_case(
    "title.set",
    lambda t, violate: (
        t.add_handshake()
        .send_in_session("session/set_title", NONEXISTENT_MARKER, title="A")
        .apply_if(violate, lambda t: t.send_result(title="A"))
        .apply_if(not violate, lambda t: t.send_error(-32002, sessionId=NONEXISTENT_MARKER))
    ),
    clause="unknown-session",
    partial=True,
)
add_agent_case(
    "title.set",
    lambda t, violate: (
        t.open_session()
        .send_in_session("session/set_title", title="")
        .send_error_or_result(not violate and -32602, title="")
    ),
    clause="empty",
    partial=True,
)
add_agent_case(
    "title.set",
    lambda t, violate: (
        t.add_handshake()
        .send_in_session("session/set_title", title="")
        .send_error_or_result(not violate and -32602, title="Untitled")
    ),
    clause="substituted",
    partial=True,
)
add_agent_case(
    "error.unknown-session",
    lambda t, violate: (
        t.add_handshake()
        .send_in_session("session/set_title", NONEXISTENT_MARKER, title="A")
        .send_error(-32002, **{} if violate else {"sessionId": NONEXISTENT_MARKER})
    ),
)
add_agent_case(
    "error.unknown-session",
    lambda t, violate: (
        t.add_handshake()
        .send_in_session("session/status", NONEXISTENT_MARKER)
        .send_error(-32602 if violate else -32002, sessionId=NONEXISTENT_MARKER)
    ),
    provoked=True,
    versions=(2,),
)
