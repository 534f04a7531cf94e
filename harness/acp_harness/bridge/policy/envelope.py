"""The envelope: a tool call that the model writes as a JSON object in its reply text."""

import hashlib
import re
from collections.abc import Callable, Iterator
from itertools import groupby

from acp_harness.bridge.policy.tools import Call, Tools, match_tool_name
from acp_harness.bridge.policy.values import parse_object
from acp_harness.wire.json_access import get_text

_FENCE = "```"
_FENCED = re.compile(r"```(?:json)?\r?\n(.*)\n\s*```", re.IGNORECASE | re.DOTALL)
_CANDIDATE = re.compile(r"^[ \t]*(?=[{`])", re.MULTILINE)
_OPENING = re.compile(r'(```(?i:json)?\r?\n\s*)?(?=\{\s*"(name|arguments)")')
_COMPACT_OPENINGS = [
    f'{fence}{{"{key}"' for fence in ("", _FENCE, f"{_FENCE}json") for key in ("name", "arguments")
]
_MAX_OPENING_LENGTH = 200
_JSON_SYNTAX = re.compile(r'\\.?|["{}]', re.DOTALL)


def parse_envelope(text: str, tools: Tools) -> Call | None:
    """Return the call to one of `tools` that the whole of `text` encodes, or None."""
    fenced = _FENCED.fullmatch(text.strip())
    json_text = (fenced[1] if fenced else text).strip()
    envelope = parse_object(json_text) or {}
    name = match_tool_name(get_text(envelope, "name"), tools)
    if name is None or not isinstance(envelope.get("arguments"), dict):
        return None
    call_id = "call_bridge_" + hashlib.sha256(json_text.encode()).hexdigest()[:12]
    return Call(call_id, name, envelope["arguments"])


class EnvelopeScanner:
    """Splits streamed text into plain text and envelopes, independently of chunk boundaries.

    An envelope starts at the beginning of a line, outside any other code fence.
    """

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._candidate: _Candidate | None = None
        self._is_at_line_start = True
        self._is_in_fence = False

    def skip_plain_text(self, text: str) -> bool:
        """Consume `text` and return True if it cannot contain any part of an envelope."""
        if self._candidate or "{" in text or "`" in text:
            return False
        self._advance_position(text)
        return True

    def feed_text(self, text: str) -> list[str | Call]:
        """Return the text and calls that are complete after `text`, in order."""
        # Scanning by lines bounds the text that each candidate copies.
        parts = (part for line in text.splitlines(keepends=True) for part in self._scan_text(line))
        results: list[str | Call] = []
        for is_call, group in groupby(filter(None, parts), lambda part: isinstance(part, Call)):
            values = list(group)
            results += values if is_call else ["".join(map(str, values))]
        return results

    def flush(self) -> str:
        """Return the buffered text of an incomplete candidate, and start a new message."""
        text = self._candidate.text if self._candidate else ""
        self._candidate, self._is_at_line_start, self._is_in_fence = None, True, False
        return text

    def _scan_text(self, text: str) -> Iterator[str | Call]:
        while text:
            if self._candidate is None:
                start = self._find_candidate(text)
                yield text[:start]
                self._advance_position(text[:start])
                if not (text := text[start:]):
                    return
                self._candidate = _Candidate(accepts_envelope=not self._is_in_fence)
            if (resolved := self._candidate.feed_text(text)) is None:
                return
            candidate_text, text = resolved
            self._candidate, self._is_at_line_start = None, False
            fence_count = candidate_text.startswith(_FENCE) + candidate_text[3:].endswith(_FENCE)
            self._is_in_fence ^= fence_count == 1
            yield parse_envelope(candidate_text, self._tools) or candidate_text

    def _find_candidate(self, text: str) -> int:
        """Return the index of the first `{` or backtick that starts a line, else the length."""
        offset = 0 if self._is_at_line_start else text.find("\n")
        match = _CANDIDATE.search(text, offset + (not self._is_at_line_start))
        return match.end() if match and offset >= 0 else len(text)

    def _advance_position(self, text: str) -> None:
        if text := text.rstrip(" \t"):
            self._is_at_line_start = text.endswith("\n")


class _Candidate:
    """Buffers text for as long as it can be an envelope.

    Braces are counted incrementally and the text is parsed once, so that a large file in small
    chunks takes linear time.
    """

    def __init__(self, *, accepts_envelope: bool) -> None:
        self._openings = _COMPACT_OPENINGS if accepts_envelope else ["``"]
        self._accepts_envelope = accepts_envelope
        self._chunks: list[str] = []
        self._scan: Callable[[str], int | None] = self._scan_opening
        self._is_fenced = False
        self._depth = 0
        self._is_in_string = False
        self._pending_escape = ""
        self._suffix = ""

    @property
    def text(self) -> str:
        return "".join(self._chunks)

    def feed_text(self, text: str) -> tuple[str, str] | None:
        """Return the candidate's text and the text after it, or None while it is incomplete."""
        self._chunks.append(text)
        # Each `_scan` method returns how many characters at the end are not the candidate's.
        if (unused_count := self._scan(text)) is None:
            return None
        buffered = self.text
        end = len(buffered) - unused_count
        return buffered[:end], buffered[end:]

    def _scan_opening(self, text: str) -> int | None:
        buffered = self.text
        head = buffered[:_MAX_OPENING_LENGTH]
        if self._accepts_envelope and (opening := _OPENING.match(head)):
            self._is_fenced, self._scan = bool(opening[1]), self._scan_object
            return self._scan_object(buffered[opening.end() :])
        compact = "".join(head.lower().split())
        if len(head) < _MAX_OPENING_LENGTH and any(
            opening.startswith(compact) for opening in self._openings
        ):
            return None
        return len(buffered) - (len(_FENCE) if buffered.startswith(_FENCE) else 1)

    def _scan_object(self, text: str) -> int | None:
        text, self._pending_escape = self._pending_escape + text, ""
        for match in _JSON_SYNTAX.finditer(text):
            token = match[0]
            if token == "\\":  # The chunk ends in the middle of an escape sequence.
                self._pending_escape = token
            elif token == '"':
                self._is_in_string = not self._is_in_string
            elif not self._is_in_string:
                self._depth += (token == "{") - (token == "}")
                if self._depth == 0:
                    self._scan = self._scan_closing_fence
                    return self._scan_closing_fence(text[match.end() :])
        return None

    def _scan_closing_fence(self, text: str) -> int | None:
        self._suffix += text
        stripped = self._suffix.lstrip()
        if self._is_fenced and stripped.startswith(_FENCE):
            return len(stripped) - len(_FENCE)
        return None if self._is_fenced and _FENCE.startswith(stripped) else len(self._suffix)
