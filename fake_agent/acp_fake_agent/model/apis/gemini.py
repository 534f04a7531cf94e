"""Gemini's `generateContent`."""

from collections.abc import Iterator

from acp_fake_agent.model.chat import (
    HistoryItem,
    Json,
    ModelRequest,
    ToolCall,
    parse_message,
    parse_tool,
)

_USAGE = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}


def parse_request(body: Json) -> ModelRequest:
    history: list[HistoryItem] = []
    for content in body["contents"]:
        parts = content.get("parts", ())
        history += parse_message(content.get("role", "user"), parts)
        history += [
            HistoryItem("call")
            for part in parts
            if "functionCall" in part or "function_call" in part
        ]
    tools = [
        parse_tool(declaration, "parametersJsonSchema", "parameters_json_schema", "parameters")
        for tool in body.get("tools") or ()
        for declaration in tool.get("functionDeclarations")
        or tool.get("function_declarations")
        or ()
    ]
    return ModelRequest(history, tools)


class Writer:
    def __init__(self, model: str) -> None:
        self._model = model

    def start_stream(self) -> list[Json]:
        return []

    def stream_text(self, delta: str) -> Iterator[Json]:
        yield self._build_candidate([{"text": delta}])

    def end_stream(self, text: str, call: ToolCall | None) -> Iterator[Json]:
        yield self.build_response("", call)

    def build_response(self, text: str, call: ToolCall | None) -> Json:
        parts: list[Json] = [{"text": text}] if text or not call else []
        parts += (
            [{"functionCall": {"name": call.tool.name, "args": call.arguments}}] if call else []
        )
        return self._build_candidate(parts, finishReason="STOP") | {"usageMetadata": _USAGE}

    def _build_candidate(self, parts: list[Json], **fields: str) -> Json:
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **fields}
        return {"candidates": [candidate], "modelVersion": self._model}
