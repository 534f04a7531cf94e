"""Faults with subagents."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    on_error,
    on_request,
    on_result,
    on_update,
)


def _is_announcement(intercepted: InterceptedMessage) -> bool:
    return "title" in intercepted.update


@on_update("subagent.announce-first", "subagent_update")
def _drop_announcement(intercepted: InterceptedMessage) -> None:
    if _is_announcement(intercepted):
        intercepted.drop_message()


@on_update("subagent.announce-first/tool-content", "subagent_update")
def _refer_to_unknown_session(intercepted: InterceptedMessage) -> None:
    if _is_announcement(intercepted):
        content = [{"type": "session", "sessionId": "unannounced"}]
        tool_call = {"toolCallId": "wait", "title": "Wait", "status": "completed"}
        intercepted.output_messages.append(
            intercepted.build_update("tool_call", **tool_call, content=content)
        )


@on_update("subagent.tree", "subagent_update")
def _announce_self_as_child(intercepted: InterceptedMessage) -> None:
    if _is_announcement(intercepted):
        intercepted.output_messages.append(
            intercepted.build_update("subagent_update", sessionId=intercepted.session_id)
        )


@on_update("subagent.message-parties", "session_message")
def _address_message_to_sender(intercepted: InterceptedMessage) -> None:
    intercepted.update["recipientSessionId"] = intercepted.update.get("senderSessionId")


@on_update("subagent.context", "session_message")
def _send_task_as_user_chunk(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id == intercepted.update.get("recipientSessionId"):
        intercepted.output_messages = [
            intercepted.build_text_chunk("The task", "user_message_chunk")
        ]


@on_error("subagent.restricted", "session/close", "session/delete")
def _accept_request_on_child(intercepted: InterceptedMessage) -> None:
    intercepted.replace_response({})


@on_update("subagent.replay", "subagent_update")
def _record_first_child(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state.setdefault(intercepted.session_id, intercepted.update["sessionId"])


@on_result("subagent.replay", "session/load")
def _replay_child_under_two_parents(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        child = intercepted.build_update(
            "subagent_update", sessionId=intercepted.fault_state[intercepted.session_id]
        )
        moved = intercepted.build_update(
            "subagent_update", sessionId=intercepted.fault_state[intercepted.session_id]
        )
        moved["params"]["sessionId"] = "other-parent"
        intercepted.output_messages[:0] = [
            child,
            intercepted.build_update("subagent_update", sessionId="other-parent"),
            moved,
        ]


@on_update("subagent.cancel/state", "subagent_update")
def _report_cancelled_child_as_finished(intercepted: InterceptedMessage) -> None:
    if (intercepted.update.get("state") or {}).get("stopReason") == "cancelled":
        intercepted.update["state"]["stopReason"] = "end_turn"


@on_update("subagent.cancel/parent", "subagent_update")
def _record_parent(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.update["sessionId"]] = intercepted.session_id


@on_request("subagent.cancel/parent", "session/cancel")
def _cancel_parent_instead(intercepted: InterceptedMessage) -> None:
    intercepted.params["sessionId"] = intercepted.fault_state.get(
        intercepted.session_id, intercepted.session_id
    )
