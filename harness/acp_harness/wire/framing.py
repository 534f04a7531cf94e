"""Newline framing: converts a byte stream to messages, and messages to lines.

Only LF ends a line, and a line is decoded as a whole, so a read boundary cannot corrupt a
character. Each byte is searched once and copied a constant number of times.
"""

import codecs
import json
import re
from typing import Any, NoReturn

import orjson

from acp_harness.wire.transcript import Junk, Message

MAX_LINE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 200

_MAX_SCANNED_BYTES = 4096  # Above this, traversing the value is faster than scanning the line.
_NUMBER_CLASSES = bytes.maketrans(b"-123456789,[ \t\r", b"0000000000:::::")
_LONG_INTEGER = b":" + b"0" * 20  # In `_NUMBER_CLASSES`: a separator and 20 digits or signs.
_UNPAIRED_SURROGATE = re.compile("[\ud800-\udfff]")


class LimitError(ValueError):
    """A line exceeds MAX_LINE_BYTES or MAX_DEPTH. The stream is unusable afterwards."""


class LineSplitter:
    """Splits a byte stream into lines of at most `limit` bytes."""

    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._remainder = bytearray()

    def feed_block(self, data: bytes) -> bytes:
        """Return the lines that `data` completes as one block, each with its LF."""
        if not self._remainder and data[-1:] == b"\n" and len(data) <= self._limit:
            return data
        first = data.find(b"\n")
        if len(self._remainder) + (len(data) if first < 0 else first) > self._limit:
            self._raise_length_error()
        if len(data) > self._limit and max(map(len, data.split(b"\n"))) > self._limit:
            self._raise_length_error()
        if first < 0:
            self._remainder += data
            return b""
        end = data.rfind(b"\n") + 1
        block = (
            b"".join((self._remainder, memoryview(data)[:end])) if self._remainder else data[:end]
        )
        self._remainder = bytearray(data[end:])
        return block

    def feed(self, data: bytes) -> list[bytes]:
        """Return the lines that `data` completes, without their LF."""
        return self.feed_block(data).split(b"\n")[:-1]

    def close(self) -> bytes:
        """Return and clear the bytes after the last LF."""
        remainder, self._remainder = bytes(self._remainder), bytearray()
        return remainder

    def _raise_length_error(self) -> NoReturn:
        self._remainder = bytearray()
        raise LimitError(f"a line is longer than the limit of {self._limit / 2**20:g} MiB")


class Framer:
    """Decodes a byte stream into messages. Raises `LimitError`."""

    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._lines = LineSplitter(limit)

    def feed(self, data: bytes) -> list[Message | Junk]:
        """Return a message or `Junk` for each line that `data` completes."""
        return list(map(decode, self._lines.feed(data)))

    def close(self) -> list[Message | Junk]:
        """Return the unterminated last line as `Junk`, if there is one."""
        remainder = self._lines.close()
        return [Junk(remainder, "unended")] if remainder else []


def decode(line: bytes) -> Message | Junk:
    """Return the JSON object in `line`, or `Junk` with the reason why there is none."""
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        return _decode_with_stdlib(line)
    if type(value) is not dict:
        return _classify_non_object(line, value)
    # orjson accepts deeper nesting, and rounds an integer beyond 64 bits to a float. Most lines are
    # cleared of both by a scan. `replace` searches with memchr, and so is faster than `count`.
    size = len(line)
    if (
        size <= _MAX_SCANNED_BYTES
        and line.translate(_NUMBER_CLASSES).find(_LONG_INTEGER) < 0
        and (
            size <= 2 * MAX_DEPTH
            or size - len(line.replace(b"{", b"").replace(b"[", b"")) <= MAX_DEPTH
        )
    ):
        return value
    return _decode_with_stdlib(line) if _traverse_message(value) else value


def encode(message: Any) -> bytes:
    """Return `message` as one line of compact JSON, including the newline."""
    try:
        return orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:
        # orjson rejects integers over 64 bits and unpaired surrogates, which are valid JSON.
        return json.dumps(message, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _decode_with_stdlib(line: bytes) -> Message | Junk:
    """Decode or classify a line that orjson rejected or would decode inexactly.

    JavaScript writes an unpaired surrogate when it truncates a string inside an emoji. That is
    valid JSON but not Unicode text, so it is replaced with U+FFFD.
    """
    if not line.strip():
        return Junk(line, "blank")
    try:
        value = json.loads(codecs.decode(line, "utf-8"))
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except UnicodeDecodeError:
        return Junk(line, "not-utf8")
    except RecursionError:
        _raise_depth_error()
    except ValueError:
        return Junk(line, "not-json")
    if type(value) is not dict:
        return _classify_non_object(line, value)
    _traverse_message(value)
    sanitized: Message = json.loads(_UNPAIRED_SURROGATE.sub("\ufffd", text))
    return sanitized


def _classify_non_object(line: bytes, value: Any) -> Junk:
    return Junk(line, "batch" if type(value) is list else "not-object")


def _traverse_message(message: Message) -> bool:
    """Check the depth, and return whether a float may be a rounded integer."""
    has_large_float = False
    level: list[Any] = [message]
    for _ in range(MAX_DEPTH):
        parents, level = level, []
        for parent in parents:
            for child in parent.values() if type(parent) is dict else parent:
                if (kind := type(child)) is dict or kind is list:
                    level.append(child)
                elif kind is float and abs(child) >= 2**63:
                    has_large_float = True
        if not level:
            break
    else:
        _raise_depth_error()
    return has_large_float


def _raise_depth_error() -> NoReturn:
    raise LimitError(f"a message is nested deeper than the limit of {MAX_DEPTH} levels")
