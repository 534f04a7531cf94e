"""Model requests and responses, independent of any vendor's format."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

Json: TypeAlias = dict[str, Any]


class HistoryItem(NamedTuple):
    """A user's text, a text of the model, or one of the model's tool calls."""

    kind: Literal["user", "assistant", "call"]
    text: str = ""


class Tool(NamedTuple):
    """A tool that the agent offers to the model."""

    name: str
    schema: Json
    """The JSON Schema of its arguments."""
    description: str = ""
    namespace: str | None = None


class ModelRequest(NamedTuple):
    history: list[HistoryItem]
    tools: list[Tool]


class ToolCall(NamedTuple):
    """The tool call that ends a response."""

    tool: Tool
    arguments: Json
    id: str


class ResponseWriter(Protocol):
    """Serializes one response in a vendor's format: as stream events, or as one object."""

    def start_stream(self) -> Iterable[Json]: ...
    def stream_text(self, delta: str) -> Iterable[Json]: ...
    def end_stream(self, text: str, call: ToolCall | None) -> Iterable[Json]: ...
    def build_response(self, text: str, call: ToolCall | None) -> Json: ...


def generate_id(prefix: str) -> str:
    """Return a new id. Agents require the ids of messages and calls to be unique across turns."""
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def parse_tool(definition: Json, *schema_keys: str) -> Tool:
    """Return the tool in `definition`, whose schema is under the first of `schema_keys` present."""
    schema: Json = next(filter(None, map(definition.get, schema_keys)), {})
    return Tool(definition["name"], schema, definition.get("description") or "")


def parse_message(role: str | None, content: Any) -> list[HistoryItem]:
    """Return the history items for a message's text. System text and tool results have none."""
    if role == "user":
        return [HistoryItem("user", text) for text in _iter_texts(content)]
    has_text = role in ("assistant", "model") and any(_iter_texts(content))
    return [HistoryItem("assistant")] if has_text else []


def _iter_texts(content: Any) -> Iterator[str]:
    """`content` is a string or a list of parts."""
    if isinstance(content, str):
        yield content
    else:
        yield from (part["text"] for part in content or () if isinstance(part.get("text"), str))
