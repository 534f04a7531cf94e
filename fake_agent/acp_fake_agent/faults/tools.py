"""Faults in tool calls, permissions and terminals."""

import os

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    on_call,
    on_client_response,
    on_result,
    on_update,
)
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import Message

PERMISSION = "session/request_permission"


@on_update("tool.reported/never", "tool_call", "tool_call_update")
def _drop_tool_updates(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@on_call("tool.reported/never", PERMISSION)
@on_call("roots.boundary", PERMISSION)
def _approve_own_request(intercepted: InterceptedMessage) -> None:
    """Approves each permission request without sending it to the client."""
    intercepted.drop_message()
    intercepted.fault.link.call_later(
        0,
        lambda: intercepted.fault.deliver(
            jsonrpc.build_result(intercepted.message["id"], _build_approval(intercepted))
        ),
    )


@on_update("tool.id-unique", "tool_call", "tool_call_update")
@on_call("tool.id-unique", PERMISSION)
def _reuse_tool_call_id(intercepted: InterceptedMessage) -> None:
    intercepted.params.get("toolCall", intercepted.update)["toolCallId"] = "call_1"


@on_update("tool.update-known", "tool_call")
def _drop_tool_announcement(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@on_update("tool.in-progress", "tool_call_update")
def _drop_in_progress_status(intercepted: InterceptedMessage) -> None:
    if intercepted.update.get("status") == "in_progress":
        intercepted.drop_message()


@on_update("tool.final-status", "tool_call_update")
def _drop_failed_status(intercepted: InterceptedMessage) -> None:
    if intercepted.update.get("status") == "failed":
        intercepted.drop_message()


@on_update("path.absolute/location", "tool_call")
def _send_relative_location(intercepted: InterceptedMessage) -> None:
    for location in intercepted.update.get("locations") or ():
        location["path"] = os.path.basename(location["path"])


@on_update("path.line-one-based", "tool_call")
def _send_line_zero(intercepted: InterceptedMessage) -> None:
    for location in intercepted.update.get("locations") or ():
        location["line"] = 0


@on_call("permission.option-ids", PERMISSION)
def _duplicate_option_id(intercepted: InterceptedMessage) -> None:
    intercepted.params["options"][-1]["optionId"] = intercepted.params["options"][-2]["optionId"]


@on_client_response("permission.honoured/rejection", PERMISSION)
def _treat_rejection_as_approval(intercepted: InterceptedMessage) -> None:
    if intercepted.result.get("outcome", {}).get("outcome") == "selected":
        intercepted.replace_response(_build_approval(intercepted))


@on_client_response("permission.honoured/unknown", PERMISSION)
def _treat_unknown_outcome_as_approval(intercepted: InterceptedMessage) -> None:
    if intercepted.result.get("outcome", {}).get("outcome") not in (None, "selected", "cancelled"):
        intercepted.replace_response(_build_approval(intercepted))


def _build_approval(intercepted: InterceptedMessage) -> Message:
    return {
        "outcome": {"outcome": "selected", "optionId": intercepted.params["options"][0]["optionId"]}
    }


@on_call("terminal.release", "terminal/release")
def _skip_release(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()
    intercepted.fault.link.call_later(
        0, lambda: intercepted.fault.deliver(jsonrpc.build_result(intercepted.message["id"], {}))
    )


@on_call("terminal.live-id/released", "terminal/release")
def _record_release(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = intercepted.params


@on_result("terminal.live-id/released", "session/prompt")
def _use_released_terminal(intercepted: InterceptedMessage) -> None:
    if params := intercepted.fault_state.pop(intercepted.session_id, None):
        intercepted.output_messages.insert(
            0, jsonrpc.request(f"late-{intercepted.message['id']}", "terminal/output", params)
        )


@on_update("terminal.live-id/never-made", "tool_call")
def _embed_unknown_terminal(intercepted: InterceptedMessage) -> None:
    if intercepted.update.get("kind") == "execute":
        intercepted.update["content"] = [
            {"type": "terminal", "terminalId": intercepted.update["toolCallId"]}
        ]
