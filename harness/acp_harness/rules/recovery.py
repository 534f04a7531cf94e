"""Recovers messages from a line with invalid framing.

The receiver may have parsed them anyway. Tracking them prevents one framing violation from also
being reported as unmatched responses and unknown sessions.
"""

import json
from typing import Any, Final

from acp_harness.wire.framing import decode, encode
from acp_harness.wire.transcript import Message

MAX_RECOVERED_MESSAGES: Final = 100

_DECODER: Final = json.JSONDecoder(strict=False)  # Allows a raw newline in a string.


def recover_messages(data: bytes) -> list[Message]:
    """Returns the consecutive JSON-RPC messages in `data`, from the first brace or bracket on."""
    rest = data.decode(errors="replace").strip()
    if not rest.startswith("[{"):
        rest = rest[max(rest.find("{"), 0) :]
    values: list[Any] = []
    try:
        while rest and len(values) < MAX_RECOVERED_MESSAGES:
            value, end = _DECODER.raw_decode(rest)
            for element in value[:MAX_RECOVERED_MESSAGES] if isinstance(value, list) else [value]:
                values.append(decode(encode(element)))  # Applies the framer's limits.
            rest = rest[end:].lstrip(", \t\r\n")
    except (ValueError, RecursionError):
        pass
    return [value for value in values if isinstance(value, dict) and "jsonrpc" in value]
