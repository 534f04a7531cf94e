"""Writing a reply: streamed as server-sent events, or buffered into one completion."""

import time
import uuid
from collections.abc import Sequence

import orjson
from aiohttp import web

from acp_harness.bridge.access import build_json_response
from acp_harness.bridge.policy.reply import Progress, TextDelta
from acp_harness.bridge.policy.tool_calls import Forward
from acp_harness.bridge.policy.values import Json, serialize_json

OutputEvent = TextDelta | Progress | Forward


class Completion:
    """A reply that is sent in one response when the turn ends."""

    def __init__(self, model: str) -> None:
        self.id = f"cursor-acp-{uuid.uuid4().hex}"
        self._head = {"id": self.id, "created": int(time.time()), "model": model}
        self._texts: dict[str, list[str]] = {"content": [], "reasoning_content": []}
        self._calls: list[Json] = []

    @property
    def message(self) -> Json:
        """The assistant's message so far."""
        content, reasoning = map("".join, self._texts.values())
        message: Json = {"role": "assistant", "content": content or (None if self._calls else "")}
        extras = {"reasoning_content": reasoning, "tool_calls": self._calls}
        return message | {key: value for key, value in extras.items() if value}

    @property
    def _finish_reason(self) -> str:
        return "tool_calls" if self._calls else "stop"

    async def write(self, events: Sequence[OutputEvent], session_id: str | None) -> None:
        """Append `events` to the reply."""
        self._store_events(events)

    async def write_text(self, deltas: list[TextDelta]) -> None:
        """Like `write`, for a reply that has begun. Ignores a client that has disconnected."""
        self._store_events(deltas)

    def abort_writes(self) -> None:
        """End a `write_text` call that is waiting for the client to read."""

    def _store_events(self, events: Sequence[OutputEvent]) -> None:
        for event in events:
            if isinstance(event, TextDelta):
                self._texts[event.field].append("".join(event.texts))
            elif isinstance(event, Forward):
                function = {
                    "name": event.call.name,
                    "arguments": serialize_json(event.call.arguments),
                }
                self._calls.append({"id": event.call.id, "type": "function", "function": function})

    async def close(self, usage: Json | None) -> web.StreamResponse:
        """End the reply and return the response."""
        choice = {"index": 0, "message": self.message, "finish_reason": self._finish_reason}
        body = self._head | {"object": "chat.completion", "choices": [choice]}
        return build_json_response(body | ({"usage": usage} if usage else {}))


class Stream(Completion):
    """A reply that is streamed, with one write for each batch of events."""

    def __init__(self, model: str, request: web.Request) -> None:
        super().__init__(model)
        self._request = request
        self._transport = request.transport  # A server that is stopping resets that attribute.
        self._head["object"] = "chat.completion.chunk"
        self._response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
        )
        # A text chunk differs from the last only in its text, so the rest is encoded once.
        self._frames = {
            field: self._encode_chunk({field: "TEXT"}).rsplit(b'"TEXT"', 1) for field in self._texts
        }

    async def write(self, events: Sequence[OutputEvent], session_id: str | None) -> None:
        self._store_events(events)
        await self._response.prepare(self._request)  # Until now the status could be an error.
        await self._response.write(
            b"".join([self._encode_event(event, session_id) for event in events])
        )

    async def write_text(self, deltas: list[TextDelta]) -> None:
        self._store_events(deltas)
        try:  # noqa: SIM105
            await self._response.write(b"".join(map(self._encode_text, deltas)))
        except ConnectionError:
            pass  # The server cancels the request's handler, which ends the turn.

    def abort_writes(self) -> None:
        if self._transport and self._transport.get_write_buffer_size():
            self._transport.abort()

    async def close(self, usage: Json | None) -> web.StreamResponse:
        usage_chunk = _encode_sse(self._head | {"choices": [], "usage": usage}) if usage else b""
        final_chunks = (
            self._encode_chunk({}, self._finish_reason) + usage_chunk + b"data: [DONE]\n\n"
        )
        await self._response.prepare(self._request)
        await self._response.write_eof(final_chunks)
        return self._response

    def _encode_text(self, delta: TextDelta) -> bytes:
        head, tail = self._frames[delta.field]
        return head + (tail + head).join(map(orjson.dumps, delta.texts)) + tail

    def _encode_event(self, event: OutputEvent, session_id: str | None) -> bytes:
        if isinstance(event, TextDelta):
            return self._encode_text(event)
        if isinstance(event, Forward):
            return self._encode_chunk(
                {"role": "assistant", "tool_calls": [{"index": 0} | self._calls[0]]}
            )
        ids = {"sessionId": session_id or self.id, "toolCallId": event.call_id}
        return b"event: tool_update\n" + _encode_sse(ids | {"status": event.status})

    def _encode_chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _encode_sse(self._head | {"choices": [choice]})


def _encode_sse(data: Json) -> bytes:
    return b"data: " + orjson.dumps(data) + b"\n\n"
