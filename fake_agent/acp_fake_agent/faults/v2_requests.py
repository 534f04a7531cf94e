"""Faults of ACP v2 in the handshake, in rejecting invalid requests, and in settings."""

import os
from collections.abc import Iterable

from acp_fake_agent.faults.hooks import (
    Hook,
    InterceptedMessage,
    add_error_fault,
    on_call,
    on_error,
    on_request,
    on_result,
    on_update,
    register_overlay,
)
from acp_fake_agent.faults.overlay import Overlay
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    REQUEST_CANCELLED,
    RpcError,
    build_notification,
)
from acp_harness.wire.transcript import Message


def _add_wrong_code_fault(
    name: str, method: str, code: int, predicate: Hook = lambda intercepted: True
) -> None:
    """Declares a fault that sends -32603 for error `code` from `method` if `predicate` holds."""

    @on_error(name, method)
    def _replace_code(intercepted: InterceptedMessage) -> None:
        if intercepted.error.get("code") == code and predicate(intercepted):
            intercepted.replace_response(RpcError(INTERNAL_ERROR))


_add_wrong_code_fault("init.repeat", "initialize", INVALID_REQUEST)
_add_wrong_code_fault("init.bad-version", "initialize", INVALID_PARAMS)
_add_wrong_code_fault(
    "rpc.invalid-id",
    "*",
    INVALID_REQUEST,
    lambda intercepted: intercepted.message.get("id") is None,
)
_add_wrong_code_fault(
    "error.relative-path",
    "session/new",
    INVALID_PARAMS,
    lambda intercepted: not os.path.isabs(get_text(intercepted.params, "cwd") or "/"),
)
_add_wrong_code_fault(
    "mcp.rejects",
    "session/new",
    INVALID_PARAMS,
    lambda intercepted: intercepted.params.get("mcpServers"),
)
_add_wrong_code_fault("config.set-rejected", "session/set_config_option", INVALID_PARAMS)
_add_wrong_code_fault("auth.unknown-method", "auth/login", INVALID_PARAMS)
_add_wrong_code_fault("prompt.rejects-content", "session/prompt", INVALID_PARAMS)
_add_wrong_code_fault("cancel.held-prompts", "session/prompt", REQUEST_CANCELLED)
_add_wrong_code_fault("tool.cancel", "tool_call/cancel", INVALID_PARAMS)


@on_result("init.agent-silent", "initialize")
def _send_early_notification(intercepted: InterceptedMessage) -> None:
    intercepted.output_messages.insert(0, build_notification("_com.example/starting", {}))


@on_result("init.info/v2", "initialize")
def _omit_info(intercepted: InterceptedMessage) -> None:
    intercepted.result.pop("info", None)


@on_result("ext.meta-keys", "initialize")
def _send_unprefixed_meta_key(intercepted: InterceptedMessage) -> None:
    intercepted.result["_meta"] = {"quota": 1}


@on_result("commands.names", "session/new")
def _send_command_with_space(intercepted: InterceptedMessage) -> None:
    intercepted.result["availableCommands"] = [
        {"type": "command", "name": "run tests", "description": ""}
    ]


@on_update("update.on-change", "config_option_update", "session_info_update")
def _drop_change_notification(intercepted: InterceptedMessage) -> None:
    intercepted.drop_message()


@on_call("elicit.scope", "elicitation/create")
def _name_unknown_request(intercepted: InterceptedMessage) -> None:
    intercepted.params.pop("sessionId", None)
    intercepted.params.pop("toolCallId", None)
    intercepted.params["requestId"] = "unknown"


@register_overlay("cancel-request.answered/v2")
class DiscardCancelledRequestFault(Overlay):
    """Discards a `session/new` whose `$/cancel_request` came in the same read."""

    _read = b""

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        self._read = data
        return (data,)

    def incoming(self, message: Message, request: Message | None) -> Iterable[Message]:
        is_cancelled = message.get("method") == "session/new" and b"$/cancel_request" in self._read
        return () if is_cancelled else (message,)


add_error_fault(
    "init.bad-version/params-first",
    "initialize",
    INVALID_PARAMS,
    lambda intercepted: intercepted.params.keys() == {"protocolVersion"},
)


@on_request("prompt.idempotent/ignores-case", "session/prompt")
def _lowercase_key(intercepted: InterceptedMessage) -> None:
    if key := get_text(intercepted.params, "idempotencyKey"):
        intercepted.params["idempotencyKey"] = key.lower()


@on_request("config.set-rejected/ignores-type", "session/set_config_option")
def _infer_value_type(intercepted: InterceptedMessage) -> None:
    is_boolean = isinstance(intercepted.params.get("value"), bool)
    intercepted.params["type"] = "boolean" if is_boolean else "id"


@on_request("close.cancels/v2-delete", "session/delete")
def _acknowledge_without_deleting(intercepted: InterceptedMessage) -> None:
    intercepted.send_result()
