"""Converts content blocks and tool call content, valid or not, to text and unified diffs."""

import json
from difflib import unified_diff
from itertools import islice
from typing import Any, NamedTuple

from acp_harness.wire.json_access import get_nested, get_objects, get_string, get_text

MAX_COMPARED_LINES = 2000
"""difflib is quadratic, so a longer changed region is shown as removed and added in full."""
_CONTEXT_LINES = 3


class Section(NamedTuple):
    """One part of a conversation item. `style` is `text`, `diff` or `collapsed`."""

    style: str
    title: str
    text: str


def format_content(block: Any) -> str:
    """Return the text of a content block, or a bracketed description of a block without text."""
    if (text := get_string(block, "text")) is not None:
        return text
    if not isinstance(block, dict):
        return json.dumps(block, ensure_ascii=False)
    details = (
        get_text(block, *path) for path in (["type"], ["mimeType"], ["uri"], ["resource", "uri"])
    )
    return f"[{' '.join(filter(None, details))}]"


def build_tool_section(content: Any) -> Section:
    """Return the section for one element of a tool call's `content`."""
    match get_text(content, "type"):
        case "content":
            return Section("text", "", format_content(content.get("content")))
        case "diff" if "changes" in content:
            titles = map(_describe_change, get_objects(content, "changes"))
            return Section("diff", ", ".join(titles), get_text(content, "patch", "text"))
        case "diff":
            old, new = get_text(content, "oldText"), get_text(content, "newText")
            return Section("diff", get_text(content, "path"), format_diff(old, new))
        case "terminal":
            return Section("text", f"terminal {get_text(content, 'terminalId')}", "")
    return Section("text", "", json.dumps(content, ensure_ascii=False))


def build_raw_sections(tool_call: dict[str, Any]) -> list[Section]:
    return [
        Section("collapsed", key, json.dumps(value, indent=2, ensure_ascii=False))
        for key in ("rawInput", "rawOutput")
        if (value := get_nested(tool_call, key))
    ]


def format_diff(old_text: str, new_text: str) -> str:
    """Return the hunks of a unified diff, without file headers."""
    old, new = old_text.splitlines(), new_text.splitlines()
    prefix_length = _count_equal_lines(old, new)
    suffix_length = _count_equal_lines(old[prefix_length:][::-1], new[prefix_length:][::-1])
    removed = old[prefix_length : len(old) - suffix_length]
    added = new[prefix_length : len(new) - suffix_length]
    if max(len(removed), len(added)) <= MAX_COMPARED_LINES:
        return "\n".join(islice(unified_diff(old, new, n=_CONTEXT_LINES, lineterm=""), 2, None))
    header = f"@@ -{prefix_length + 1},{len(removed)} +{prefix_length + 1},{len(added)} @@"
    return "\n".join([header, *(f"-{line}" for line in removed), *(f"+{line}" for line in added)])


def _count_equal_lines(old: list[str], new: list[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


def _describe_change(change: dict[str, Any]) -> str:
    paths = filter(None, (get_text(change, "oldPath"), get_text(change, "path")))
    return f"{get_text(change, 'operation')} {' → '.join(paths)}"
