"""Input that violates the protocol. All of it is derived from harmless messages."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Final

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import Line
from acp_conformance.fuzz.input_errors import BAD_PARAMS, classify_input_error
from acp_harness.protocol import ProtocolVersion
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import encode
from acp_harness.wire.transcript import Message, Side

VALID_LINE: Final = encode(messages.build_ping(NONEXISTENT_MARKER, text="…"))[:-1]
"""The valid line from which the invalid ones are derived."""

_WRONG_IDS: Final[tuple[Any, ...]] = (None, 1.5, True, [], {})
_WRONG_TYPES: Final[tuple[Any, ...]] = (None, 7, True, [], {})
"""Excludes strings, because a string in `cwd` could name a real directory."""


def build_line_containing(value: bytes) -> bytes:
    """Return `VALID_LINE` with the raw bytes `value` as a parameter."""
    return VALID_LINE.replace('"…"'.encode(), value)


def build_nested_line(depth: int) -> bytes:
    """Valid JSON that is `depth` arrays deep."""
    return build_line_containing(b"[" * depth + b"]" * depth)


BAD_UTF8: Final = (b"\xff", b"\xc3", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\x80")
JUNK: Final = (
    VALID_LINE[:20],
    b"",
    build_line_containing(b'"\xff"'),
    b"[%s]" % VALID_LINE,
    b"42",
    b"null",
    b"[]",
    b" \t",
    b"hello",
    b"\xef\xbb\xbf" + VALID_LINE,
    VALID_LINE + VALID_LINE,
    b"Content-Length: 2\r",
    build_line_containing(b"NaN"),
    build_line_containing(b"1e999"),
    build_line_containing(b'"\x00"'),
    build_line_containing(b'"\\ud83d"'),
)
ENVELOPES: Final[tuple[Message, ...]] = (
    {},
    {"id": 1, "method": messages.PING},
    messages.build_ping() | {"jsonrpc": "1.0"},
    messages.build_ping() | {"method": 7},
    messages.build_ping() | {"params": "text"},
    *(messages.build_ping(id) for id in _WRONG_IDS),
    jsonrpc.build_result(NONEXISTENT_MARKER, {}),
    jsonrpc.build_error(None, jsonrpc.RpcError(jsonrpc.PARSE_ERROR)),
)


@cache
def get_invalid_messages(side: Side, protocol: ProtocolVersion) -> tuple[Message, ...]:
    """Return the templates for `side` that one removed or retyped field makes invalid."""
    candidates = []
    for template in messages.build_templates(side, protocol):
        candidates.append({key: value for key, value in template.items() if key != "params"})
        candidates += [
            template | {"params": params} for params in _generate_mutations(template["params"])
        ]
    return tuple(
        message
        for message in candidates
        if classify_input_error(Line(message), protocol) == BAD_PARAMS
    )


def _generate_mutations(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other_key: kept for other_key, kept in value.items() if other_key != key}
            yield from (value | {key: new} for new in (*_WRONG_TYPES, *_generate_mutations(item)))
    elif isinstance(value, list):
        inner = (new for item in value for new in _generate_mutations(item))
        yield from ([new] for new in (*_WRONG_TYPES, *inner))
