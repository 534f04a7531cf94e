"""Parses one cassette line. `serializer` is the inverse; `format` checks the order of lines."""

import binascii
import json
from typing import Any, NamedTuple, TypeAlias, get_args

from acp_harness.wire.lazy_codec import decode, encode
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Effect,
    EffectKind,
    Entry,
    Eof,
    Event,
    Exit,
    FileChange,
    FileRead,
    FileState,
    Hunk,
    Junk,
    JunkReason,
    Message,
    Stderr,
)

AGENT_MESSAGE = b'{"agent":'
CLIENT_MESSAGE = b'{"client":'
_UPDATE_PREFIXES = tuple(
    AGENT_MESSAGE + start + b'"method":"session/update","params":{'
    for start in (b'{"jsonrpc":"2.0",', b"{")
)
MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")


class Start(NamedTuple):
    """The line that opens a process."""

    argv: list[str]
    agent: str = ""
    """The agent's name and version, for people who read the file."""


class Timing(NamedTuple):
    """The line that closes a process: the milliseconds before each of its entries."""

    gaps: list[float]


class End(NamedTuple):
    """The last line. It reveals a file that was truncated between two lines."""


Line: TypeAlias = Entry | Start | Timing | End
LineBatch: TypeAlias = list[tuple[int, bytes]]
"""Consecutive non-blank lines, stripped, each with its line number."""


def parse_line(text: bytes) -> Line:
    """Parse the stripped line `text`. Raise `ValueError` with the cause if it is invalid."""
    if text.endswith(b"}") and len(text) <= MAX_MESSAGE_BYTES:  # Nearly every line is a message.
        if text.startswith(AGENT_MESSAGE) and type(message := decode(text[9:-1])) is dict:
            return Entry(AGENT, message)
        if text.startswith(CLIENT_MESSAGE) and type(message := decode(text[10:-1])) is dict:
            return Entry(CLIENT, message)
    fields = parse_object(text)
    line = _parse_fields(fields)
    if fields:
        raise ValueError(f"the key {next(iter(fields))!r} does not belong on this line")
    return line


def extract_update(text: bytes) -> bytes | None:
    """Return the JSON of the message on line `text` if it is a session update in the usual key
    order.
    """
    return text[9:-1] if _is_update(text) and type(decode(text[9:-1])) is dict else None


def extract_updates(batch: LineBatch) -> list[bytes]:
    """Return `extract_update` of each line, in bulk, or an empty list unless all are updates."""
    texts = [text[9:-1] for _, text in batch if _is_update(text)]
    if len(texts) < len(batch):
        return []
    from acp_harness.transport.chunk_batches import decode_block  # Not on replay's start-up path.

    try:
        return [] if Junk in map(type, decode_block(b"\n".join([*texts, b""]))) else texts
    except ValueError:
        return []


def parse_object(text: bytes) -> Message:
    """Return the JSON object on line `text`, or raise `ValueError` with the cause."""
    if text.startswith(_CONFLICT_MARKERS):
        raise ValueError("an unresolved merge conflict; keep one side whole, or record again")
    try:
        fields = json.loads(text.decode())
    except UnicodeDecodeError:
        raise ValueError("the text is not UTF-8; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise ValueError(f"not valid JSON ({cause}); the line is truncated or mistyped") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ValueError("each line must hold one JSON object")
    return fields


def check_message_size(byte_count: int) -> None:
    """Raise `ValueError` if a message of `byte_count` bytes may not be in a cassette."""
    if byte_count > MAX_MESSAGE_BYTES:
        raise ValueError(f"the message is longer than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


def _is_update(text: bytes) -> bool:
    return (
        text.startswith(_UPDATE_PREFIXES) and text.endswith(b"}") and len(text) <= MAX_MESSAGE_BYTES
    )


def _parse_fields(fields: Message) -> Line:
    """Parse `fields`, and remove the keys that were used."""
    if "process" in fields:
        argv = [_parse_text(argument) for argument in _pop_field(fields, "process", list)]
        return Start(argv, _parse_text(fields.pop("agent", "")))
    if "timing" in fields:
        gaps = _pop_field(fields, "timing", list)
        if not all(type(gap) in (int, float) and 0 <= gap < 1e12 for gap in gaps):
            raise ValueError('"timing" must list milliseconds, none below zero')
        return Timing(gaps)
    if "end" in fields:
        _pop_field(fields, "end", bool)
        return End()
    writes = (
        tuple(map(_parse_bytes, _pop_field(fields, "writes", list))) if "writes" in fields else None
    )
    for side in (CLIENT, AGENT):
        if side in fields:
            data = encode(_pop_field(fields, side, dict))[:-1]
            check_message_size(len(data))
            return Entry(side, decode(data), 0.0, writes)
    sender = fields.pop("from", None)
    if sender not in (CLIENT, AGENT):
        raise ValueError(
            'expected "client", "agent", "process", "timing" or "end" as a key, '
            'or "from" set to "client" or "agent"'
        )
    return Entry(sender, _parse_event(fields), 0.0, writes)


def _parse_event(fields: Message) -> Event:
    if "line" in fields:
        reason = fields.pop("reason", "not-json")
        if reason not in get_args(JunkReason):
            raise ValueError(f'"reason" must be one of {", ".join(get_args(JunkReason))}')
        return Junk(_parse_bytes(fields.pop("line")), reason)
    if "stderr" in fields:
        return Stderr(_parse_text(fields.pop("stderr")))
    if "eof" in fields:
        _pop_field(fields, "eof", bool)
        return Eof()
    if "exit" in fields:
        status = _pop_field(fields, "exit", int)
        if not -64 <= status <= 255:
            raise ValueError('"exit" must be a status up to 255, or minus a signal number')
        return Exit(status)
    if "file" in fields and ("content" in fields or "patch" in fields):
        return _parse_file_change(fields)
    if "read" in fields and "digest" in fields:
        return FileRead(_parse_text(fields.pop("read")), _pop_file_state(fields, "digest"))
    for kind in get_args(EffectKind):
        if kind in fields:
            return Effect(kind, _pop_field(fields, kind, dict))
    raise ValueError(
        'expected "line", "stderr", "eof", "exit", "mcp", "git", "file" with "content" or "patch", '
        'or "read" with "digest"'
    )


def _parse_file_change(fields: Message) -> FileChange:
    patch = (
        tuple(map(_parse_hunk, _pop_field(fields, "patch", list))) if "patch" in fields else None
    )
    content = fields.pop("content") if patch is None else ""
    return FileChange(
        _parse_text(fields.pop("file")),
        None if content is None else _parse_bytes(content),
        "executable" in fields and _pop_field(fields, "executable", bool),
        _pop_file_state(fields, "before") if "before" in fields else None,
        patch,
        _pop_file_state(fields, "after") if "after" in fields else None,
    )


def _parse_hunk(value: Any) -> Hunk:
    is_triple = isinstance(value, list) and len(value) == 3
    if not is_triple or not all(type(number) is int and number >= 0 for number in value[:2]):
        raise ValueError('each item of "patch" must be [line index, removed line count, text]')
    return Hunk(value[0], value[1], _parse_bytes(value[2]))


def _pop_file_state(fields: Message, key: str) -> FileState:
    state = fields.pop(key)
    if not isinstance(state, str | dict):
        raise ValueError(f'"{key}" must be a string or an object')
    return state


def _pop_field(fields: Message, key: str, kind: type) -> Any:
    value = fields.pop(key)
    if type(value) is not kind:
        names = {list: "a list", dict: "an object", bool: "true or false", int: "a whole number"}
        raise ValueError(f'"{key}" must be {names[kind]}')
    return value


def _parse_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if isinstance(value, dict) and isinstance(value.get("base64"), str):
        return binascii.a2b_base64(value["base64"], strict_mode=True)
    raise ValueError('expected text, or {"base64": "..."} for bytes that are not UTF-8')


def _parse_text(value: Any) -> str:
    return _parse_bytes(value).decode(errors="surrogateescape")
