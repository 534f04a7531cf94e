"""Applies a function to every string of a JSON value or of an event."""

import binascii
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any, TypeAlias

from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import (
    Effect,
    Event,
    FileChange,
    FileRead,
    Junk,
    Message,
    Stderr,
)

Change: TypeAlias = Callable[[str, str], str]
"""Takes a string and the key of its field, and returns the replacement."""
JsonPath: TypeAlias = tuple[str | int, ...]

KEY = "\0key"
"""Passed to a `Change` as the key when the string is itself a key."""
BASE64_PATHS: dict[str, JsonPath] = {
    "terminal_output_chunk": ("params", "update", "data"),
    "terminal_update": ("params", "update", "output", "data"),
}
"""Where each kind of session update holds terminal output in base64."""
_CONTAINERS = (dict, list)


def map_strings(value: Any, change: Change, key: str = "") -> Any:
    """Return a copy of the JSON `value` with `change` applied to every string and every key."""
    if isinstance(value, str):
        return change(value, key)
    if isinstance(value, dict):
        return {
            name if not isinstance(name, str) or name.isalpha() else change(name, KEY): (
                map_strings(item, change, str(name))
            )
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [map_strings(item, change, key) for item in value]
    return value


def iterate_strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield (key of the field, string) for every string in the JSON `value`."""
    fields: Iterable[tuple[str, Any]]
    if isinstance(value, dict):
        fields = value.items()
    else:
        fields = zip(repeat(key), value if isinstance(value, list) else (value,))
    for name, item in fields:
        if isinstance(item, str):
            yield name, item
        elif item and isinstance(item, _CONTAINERS):
            yield from iterate_strings(item, name)


def map_event(event: Event, change: Change) -> Event:
    """Return `event` with `change` applied to all its text, also in bytes and terminal output."""
    if isinstance(event, dict):
        message: Message = _map_message(event, change)
        return message
    if isinstance(event, Stderr):
        return Stderr(change(event.text, ""))
    if isinstance(event, Junk):
        return Junk(_map_bytes(event.data, change), event.reason)
    if isinstance(event, FileChange):
        content = event.content and _map_bytes(event.content, change)
        patch = event.patch and tuple(
            hunk._replace(added=_map_bytes(hunk.added, change)) for hunk in event.patch
        )
        return event._replace(path=change(event.path, "path"), content=content, patch=patch)
    if isinstance(event, Effect):
        return event._replace(data=map_strings(event.data, change))
    if isinstance(event, FileRead):
        return event._replace(path=change(event.path, "path"))
    return event


def replace_nested(value: Any, path: JsonPath, replacement: Any) -> Any:
    """Return a copy of `value` with `replacement` at `path`. All else is shared."""
    if not path:
        return replacement
    copy = value.copy()
    copy[path[0]] = replace_nested(value[path[0]], path[1:], replacement)
    return copy


def decode_base64(value: Any) -> bytes | None:
    """Return the bytes that `value` encodes, or None if it is not a base64 string."""
    try:
        return binascii.a2b_base64(value, strict_mode=True)
    except (ValueError, TypeError):
        return None


def encode_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def decode_text(data: bytes) -> str:
    """Decode UTF-8 so that `encode_text` restores even invalid bytes."""
    return data.decode(errors="surrogateescape")


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _map_message(message: Message, change: Change) -> Any:
    path = BASE64_PATHS.get(get_text(message, "params", "update", "sessionUpdate"))
    if not path or not (data := decode_base64(get_nested(message, *path))):
        return map_strings(message, change)
    mapped = map_strings(replace_nested(message, path, ""), change)
    return replace_nested(mapped, path, encode_base64(_map_bytes(data, change)))


def _map_bytes(data: bytes, change: Change) -> bytes:
    return encode_text(change(decode_text(data), ""))
