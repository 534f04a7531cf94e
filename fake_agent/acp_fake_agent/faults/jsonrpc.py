"""Faults in the envelope, and in messages of any method."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    on_call,
    on_error,
    on_request,
    on_result,
    on_update,
)
from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND, RpcError


@on_error("rpc.envelope")
def _send_wrong_jsonrpc_version(intercepted: InterceptedMessage) -> None:
    intercepted.message["jsonrpc"] = "1.0"


@on_call("rpc.id-plain", "session/request_permission")
def _send_fractional_id(intercepted: InterceptedMessage) -> None:
    intercepted.message["id"] += 0.5


@on_request("rpc.id-plain", "")  # The response to the fractional id matches no request.
def _restore_integer_id(intercepted: InterceptedMessage) -> None:
    if isinstance(intercepted.message.get("id"), float):
        intercepted.message["id"] = int(intercepted.message["id"])


@on_call("rpc.id-unique", "session/request_permission")
def _duplicate_request(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.append(intercepted.message)


@on_error("rpc.one-response/twice")
def _duplicate_response(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.append(intercepted.message)


@on_request("rpc.one-response/never", "session/list")
def _drop_request(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@on_request("rpc.one-response/crash", "session/list")
def _crash_on_request(intercepted: InterceptedMessage) -> None:
    intercepted.crash_process()


@on_result("rpc.id-echo/strings")
@on_error("rpc.id-echo/strings")
def _convert_id_to_string(intercepted: InterceptedMessage) -> None:
    if intercepted.message["id"] is not None:
        intercepted.message["id"] = str(intercepted.message["id"])


@on_result("rpc.id-echo/numbers")
@on_error("rpc.id-echo/numbers")
def _convert_id_to_number(intercepted: InterceptedMessage) -> None:
    if isinstance(id := intercepted.message["id"], str) and id.isdecimal() and len(id) < 19:
        intercepted.message["id"] = int(id)


@on_error("rpc.result-xor-error")
def _add_result_to_error(intercepted: InterceptedMessage) -> None:
    intercepted.message["result"] = {}


@on_error("rpc.error-shape")
def _omit_error_message(intercepted: InterceptedMessage) -> None:
    intercepted.error.pop("message", None)


@on_error("rpc.error-message")
def _send_multiline_error(intercepted: InterceptedMessage) -> None:
    intercepted.error["message"] = (
        "Traceback (most recent call last):\n  File agent.py, line 1\nKeyError"
    )


@on_request("rpc.notification-silent", "session/cancel")
def _respond_to_notification(intercepted: InterceptedMessage) -> None:
    intercepted.fault.send(jsonrpc.build_error(None, RpcError(METHOD_NOT_FOUND)))


@on_update("rpc.method-kind", "agent_message_chunk")
def _add_id_to_update(intercepted: InterceptedMessage) -> None:
    intercepted.fault_state["count"] = intercepted.fault_state.get("count", 0) + 1
    intercepted.message["id"] = f"update-{intercepted.fault_state['count']}"


@on_update("schema.valid", "agent_message_chunk")
def _send_string_content(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.append(
        intercepted.build_update("agent_message_chunk", content="bare text")
    )


@on_result("schema.empty-result", "session/set_mode", "session/close")
def _send_null_result(intercepted: InterceptedMessage) -> None:
    intercepted.message["result"] = None


@on_result("content.base64", "session/prompt")
def _send_data_uri(intercepted: InterceptedMessage) -> None:
    image = {"type": "image", "mimeType": "image/png", "data": "data:image/png;base64,AAAA"}
    intercepted.output_messages.insert(
        0, intercepted.build_update("agent_message_chunk", content=image)
    )


@on_result("ext.no-root-fields", "initialize")
def _add_root_field(intercepted: InterceptedMessage) -> None:
    intercepted.result["build"] = "nightly"


@on_error("ext.no-root-fields/error")
def _add_error_field(intercepted: InterceptedMessage) -> None:
    intercepted.error["stack"] = "at handleRequest (agent.js:1)"


@on_result("ext.trace-keys", "session/prompt")
def _send_invalid_traceparent(intercepted: InterceptedMessage) -> None:
    intercepted.result["_meta"] = {"traceparent": "request 7"}


@on_result("ext.method-prefix", "session/prompt")
def _send_unprefixed_method(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(0, jsonrpc.build_notification("fake/progress", {}))


@on_update("ext.open-values", "notice")
def _send_unprefixed_severity(intercepted: InterceptedMessage) -> None:
    intercepted.update["severity"] = "fatal"


@on_request("rpc.one-response/busy", "session/new", "session/list")
def _drop_list_beside_other_sessions(intercepted: InterceptedMessage) -> None:
    if intercepted.message["method"] == "session/new":
        intercepted.fault_state[intercepted.message["id"]] = "created"
    elif len(intercepted.fault_state) > 2:
        intercepted.drop_message()


@on_request("rpc.one-response/v2-invalid", "auth/login")
def _drop_login(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()
