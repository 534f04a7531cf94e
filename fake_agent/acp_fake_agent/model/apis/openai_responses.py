"""OpenAI's Responses API."""

import json
import time
from collections.abc import Iterator
from itertools import count

from acp_fake_agent.model.chat import (
    HistoryItem,
    Json,
    ModelRequest,
    Tool,
    ToolCall,
    generate_id,
    parse_message,
    parse_tool,
)

_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}


def parse_request(body: Json) -> ModelRequest:
    items = body["input"]
    history: list[HistoryItem] = []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call":
            history.append(HistoryItem("call"))
        else:
            history += parse_message(item.get("role"), item.get("content"))
    return ModelRequest(history, list(_parse_tools(body.get("tools"))))


def _parse_tools(definitions: list[Json] | None, namespace: str | None = None) -> Iterator[Tool]:
    for definition in definitions or ():
        if definition.get("type") == "function":
            yield parse_tool(definition, "parameters")._replace(namespace=namespace)
        elif definition.get("type") == "namespace":
            yield from _parse_tools(definition.get("tools"), definition["name"])


class Writer:
    def __init__(self, model: str) -> None:
        self._response: Json = {
            "id": generate_id("resp"),
            "object": "response",
            "model": model,
            "created_at": int(time.time()),
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
        }
        self._message: Json = {"type": "message", "id": generate_id("msg"), "role": "assistant"}
        self._position = {"item_id": self._message["id"], "output_index": 0, "content_index": 0}
        self._has_text = False
        self._sequence_numbers = count()

    def start_stream(self) -> Iterator[Json]:
        response = self._response | {"status": "in_progress", "output": []}
        yield self._build_event("created", response=response)
        yield self._build_event("in_progress", response=response)

    def stream_text(self, delta: str) -> Iterator[Json]:
        if not self._has_text:
            self._has_text = True
            item = self._message | {"status": "in_progress", "content": []}
            yield self._build_event("output_item.added", output_index=0, item=item)
            yield self._build_event("content_part.added", **self._position, part=_build_part(""))
        yield self._build_event("output_text.delta", **self._position, delta=delta, logprobs=[])

    def end_stream(self, text: str, call: ToolCall | None) -> Iterator[Json]:
        response = self.build_response(text, call)
        for index, item in enumerate(response["output"]):
            if item["type"] == "message":
                yield self._build_event(
                    "output_text.done", **self._position, text=text, logprobs=[]
                )
                yield self._build_event(
                    "content_part.done", **self._position, part=_build_part(text)
                )
            else:
                yield from self._stream_call(index, item)
            yield self._build_event("output_item.done", output_index=index, item=item)
        yield self._build_event("completed", response=response)

    def build_response(self, text: str, call: ToolCall | None) -> Json:
        output: list[Json] = [self._message | {"content": [_build_part(text)]}] if text else []
        if call:
            item = {"type": "function_call", "id": generate_id("fc"), "call_id": call.id}
            item |= {"name": call.tool.name, "arguments": json.dumps(call.arguments)}
            output.append(
                item | ({"namespace": call.tool.namespace} if call.tool.namespace else {})
            )
        output = [item | {"status": "completed"} for item in output]
        return self._response | {"status": "completed", "output": output, "usage": _USAGE}

    def _stream_call(self, index: int, item: Json) -> Iterator[Json]:
        position, arguments = {"item_id": item["id"], "output_index": index}, item["arguments"]
        started = item | {"status": "in_progress", "arguments": ""}
        yield self._build_event("output_item.added", output_index=index, item=started)
        yield self._build_event("function_call_arguments.delta", **position, delta=arguments)
        yield self._build_event(
            "function_call_arguments.done", **position, name=item["name"], arguments=arguments
        )

    def _build_event(self, event: str, /, **fields: object) -> Json:
        return {
            "type": f"response.{event}",
            "sequence_number": next(self._sequence_numbers),
            **fields,
        }


def _build_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
