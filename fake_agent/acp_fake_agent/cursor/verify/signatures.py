"""Signatures: traffic reduced to the parts that do not depend on the account or the model."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from acp_harness.wire.json_access import get_nested
from acp_harness.wire.transcript import Message

Signature: TypeAlias = set[str]
"""Statements such as `result.sessionId: str`. Empty if the behaviour was not observed."""
Signatures: TypeAlias = dict[str, Signature]

_FIXED = frozenset(
    {"code", "kind", "status", "sessionUpdate", "stopReason", "optionId", "type", "subtype"}
    | {"category", "role", "currentModeId", "method"}
)
_MODEL_DEPENDENT_KINDS = ("agent_thought_chunk", "available_commands_update")


def build_signature(value: Any, path: str = "", *, exact: bool = False) -> Signature:
    """Return each field's type, or its value for protocol constants and with `exact`."""
    if isinstance(value, dict) and value:
        parts = (build_signature(item, f"{path}.{key}", exact=exact) for key, item in value.items())
    elif isinstance(value, list) and value:
        parts = (build_signature(item, f"{path}[]", exact=exact) for item in value)
    else:
        is_fixed = exact or path.rpartition(".")[2] in _FIXED or isinstance(value, dict | list)
        formatted = json.dumps(value, ensure_ascii=False) if is_fixed else type(value).__name__
        return {f"{path.lstrip('.')}: {formatted}"}
    return set().union(*parts)


def iterate_updates(messages: Sequence[Message]) -> Iterator[Message]:
    values = (get_nested(message, "params", "update") for message in messages)
    return (update for update in values if isinstance(update, dict))


def collect_kinds(messages: Sequence[Message]) -> Signature:
    """Return the update kinds and the client methods that occur in `messages`."""
    values = {str(update.get("sessionUpdate")) for update in iterate_updates(messages)}
    values |= {str(message["method"]) for message in messages if "method" in message}
    return values.difference(_MODEL_DEPENDENT_KINDS)


def summarize_tool_call(messages: Sequence[Message], kind: str, directory: str) -> Signature:
    """Return the signature of each update of the first tool call of `kind`."""
    first = next((item for item in iterate_updates(messages) if item.get("kind") == kind), None)
    if first is None:
        return set()
    call_id = first.get("toolCallId")
    signature = {"its id holds a newline"} if "\n" in str(call_id) else set()
    steps = (item for item in iterate_updates(messages) if item.get("toolCallId") == call_id)
    for number, step in enumerate(steps, 1):
        signature |= build_signature(step, f"update {number}")
        if "title" in step:
            signature.add(
                f"update {number}.title: {str(step['title']).replace(f'{directory}/', '')}"
            )
    return signature


def summarize_permission_request(messages: Sequence[Message]) -> Signature:
    """Return the signature of the first permission request."""
    for message in messages:
        if message.get("method") == "session/request_permission":
            options = build_signature(
                get_nested(message, "params", "options"), "params.options", exact=True
            )
            return build_signature(message) | options | {f"id: {message.get('id')!r}"}
    return set()


def summarize_print_events(text: str) -> Signature:
    """Return the signature of the last event of each type, except thinking and non-read tools."""
    last = {}
    for line in text.splitlines():
        try:
            event = json.loads(line)
        except ValueError:
            return {f"a line that is not JSON: {line}"}
        kind = get_nested(event, "type")
        if kind in ("system", "user", "assistant", "result") or get_nested(
            event, "tool_call", "readToolCall"
        ):
            last[f"{kind} {event.get('subtype', '')}".strip()] = event
    return set().union(*(build_signature(event, name) for name, event in last.items())) or {
        "no events"
    }


def summarize_model_list(text: str) -> Signature:
    """Return the output lines of `models`, with all model rows collapsed into one."""
    lines = filter(None, map(str.strip, text.splitlines()))
    return {re.sub(r"^\S+ - .+", "<id> - <label>", line) for line in lines} or {"no output"}
