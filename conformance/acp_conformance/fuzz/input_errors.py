"""Classifies invalid lines. The class is derived from the line, so a cassette needs no labels."""

import json
from typing import Final

from acp_conformance.fuzz.case import Line
from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.rules.validation import matches_type
from acp_harness.wire.framing import LimitError, decode
from acp_harness.wire.jsonrpc import VERSION, get_message_kind
from acp_harness.wire.transcript import Junk, Message

BAD_PARAMS: Final = "bad-params"
UNTERMINATED: Final = "unended"
NOT_JSON: Final = "not-json"

INPUT_ERRORS: Final = {
    UNTERMINATED: "EOF in the middle of a line",
    "blank": "a blank line",
    "not-utf8": "a line that is not UTF-8",
    NOT_JSON: "a line that is not JSON",
    "not-object": "JSON that is not an object",
    "batch": "a batch",
    "deep-nesting": "very deep nesting",
    "half-surrogate": "half a surrogate pair",
    "bad-envelope": "a wrong envelope",
    "stray-response": "a response to no request",
    BAD_PARAMS: "params that violate the schema",
}


def classify_input_error(line: Line, protocol: ProtocolVersion) -> str | None:
    """Return a key of `INPUT_ERRORS`, or None if `line` is valid."""
    if not line.terminator:
        return UNTERMINATED
    if isinstance(line.content, dict):
        return _classify_message_error(line.content, protocol)
    try:
        decoded = decode(line.content)
        if isinstance(decoded, Junk):
            return decoded.reason
        json.dumps(json.loads(line.content), ensure_ascii=False).encode()
    except LimitError:
        return "deep-nesting"
    except UnicodeEncodeError:
        return "half-surrogate"
    return _classify_message_error(decoded, protocol)


def _classify_message_error(message: Message, protocol: ProtocolVersion) -> str | None:
    kind, params = get_message_kind(message), message.get("params", {})
    if kind == "response":
        return "stray-response"
    id = message.get("id", 0)
    # v2 restricts an integer id to the range that a double holds exactly.
    is_valid_id = type(id) is str or (type(id) is int and (protocol is V1 or abs(id) < 2**53))
    is_valid = message.get("jsonrpc") == VERSION and is_valid_id
    if kind == "other" or not is_valid or not isinstance(params, dict | list):
        return "bad-envelope"
    method = protocol.methods.get(message["method"])
    return BAD_PARAMS if method and not matches_type(method.params, params, protocol) else None
