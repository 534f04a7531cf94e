"""The check on custom methods that is the same for agents and clients."""

from typing import Any, Final

from acp_conformance.peer.connection import CaseConnection
from acp_conformance.peer.errors import NotApplicableError
from acp_harness.wire.json_access import get_integer, get_object, get_text

ADVERTISE: Final = "ext.advertise"


def check_extensions_advertised(connection: CaseConnection) -> None:
    """Check that a subject that has called a custom method has `_meta` in its handshake.

    The specification does not derive a `_meta` key from a method's name, so any key counts.
    """
    side, handshake_index = connection.peer.subject_side, -1
    handshake: dict[str, Any] = {}
    for index, (sender, message, *_) in enumerate(connection.peer.transcript):
        if sender != side:
            continue
        payload = get_object(message, "params") or get_object(message, "result")
        if (method := get_text(message, "method")).startswith("_") and handshake:
            connection.exercised.add(ADVERTISE)
            if not _has_meta(handshake):
                expected = f"_meta in the capabilities, for the extension {method}"
                connection.report_violation(ADVERTISE, expected, "none", index, handshake_index)
            return
        if get_integer(payload, "protocolVersion") is not None:
            handshake_index, handshake = index, payload
    raise NotApplicableError(f"the {side} called no custom method")


def _has_meta(value: Any) -> bool:
    fields = get_object(value)
    return bool(fields.get("_meta")) or any(map(_has_meta, fields.values()))
