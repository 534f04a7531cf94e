"""Faults in error responses, and in handling unknown methods and codes."""

from acp_fake_agent.faults.hooks import (
    InterceptedMessage,
    add_error_fault,
    on_client_response,
    on_error,
    on_request,
)
from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, NOT_FOUND


def _add_error_code_fault(name: str, old: int, new: int) -> None:
    @on_error(name)
    def _replace_code(intercepted: InterceptedMessage) -> None:
        if intercepted.error.get("code") == old:
            intercepted.error["code"] = new


_add_error_code_fault("error.unknown-method", METHOD_NOT_FOUND, INTERNAL_ERROR)
_add_error_code_fault("error.invalid-params", INVALID_PARAMS, INTERNAL_ERROR)
_add_error_code_fault("error.unknown-session/code", NOT_FOUND, INVALID_PARAMS)
_add_error_code_fault("error.before-init", jsonrpc.INVALID_REQUEST, INTERNAL_ERROR)
_add_error_code_fault("error.code-range", METHOD_NOT_FOUND, -32050)
add_error_fault(
    "ext.meta-opaque",
    "session/new",
    INVALID_PARAMS,
    lambda intercepted: "_meta" in intercepted.params,
)


@on_error("error.unknown-session/success", "session/load")
def _load_unknown_session(intercepted: InterceptedMessage) -> None:
    intercepted.replace_response({})


@on_error("rpc.survives-errors", "session/prompt")
def _crash_after_error(intercepted: InterceptedMessage) -> None:
    intercepted.fault.send(intercepted.message)
    intercepted.crash_process()


@on_client_response("error.unknown-code")
def _crash_on_unknown_code(intercepted: InterceptedMessage) -> None:
    if intercepted.error and intercepted.error.get("code") not in jsonrpc.STANDARD_MESSAGES:
        intercepted.crash_process()


def _is_custom_method(intercepted: InterceptedMessage) -> bool:
    return str(intercepted.message.get("method")).startswith("_")


@on_request("ext.request-answered")
def _drop_custom_call(intercepted: InterceptedMessage) -> None:
    if _is_custom_method(intercepted):
        intercepted.drop_message()


@on_request("ext.notification-ignored")
def _crash_on_custom_notification(intercepted: InterceptedMessage) -> None:
    if _is_custom_method(intercepted) and "id" not in intercepted.message:
        intercepted.crash_process()
