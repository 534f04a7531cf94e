"""Validates the params of the agent's requests. Each function raises `RpcError`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.transport.process_group import StrPath
from acp_harness.wire.jsonrpc import INVALID_PARAMS, RpcError


def validate_params(method: str, params: Any, version: ProtocolVersion = V1) -> None:
    """Raise -32602 with the first schema violation in `params`, if there is one."""
    for violation in version.unstable_schema.find_violations(
        version.methods[method].params, params
    ):
        raise RpcError(INVALID_PARAMS, data=violation._asdict())


def resolve_within_roots(path: str, roots: Sequence[StrPath]) -> Path:
    """Return `path` with symlinks resolved. Raise -32602 unless it is inside one of `roots`."""
    if not os.path.isabs(path) or "\0" in path:
        raise RpcError(INVALID_PARAMS, "The path is not absolute", {"path": path})
    real = Path(os.path.realpath(path))
    # realpath stops resolving at a symlink loop or an overlong name, but still applies a later
    # "..".
    followed = Path(os.path.realpath(real)) == real
    if not (followed and any(real.is_relative_to(os.path.realpath(root)) for root in roots)):
        raise RpcError(INVALID_PARAMS, "The path is outside the session's roots", {"path": path})
    return real
