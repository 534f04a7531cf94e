"""Splits a log into JSON objects: one on each line, indented, or the items of an array."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from acp_harness.cassette.format import StrPath
from acp_harness.cassette.parser import MAX_MESSAGE_BYTES
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.transcript import Message

_BLOCK_LENGTH = 256 * 1024
_BETWEEN_OBJECTS = re.compile(r"(?:[\s,]++|\[(?=\s*+[{\]])|\]|```\w*+)*+")
_OBJECT_START = re.compile(r"""\{\s*+(?:["}]|\Z)""")
_LOOKAHEAD_LENGTH = 1024


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not valid JSON")


# Not strict, because Zed's exports can hold a raw newline inside a string.
_DECODER = json.JSONDecoder(strict=False, parse_constant=_reject_constant)


class RecordError(ValueError):
    def __init__(self, line_number: int, cause: str) -> None:
        super().__init__(cause)
        self.line_number, self.cause = line_number, cause


def iterate_records(path: StrPath) -> Iterator[tuple[int, Message | str]]:
    """Yield each JSON object, and each line of other text, with the number of its first line."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        yield from _RecordReader(file)


class _RecordReader:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._position = 0
        self._line_number = 1

    def __iter__(self) -> Iterator[tuple[int, Message | str]]:
        while True:
            if len(self._text) - self._position < _LOOKAHEAD_LENGTH:
                self._read_block()
            separator = _BETWEEN_OBJECTS.match(self._text, self._position)
            if separator and separator[0]:
                self._advance_to(separator.end())
            elif self._position == len(self._text):
                return
            elif _OBJECT_START.match(self._text, self._position):
                yield self._line_number, self._read_object()
            else:
                yield self._line_number, self._read_line()

    def _read_block(self) -> bool:
        """Read a block, at least doubling the buffer. Return False at the end of the file."""
        unread = self._text[self._position :]
        if len(unread) > 2 * MAX_MESSAGE_BYTES:
            limit = f"the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
            raise RecordError(self._line_number, f"the record is longer than {limit}")
        block = self._file.read(max(_BLOCK_LENGTH, len(unread)))
        block += self._file.readline(_BLOCK_LENGTH)
        if "\0" in block[:4] and self._line_number == 1:
            raise RecordError(1, "the text is not UTF-8; save the file as UTF-8")
        if block:
            self._text, self._position = unread + block, 0
        return bool(block)

    def _advance_to(self, position: int) -> None:
        self._line_number += self._text.count("\n", self._position, position)
        self._position = position

    def _read_line(self) -> str:
        while (end := self._text.find("\n", self._position) + 1) == 0 and self._read_block():
            pass
        line = self._text[self._position : end or None]
        self._advance_to(end or len(self._text))
        return line

    def _read_object(self) -> Message:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                message = decode(encode(value)[:-1])  # Applies the limits of the wire.
            except json.JSONDecodeError as error:
                is_at_end = len(self._text) - error.pos < 16 or "Unterminated" in error.msg
                if is_at_end and self._read_block():
                    continue
                cause = f"not valid JSON ({error.msg.removesuffix(' at')})"
                raise RecordError(self._line_number, f"{cause}; is it truncated?") from None
            except RecursionError:
                raise RecordError(self._line_number, "the JSON is nested too deeply") from None
            except ValueError as error:
                raise RecordError(self._line_number, str(error)) from None
            self._advance_to(end)
            return message if isinstance(message, dict) else {}
