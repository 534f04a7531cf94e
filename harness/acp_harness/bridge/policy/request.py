"""Parsing an OpenAI chat request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from acp_harness.backends.interface import Image
from acp_harness.bridge.policy.tools import Tool, Tools
from acp_harness.bridge.policy.values import Json, find_string, is_nonblank, serialize_json
from acp_harness.wire.framing import LimitError, decode
from acp_harness.wire.json_access import get_objects, get_string, get_text

PROVIDER = "cursor-acp"

_IMAGE_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,([A-Za-z0-9+/]+={0,2})")


class InvalidRequestError(ValueError):
    """The body is not a valid chat request."""


@dataclass(frozen=True)
class ChatRequest:
    """The fields of a request that the bridge uses."""

    messages: list[Json]
    tools: Tools
    model: str
    stream: bool
    images: Sequence[Image] = ()


class PastCall(NamedTuple):
    """A call in the conversation so far; its arguments are JSON text."""

    id: str
    name: str
    arguments: str


def parse_request(data: bytes) -> ChatRequest:
    """Parse the request body `data`. Raises `InvalidRequestError`."""
    try:
        body = decode(data)
    except LimitError as error:
        raise InvalidRequestError(f"The body is invalid: {error}.") from None
    if not isinstance(body, dict):
        raise InvalidRequestError("The body must be a JSON object in UTF-8.")
    messages = get_objects(body.get("messages"))
    if not messages or len(messages) != len(body["messages"]):
        raise InvalidRequestError("`messages` must be a non-empty array of objects.")
    parts = (part for message in messages for part in get_parts(message))
    images = [_parse_image(part) for part in parts if is_image_part(part)]
    tools, stream = parse_tools(body.get("tools")), body.get("stream") is True
    return ChatRequest(messages, tools, get_model(body), stream, images)


def parse_tools(entries: Any) -> Tools:
    """Return a request's tools by name, skipping entries without a name."""
    tools: dict[str, Tool] = {}
    for entry in map(_get_function, get_objects(entries)):
        if is_nonblank(name := entry.get("name")):
            schema = entry["parameters"] if isinstance(entry.get("parameters"), dict) else None
            tools.setdefault(name, Tool(name, find_string(entry, "description") or "", schema))
    return tools


def get_model(body: Json) -> str:
    """Return Cursor's id of the requested model, which never parses as an option."""
    requested = next(filter(is_nonblank, (body.get("cursorModel"), body.get("model"))), "")
    model = requested.strip().removeprefix(f"{PROVIDER}/").strip() or "auto"
    if model.startswith("-") or not model.isprintable():
        raise InvalidRequestError(
            "A model's name cannot start with `-` or contain control characters."
        )
    return model


def get_role(message: Json) -> str:
    """Return the role of `message`, by default `user`."""
    return find_string(message, "role") or "user"


def get_parts(message: Json) -> list[Any]:
    """Return a message's content parts: text as strings, and other parts unchanged."""
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    return [part["text"] if _is_text(part) else part for part in parts if part is not None]


def join_text_parts(message: Json, separator: str) -> str:
    """Return the text parts of `message`, joined by `separator`."""
    return separator.join(part for part in get_parts(message) if isinstance(part, str))


def get_calls(message: Json) -> list[PastCall]:
    """Return the tool calls of an assistant message."""
    calls = []
    for entry in get_objects(message.get("tool_calls")):
        function = _get_function(entry)
        arguments = function.get("arguments", {})
        calls.append(
            PastCall(
                find_string(entry, "id") or "",
                find_string(function, "name") or "",
                arguments if isinstance(arguments, str) else serialize_json(arguments),
            )
        )
    return calls


def get_tool_call_id(message: Json) -> str:
    """Return the id of the call that a tool message is the result of."""
    return find_string(message, "tool_call_id") or ""


def find_last_index(messages: list[Json], role: str) -> int:
    """Return the index of the last message with `role`, or -1."""
    return max(
        (index for index, message in enumerate(messages) if get_role(message) == role), default=-1
    )


def is_image_part(part: Any) -> bool:
    """Return whether `part` of a message's content is an image."""
    return get_string(part, "type") == "image_url"


def _parse_image(part: Json) -> Image:
    url = get_text(part, "image_url", "url") or get_text(part, "image_url")
    if not (match := _IMAGE_DATA_URL.fullmatch(url)):
        raise InvalidRequestError(
            "An `image_url` must be a base64 `data:image/...` URL: the bridge downloads nothing."
        )
    return Image(match[1], match[2])


def _get_function(entry: Json) -> Json:
    function = entry.get("function")
    return function if isinstance(function, dict) else entry


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and type(part.get("text")) is str
