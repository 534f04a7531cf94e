"""Keeps a cassette unchanged when the same conversation is recorded again."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from acp_harness.cassette.format import Cassette, Process
from acp_harness.cassette.placeholders import replace_words
from acp_harness.cassette.rewrite import iterate_strings, map_event
from acp_harness.cassette.serializer import serialize_line
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import CLIENT, Effect, Entry, Eof, Junk, Stderr, Transcript

_DURATION = r"(?<=[a-z](?:Ms)=)\d+|(?<=_ms=)\d+|(?<![\w.])\d+(?:\.\d+)?(?= ?ms\b)"
_TIMESTAMP = r"(?<!\d)\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?"
_TIME_KEY = re.compile(r"(?:created|updated|started|completed)At|timestamp|.*(?:[a-z]Ms|_ms)")
# Agents send these from background tasks, so their position and number vary between runs.
_UNORDERED_UPDATES = frozenset({"session_info_update", "available_commands_update", "usage_update"})


@dataclass(eq=False)
class _UnorderedLines:
    """The stderr lines and status messages of one process."""

    lines: set[str]
    required: set[str]
    """Those that an equal instance must have. The others race with the agent's shutdown."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _UnorderedLines):
            return NotImplemented
        return self.required <= other.lines and other.required <= self.lines


def normalize_stderr_times(transcript: Transcript) -> Transcript:
    """Return `transcript` with the durations and timestamps on stderr set to zero."""

    def normalize_times(text: str) -> str:
        return re.sub(_DURATION, "0", re.sub(_TIMESTAMP, "1970-01-01T00:00:00", text))

    return [
        entry._replace(message=Stderr(normalize_times(entry.message.text)))
        if isinstance(entry.message, Stderr)
        else entry
        for entry in transcript
    ]


def is_same_conversation(old: Cassette, new: Cassette) -> bool:
    """Return whether the cassettes differ only in times and in background messages."""
    pairs = zip_longest(
        _iter_canonical_form(old, is_old=True), _iter_canonical_form(new, is_old=False)
    )
    return all(old_item == new_item for old_item, new_item in pairs)


def pair_masked_values(
    old: Cassette, new: Cassette, masks: Sequence[re.Pattern[str]]
) -> dict[str, str]:
    """Map each match of `masks` in the client's input in `new` to a different one in `old`."""
    old_values, new_values = (
        [match[0] for text in _iter_inputs(item) for mask in masks for match in mask.finditer(text)]
        for item in (old, new)
    )
    pairs = zip(new_values, old_values, strict=False)
    return {new_value: old_value for new_value, old_value in pairs if "" != new_value != old_value}


def replace_values(process: Process, replacements: Mapping[str, str]) -> Process:
    """Return `process` with `replacements` applied to every text, as a replay applies them."""

    def replace_text(text: str, _key: str = "") -> str:
        return replace_words(text, replacements)

    entries = [e._replace(message=map_event(e.message, replace_text)) for e in process.transcript]
    return Process(list(map(replace_text, process.argv)), entries)


def _iter_inputs(cassette: Cassette) -> Iterator[str]:
    """Yield the texts that a replay compares: arguments, client messages and MCP results."""
    for argv, transcript in cassette:
        yield from argv
        for sender, event, _, _ in transcript:
            if isinstance(event, Effect) and event.kind == "mcp" and "method" not in event.data:
                yield from (text for _, text in iterate_strings(event.data))
            elif sender == CLIENT and isinstance(event, Junk):
                yield event.data.decode(errors="surrogateescape")
            elif sender == CLIENT:
                yield from (text for _, text in iterate_strings(event))


def _iter_canonical_form(cassette: Cassette, *, is_old: bool) -> Iterator[object]:
    """Yield each process's arguments, its ordered entries, and then its unordered ones as one."""
    for argv, transcript in cassette:
        yield argv
        lines: set[str] = set()
        required: set[str] = set()
        trailing_stderr: set[str] = set()
        has_response = is_closing = False
        for sender, event, _, writes in transcript:
            if isinstance(event, Stderr):
                lines.add(line := re.sub(r"\d+", "0", event.text))
                (trailing_stderr if has_response else required).add(line)
            elif not isinstance(event, dict):
                is_closing |= has_response and sender == CLIENT and isinstance(event, Eof)
                yield serialize_line(Entry(sender, event))
            elif sender == CLIENT:
                yield sender, json.dumps(event, sort_keys=True), writes
            elif _is_status_message(event):
                lines.add(line := json.dumps(_remove_times(event), sort_keys=True))
                # Agents send titles in only some runs. A test may wait for one that is new.
                if not (
                    is_closing or (is_old and "title" in get_object(event, "params", "update"))
                ):
                    required.add(line)
            else:
                has_response |= "id" in event
                required |= trailing_stderr
                trailing_stderr.clear()
                yield sender, json.dumps(_remove_times(event), sort_keys=True), writes
        if not is_old:  # The old cassette may hold the secret itself.
            required.update(line for line in lines if "[redacted" in line)
        yield _UnorderedLines(lines, required)


def _is_status_message(message: dict[str, Any]) -> bool:
    kind = get_text(message, "params", "update", "sessionUpdate")
    return kind in _UNORDERED_UPDATES or get_text(message, "method").endswith("/status_update")


def _remove_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key == "rawInput" else _remove_times(item)
            for key, item in value.items()
            if not _TIME_KEY.fullmatch(key)
        }
    return list(map(_remove_times, value)) if isinstance(value, list) else value
