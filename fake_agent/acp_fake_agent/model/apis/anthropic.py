"""Anthropic's Messages API."""

import json
from collections.abc import Iterator

from acp_fake_agent.model.chat import (
    HistoryItem,
    Json,
    ModelRequest,
    ToolCall,
    generate_id,
    parse_message,
    parse_tool,
)

_USAGE = {"input_tokens": 1, "output_tokens": 1}


def parse_request(body: Json) -> ModelRequest:
    history: list[HistoryItem] = []
    for message in body["messages"]:
        content = message["content"]
        blocks = content if isinstance(content, list) else ()
        history += parse_message(message["role"], content)
        history += [HistoryItem("call") for block in blocks if block.get("type") == "tool_use"]
    tools = body.get("tools") or ()
    return ModelRequest(history, [parse_tool(tool, "input_schema") for tool in tools])


class Writer:
    def __init__(self, model: str) -> None:
        self._common_fields: Json = {
            "id": generate_id("msg"),
            "type": "message",
            "role": "assistant",
        }
        self._common_fields |= {"model": model, "usage": _USAGE, "stop_sequence": None}
        self._block_count = 0

    def start_stream(self) -> Iterator[Json]:
        yield {
            "type": "message_start",
            "message": self._common_fields | {"content": [], "stop_reason": None},
        }

    def stream_text(self, delta: str) -> Iterator[Json]:
        if not self._block_count:
            yield self._start_block({"type": "text", "text": ""})
        yield self._build_block_event("delta", delta={"type": "text_delta", "text": delta})

    def end_stream(self, text: str, call: ToolCall | None) -> Iterator[Json]:
        if self._block_count:
            yield self._build_block_event("stop")
        if call:
            yield self._start_block(_build_tool_use(call) | {"input": {}})
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
            yield self._build_block_event("delta", delta=delta)
            yield self._build_block_event("stop")
        yield {"type": "message_delta", "delta": _build_stop_fields(call), "usage": _USAGE}
        yield {"type": "message_stop"}

    def build_response(self, text: str, call: ToolCall | None) -> Json:
        content = [{"type": "text", "text": text}] if text else []
        return (
            self._common_fields
            | {"content": content + ([_build_tool_use(call)] if call else [])}
            | _build_stop_fields(call)
        )

    def _start_block(self, block: Json) -> Json:
        self._block_count += 1
        return self._build_block_event("start", content_block=block)

    def _build_block_event(self, event: str, **fields: Json) -> Json:
        return {"type": f"content_block_{event}", "index": self._block_count - 1, **fields}


def _build_tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.tool.name, "input": call.arguments}


def _build_stop_fields(call: ToolCall | None) -> Json:
    return {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
