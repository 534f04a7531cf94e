"""Finds the verdict and the completion marker in a turn's streamed text.

Memory is bounded for a turn of any length, and the result is independent of chunk boundaries.
"""

import json
import re
from typing import Final, NamedTuple

MARKER: Final = "CURSORLOOP_TASK_FULLY_COMPLETE"
OPENER: Final = "```cursorloop-verdict"
MAX_VERDICT_CHARACTERS: Final = 2**20

_OPENED = re.compile(OPENER + r"[ \t]{0,16}[\r\n]")
_DENIAL = re.compile(
    r"(?<![a-z])complete[\"'*`]{0,3}\s{0,16}[:=][\s\"'*`]{0,16}false", re.IGNORECASE
)
_OVERLAP_LENGTH = 64  # Longer than any match of `_OPENED` or `_DENIAL`.
_AROUND_MARKER = " \t*`"


class Verdict(NamedTuple):
    complete: bool
    remaining_work: tuple[str, ...] = ()
    blocked_on: str | None = None
    summary: str = ""

    @property
    def blocker(self) -> str:
        return (self.blocked_on or "").strip()


class VerdictReader:
    """Parses a turn's text incrementally."""

    def __init__(self) -> None:
        self._overlap = " "  # The end of the previous text, for matches that span chunks.
        self._has_denial = False
        self._block: list[str] = []  # The text after the last opener.
        self._remaining_capacity = 0
        self._line = ""  # The unfinished line, reduced to what the marker check needs.
        self._marked = False

    def feed(self, chunk: str) -> None:
        window = self._overlap + chunk
        self._overlap = window[-_OVERLAP_LENGTH:]
        self._buffer_block(chunk, window)
        if not self._has_denial and "false" in window.lower():
            self._has_denial = _DENIAL.search(window, 1) is not None
        if not self._marked:
            self._scan_for_marker(chunk)

    @property
    def verdict(self) -> Verdict | None:
        """The verdict of the last block. Without a valid one, any `complete: false` counts."""
        verdict = _parse_block("".join(self._block).lstrip())
        return verdict or (Verdict(complete=False) if self._has_denial else None)

    @property
    def has_marker(self) -> bool:
        """Whether the marker appeared alone on a line."""
        return self._marked or _is_marker(self._line)

    def _buffer_block(self, chunk: str, window: str) -> None:
        if start := max((opener.end() for opener in _OPENED.finditer(window)), default=0):
            self._block, self._remaining_capacity, chunk = (
                [],
                MAX_VERDICT_CHARACTERS,
                window[start:],
            )
        if self._remaining_capacity and chunk:
            self._block.append(chunk[: self._remaining_capacity])
            self._remaining_capacity -= len(self._block[-1])

    def _scan_for_marker(self, chunk: str) -> None:
        finished, _, line = (self._line + chunk.replace("\r", "\n")).rpartition("\n")
        self._marked = MARKER in finished and any(map(_is_marker, finished.split("\n")))
        line = line.lstrip(_AROUND_MARKER)
        if len(line) > len(MARKER):
            line = MARKER if _is_marker(line) else "(other text)"
        self._line = line


def _is_marker(line: str) -> bool:
    return line.strip(_AROUND_MARKER) == MARKER


def _parse_block(text: str) -> Verdict | None:
    try:
        fields, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or not text[end:].lstrip().startswith("```"):
        return None
    complete, remaining = fields.get("complete"), fields.get("remaining_work", [])
    blocked_on, summary = fields.get("blocked_on"), fields.get("summary", "")
    if (
        isinstance(complete, bool)
        and isinstance(remaining, list)
        and all(isinstance(entry, str) for entry in remaining)
        and isinstance(blocked_on, str | None)
        and isinstance(summary, str)
    ):
        is_retracted = _DENIAL.search(text, end) is not None
        return Verdict(complete and not is_retracted, tuple(remaining), blocked_on, summary)
    return None
