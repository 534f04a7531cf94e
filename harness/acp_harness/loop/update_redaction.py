"""Redaction of streamed session updates, in which a secret can span several updates."""

from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any, Final

from acp_harness.backends.interface import Update
from acp_harness.cassette.rewrite import (
    JsonPath,
    decode_base64,
    decode_text,
    encode_base64,
    encode_text,
    replace_nested,
)
from acp_harness.loop.policy.attempt import get_chunk_text
from acp_harness.loop.redaction import LoopRedactor
from acp_harness.protocol.builders import build_text_block, build_update
from acp_harness.redaction.stream import RedactedStream
from acp_harness.wire.json_access import get_nested, get_object, get_text

_BASE64_PATH: Final = ("data",)
_OUTPUT_PATHS: Final[dict[str, tuple[JsonPath, ...]]] = {
    "tool_call_update": (
        ("_meta", "terminal_output", "data"),
        ("_meta", "terminal_output_delta", "data"),
    ),
    "tool_call_content_chunk": (("content", "content", "text"),),
    "terminal_output_chunk": (_BASE64_PATH,),
}
"""Where each kind of update holds output that continues the earlier output."""
_OVERLAP_LENGTH: Final = 200
"""Agents truncate long output at its start, so only this many last characters are compared."""


class UpdateRedactor:
    """Redacts updates. The last word of streamed text is buffered: it may begin a secret."""

    def __init__(self, redactor: LoopRedactor) -> None:
        self._redactor = redactor
        kinds = ("agent_message_chunk", "agent_thought_chunk", "user_message_chunk")
        self._streams = {kind: redactor.open_stream() for kind in kinds}
        self._output_streams: dict[tuple[str, JsonPath], tuple[RedactedStream, Update]] = {}
        """By tool call or terminal id and path: the stream, and an update to hold its last word."""
        self._truncated_outputs: dict[str, Any] = {}
        """By tool call id: the whole `content` that was last written without its last word."""

    def redact_updates(self, updates: list[Update]) -> Iterator[Update]:
        """Yield the redacted `updates`, with adjacent chunks of one kind joined."""
        for kind, group in groupby(updates, self._get_text_kind):
            if kind is None:
                for update in group:
                    yield from map(self._redactor.redact_record, self._buffer_tool_output(update))
            elif text := self._streams[kind].feed(
                "".join(get_chunk_text(update) or "" for update in group)
            ):
                yield _build_text_chunk(kind, text)

    def flush(self) -> Iterator[Update]:
        """Yield the buffered text."""
        for kind, stream in self._streams.items():
            if text := stream.close():
                yield _build_text_chunk(kind, text)
        owner_ids = (owner_id for owner_id, _ in self._output_streams)
        for owner_id in dict.fromkeys([*owner_ids, *self._truncated_outputs]):
            yield from map(self._redactor.redact_record, self._flush_tool_output(owner_id))

    def _buffer_tool_output(self, update: Update) -> Iterator[Update]:
        """Yield `update` without the last word of a running tool's output, which follows later."""
        kind = get_text(update, "sessionUpdate")
        id_key = "terminalId" if kind.startswith("terminal_") else "toolCallId"
        owner_id = get_text(update, id_key)
        is_final = update.get("status") in ("completed", "failed") or bool(update.get("exitStatus"))
        for path in _OUTPUT_PATHS.get(kind, ()):
            if text := _get_output_text(update, path):
                entry = self._output_streams.get((owner_id, path))
                stream = entry[0] if entry else self._redactor.open_stream()
                keys = ("sessionUpdate", id_key, str(path[0]))
                template = {key: update.get(key) for key in keys}
                self._output_streams[owner_id, path] = stream, template
                text = stream.feed(text) + (stream.close() if is_final else "")
                update = _replace_output_text(update, path, text)
        # A list replaces the earlier content.
        if kind == "tool_call_update" and isinstance(content := update.get("content"), list):
            previous = self._truncated_outputs.pop(owner_id, None)
            if previous and not self._is_continued(previous, content):
                yield build_update("tool_call_update", toolCallId=owner_id, content=previous)
            if not is_final and (truncated := list(map(self._drop_last_word, content))) != content:
                self._truncated_outputs[owner_id] = content
                update = update | {"content": truncated}
        if is_final:
            yield from self._flush_tool_output(owner_id)
        yield update

    def _is_continued(self, previous: list[Any], content: list[Any]) -> bool:
        """Return whether `content` repeats the end of `previous`, or completes a secret in it."""
        old_text, new_text = _join_texts(previous), _join_texts(content)
        if old_text[-_OVERLAP_LENGTH:] in new_text:
            return True
        spans = self._redactor.find_spans(old_text + new_text)
        return any(start < len(old_text) < end for start, end, _ in spans)

    def _drop_last_word(self, item: Any) -> Any:
        if text := get_text(block := get_object(item, "content"), "text"):
            return item | {"content": block | {"text": self._redactor.open_stream().feed(text)}}
        return item

    def _flush_tool_output(self, owner_id: str) -> Iterator[Update]:
        for path in chain.from_iterable(_OUTPUT_PATHS.values()):
            if (entry := self._output_streams.pop((owner_id, path), None)) is not None:
                stream, template = entry
                if text := stream.close():
                    yield _replace_output_text(template, path, text)
        if content := self._truncated_outputs.pop(owner_id, None):
            yield build_update("tool_call_update", toolCallId=owner_id, content=content)

    def _get_text_kind(self, update: Update) -> str | None:
        kind = str(update.get("sessionUpdate"))
        return kind if kind in self._streams and get_chunk_text(update) is not None else None


def _get_output_text(update: Update, path: JsonPath) -> str:
    value = get_nested(update, *path)
    if path == _BASE64_PATH:
        return decode_text(decode_base64(value) or b"")
    return value if isinstance(value, str) else ""


def _replace_output_text(update: Update, path: JsonPath, text: str) -> Update:
    value = encode_base64(encode_text(text)) if path == _BASE64_PATH else text
    result: Update = replace_nested(update, path, value)
    return result


def _join_texts(content: list[Any]) -> str:
    return "".join(get_text(item, "content", "text") for item in content)


def _build_text_chunk(kind: str, text: str) -> Update:
    return build_update(kind, content=build_text_block(text))
