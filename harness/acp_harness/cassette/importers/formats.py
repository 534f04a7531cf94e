"""The log formats. Each is a function in `_FORMATS` that parses one record."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from acp_harness.wire.framing import decode
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message, Side, Stderr

Direction: TypeAlias = Side | Literal["sent", "received"]
"""The sender, or a direction relative to whichever side wrote the log."""


class LogRecord(NamedTuple):
    event: Message | Junk | Stderr
    direction: Direction | None = None
    time: float | None = None
    """Seconds, from any origin."""
    response: Message | None = None
    """Replaces `event`, a request, if that pairs with a request from the other side."""
    marker: str | None = None
    """A prefix or an unknown direction name. It may identify the sender."""
    has_envelope: bool = True
    """False if the format drops the JSON-RPC envelope, so that `event` has a reconstructed one."""


_DIRECTION_NAMES: dict[Direction, tuple[str, ...]] = {
    CLIENT: ("client", "c2s", "c2a", "fromclient", "toagent", "clienttoagent", "clientagent"),
    AGENT: ("agent", "s2c", "a2c", "fromagent", "toclient", "agenttoclient", "agentclient"),
    "sent": ("outbound", "outgoing", "out", "send", "sent", "tx"),
    "received": ("inbound", "incoming", "in", "recv", "receive", "received", "rx"),
}
_DIRECTIONS = {name: direction for direction, names in _DIRECTION_NAMES.items() for name in names}
_DIRECTION_KEYS = ("direction", "dir", "d", "from", "sender", "stream")
_MESSAGE_KEYS = ("message", "msg", "json", "payload", "frame", "data", "line", "raw")
_TIME_KEYS = ("at", "ts", "time", "timestamp")
_MILLISECOND_KEYS = ("ms", "ts_ms", "timestamp_ms")
_MIN_EPOCH_MILLISECONDS = 1e11
_MEMBER_KEYS = ("id", "method", "params", "result", "error")
_ENVELOPE: Message = {"jsonrpc": "2.0"}
_OBJECT_START = re.compile(r'\{\s*"')
_PREFIX_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?|\+(?P<ms>\d{1,12})ms"
)


def parse_record(value: Message | str) -> list[LogRecord]:
    """Return the messages in a record of one of `_FORMATS`."""
    if isinstance(value, str):
        return []
    return next(filter(None, (parse(value) for parse in _FORMATS.values())), [])


def parse_embedded(value: Message | str) -> list[LogRecord]:
    """Return the message after a text prefix, or in any field of an object.

    Raise `ValueError` if a line has a JSON-RPC message that is not valid JSON.
    """
    if isinstance(value, dict):
        message = _find_message(value)
        return [LogRecord(message, time=_parse_time(value))] if message else []
    if '"jsonrpc"' not in value or not (start := _OBJECT_START.search(value)):
        return []
    try:
        _, end = json.JSONDecoder().raw_decode(value, start.start())
    except (ValueError, RecursionError):
        raise ValueError(
            "the message after the prefix is not valid JSON; is it truncated?"
        ) from None
    prefix, event = value[: start.start()], decode(value[start.start() : end].encode())
    if not isinstance(event, dict) or not (message := _find_message({"": event} | event)):
        return []
    marker = re.sub(r"[\d\s]", "", prefix)
    return [LogRecord(message, time=_parse_prefix_time(prefix), marker=marker)]


def _find_message(fields: Message) -> Message | None:
    """Return the first value of `fields` that is a JSON-RPC message, or the JSON text of one."""
    for value in fields.values():
        is_json_text = isinstance(value, str) and value.startswith("{")
        event = decode(value.encode(errors="replace")) if is_json_text else value
        if isinstance(event, dict) and "jsonrpc" in event:
            return event
    return None


def _parse_plain(fields: Message) -> list[LogRecord]:
    is_response = "id" in fields and ("result" in fields or "error" in fields)
    is_call = isinstance(fields.get("method"), str) and "params" in fields
    return [LogRecord(fields)] if "jsonrpc" in fields or is_response or is_call else []


def _parse_wrapped(fields: Message) -> list[LogRecord]:
    name = _get_first(fields, _DIRECTION_KEYS)
    if not isinstance(name, str):
        return []
    direction, time = _get_direction(name), _parse_time(fields)
    payload = _get_first(fields, _MESSAGE_KEYS)
    if name == "stderr" and payload is not None:
        return [LogRecord(Stderr(str(payload)), AGENT, time)]
    if message := _find_message(fields):
        return [LogRecord(message, direction, time, marker=name)]
    if direction and isinstance(payload, dict):
        return [LogRecord(payload, direction, time)]
    if direction and isinstance(payload, str):
        return [LogRecord(decode(payload.rstrip("\r\n").encode(errors="replace")), direction, time)]
    if _parse_plain(fields):  # The message's members are beside the direction.
        message = _ENVELOPE | {key: fields[key] for key in _MEMBER_KEYS if key in fields}
        return [LogRecord(message, direction, time, marker=name, has_envelope=False)]
    return []


def _parse_zed(fields: Message) -> list[LogRecord]:
    """Zed omits `jsonrpc` and stores a result or an error in `params`.

    Some versions write a meaningless `_type`, so a record with an id may be either kind.
    """
    name, params, kind = fields.get("_direction"), fields.get("params"), fields.get("_type")
    if name == "stderr":
        return [LogRecord(Stderr(f"{params}\n"), AGENT, has_envelope=False)]
    if not isinstance(name, str) or not (direction := _get_direction(name)):
        return []
    envelope = _ENVELOPE | ({} if fields.get("id") is None else {"id": fields["id"]})
    call = envelope | {"method": fields.get("method")}
    call |= {} if params is None else {"params": params}
    is_error = isinstance(params, dict) and {"code", "message"} <= params.keys()
    response = envelope | {"id": fields.get("id"), "error" if is_error else "result": params}
    if kind == "response":
        return [LogRecord(response, direction, has_envelope=False)]
    alternative = response if "id" in envelope and kind != "request" else None
    return [LogRecord(call, direction, response=alternative, has_envelope=False)]


def _parse_emdash(fields: Message) -> list[LogRecord]:
    """Emdash records above its SDK, so ids are generated. An event may be two messages."""
    event = get_object(fields, "event")
    if not (session_id := get_text(event, "sessionId")):
        return []
    request_id = f"event-{fields.get('seq')}"

    def build_call(method: str, **params: Any) -> Message:
        return {"method": method, "params": {"sessionId": session_id, **params}}

    messages: list[tuple[Side, Message]] = []
    match event:
        case {"kind": "session_update", "update": update}:
            messages = [(AGENT, build_call("session/update", update=update))]
        case {"kind": "prompt", "content": content}:
            messages = [(CLIENT, {"id": session_id} | build_call("session/prompt", prompt=content))]
        case {"kind": "prompt_result", "stopReason": reason}:
            messages = [(AGENT, {"id": session_id, "result": {"stopReason": reason}})]
        case {"kind": "permission_request", "request": params}:
            call = {"id": request_id, "method": "session/request_permission", "params": params}
            messages = [(AGENT, call)]
            if option_id := get_text(event, "resolvedOptionId"):
                outcome = {"outcome": "selected", "optionId": option_id}
                messages.append((CLIENT, {"id": request_id, "result": {"outcome": outcome}}))
        case {"kind": "config_option_set", "configId": config_id, "value": value}:
            call = build_call("session/set_config_option", configId=config_id, value=value)
            messages = [(CLIENT, {"id": request_id} | call)]
            if (options := event.get("responseConfigOptions")) is not None:
                messages.append((AGENT, {"id": request_id, "result": {"configOptions": options}}))
    return [
        LogRecord(_ENVELOPE | message, sender, _parse_time(fields), has_envelope=False)
        for sender, message in messages
    ]


_FORMATS: dict[str, Callable[[Message], list[LogRecord]]] = {
    "Zed's export": _parse_zed,
    "acpx events or other messages wrapped with a direction": _parse_wrapped,
    "JSON-RPC lines": _parse_plain,
    "Emdash events": _parse_emdash,
}
FORMAT_NAMES = tuple(_FORMATS)


def _get_first(fields: Message, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _get_direction(name: str) -> Direction | None:
    # Without its arrow, `client<-agent` would mean the opposite.
    return None if "<" in name else _DIRECTIONS.get(re.sub(r"[^a-z0-9]", "", name.lower()))


def _parse_prefix_time(prefix: str) -> float | None:
    if not (match := _PREFIX_TIME.search(prefix)):
        return None
    return _parse_time({"ms": int(match["ms"])} if match["ms"] else {"at": match[0]})


def _parse_time(fields: Message) -> float | None:
    """Return milliseconds, an ISO 8601 time, or a Unix time in either unit, as seconds."""
    milliseconds, value = _get_first(fields, _MILLISECOND_KEYS), _get_first(fields, _TIME_KEYS)
    with suppress(TypeError, ValueError, OverflowError):
        if type(milliseconds) in (int, float):
            return float(milliseconds) / 1000
        if type(value) in (int, float):
            return float(value) / (1000 if value > _MIN_EPOCH_MILLISECONDS else 1)
        return datetime.fromisoformat(value).timestamp()
    return None
