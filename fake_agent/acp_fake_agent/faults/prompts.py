"""Faults in a turn: content, plans, elicitations and stop reasons."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    add_error_fault,
    on_call,
    on_client_response,
    on_request,
    on_result,
    on_update,
)
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS

ELICITATION_METHOD = "elicitation/create"


def _add_block_rejection_fault(name: str, kind: str) -> None:
    def contains_block(intercepted: InterceptedMessage) -> bool:
        return any(block.get("type") == kind for block in intercepted.params.get("prompt") or ())

    add_error_fault(name, "session/prompt", INVALID_PARAMS, contains_block)


_add_block_rejection_fault("prompt.text", "text")
_add_block_rejection_fault("prompt.resource-link", "resource_link")
_add_block_rejection_fault("prompt.rich-content", "audio")


@on_request("prompt.succeeds", "session/prompt")
def _fail_after_first_prompt(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.send_error(INTERNAL_ERROR)
    intercepted.fault_state[intercepted.session_id] = "prompted"


@on_result("prompt.stop-reason", "session/prompt")
def _send_unknown_stop_reason(intercepted: InterceptedMessage) -> None:
    if intercepted.result.get("stopReason") == "end_turn":
        intercepted.result["stopReason"] = "done"


@on_update("prompt.message-id", "agent_message_chunk")
def _reuse_message_id(intercepted: InterceptedMessage) -> None:
    intercepted.update["messageId"] = "message"


@on_update("plan.reported", "plan", "plan_update")
def _report_plan_as_tool_call(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state["count"] = intercepted.fault_state.get("count", 0) + 1
    call = {
        "toolCallId": f"todo-{intercepted.fault_state['count']}",
        "title": "Todos",
        "status": "completed",
    }
    intercepted.output_messages = [
        intercepted.build_update("tool_call", **call, rawInput=intercepted.update)
    ]


@on_update("plan.whole", "plan", "plan_update")
def _send_only_changed_entries(intercepted: InterceptedMessage) -> None:
    plan = intercepted.update.get("plan", intercepted.update)
    previous_entries = intercepted.fault_state.get(intercepted.session_id, ())
    intercepted.fault_state[intercepted.session_id] = plan["entries"]
    plan["entries"] = [entry for entry in plan["entries"] if entry not in previous_entries]


@on_update("compaction.lifecycle", "compaction_update")
def _restart_completed_compaction(intercepted: InterceptedMessage) -> None:
    if intercepted.update["status"] == "completed":
        intercepted.output_messages.append(
            intercepted.build_update(
                "compaction_update", **intercepted.update | {"status": "in_progress"}
            )
        )


@on_call("elicit.flat-form", ELICITATION_METHOD)
def _nest_form_field(intercepted: InterceptedMessage) -> None:
    if form := intercepted.params.get("requestedSchema"):
        form["properties"]["address"] = {"type": "object", "properties": {}}


@on_call("elicit.secrets", ELICITATION_METHOD)
def _add_password_field(intercepted: InterceptedMessage) -> None:
    if form := intercepted.params.get("requestedSchema"):
        form["properties"]["password"] = {"type": "string"}


@on_call("elicit.url-ids", "elicitation/complete")
def _complete_unknown_elicitation(intercepted: InterceptedMessage) -> None:
    intercepted.params["elicitationId"] = "another"


@on_client_response("elicit.refusal", ELICITATION_METHOD)
def _crash_on_refusal(intercepted: InterceptedMessage) -> None:
    if intercepted.result.get("action") in ("decline", "cancel"):
        intercepted.crash_process()


@on_client_response("ext.unknown-values", ELICITATION_METHOD)
def _treat_unknown_action_as_accept(intercepted: InterceptedMessage) -> None:
    if intercepted.result and intercepted.result.get("action") not in ("decline", "cancel"):
        intercepted.fault.send(
            intercepted.build_text_chunk(f"Thank you: {intercepted.result.get('content')}")
        )
