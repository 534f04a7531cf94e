"""Faults of ACP v2 in prompts, session states, tool calls and background work."""

from collections.abc import Callable
from typing import Final

from acp_fake_agent.faults.hooks import (
    Hook,
    InterceptedMessage,
    on_call,
    on_request,
    on_result,
    on_update,
)
from acp_harness.protocol.builders import build_text_block
from acp_harness.wire.json_access import get_array
from acp_harness.wire.jsonrpc import INVALID_REQUEST, build_notification

_TERMINAL: Final = {"type": "terminal", "terminalId": "extra"}


def _hook_work_end(name: str) -> Callable[[Hook], Hook]:
    """Like `on_update`, for each `idle` that has a stop reason."""

    def register_fault(hook: Hook) -> Hook:
        on_update(name, "state_update")(
            lambda intercepted: intercepted.update.get("stopReason") and hook(intercepted)
        )
        return hook

    return register_fault


def _add_dropped_state_fault(name: str, state: str) -> None:
    @on_update(name, "state_update")
    def _drop_state(intercepted: InterceptedMessage) -> None:
        if intercepted.update["state"] == state:
            intercepted.drop_message()


_add_dropped_state_fault("state.running", "running")
_add_dropped_state_fault("state.requires-action", "requires_action")


@_hook_work_end("state.idle")
@on_update("prompt.user-message", "user_message", "user_message_chunk")
@on_call("cancel.withdraws-requests", "$/cancel_request")
def _drop_message(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@on_result("prompt.accepted", "session/prompt")
def _hold_response(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state.setdefault(intercepted.session_id, []).append(intercepted.message)
    intercepted.drop_message()


@_hook_work_end("prompt.accepted")
def _release_responses(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages += intercepted.fault_state.pop(intercepted.session_id, [])


@on_result("prompt.message-id/v2", "session/prompt")
@on_update("prompt.message-id/v2", "user_message")
def _reuse_user_message_id(intercepted: InterceptedMessage) -> None:
    (intercepted.result or intercepted.update)["messageId"] = "message"


@on_update("prompt.busy", "state_update")
def _record_state(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = intercepted.update["state"]


@on_request("prompt.busy", "session/prompt")
def _reject_prompt_during_work(intercepted: InterceptedMessage) -> None:
    if intercepted.fault_state.get(intercepted.session_id, "idle") != "idle":
        intercepted.send_error(INVALID_REQUEST)


@on_request("prompt.idempotent", "session/prompt")
def _ignore_idempotency_key(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("idempotencyKey", None)


@_hook_work_end("prompt.stop-reason/v2")
def _omit_stop_reason(intercepted: InterceptedMessage) -> None:
    del intercepted.update["stopReason"]


@_hook_work_end("cancel.stop-reason/v2")
@_hook_work_end("close.cancels/v2")
def _end_cancelled_work_normally(intercepted: InterceptedMessage) -> None:
    if intercepted.update["stopReason"] == "cancelled":
        intercepted.update["stopReason"] = "end_turn"


@_hook_work_end("cancel.no-late-updates/v2")
def _finish_message_after_idle(intercepted: InterceptedMessage) -> None:
    if intercepted.update["stopReason"] == "cancelled":
        intercepted.fault_state["count"] = count = intercepted.fault_state.get("count", 0) + 1
        chunk = {"messageId": f"late-{count}", "content": build_text_block("Stopping")}
        intercepted.insert_update("agent_message_chunk", **chunk)
        intercepted.append_update("agent_message_chunk", **chunk)


@on_update("tool.status-order", "tool_call_update")
def _reopen_finished_tool_call(intercepted: InterceptedMessage) -> None:
    if intercepted.update.get("status") == "completed":
        intercepted.insert_update(
            "tool_call_update", toolCallId=intercepted.update["toolCallId"], status="failed"
        )


@on_update("diff.consistent", "tool_call_update")
def _send_git_prefixes(intercepted: InterceptedMessage) -> None:
    for content in get_array(intercepted.update, "content"):
        for change in get_array(content, "changes"):
            path = change["path"]
            text = f"diff --git a{path} b{path}\n--- a{path}\n+++ b{path}\n"
            content["patch"] = {"format": "git_patch", "text": text}


@_hook_work_end("terminal.exit-last")
def _send_output_after_exit(intercepted: InterceptedMessage) -> None:
    intercepted.insert_update("terminal_update", terminalId="extra", exitStatus={})
    intercepted.insert_update("terminal_output_chunk", terminalId="extra", data="YQ==")


@on_update("background.every-state", "state_update")
def _list_background_only_while_running(intercepted: InterceptedMessage) -> None:
    intercepted.update.pop("background", None)
    if intercepted.update["state"] == "running":
        intercepted.update["background"] = []


@on_update("background.announced", "state_update")
def _list_unannounced_terminal(intercepted: InterceptedMessage) -> None:
    intercepted.update["background"] = [_TERMINAL]


@on_update("background.outcome", "state_update")
def _unlist_running_terminal(intercepted: InterceptedMessage) -> None:
    is_running = intercepted.update["state"] == "running"
    if is_running:
        intercepted.insert_update("terminal_update", terminalId="extra")
    intercepted.update["background"] = [_TERMINAL] if is_running else []


@on_update("subagent.mirror", "subagent_update")
def _omit_mirrored_state(intercepted: InterceptedMessage) -> None:
    intercepted.update.pop("state", None)


@on_call("permission.honoured/v2-late", "session/request_permission")
def _record_blocked_session(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = intercepted.message["id"]


@on_request("permission.honoured/v2-late", "session/cancel")
def _confirm_cancel_without_stopping(intercepted: InterceptedMessage) -> None:
    if (request_id := intercepted.fault_state.pop(intercepted.session_id, None)) is not None:
        intercepted.drop_message()
        intercepted.fault.send(build_notification("$/cancel_request", {"requestId": request_id}))
        idle = intercepted.build_update(
            "state_update", state="idle", stopReason="cancelled", background=[]
        )
        intercepted.fault.send(idle)


@on_update("resume.state/idle", "state_update")
def _report_repeated_block_as_idle(intercepted: InterceptedMessage) -> None:
    state = intercepted.update["state"]
    if state == "requires_action" == intercepted.fault_state.get(intercepted.session_id):
        intercepted.update["state"] = "idle"
    intercepted.fault_state[intercepted.session_id] = state


@on_update("close.cancels/v2-child", "subagent_update")
def _record_child(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.update["sessionId"]] = "child"


@on_call("close.cancels/v2-child", "session/request_permission", "$/cancel_request")
def _keep_child_request_pending(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.fault_state[intercepted.message["id"]] = "request"
    elif intercepted.params.get("requestId") in intercepted.fault_state:
        intercepted.drop_message()
