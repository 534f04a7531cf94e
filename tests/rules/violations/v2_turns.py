"""Prompts, session states, cancellation and closing in v2."""

from acp_harness.wire.transcript import AGENT, CLIENT
from tests.rules.transcript_builder import INFO, OPTIONS
from tests.rules.violations.table import ONE_OK, add_v2_case

ERROR = {"code": -32603, "message": "Failed"}


add_v2_case(
    "prompt.accepted",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .apply_if(violate, lambda t: t.send_result())
        .apply_if(not violate, lambda t: t.accept_prompt())
    ),
)
add_v2_case(
    "prompt.accepted:error",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .send_message()
        .send_error_or_result(violate and -32603, messageId="u")
    ),
)
add_v2_case(
    "prompt.user-message",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .send_result(messageId="u")
        .send_message(id="z" if violate else "u")
        .send_state("running")
        .end_turn()
    ),
)
add_v2_case(
    "prompt.user-message",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .send_state("running")
        .send_state("idle", "end_turn")
        .send_result(messageId="u")
        .apply_if(not violate, lambda t: t.send_message())
        .close_connection()
    ),
    partial=True,
)
add_v2_case(
    "prompt.message-id",
    lambda t, violate: (
        t.start_turn().end_turn().send_prompt().accept_prompt("u" if violate else "v")
    ),
)
add_v2_case(
    "prompt.message-id:agent-message",
    lambda t, violate: (
        t.start_turn()
        .send_chunk()
        .end_turn()
        .send_prompt()
        .accept_prompt("v")
        .send_chunk(messageId="m" if violate else "n")
        .end_turn()
    ),
)
add_v2_case(
    "prompt.busy",
    lambda t, violate: (
        t.start_turn().send_prompt().send_error_or_result(violate and -32600, messageId="v")
    ),
)
add_v2_case(
    "prompt.busy:cancelling",
    lambda t, violate: (
        t.start_turn()
        .send_cancel()
        .send_prompt()
        .send_error_or_result(violate and -32600, messageId="v")
    ),
)
add_v2_case(
    "prompt.idempotent",
    lambda t, violate: (
        t.open_session()
        .send_keyed_prompt()
        .accept_prompt()
        .end_turn()
        .send_keyed_prompt()
        .send_result(messageId="v" if violate else "u")
    ),
)
add_v2_case(
    "prompt.idempotent:invalid-key",
    lambda t, violate: (
        t.open_session()
        .send_keyed_prompt("")
        .send_error_or_result(not violate and -32602, messageId="u")
    ),
    provoked=True,
    partial=True,
)
add_v2_case(
    "prompt.idempotent:retained",
    lambda t, violate: (
        t.open_session()
        .send_keyed_prompt()
        .accept_prompt()
        .end_turn()
        .close_session()
        .send_load()
        .send_message()
        .send_result()
        .send_keyed_prompt()
        .send_result(messageId="v" if violate else "u")
    ),
)
add_v2_case(
    "prompt.key-reuse",
    lambda t, violate: (
        t.open_session()
        .send_keyed_prompt()
        .end_turn()
        .send_keyed_prompt("k" if violate else "l", "other")
    ),
    side=CLIENT,
)
add_v2_case(
    "prompt.stop-reason", lambda t, violate: t.start_turn().end_turn(None if violate else "refusal")
)
add_v2_case(
    "prompt.stop-reason:error",
    lambda t, violate: t.start_turn().end_turn("error", error=None if violate else ERROR),
)
add_v2_case(
    "state.running",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .send_result(messageId="u")
        .send_message()
        .apply_if(not violate, lambda t: t.send_state("running"))
        .send_chunk()
        .end_turn()
    ),
)
add_v2_case(
    "state.running:resumed",
    lambda t, violate: (
        t.start_turn()
        .block_on_permission()
        .select_option()
        .apply_if(not violate, lambda t: t.send_state("running"))
        .send_tool_update(status="in_progress")
        .send_tool_update(status="completed")
        .end_turn()
    ),
)
add_v2_case(
    "state.running:resumed",
    lambda t, violate: (
        t.start_turn()
        .block_on_permission()
        .select_option("no")
        .send_tool_update(status="failed")
        .send_chunk()
        .end_turn("end_turn" if violate else "cancelled")
    ),
)
add_v2_case(
    "state.running:unprompted",
    lambda t, violate: (
        t.start_turn()
        .end_turn()
        .apply_if(not violate, lambda t: t.send_state("running"))
        .send_chunk()
    ),
)
add_v2_case(
    "state.idle:late-update",
    lambda t, violate: (
        t.start_turn().send_chunk().end_turn().apply_if(violate, lambda t: t.send_chunk())
    ),
)
add_v2_case(
    "state.requires-action",
    lambda t, violate: (
        t.start_turn()
        .apply_if(not violate, lambda t: t.send_state("requires_action"))
        .request_permission()
        .select_option("no")
        .send_tool_update(status="failed")
        .end_turn()
    ),
)
add_v2_case(
    "cancel.stop-reason",
    lambda t, violate: (
        t.start_turn()
        .block_on_permission()
        .send_cancel()
        .withdraw_request()
        .send_tool_update(status="cancelled")
        .end_turn("end_turn" if violate else "cancelled")
    ),
)
add_v2_case(
    "cancel.no-late-updates",
    lambda t, violate: (
        t.start_turn()
        .send_chunk()
        .send_cancel()
        .end_turn("cancelled")
        .apply_if(violate, lambda t: t.send_chunk())
        .add_round_trip()
    ),
)
add_v2_case(
    "cancel.withdraws-requests",
    lambda t, violate: (
        t.start_turn()
        .block_on_permission()
        .send_cancel()
        .send_tool_update(status="cancelled")
        .end_turn("cancelled")
        .apply_if(not violate, lambda t: t.withdraw_request())
        .add_round_trip()
    ),
)
add_v2_case(
    "cancel.withdraws-requests",
    lambda t, violate: (
        t.start_turn()
        .block_on_permission()
        .send_cancel()
        .apply_if(not violate, lambda t: t.withdraw_request())
        .send_tool_update(status="cancelled")
        .end_turn("cancelled")
        .close_connection()
    ),
)
add_v2_case(
    "cancel.permission",
    lambda t, violate: (
        t.start_turn()
        .request_permission()
        .withdraw_request()
        .add_round_trip(AGENT)
        .select_option("yes" if violate else None)
    ),
    side=CLIENT,
)
add_v2_case(
    "cancel.permission",
    lambda t, violate: (
        t.start_turn()
        .request_form()
        .withdraw_request()
        .send_error_or_result(violate and -32800, action="cancel")
    ),
    side=CLIENT,
)
add_v2_case(
    "cancel.held-prompts",
    lambda t, violate: (
        t.start_turn().send_prompt().send_cancel().send_error(-32603 if violate else -32800)
    ),
)
add_v2_case(
    "cancel.held-prompts:close",
    lambda t, violate: (
        t.start_turn()
        .send_prompt()
        .send_in_session("session/close")
        .send_state("idle", "cancelled")
        .send_result()
        .send_error(-32603 if violate else -32800)
    ),
)
add_v2_case(
    "cancel.held-prompts:later-prompt",
    lambda t, violate: (
        t.start_turn()
        .send_cancel()
        .send_prompt()
        .send_error_or_result(violate and -32800, messageId="v")
    ),
    partial=True,
)
add_v2_case(
    "close.cancels",
    lambda t, violate: (
        t.start_turn()
        .send_in_session("session/close")
        .apply_if(not violate, lambda t: t.end_turn("cancelled"))
        .send_result()
    ),
)
add_v2_case(
    "close.cancels:requests",
    lambda t, violate: (
        t.open_session()
        .request_form()
        .apply_if(not violate, lambda t: t.withdraw_request())
        .close_session()
    ),
    partial=True,
)
add_v2_case(
    "close.cancels:silent",
    lambda t, violate: (
        t.open_session()
        .close_session()
        .apply_if(violate, lambda t: t.send_update("session_info_update"))
    ),
    partial=True,
)
add_v2_case(
    "subagent.mirror",
    lambda t, violate: (
        t.start_turn()
        .announce_child()
        .send_state("running", session="c")
        .apply_if(not violate, lambda t: t.announce_child(state={"state": "running"}))
        .send_state("idle", "end_turn", "c")
    ),
)


add_v2_case(
    "subagent.cancel",
    lambda t, violate: (
        t.start_turn()
        .announce_child(capabilities={"cancel": {}}, state={"state": "requires_action"})
        .send_state("requires_action", session="c")
        .send_in_session("session/request_permission", "c", title="Go", options=OPTIONS)
        .send_cancel("c")
        .withdraw_request()
        .send_state("idle", "end_turn" if violate else "cancelled", "c")
    ),
)
add_v2_case(
    "cancel.withdraws-requests:elicitation",
    lambda t, violate: (
        t.start_turn()
        .send_state("requires_action")
        .request_form(**ONE_OK)
        .send_cancel()
        .apply_if(not violate, lambda t: t.withdraw_request())
        .end_turn("cancelled")
        .add_round_trip()
    ),
)
add_v2_case(
    "ext.open-values",
    lambda t, violate: t.start_turn().announce_child(
        state={"state": "idle", "stopReason": "done" if violate else "_done"}
    ),
)
add_v2_case(
    "ext.open-values",
    lambda t, violate: t.start_turn().send_chunk(
        content={
            "type": "text",
            "text": "",
            "annotations": {"audience": ["bot" if violate else "_bot"]},
        }
    ),
)
SKILLS = [{"type": "skill", "name": "a", "description": ""}]
for capabilities, send_draft in (
    ({"commands": {"skill": {}}}, lambda t: t.create_session("z", availableCommands=SKILLS)),
    (
        {"commands": {"skill": {}}},
        lambda t: t.send_update("available_commands_update", availableCommands=SKILLS),
    ),
    ({"rewind": {}}, lambda t: t.send_update("session_rewound", cursorId="c")),
    (
        {"rewind": {}},
        lambda t: t.send_message().send_update(
            "cursor_update",
            cursorId="c",
            capabilities={"rewind": {}},
            anchor={"type": "user_message", "messageId": "u", "position": "after"},
        ),
    ),
):
    add_v2_case(
        "unstable.update-gates",
        lambda t, violate, capabilities=capabilities, send_draft=send_draft: send_draft(
            t.send_call(
                "initialize",
                protocolVersion=2,
                info=INFO,
                capabilities={"session": {} if violate else capabilities},
            )
            .send_initialize_result()
            .create_session()
        ),
        partial=True,
    )
