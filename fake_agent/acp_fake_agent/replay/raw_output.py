"""Detects write and terminal requests in a form that replay cannot verify."""

import re

from acp_fake_agent.replay.file_system import EFFECT_METHODS
from acp_harness.wire.json_access import get_object
from acp_harness.wire.transcript import Message

_METHOD_MEMBERS = {method: b'"method":"%s"' % method.encode() for method in EFFECT_METHODS}
_ESCAPE = re.compile(rb"\\u00([0-7][0-9a-fA-F])|\\(/)")
_MAX_MEMBER_BYTES = max(map(len, _METHOD_MEMBERS.values())) * len(rb"\u0000")
_VERIFIED_KEYS = frozenset({"method", "params", "path", "content"})


def may_contain_effect_method(data: bytes) -> bool:
    """Return whether the JSON `data` may name one of `EFFECT_METHODS`, even with escapes."""
    return b"write_text_file" in data or b"/create" in data or b"\\u00" in data


def find_ambiguous_method(message: Message) -> str | None:
    """Return the one of `EFFECT_METHODS` that a lenient client could read differently from replay.

    Go's JSON decoder ignores the case of keys, and JavaScript converts `["a"]` to the key `"a"`.
    """
    values = str([value for key, value in message.items() if key.casefold() == "method"])
    method = next((name for name in EFFECT_METHODS if repr(name) in values), None)
    if method is None or message.get("method") != method:
        return method
    keys = {*message, *get_object(message, "params")} - _VERIFIED_KEYS
    return None if _VERIFIED_KEYS.isdisjoint(map(str.casefold, keys)) else method


class RawRequestDetector:
    """Scans consecutive `line` entries as one stream, since a message may span several."""

    def __init__(self) -> None:
        self._tail = b""

    def detect_effect_method(self, data: bytes) -> str | None:
        """Append `data` to the stream, and return the one of `EFFECT_METHODS` that it completes."""
        text = self._tail + data.translate(None, b" \t\r\n\0[")
        unescaped = _ESCAPE.sub(lambda match: match[2] or bytes([int(match[1], 16)]), text).lower()
        method = next((name for name, text in _METHOD_MEMBERS.items() if text in unescaped), None)
        self._tail = b"" if method else text[-_MAX_MEMBER_BYTES:]
        return method
