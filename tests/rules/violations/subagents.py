"""Subagents and unstable features."""

from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import AGENT
from tests.rules.transcript_builder import build_select, build_text_block
from tests.rules.violations.table import (
    ARCHIVE,
    CANCELLABLE,
    DRAFTS,
    add_agent_case,
    add_client_case,
    build_image,
    build_session_capabilities,
    select_if,
)

add_agent_case(
    "subagent.announce-first",
    lambda t, violate: (
        t.start_turn()
        .apply_if(violate, lambda t: t.send_chunk(session="c"))
        .announce_child()
        .send_chunk(session="c")
        .end_turn()
    ),
    versions=(1,),
)
add_agent_case(
    "subagent.announce-first",
    lambda t, violate: (
        t.start_turn()
        .apply_if(not violate, lambda t: t.announce_child())
        .send_tool_call(content=[{"type": "session", "sessionId": "c"}])
        .announce_child()
    ),
    clause="tool-content",
)
add_agent_case(
    "subagent.announce-first",
    lambda t, violate: (
        t.open_session()
        .announce_child()
        .close_session()
        .send_resume()
        .send_result()
        .apply_if(not violate, lambda t: t.announce_child())
        .send_chunk(session="c")
    ),
)
PARTICIPANTS = {"senderSessionId": "s", "recipientSessionId": "c"}
add_agent_case(
    "subagent.tree", lambda t, violate: t.start_turn().announce_child("s" if violate else "c")
)
add_agent_case(
    "subagent.tree",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .announce_child("d", "c")
        .announce_child("c" if violate else "e", "d")
    ),
)
add_agent_case(
    "subagent.tree",
    lambda t, violate: t.start_turn().announce_child().announce_child("c" if violate else "d", "c"),
)
add_agent_case(
    "subagent.tree",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .announce_child("d")
        .announce_child("d" if violate else "e", "c")
    ),
    clause="parent",
)
add_agent_case(
    "subagent.message-parties",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_update("session_message", messageId="a", **PARTICIPANTS, recipientMessageId="b")
        .send_update(
            "session_message",
            "c",
            messageId="b",
            **PARTICIPANTS,
            senderMessageId="z" if violate else "a",
        )
    ),
)
add_agent_case(
    "subagent.announce-first",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_update("session_message", messageId="m", recipientSessionId="z" if violate else "c")
    ),
)
add_agent_case(
    "subagent.message-parties",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_update("session_message", messageId="m", senderSessionId="s")
        .send_update("session_message", messageId="m", recipientSessionId="s" if violate else "c")
    ),
    clause="participants",
)
add_agent_case(
    "subagent.message-parties",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_update(
            "session_message",
            messageId="m",
            recipientMessageId="z" if violate else "n",
            **(ends := {"senderSessionId": "s", "recipientSessionId": "c"}),
        )
        .send_update("session_message", "c", messageId="n", senderMessageId="m", **ends)
    ),
)
add_agent_case(
    "subagent.context",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_chunk("user_message" if violate else "session_message", session="c", messageId="m")
        .send_chunk("user_message", session="c")
    ),
)
add_agent_case(
    "subagent.context",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_update(
            "config_option_update",
            "c",
            configOptions=[build_select(values="ab" if violate else "a")],
        )
    ),
    partial=True,
    clause="options",
)
add_agent_case(
    "subagent.context",
    lambda t, violate: (
        t.start_turn().announce_child().create_terminal("c", cwd=select_if(not violate, "/a"))
    ),
    partial=True,
    clause="terminal-cwd",
)
add_agent_case(
    "subagent.cancel",
    lambda t, violate: (
        t.start_turn()
        .announce_child(**CANCELLABLE)
        .request_permission("c")
        .send_cancel("c")
        .select_option(None)
        .announce_child(
            state={"state": "idle", "stopReason": "end_turn" if violate else "cancelled"}
        )
    ),
    versions=(1,),
)
add_agent_case(
    "subagent.cancel",
    lambda t, violate: (
        t.start_turn()
        .announce_child(**CANCELLABLE)
        .send_cancel("c")
        .announce_child(state={"state": "unknown"})
        .end_turn("cancelled" if violate else "end_turn")
    ),
    clause="parent",
    versions=(1,),
)
add_agent_case(
    "subagent.restricted",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_call("session/list")
        .send_session_list("c" if violate else "s")
    ),
    clause="listed",
)
add_agent_case(
    "subagent.restricted",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_in_session("session/delete", "c")
        .send_error_or_result(not violate and -32602)
    ),
    provoked=True,
)
add_agent_case(
    "subagent.restricted",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_in_session("session/close", "c")
        .send_error(-32002 if violate else -32602)
    ),
    provoked=True,
)
add_agent_case(
    "subagent.replay",
    lambda t, violate: (
        t.open_session()
        .announce_child()
        .announce_child("d", "c")
        .close_session()
        .send_load()
        .announce_child()
        .announce_child("d", "s" if violate else "c")
        .send_result()
    ),
    versions=(1,),
)
add_agent_case(
    "subagent.replay",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .request_permission("c")
        .select_option("no")
        .end_turn()
        .close_session()
        .send_load()
        .announce_child()
        .request_permission("c", toolCallId="t" if violate else "u")
    ),
    clause="recorded-request",
    versions=(1,),
)
add_client_case(
    "subagent.hands-off",
    lambda t, violate: (
        t.start_turn()
        .announce_child(**CANCELLABLE)
        .apply_if(violate, lambda t: t.send_prompt(session="c"))
        .send_cancel("c")
    ),
)
add_client_case(
    "subagent.hands-off",
    lambda t, violate: (
        t.add_handshake()
        .send_load()
        .announce_child(**CANCELLABLE)
        .send_result()
        .apply_if(not violate, lambda t: t.announce_child(**CANCELLABLE))
        .send_cancel("c")
    ),
    versions=(1,),
)
add_client_case(
    "subagent.hands-off",
    lambda t, violate: (
        t.start_turn()
        .announce_child(**CANCELLABLE)
        .announce_child(capabilities=None)
        .apply_if(violate, lambda t: t.add_round_trip(AGENT))
        .send_cancel("c")
    ),
)
add_client_case(
    "subagent.answers",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .end_turn()
        .request_permission("c")
        .send_error_or_result(violate and -32002, outcome={"outcome": "cancelled"})
    ),
)
add_client_case(
    "subagent.answers",
    lambda t, violate: (
        t.start_turn()
        .announce_child(**CANCELLABLE)
        .request_permission("c")
        .advance_clock(2)
        .send_cancel("c")
        .select_option("no" if violate else None)
    ),
    clause="cancelled",
)
add_agent_case(
    "unstable.update-gates",
    lambda t, violate: t.open_session(select_if(not violate, DRAFTS)).send_update(
        "prompt_suggestions_update", suggestions=[]
    ),
    partial=True,
)
add_agent_case(
    "unstable.suggestions",
    lambda t, violate: t.open_session(DRAFTS).send_update(
        "prompt_suggestions_update",
        suggestions=[{"prompt": [build_text_block(" " if violate else "Go")]}],
    ),
)
add_agent_case(
    "unstable.update-gates",
    lambda t, violate: t.open_session(
        {"session": {"promptSuggestions": {"image": select_if(not violate, {})}}}
    ).send_update("prompt_suggestions_update", suggestions=[{"prompt": [build_image("")]}]),
    partial=True,
)
add_agent_case(
    "unstable.suggestions",
    lambda t, violate: t.open_session(
        {"session": {"promptSuggestions": {"image": {}}}},
        {"promptCapabilities": {"image": not violate}},
    ).send_update("prompt_suggestions_update", suggestions=[{"prompt": [build_image("")]}]),
)
add_agent_case(
    "unstable.suggestions",
    lambda t, violate: (
        t.open_session(DRAFTS)
        .send_update("prompt_suggestions_update", suggestions=[{"prompt": [build_text_block()]}])
        .send_prompt()
        .apply_if(not violate, lambda t: t.send_update("prompt_suggestions_update", suggestions=[]))
        .end_turn()
    ),
    clause="stale",
)
ANCHOR = {"type": "tool_call", "toolCallId": "t", "position": "after"}
add_agent_case(
    "unstable.cursors",
    lambda t, violate: (
        t.start_turn(DRAFTS)
        .send_tool_call()
        .send_update("cursor_update", cursorId="k", anchor=select_if(not violate, ANCHOR))
    ),
)
add_agent_case(
    "unstable.cursors",
    lambda t, violate: (
        t.start_turn(DRAFTS)
        .send_chunk(messageId="m")
        .send_update(
            "cursor_update",
            cursorId="k",
            anchor={
                "type": "agent_message",
                "messageId": "z" if violate else "m",
                "position": "after",
            },
        )
    ),
    clause="unreported-anchor",
)
add_agent_case(
    "unstable.cursors",
    lambda t, violate: t.start_turn(DRAFTS).send_update(
        "cursor_update",
        cursorId="k",
        anchor={"type": "user_message", "messageId": "z" if violate else "u", "position": "before"},
    ),
    clause="unreported-anchor",
    versions=(2,),
)
add_agent_case(
    "unstable.cursors",
    lambda t, violate: (
        t.start_turn(DRAFTS)
        .send_tool_call()
        .send_update("cursor_update", cursorId="k", anchor=ANCHOR)
        .send_update(
            "cursor_update",
            cursorId="k",
            anchor=ANCHOR | {"position": "before" if violate else "after"},
        )
    ),
)
add_agent_case(
    "unstable.cursors",
    lambda t, violate: (
        t.open_session(DRAFTS, ARCHIVE)
        .send_in_session("session/fork", cwd="/work", mcpServers=[], cursorId=NONEXISTENT_MARKER)
        .send_error_or_result(not violate and -32602, sessionId="z")
    ),
    clause="unknown-cursor",
    partial=True,
)
add_agent_case(
    "unstable.archive",
    lambda t, violate: t.add_handshake(
        agent=build_session_capabilities(archive={}, list=select_if(not violate, {}))
    ),
    partial=True,
    versions=(1,),
)
add_agent_case(
    "unstable.archive",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_call("session/list")
        .send_session_list("s", archived=violate)
    ),
    partial=True,
)
add_agent_case(
    "unstable.archive",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_call("session/list", archived="some")
        .send_error_or_result(not violate and -32602, sessions=[])
    ),
    clause="unknown-filter",
    partial=True,
)
add_agent_case(
    "unstable.archive",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_in_session("session/archive", NONEXISTENT_MARKER)
        .send_error_or_result(not violate and -32002)
    ),
    clause="unknown-session",
    partial=True,
)
add_agent_case(
    "unstable.options",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_in_session("session/options", NONEXISTENT_MARKER, cwd="/a")
        .send_error_or_result(not violate and -32002)
    ),
    clause="unknown-session",
    partial=True,
)
add_agent_case(
    "unstable.initial-config",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_new_session(configOptions=[{"configId": "a", "value": "b"}] * 2)
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    versions=(1,),
)
add_agent_case(
    "unstable.initial-config",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_new_session(configOptions=[{"configId": "model", "value": "a"}])
        .send_result(sessionId="s", configOptions=select_if(not violate, [build_select()]))
    ),
    clause="result",
    partial=True,
    versions=(1,),
)
add_agent_case(
    "unstable.initial-config",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_new_session(configOptions=[{"configId": "a", "type": "boolean", "value": "x"}])
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    provoked=True,
)
add_agent_case(
    "unstable.initial-config",
    lambda t, violate: (
        t.add_handshake(agent=ARCHIVE)
        .send_new_session(configOptions=[{"value": "x"}])
        .send_error_or_result(not violate and -32602, sessionId="s")
    ),
    provoked=True,
    versions=(1,),
)
