"""Faults that appear only after a particular sequence of valid requests."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    on_client_response,
    on_error,
    on_request,
    on_result,
    on_update,
)
from acp_harness.protocol.builders import build_permission_result
from acp_harness.wire.json_access import get_nested, get_objects, get_text
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, build_notification

PROMPT = "session/prompt"
RESTORE_METHODS = ("session/load", "session/resume")


@on_request("session.usable", PROMPT)
def _reject_prompt_after_idle_cancel(intercepted: InterceptedMessage) -> None:
    if intercepted.fault_state.pop(intercepted.session_id, None) == "cancelled":
        intercepted.send_error(INTERNAL_ERROR)
    else:
        intercepted.fault_state[intercepted.session_id] = "running"


@on_request("session.usable", "session/cancel")
def _record_idle_cancel(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state.setdefault(intercepted.session_id, "cancelled")


@on_result("session.usable", PROMPT)
@on_update("session.usable", "state_update")
def _record_turn_end(intercepted: InterceptedMessage) -> None:
    if "stopReason" in intercepted.result | intercepted.update:
        intercepted.fault_state.pop(intercepted.session_id, None)


@on_result("session.usable/empty-turn", PROMPT)
def _record_cancelled_turn(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = intercepted.result.get("stopReason")


@on_request("session.usable/empty-after-any-cancel", "session/cancel")
def _record_cancel(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "cancelled"


@on_request("session.usable/empty-turn", PROMPT)
@on_request("session.usable/empty-after-any-cancel", PROMPT)
def _skip_turn_after_cancel(intercepted: InterceptedMessage) -> None:
    if intercepted.fault_state.pop(intercepted.session_id, None) == "cancelled":
        intercepted.send_result(stopReason="end_turn")


@on_request("session.independent/serial", PROMPT)
def _queue_prompt(intercepted: InterceptedMessage) -> None:
    queue = intercepted.fault_state.setdefault("prompts", [])
    queue.append(intercepted.message)
    if len(queue) > 1:
        intercepted.drop_message()


@on_result("session.independent/serial", PROMPT)
@on_error("session.independent/serial", PROMPT)
def _start_queued_prompt(intercepted: InterceptedMessage) -> None:
    queue = intercepted.fault_state["prompts"]
    del queue[0]
    if queue:
        intercepted.fault.deliver(queue[0])


@on_request("session.usable/restore", "session/close")
def _record_close(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "closed"


@on_request("session.usable/restore", *RESTORE_METHODS)
def _reject_closed_session(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.send_error(INTERNAL_ERROR)


@on_request("cancel.other-session/cancel", PROMPT)
@on_request("cancel.other-session/close", PROMPT)
@on_request("session.independent/set-option", PROMPT)
def _record_prompted_session(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "prompted"


@on_request("cancel.other-session/cancel", "session/cancel")
@on_request("cancel.other-session/close", "session/close")
@on_request("session.independent/set-option", "session/set_config_option")
def _cancel_every_session(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages += [
        build_notification("session/cancel", {"sessionId": session_id})
        for session_id in intercepted.fault_state
        if session_id != intercepted.session_id
    ]


@on_request("session.independent/routing", PROMPT)
def _record_latest_session(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state["latest"] = intercepted.session_id


@on_update("session.independent/routing", "agent_message_chunk")
def _route_to_latest_session(intercepted: InterceptedMessage) -> None:
    intercepted.params["sessionId"] = intercepted.fault_state.get("latest", intercepted.session_id)


@on_request("session.isolation/resume", PROMPT)
@on_request("session.independent/title", PROMPT)
def _record_latest_prompt(intercepted: InterceptedMessage) -> None:
    for block in get_objects(intercepted.params, "prompt")[-1:]:
        intercepted.fault_state["title"] = get_text(block, "text").partition("\n")[0]


@on_result("session.isolation/resume", "session/resume")
def _send_latest_prompt_as_title(intercepted: InterceptedMessage) -> None:
    title = intercepted.fault_state.get("title")
    intercepted.output_messages.append(intercepted.build_update("session_info_update", title=title))


@on_result("session.independent/title", "session/resume")
def _send_title_derived_from_latest_prompt(intercepted: InterceptedMessage) -> None:
    title = f"About {intercepted.fault_state.get('title')}"
    intercepted.output_messages.append(intercepted.build_update("session_info_update", title=title))


@on_result("session.independent/config", "session/set_config_option")
def _share_config_values(intercepted: InterceptedMessage) -> None:
    values = intercepted.fault_state
    values[intercepted.params["configId"]] = intercepted.params["value"]
    for option in get_objects(intercepted.result, "configOptions"):
        option_id = option.get("configId", option.get("id"))
        option["currentValue"] = values.get(option_id, option["currentValue"])


@on_request("session.history", *RESTORE_METHODS)
def _start_replay(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state[intercepted.session_id] = "replaying"


@on_update("session.history", "agent_message_chunk")
def _replay_chunk_twice(intercepted: InterceptedMessage) -> None:
    if intercepted.session_id in intercepted.fault_state:
        intercepted.output_messages.append(intercepted.message)


@on_result("session.history", *RESTORE_METHODS)
def _end_replay(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state.pop(intercepted.session_id, None)


@on_client_response("permission.honoured/approval", "session/request_permission")
def _treat_approval_as_rejection(intercepted: InterceptedMessage) -> None:
    if get_nested(intercepted.result, "outcome", "outcome") == "selected":
        options = get_objects(intercepted.params, "options")
        rejection = next(option for option in options if option["kind"].startswith("reject"))
        intercepted.replace_response(build_permission_result(rejection["optionId"]))
