"""Cursor's `stream-json` output, translated into ACP session updates. No I/O."""

import uuid
from typing import Any

import orjson

from acp_harness.backends.interface import Update
from acp_harness.protocol import V1
from acp_harness.protocol.builders import build_update
from acp_harness.wire.framing import LimitError, LineSplitter, decode
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import Junk

MAX_EVENT_BYTES = 2**30
"""An event can contain a whole file; this limit only stops a line that never ends."""


class LineDecoder:
    """Splits print mode's output at LF, decodes whole lines and skips blank ones."""

    def __init__(self) -> None:
        self._splitter = LineSplitter(MAX_EVENT_BYTES)

    def feed(self, data: bytes) -> list[str]:
        """Return the lines that `data` completes. Empty `data` is EOF, which ends the last line."""
        block = self._splitter.feed_block(data or b"\n").decode(errors="replace")
        return list(filter(str.strip, block.replace("\r\n", "\n").split("\n")))


class _TextChannel:
    """Reply text or reasoning. Cursor sends deltas and then repeats them as snapshots."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._emitted = bytearray()
        self._offset_at_last_call = 0

    def build_chunks(self, text: str, is_delta: bool) -> list[Update]:
        """Return one chunk with the part of `text` that was not emitted before, or none."""
        if text and not is_delta:
            text = self._find_new_text(text.encode()).decode()
        self._emitted += text.encode()
        return [V1.build_chunk(text, self._kind)] if text else []

    def mark_call_boundary(self) -> None:
        """Record that later snapshots may omit the text emitted so far."""
        self._offset_at_last_call = len(self._emitted)

    def _find_new_text(self, snapshot: bytes) -> bytes:
        starts = 0, self._offset_at_last_call
        for start in starts:
            known = len(self._emitted) - start
            if 0 < known <= len(snapshot) and self._emitted.endswith(snapshot[:known]):
                return snapshot[known:]
        if any(self._emitted.startswith(snapshot, start) for start in starts):
            return b""
        self.mark_call_boundary()
        return snapshot


class Translator:
    """Translates one turn's bytes to updates, and keeps its `session_id` and `result`."""

    def __init__(self) -> None:
        self.session_id: str | None = None
        self.result: dict[str, Any] | None = None
        self._lines = LineDecoder()
        self._text = _TextChannel("agent_message_chunk")
        self._reasoning = _TextChannel("agent_thought_chunk")

    def feed(self, data: bytes) -> list[Update]:
        """Return the updates that `data` completes; empty `data` is EOF. Raises `LimitError`."""
        updates: list[Update] = []
        for line in self._lines.feed(data):
            try:
                event = orjson.loads(line)
            except orjson.JSONDecodeError:
                event = _parse_object(line)
            if type(event) is not dict:
                continue
            if type(session_id := event.get("session_id")) is str:
                self.session_id = session_id
            kind = event.get("type")
            if kind == "assistant":
                updates += self._translate_assistant_event(event)
            elif kind == "thinking" and type(event.get("text")) is str:
                updates += self._reasoning.build_chunks(event["text"], _is_delta(event))
            elif kind == "tool_call":
                updates += self._translate_tool_event(event, line)
            elif kind == "result":
                self.result = event
        return updates

    def _translate_assistant_event(self, event: dict[str, Any]) -> list[Update]:
        message = event.get("message")
        parts = message.get("content") if type(message) is dict else None
        text = reasoning = ""
        for part in parts if type(parts) is list else ():
            kind = part.get("type") if type(part) is dict else None
            if kind == "text" and type(part.get("text")) is str:
                text += part["text"]
            elif kind == "thinking" and type(part.get("thinking")) is str:
                reasoning += part["thinking"]
        is_delta = _is_delta(event)
        updates_for_text = self._text.build_chunks(text, is_delta)
        return (
            self._reasoning.build_chunks(reasoning, is_delta) + updates_for_text
            if reasoning
            else updates_for_text
        )

    def _translate_tool_event(self, event: dict[str, Any], line: str) -> list[Update]:
        calls = get_object(event, "tool_call")
        if not calls or _parse_object(line) is None:
            return []
        key = max(calls, key=lambda key: key.endswith("ToolCall") or key == "function")
        payload = get_object(calls, key)
        if key == "function":  # The form of tools that have no event type of their own.
            key = get_text(payload, "name")
            payload = {"args": payload.get("arguments") or {}, "result": payload.get("result")}
        is_started = event.get("subtype") in ("started", None)
        if is_started:
            self._text.mark_call_boundary()
            self._reasoning.mark_call_boundary()
        elif event["subtype"] != "completed":
            return []
        name = (get_text(event, "name") or key).removesuffix("ToolCall")
        call_id = get_text(event, "call_id") or get_text(event, "tool_call_id")
        call: Update = {"toolCallId": call_id or f"call_{uuid.uuid4().hex[:24]}"}
        call |= {"title": name, "name": name, "rawInput": _extract_arguments(payload)}
        if is_started:
            has_input = call["rawInput"] is not None
            return [build_update("tool_call", status="pending", **call)] if has_input else []
        result = get_object(payload, "result")
        status = "failed" if result and "success" not in result else "completed"
        return [build_update("tool_call_update", status=status, rawOutput=result, **call)]


def coerce_arguments(value: Any) -> dict[str, Any]:
    """Return `value` as an object, parsing it if it is JSON text."""
    if (
        type(value) is str
        and (parsed := _parse_object(f'{{"value":{value}}}'))
        and len(parsed) == 1
    ):
        value = parsed["value"]
    return value if type(value) is dict else {"value": value}


def _extract_arguments(payload: dict[str, Any]) -> dict[str, Any] | None:
    if payload.get("args") is not None:
        return coerce_arguments(payload["args"])
    if type(payload.get("input")) is dict:
        return coerce_arguments(payload["input"])
    return {key: value for key, value in payload.items() if key not in ("args", "result")} or None


def _parse_object(text: str) -> dict[str, Any] | None:
    """Return the JSON object in `text`, or None if it is invalid or nested too deeply."""
    try:
        value = decode(text.encode())
    except LimitError:
        return None
    return None if isinstance(value, Junk) else value


def _is_delta(event: dict[str, Any]) -> bool:
    stamp = type(event.get("timestamp_ms"))
    return (stamp is int or stamp is float) and type(event.get("model_call_id")) is not str
