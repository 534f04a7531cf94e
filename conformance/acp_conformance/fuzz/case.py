"""A case: a few lines, each with its JSON format, its write boundaries and its pacing."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from acp_conformance.fuzz.json_format import JsonFormat
from acp_harness.wire.transcript import Message

PAUSE_SECONDS: Final = 0.25
"""The duration of a pause inside a line, or in reading the subject's output."""

NamedCuts: TypeAlias = Literal["middle", "newline", "characters", "bytes"]
Pacing: TypeAlias = Literal["wait", "send", "merge", "message", "request"]

_CONTINUATION: Final = re.compile(rb"[\x80-\xbf]")
_NAMED_CUTS: Final[dict[NamedCuts, Callable[[bytes], list[int]]]] = {
    "middle": lambda data: [len(data) // 2],
    "newline": lambda data: [len(data) - 1],
    "characters": lambda data: [byte.start() for byte in _CONTINUATION.finditer(data)],
    "bytes": lambda data: list(range(len(data))),
}
NAMED_CUTS: Final = tuple(_NAMED_CUTS)


class Line(NamedTuple):
    """One line to send. With every default it is the plain form of its message."""

    content: Message | bytes
    """A message, or bytes that are sent unchanged."""
    json_format: JsonFormat = JsonFormat()
    terminator: bytes = b"\n"
    """If empty, EOF follows."""
    cuts: NamedCuts | tuple[int, ...] = ()
    """The write boundaries: offsets modulo the line's length, or a name from `NAMED_CUTS`."""
    paused: bool = False
    """Whether the writer pauses at the first cut."""
    pacing: Pacing = "wait"
    """When the next line is sent: after all responses, immediately, in the same write, after any
    message from the subject, or after a request from the subject.
    """

    @property
    def message(self) -> Message:
        """The message; empty for bytes."""
        return self.content if isinstance(self.content, dict) else {}

    @property
    def method(self) -> str:
        """The method; empty if there is none."""
        method = self.message.get("method")
        return method if isinstance(method, str) else ""

    def to_bytes(self) -> bytes:
        """Return the serialized line, with its terminator."""
        if isinstance(self.content, bytes):
            return self.content + self.terminator
        return self.json_format.serialize_message(self.content) + self.terminator

    def get_cut_offsets(self, data: bytes) -> list[int]:
        """Return the offsets in `data` at which a write ends."""
        if isinstance(self.cuts, str):
            return [offset for offset in _NAMED_CUTS[self.cuts](data) if offset > 0]
        return sorted({offset % len(data) for offset in self.cuts} - {0}) if data else []

    def writes(self) -> list[bytes]:
        """Return the serialized line, split into its writes."""
        data = self.to_bytes()
        return [
            data[start:end] for start, end in pairwise([0, *self.get_cut_offsets(data), len(data)])
        ]


Case: TypeAlias = tuple[Line, ...]


def map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    """Return `value` with `transform` applied to all strings and keys, except a prompt's cue."""
    if isinstance(value, str):
        return transform(value)
    if isinstance(value, dict):
        return {
            transform(key): item if key == "prompt" else map_strings(item, transform)
            for key, item in value.items()
        }
    return [map_strings(item, transform) for item in value] if isinstance(value, list) else value


def iter_strings(value: Any) -> Iterator[str]:
    """Yield every string in the JSON `value`, excluding keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(item)


def merge_params(message: Message, **params: Any) -> Message:
    """`message` with these params added or replaced."""
    return message | {"params": message["params"] | params}


def get_params(message: Message) -> Message:
    """The params; empty unless they are an object."""
    params = message.get("params")
    return params if isinstance(params, dict) else {}
