"""Serializes one cassette line. `parser` is the inverse."""

import binascii
from collections.abc import Iterator, Sequence

from acp_harness.cassette.packed import PackedRun, iter_final_items
from acp_harness.cassette.parser import (
    AGENT_MESSAGE,
    End,
    Line,
    Start,
    Timing,
    check_message_size,
)
from acp_harness.wire.framing import encode
from acp_harness.wire.transcript import (
    Effect,
    Entry,
    Eof,
    Exit,
    FileChange,
    FileRead,
    Junk,
    Message,
    Stderr,
)


def serialize_entries(transcript: Sequence[Entry]) -> Iterator[bytes]:
    """Yield the lines of `transcript`, one or more at a time."""
    for item in iter_final_items(transcript):
        if isinstance(item, PackedRun):
            yield from item.serialize_messages(AGENT_MESSAGE, b"}\n")
        else:
            yield serialize_line(item)


def serialize_line(line: Line) -> bytes:
    """Return the JSON of `line` with a newline. Raise `ValueError` if a message is too long."""
    if isinstance(line, Start):
        argv = [_serialize_text(argument) for argument in line.argv]
        return encode({"process": argv} | ({"agent": line.agent} if line.agent else {}))
    if isinstance(line, Timing):
        return encode({"timing": line.gaps})
    if isinstance(line, End):
        return encode({"end": True})
    event = line.message
    if isinstance(event, dict):
        data = encode({line.sender: event})
        check_message_size(len(data) - len(line.sender) - len(b'{"":}\n'))
        if line.writes is None:
            return data
        fields: Message = {line.sender: event}
    else:
        fields = {"from": line.sender, **_serialize_event(event)}
    if line.writes is not None:
        fields["writes"] = [_serialize_bytes(data) for data in line.writes]
    return encode(fields)


def _serialize_event(event: Junk | Stderr | Eof | Exit | FileChange | FileRead | Effect) -> Message:
    if isinstance(event, Effect):
        return {event.kind: event.data}
    if isinstance(event, Junk):
        reason = {} if event.reason == "not-json" else {"reason": event.reason}
        return {"line": _serialize_bytes(event.data), **reason}
    if isinstance(event, Stderr):
        return {"stderr": _serialize_text(event.text)}
    if isinstance(event, Eof):
        return {"eof": True}
    if isinstance(event, Exit):
        return {"exit": event.status}
    if isinstance(event, FileRead):
        return {"read": _serialize_text(event.path), "digest": event.digest}
    return _serialize_file_change(event)


def _serialize_file_change(change: FileChange) -> Message:
    fields: Message = {"file": _serialize_text(change.path)}
    if change.before is not None:
        fields["before"] = change.before
    if change.patch is None:
        fields["content"] = None if change.content is None else _serialize_bytes(change.content)
    else:
        fields["patch"] = [
            [line, removed, _serialize_bytes(added)] for line, removed, added in change.patch
        ]
    if change.after is not None:
        fields["after"] = change.after
    return fields | {"executable": True} if change.executable else fields


def _serialize_bytes(data: bytes) -> str | dict[str, str]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": binascii.b2a_base64(data, newline=False).decode()}


def _serialize_text(text: str) -> str | dict[str, str]:
    """Serialize an argument or a file name, which need not be valid UTF-8."""
    return _serialize_bytes(text.encode(errors="surrogateescape"))
