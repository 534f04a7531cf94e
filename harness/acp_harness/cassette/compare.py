"""Compares conversations by meaning: without ids, timing, chunking, paths, secrets or stderr."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from hashlib import sha256
from typing import Any, NamedTuple

from acp_harness.cassette.chunks import join_chunks
from acp_harness.cassette.convert import build_recording
from acp_harness.cassette.format import Cassette
from acp_harness.cassette.ids import ID_FIELDS
from acp_harness.cassette.normalize import make_portable
from acp_harness.cassette.render import describe_event
from acp_harness.cassette.rewrite import decode_text, map_strings
from acp_harness.printable import escape_text
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import (
    Effect,
    Entry,
    Eof,
    Event,
    Exit,
    FileChange,
    Message,
    Side,
    Stderr,
)

_RENAMED_FIELDS = ID_FIELDS | {"terminalId", "idempotencyKey"}
_VOLATILE_FIELDS = frozenset(
    {"requestId", "updatedAt", "timestamp_ms", "duration_ms", "duration_api_ms"}
)
_CONTEXT_BLOCKS = 1
_MAX_EXACT_BLOCKS = 1000
"""difflib is quadratic in repeated blocks, so a longer diff does not align on them."""
_ESCAPED_PLACEHOLDER = re.compile(r"/~+(?=-?[a-z][a-z0-9_]*~)")


class Block(NamedTuple):
    """The canonical text of one message or event: a title, then its fields in sorted order."""

    section: str
    """The process and the session."""
    sender: Side
    lines: tuple[str, ...]


def build_blocks(cassette: Cassette) -> list[Block]:
    """Return the canonical form of a cassette or a log, grouped by process and session."""
    portable = make_portable(list(map(build_recording, cassette)), is_redacted=True)
    blocks = []
    for number, process in enumerate(portable, 1):
        sections = defaultdict(list)
        for block in _build_process_blocks(f"process {number}", process.transcript):
            # `make_portable` has escaped the directory placeholders that a cassette already had.
            lines = tuple(_ESCAPED_PLACEHOLDER.sub("/~", line) for line in block.lines)
            sections[block.section].append(block._replace(lines=lines))
        blocks += [block for section in sections.values() for block in section]
    return blocks


def format_blocks(blocks: list[Block]) -> Iterator[str]:
    section = None
    for block in blocks:
        if block.section != section:
            section = block.section
            yield f"# {section}"
        yield from block.lines


def diff_blocks(old: list[Block], new: list[Block]) -> Iterator[str]:
    """Yield a unified diff, which is empty if each side sent the same in each session.

    How the client's and the agent's messages interleave is a matter of timing.
    """
    if _group_by_sender(old) == _group_by_sender(new):
        return
    matcher = SequenceMatcher(None, old, new, autojunk=max(len(old), len(new)) > _MAX_EXACT_BLOCKS)
    for group in matcher.get_grouped_opcodes(_CONTEXT_BLOCKS):
        _, old_start, _, new_start, _ = group[0]
        first = old[old_start] if old_start < len(old) else new[new_start]
        yield f"@@ {first.section} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                yield from (f" {block.lines[0]}" for block in old[old_start:old_end])
            else:
                yield from _diff_lines(old[old_start:old_end], new[new_start:new_end])


def _group_by_sender(blocks: list[Block]) -> dict[tuple[str, Side], list[Block]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[block.section, block.sender].append(block)
    return groups


def _diff_lines(old_blocks: list[Block], new_blocks: list[Block]) -> Iterator[str]:
    old, new = (
        [line for block in side for line in block.lines] for side in (old_blocks, new_blocks)
    )
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if tag == "equal":  # Only the titles, which say where the changed fields are.
            yield from (f" {line}" for line in old[old_start:old_end] if not line.startswith(" "))
        else:
            yield from (f"-{line}" for line in old[old_start:old_end])
            yield from (f"+{line}" for line in new[new_start:new_end])


def _build_process_blocks(process_name: str, transcript: Iterable[Entry]) -> Iterator[Block]:
    requests: DuplexRequestTracker[Message] = DuplexRequestTracker()
    names: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for sender, event, _, _ in join_chunks(transcript):
        if isinstance(event, Stderr | Eof) or event == Exit(0):  # A log has none of these.
            continue
        if not isinstance(event, dict):
            yield Block(process_name, sender, _format_event(sender, event))
            continue
        request = requests.track_message(sender, event, event) or event
        session_id = get_text(request, "params", "sessionId")

        def rename_id(text: str, key: str, session_id: str = session_id) -> str:
            if key not in _RENAMED_FIELDS:
                return text
            scope = names["" if key == "sessionId" else session_id, key]
            return scope.setdefault(text, f"#{len(scope) + 1}")

        session = f", session {rename_id(session_id, 'sessionId')}" if session_id else ""
        lines = _format_message(sender, map_strings(event, rename_id), get_text(request, "method"))
        yield Block(process_name + session, sender, lines)


def _format_message(sender: Side, message: Message, method: str) -> tuple[str, ...]:
    kind = get_message_kind(message)
    update_kind = get_text(message, "params", "update", "sessionUpdate")
    title = f"response to {method or 'no request'}" if kind == "response" else method or "message"
    ignored = ("id", "method") if kind != "other" else ()
    fields = {key: value for key, value in message.items() if key not in ignored}
    lines = (f"{sender:<6} {title} {update_kind}".rstrip(), *_format_fields(fields, ""))
    return tuple(map(escape_text, lines))


def _format_event(sender: Side, event: Event) -> tuple[str, ...]:
    lines = [f"{sender:<6} {describe_event(event, width=None)}"]
    if isinstance(event, Effect):
        lines += _format_fields(event.data, "")
    if isinstance(event, FileChange):
        patch = [
            [line, removed, _describe_bytes(added)] for line, removed, added in event.patch or ()
        ]
        content = _describe_bytes(event.content or b"")
        lines += _format_fields(
            {"content": content, "executable": event.executable, "patch": patch}, ""
        )
    return tuple(map(escape_text, lines))


def _describe_bytes(data: bytes) -> str:
    return f"binary, sha256:{sha256(data).hexdigest()}" if b"\0" in data else decode_text(data)


def _format_fields(value: Any, path: str) -> Iterator[str]:
    """Yield `path: value` for each leaf of the JSON `value`, and a line for each line of a text."""
    if isinstance(value, dict | list) and value:
        items = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            if key not in _VOLATILE_FIELDS:
                yield from _format_fields(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, str) and "\n" in value:
        yield f"    {path}:"
        yield from (f"      | {line}" for line in value.split("\n"))
    elif (path, value) != ("jsonrpc", "2.0"):
        yield f"    {path}: {json.dumps(value, ensure_ascii=False)}"
