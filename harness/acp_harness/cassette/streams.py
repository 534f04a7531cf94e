"""Identifies streamed text: which events are chunks, where their text is, and what continues it."""

from collections.abc import Hashable
from typing import NamedTuple

from acp_harness.cassette.rewrite import (
    BASE64_PATHS,
    JsonPath,
    decode_base64,
    decode_text,
    encode_base64,
    encode_text,
    replace_nested,
)
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import Event, Junk, Message, Stderr

_TOOL_OUTPUT_PATH = ("params", "update", "content", 0, "content", "text")
_SNAPSHOT_PATHS = (_TOOL_OUTPUT_PATH, BASE64_PATHS["terminal_update"])
_CONTENT_PATHS: dict[type, tuple[JsonPath, ...]] = {
    dict: (
        ("params", "update", "content", "text"),
        ("params", "update", "content", "content", "text"),
    ),
    list: (_TOOL_OUTPUT_PATH,),
}
"""Where an update may hold text, by the type of its `content`."""
_TERMINAL_KEYS = ("terminal_output", "terminal_output_delta")
_PRINT_MODE_TEXT_PATHS: tuple[JsonPath, ...] = (("message", "content", 0, "text"), ("text",))
_TERMINAL_PATHS = {key: ("params", "update", "_meta", key, "data") for key in _TERMINAL_KEYS}


class Stream(NamedTuple):
    """Identifies the chunks of one session and one sender that a reader joins."""

    kind: Hashable
    path: JsonPath
    is_base64: bool = False

    @property
    def is_snapshot(self) -> bool:
        """Whether a chunk may repeat the previous one instead of continuing it."""
        return self.path in _SNAPSHOT_PATHS


def is_chunk(event: Event) -> bool:
    """Return whether `event` holds text that a later event may continue."""
    return find_stream(event) is not None


def find_stream(event: Event) -> Stream | None:
    if not isinstance(event, dict):
        return Stream(None, ()) if isinstance(event, Stderr | Junk) else None
    if isinstance(update := get_nested(event, "params", "update"), dict):
        return find_update_stream(event, update)
    if "method" not in event:  # Print mode repeats its chunks as one text, with other keys.
        for path in _PRINT_MODE_TEXT_PATHS:
            if isinstance(get_nested(event, *path), str):
                return Stream(f"{event.get('type')} {list(event)}", path)
    return None


def find_update_stream(message: Message, update: Message) -> Stream | None:
    """Return the stream of `message`, whose `params.update` is `update`."""
    name = get_text(update, "sessionUpdate")
    if name in BASE64_PATHS and decode_base64(get_nested(message, *BASE64_PATHS[name])):
        return Stream(_format_kind(name, update), BASE64_PATHS[name], is_base64=True)
    paths: tuple[JsonPath, ...] = ()
    if content := update.get("content"):
        paths = _CONTENT_PATHS[list if isinstance(content, list) else dict]
    if isinstance(meta := update.get("_meta"), dict):
        for key in _TERMINAL_KEYS:
            paths += (_TERMINAL_PATHS[key],) if key in meta else ()
    for path in paths:
        if isinstance(get_nested(update, *path[2:]), str):
            return Stream(_format_kind(name, update), path)
    return None


def get_chunk_text(event: Event, stream: Stream) -> str | None:
    if isinstance(event, Stderr):
        return event.text
    if isinstance(event, Junk):
        return decode_text(event.data) + "\n"
    text = get_nested(event, *stream.path)
    if stream.is_base64:
        return data.decode("latin-1") if (data := decode_base64(text)) else None
    return text if isinstance(text, str) else None


def replace_chunk_text(event: Event, stream: Stream, text: str) -> Event:
    if isinstance(event, Stderr):
        return Stderr(text)
    if isinstance(event, Junk):
        return Junk(encode_text(text.removesuffix("\n")), event.reason)
    value = encode_base64(text.encode("latin-1")) if stream.is_base64 else text
    message: Message = replace_nested(event, stream.path, value)
    return message


def get_session_key(event: Event) -> object:
    """Return a value that is equal for the events of one session."""
    if isinstance(event, dict):
        return str(get_nested(event, "params", "sessionId") or event.get("session_id"))
    return type(event)


def _format_kind(name: str, update: Message) -> str:
    return f"{name} {update.get('toolCallId') or update.get('terminalId')}"
