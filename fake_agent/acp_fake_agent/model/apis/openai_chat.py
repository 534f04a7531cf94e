"""OpenAI's chat completions."""

import json
import time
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

_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


def parse_request(body: Json) -> ModelRequest:
    history: list[HistoryItem] = []
    for message in body["messages"]:
        history += parse_message(message["role"], message.get("content"))
        history += [HistoryItem("call") for _ in message.get("tool_calls") or ()]
    functions = [tool["function"] for tool in body.get("tools") or () if "function" in tool]
    return ModelRequest(history, [parse_tool(function, "parameters") for function in functions])


class Writer:
    def __init__(self, model: str) -> None:
        self._common_fields = {
            "id": generate_id("chatcmpl"),
            "created": int(time.time()),
            "model": model,
        }

    def start_stream(self) -> Iterator[Json]:
        yield self._build_chunk({"role": "assistant"})

    def stream_text(self, delta: str) -> Iterator[Json]:
        yield self._build_chunk({"content": delta})

    def end_stream(self, text: str, call: ToolCall | None) -> Iterator[Json]:
        if call:
            yield self._build_chunk({"tool_calls": [{"index": 0} | _build_call(call)]})
        yield self._build_chunk({}, "tool_calls" if call else "stop") | {"usage": _USAGE}

    def build_response(self, text: str, call: ToolCall | None) -> Json:
        message: Json = {"role": "assistant", "content": text}
        message |= {"tool_calls": [_build_call(call)]} if call else {}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
        return self._common_fields | {
            "object": "chat.completion",
            "choices": [choice],
            "usage": _USAGE,
        }

    def _build_chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._common_fields | {"object": "chat.completion.chunk", "choices": [choice]}


def _build_call(call: ToolCall) -> Json:
    function = {"name": call.tool.name, "arguments": json.dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}
