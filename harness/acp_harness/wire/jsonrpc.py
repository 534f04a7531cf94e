"""JSON-RPC 2.0 envelopes: builders, error codes and classification."""

from typing import Any, Final, Literal, TypeAlias

from acp_harness.wire.transcript import Message

VERSION: Final = "2.0"

PARSE_ERROR: Final = -32700
INVALID_REQUEST: Final = -32600
METHOD_NOT_FOUND: Final = -32601
INVALID_PARAMS: Final = -32602
INTERNAL_ERROR: Final = -32603
REQUEST_CANCELLED: Final = -32800
AUTH_REQUIRED: Final = -32000
NOT_FOUND: Final = -32002
UNSUPPORTED_VERSION: Final = -32022

STANDARD_MESSAGES: Final = {
    PARSE_ERROR: "Parse error",
    INVALID_REQUEST: "Invalid request",
    METHOD_NOT_FOUND: "Method not found",
    INVALID_PARAMS: "Invalid params",
    INTERNAL_ERROR: "Internal error",
    REQUEST_CANCELLED: "Request cancelled",
    AUTH_REQUIRED: "Authentication required",
    NOT_FOUND: "Resource not found",
}

RequestId: TypeAlias = int | float | str | None
IdKey: TypeAlias = tuple[str, Any]
Kind: TypeAlias = Literal["request", "notification", "response", "other"]


class RpcError(Exception):
    """A JSON-RPC error. A handler raises it to send one, and a call raises it on receiving one."""

    def __init__(self, code: int, message: str | None = None, data: Any = None) -> None:
        self.code = code
        self.message = STANDARD_MESSAGES.get(code, "Error") if message is None else message
        self.data = data
        super().__init__(code, self.message, data)

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


def request(id: RequestId, method: str, params: Any = None) -> Message:
    """Return a request. `params` is omitted if None."""
    return {"jsonrpc": VERSION, "id": id} | build_notification(method, params)


def build_notification(method: str, params: Any = None) -> Message:
    """Return a notification. `params` is omitted if None."""
    if params is None:
        return {"jsonrpc": VERSION, "method": method}
    return {"jsonrpc": VERSION, "method": method, "params": params}


def build_result(id: RequestId, value: Any) -> Message:
    """Return a success response with the result `value`."""
    return {"jsonrpc": VERSION, "id": id, "result": value}


def build_error(id: RequestId, error: RpcError) -> Message:
    """Return an error response."""
    body: Message = {"code": error.code, "message": error.message}
    if error.data is not None:
        body["data"] = error.data
    return {"jsonrpc": VERSION, "id": id, "error": body}


def get_message_kind(message: Message) -> Kind:
    """Return the kind that the sender intended, even if the envelope is invalid.

    `other` is an object that is not JSON-RPC, such as a structured log line with an `id`.
    """
    if isinstance(message.get("method"), str):
        return "request" if "id" in message else "notification"
    if "id" in message and "method" not in message:
        is_response = "result" in message or "error" in message or "jsonrpc" in message
        return "response" if is_response else "other"
    return "other"


def make_id_key(id: Any) -> IdKey:
    """Return a hashable key for any JSON value. `7` equals `7.0`, but not `"7"` or `true`."""
    if type(id) is int or type(id) is float:
        return "number", id
    return type(id).__name__, id if type(id) is str else repr(id)
