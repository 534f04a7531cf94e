"""`decode` and `encode` of `wire.framing` that do not import it for a small, ordinary message.

Importing orjson takes a third of the fake agent's start-up time, but it is ten times as fast as the
standard library. Both give the same results. Call `load_framing` before processing many messages.
"""

import json
import math
import sys
from functools import cache
from typing import Any

from acp_harness.wire.transcript import Junk, Message

_FRAMING_MODULE = "acp_harness.wire.framing"
_MAX_BYTES = 1 << 16
_MAX_BRACKETS = 200


def _parse_float(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError("orjson rejects NaN and infinity")
    return number


_encode_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_decode_json = json.JSONDecoder(parse_float=_parse_float, parse_constant=_parse_float).decode


@cache
def load_framing() -> Any:
    """Import and return the module `wire.framing`. `decode` and `encode` use it from then on."""
    from acp_harness.wire import framing

    return framing


@cache
def load_orjson() -> Any:
    """Import and return orjson, for a module that the fake imports before it needs orjson."""
    return load_framing().orjson


def decode(line: bytes) -> Message | Junk:
    """Return the JSON object in `line`, or `Junk` with the reason why there is none."""
    if _FRAMING_MODULE not in sys.modules and (message := decode_with_stdlib(line)) is not None:
        return message
    event: Message | Junk = load_framing().decode(line)
    return event


def encode(value: Any) -> bytes:
    """Return `value` as one line of compact JSON, including the newline."""
    line = None if _FRAMING_MODULE in sys.modules else encode_with_stdlib(value)
    return line or load_framing().encode(value)


def decode_with_stdlib(line: bytes) -> Message | None:
    """Return the JSON object in `line`, or None if `framing.decode` might give another result."""
    if len(line) > _MAX_BYTES or line.count(b"{") + line.count(b"[") > _MAX_BRACKETS:
        return None
    if b"\\ud" in line or b"\\uD" in line:  # Possibly an unpaired surrogate.
        return None
    try:
        value = _decode_json(line.decode())
    except ValueError:
        return None
    return value if type(value) is dict else None


def encode_with_stdlib(value: Any) -> bytes | None:
    """Return `value` as a line, or None if only `framing.encode` can encode it."""
    try:
        return _encode_json(value).encode() + b"\n"
    except (ValueError, TypeError):
        return None
