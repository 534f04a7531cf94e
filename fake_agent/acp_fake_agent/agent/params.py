"""Validates the params of a call. The most common shapes pass without loading the schema."""

import os
from typing import TYPE_CHECKING, Any

from acp_harness.protocol import ProtocolVersion
from acp_harness.wire.jsonrpc import INVALID_PARAMS, RpcError
from acp_harness.wire.transcript import CLIENT

if TYPE_CHECKING:
    from acp_harness.protocol.schema_errors import SchemaViolation


def build_invalid_params_error(reason: str) -> RpcError:
    return RpcError(INVALID_PARAMS, data={"message": reason})


def find_schema_problems(
    protocol: ProtocolVersion, method: str, params: Any
) -> "list[SchemaViolation]":
    """Return the schema violations in `params`. An unknown `method` only requires an object."""
    if _is_trivially_valid(protocol, method, params):
        return []
    from acp_harness.protocol.schema_errors import SchemaViolation

    if method in protocol.methods:
        return protocol.unstable_schema.find_violations(protocol.methods[method].params, params)
    return [] if isinstance(params, dict) else [SchemaViolation("", "an object", "another value")]


def validate_params(protocol: ProtocolVersion, method: str, params: Any) -> None:
    """Raise -32602 if `params` violate the schema or contain a relative directory."""
    if schema_problems := find_schema_problems(protocol, method, params):
        path, expected, _ = schema_problems[0]  # The actual value is omitted: it may be a secret.
        raise build_invalid_params_error(f"{path or 'params'}: expected {expected}")
    if method.startswith("session/"):
        roots = params.get("additionalDirectories")
        for path in (params.get("cwd"), *(roots if isinstance(roots, list) else ())):
            if isinstance(path, str) and (not os.path.isabs(path) or "\0" in path):
                raise build_invalid_params_error(
                    "cwd and additionalDirectories must be absolute paths"
                )


def _is_trivially_valid(protocol: ProtocolVersion, method: str, params: Any) -> bool:
    match method, params:
        case "initialize", {"protocolVersion": int(version)}:
            # Capabilities are read as leniently as the official SDKs read them.
            capabilities = params.get(protocol.capabilities_keys[CLIENT], {})
            info = protocol.get_info(CLIENT, params)
            has_info = version < 2 or type(info.get("name")) is type(info.get("version")) is str
            return (
                type(version) is int
                and 0 <= version < 2**16
                and type(capabilities) is dict
                and has_info
            )
        case "session/new", {"cwd": str(), **rest} if not rest:
            return protocol.number > 1
        case "session/new", {"cwd": str(), "mcpServers": []}:
            return len(params) == 2
        case "session/prompt", {"sessionId": str(), "prompt": list(blocks)}:
            return len(params) == 2 and all(map(_is_text_block, blocks))
        case "session/cancel" | "session/close", {"sessionId": str()}:
            return len(params) == 1
        case "authenticate" | "auth/login", {"methodId": str()}:
            return len(params) == 1
    return False


def _is_text_block(block: Any) -> bool:
    match block:
        case {"type": "text", "text": str()}:
            return len(block) == 2
    return False
