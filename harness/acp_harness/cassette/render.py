"""Formats transcript entries as single lines that are safe to print on a terminal.

Nothing is redacted here. Lines are numbered by their index in the transcript, plus one.
"""

import json
import signal
from collections.abc import Collection, Iterable
from typing import Any

from acp_harness.cassette.rewrite import BASE64_PATHS, decode_base64, replace_nested
from acp_harness.printable import escape_text
from acp_harness.wire.json_access import get_nested, get_objects, get_text
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import (
    Effect,
    Entry,
    Eof,
    Event,
    Exit,
    FileChange,
    FileRead,
    Junk,
    Message,
    Stderr,
    Transcript,
)

WIDTH = 120
_LEADING_FIELDS = ("title", "status", "state", "stopReason", "toolCall", "subject", "rawInput")


def render_transcript(
    transcript: Transcript,
    indexes: Iterable[int] | None = None,
    *,
    marked: Collection[int] = (),
    width: int | None = WIDTH,
) -> list[str]:
    """Return a line for each entry at `indexes` (default: all), with `>` before the `marked`."""
    selected = range(len(transcript)) if indexes is None else sorted(set(indexes))
    digits = len(str(selected[-1] + 1)) if selected else 1
    return [
        f"{'>' if index in marked else ' '} {index + 1:>{digits}} "
        + render_entry(transcript[index], width=width)
        for index in selected
    ]


def render_entry(entry: Entry, *, width: int | None = WIDTH) -> str:
    """Return the sender and the event, as in `client  session/prompt #3  "Delete build/"`."""
    return f"{entry.sender:<6}  {describe_event(entry.message, width=width)}"


def describe_event(event: Event, *, width: int | None = WIDTH) -> str:
    """Return `event` in at most about `width` characters. A `width` of None does not truncate."""
    return escape_text(_describe_event(event), limit=width)


def _describe_event(event: Event) -> str:
    if isinstance(event, Junk):
        return (
            f"line ({event.reason})  {_format_json(event.data.decode(errors='backslashreplace'))}"
        )
    if isinstance(event, Stderr):
        return f"stderr  {_format_json(event.text)}"
    if isinstance(event, Eof):
        return "closes the connection"
    if isinstance(event, Exit):
        return _describe_exit(event.status)
    if isinstance(event, FileChange):
        if event.content is None:
            return f"deletes {event.path}"
        if event.patch is not None:
            added = sum(len(hunk.added.splitlines()) for hunk in event.patch)
            removed = sum(hunk.removed for hunk in event.patch)
            return f"edits {event.path}  +{added} -{removed} lines"
        return f"writes {event.path}  {len(event.content)} bytes"
    if isinstance(event, FileRead):
        return f"reads {event.path}"
    return _describe_effect(event) if isinstance(event, Effect) else _describe_message(event)


def _describe_effect(effect: Effect) -> str:
    data = effect.data
    if effect.kind == "mcp":
        outcome = "error" if "error" in data else "result"
        label, key = (get_text(data, "method"), "params") if "method" in data else (outcome,) * 2
        return f"MCP {get_text(data, 'server')}  {label} {_format_json(data.get(key))}"
    actions = ["creates a repository"] if data.get("init") else []
    actions += [f"creates branch {data['branch']}"] if "branch" in data else []
    for commit in get_objects(data, "commits"):
        actions.append(f"commits {_format_json(get_text(commit, 'message').strip())}")
    return ", ".join(actions)


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exits with status {status}"
    names = {suffix.value: suffix.name for suffix in signal.Signals}
    return f"is ended by {names.get(-status, f'signal {-status}')}"


def _describe_message(message: Message) -> str:
    kind = get_message_kind(message)
    if kind == "other":
        return _format_json(message)
    suffix = f" #{_format_json(message['id'])}" if "id" in message else ""
    if kind != "response":
        detail = _describe_params(message["method"], message.get("params"))
        return f"{message['method']}{suffix}  {detail}".rstrip()
    if "error" in message:
        return f"error{suffix}  {_format_json(message['error'])}"
    return f"result{suffix}  {_format_json(message['result']) if 'result' in message else '(none)'}"


def _describe_params(method: str, params: Any) -> str:
    if not isinstance(params, dict):
        return "" if params is None else _format_json(params)
    if method == "session/prompt" and isinstance(params.get("prompt"), list):
        return " ".join(map(_describe_content, params["prompt"]))
    if method == "session/update" and isinstance(
        get_nested(params, "update", "sessionUpdate"), str
    ):
        return _describe_update(params["update"])
    fields = {key: value for key, value in params.items() if key != "sessionId"}
    return _format_json(_sort_fields(fields)) if fields else ""


def _describe_update(update: Message) -> str:
    kind = update["sessionUpdate"]
    path = BASE64_PATHS.get(kind, ())[2:]
    if path and (output := decode_base64(get_nested(update, *path))):
        update = replace_nested(update, path, output.decode(errors="backslashreplace"))
    content = update.get("content")
    if kind.endswith("_chunk") and "content" in update:
        return f"{kind} {_describe_content(content)}"
    if kind.endswith(("_message", "_thought")) and isinstance(content, list):
        return " ".join([kind, *map(_describe_content, content)])
    fields = {key: value for key, value in update.items() if key != "sessionUpdate"}
    return f"{kind} {_format_json(_sort_fields(fields))}"


def _sort_fields(fields: Message) -> Message:
    """Put the title and input of a tool call first and `_meta` last, since lines are truncated."""
    keys = [*(key for key in _LEADING_FIELDS if key in fields), *fields]
    return {
        key: _sort_fields(fields[key])
        if key in ("toolCall", "subject") and isinstance(fields[key], dict)
        else fields[key]
        for key in sorted(keys, key=lambda key: key == "_meta")
    }


def _describe_content(block: Any) -> str:
    is_text = get_nested(block, "type") == "text" and isinstance(block.get("text"), str)
    return _format_json(block["text"] if is_text else block)


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)
