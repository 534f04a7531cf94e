"""Builders for values that are the same in every version. `ProtocolVersion` has the others."""

from typing import Any

from acp_harness.wire.jsonrpc import build_notification
from acp_harness.wire.transcript import Message


def build_text_block(text: str) -> Message:
    """Return a content block of type `text`."""
    return {"type": "text", "text": text}


def build_update(kind: str, /, **fields: Any) -> Message:
    """Return the `update` member of a `session/update`, with `sessionUpdate` set to `kind`."""
    return {"sessionUpdate": kind, **fields}


def build_update_notification(session_id: Any, update: Message) -> Message:
    """Return the complete `session/update` notification that carries `update`."""
    return build_notification("session/update", {"sessionId": session_id, "update": update})


def build_prompt_params(session_id: Any, *blocks: str | Message) -> Message:
    """Return the params of `session/prompt`. A string in `blocks` becomes a text block."""
    prompt = [build_text_block(block) if isinstance(block, str) else block for block in blocks]
    return {"sessionId": session_id, "prompt": prompt}


def build_permission_option(option_id: str, name: str, kind: str) -> Message:
    """Return one element of the `options` of `session/request_permission`."""
    return {"optionId": option_id, "name": name, "kind": kind}


def build_permission_result(option_id: str | None) -> Message:
    """Return the result that selects `option_id`, or the `cancelled` outcome for None."""
    if option_id is None:
        return {"outcome": {"outcome": "cancelled"}}
    return {"outcome": {"outcome": "selected", "optionId": option_id}}
