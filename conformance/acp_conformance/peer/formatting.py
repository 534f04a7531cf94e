"""One-line descriptions of what a subject sent, for findings and error messages."""

from collections.abc import Mapping
from typing import Any

from acp_conformance.peer.driver import Call, Peer
from acp_harness.printable import escape_text
from acp_harness.transport.errors import format_tail
from acp_harness.wire.framing import encode
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import Junk

_MAX_LENGTH = 200
_MAX_ERROR_LENGTH = 400


def describe_response(call: Call) -> str:
    """Return a noun phrase for the response to `call`: `error -32603 (Internal error: no key)`."""
    if not call.done:
        return "no response"
    if call.ok:
        return f"the result {escape_text(_format_json(call.result), limit=_MAX_LENGTH)}"
    return describe_error(get_nested(call.response, "error"))


def describe_error(error: Any) -> str:
    """Describe a JSON-RPC error object. Many agents put the cause in its `data`."""
    data = get_nested(error, "data")
    detail = get_text(data, "message") or get_text(data, "details") or get_text(data)
    parts = (get_text(error, "message"), detail or (_format_json(data) if data else ""))
    text = f"error {get_nested(error, 'code')} ({': '.join(filter(None, parts))})"
    return escape_text(text, limit=_MAX_ERROR_LENGTH)


def format_output_tails(peer: Peer) -> str:
    """Return clauses that quote the end of the subject's non-protocol stdout, and of its stderr."""
    stdout = "\n".join(
        entry.message.data[-_MAX_LENGTH:].decode(errors="replace")
        for entry in peer.transcript
        if entry.sender == peer.subject_side and isinstance(entry.message, Junk)
    )
    return format_tail("stdout", stdout, _MAX_LENGTH) + format_tail("stderr", peer.stderr_tail)


def find_withheld_variables(
    original: Mapping[str, str], passed: Mapping[str, str]
) -> tuple[str, ...]:
    """Return the names in the environment `original` that `passed` omits or changes."""
    return tuple(sorted(name for name, value in original.items() if passed.get(name) != value))


def _format_json(value: Any) -> str:
    return encode(value).decode().strip()
