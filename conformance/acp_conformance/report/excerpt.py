"""Extracts the evidence for a violation: transcript lines, the offending message, and stderr."""

import json
import re
from collections.abc import Collection
from typing import Any

from acp_conformance.peer.results import Violation
from acp_conformance.report.model import Line
from acp_harness.cassette.render import describe_event
from acp_harness.printable import escape_text
from acp_harness.wire.json_access import get_string
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import Event, Junk, Stderr, Transcript

MAX_LINES = 12
MAX_DETAIL_LENGTH = 4000
MAX_MESSAGE_LENGTH = 2000
MAX_STRING_LENGTH = 80
MAX_ITEMS = 8
MAX_STDERR_LINES = 10
MAX_STDERR_LENGTH = 1000
TAIL_LENGTH = 4
"""The number of final entries shown for a transcript of which the finding cites none."""


class _IndexedTranscript:
    """A transcript, with the request index of each response and the session of each entry."""

    def __init__(self, transcript: Transcript) -> None:
        self.entries = transcript
        self.request_indexes: dict[int, int] = {}
        self.sessions: dict[int, str] = {}
        requests = DuplexRequestTracker[int]()
        for index, (sender, message, *_) in enumerate(transcript):
            if not isinstance(message, dict):
                continue
            session = get_string(message, "params", "sessionId")
            if (request_index := requests.track_message(sender, message, index)) is not None:
                self.request_indexes[index] = request_index
                session = get_string(message, "result", "sessionId")
                session = session or self.sessions.get(request_index)
            if session:
                self.sessions[index] = escape_text(session, limit=MAX_STRING_LENGTH)

    def build_lines(self, indexes: Collection[int], process: int, cited: list[int]) -> list[Line]:
        """Build the lines at `indexes`, or else the last lines, and those of their requests."""
        shown = set(indexes or range(len(self.entries))[-TAIL_LENGTH:])
        shown |= {self.request_indexes[index] for index in indexes if index in self.request_indexes}
        return [
            Line(
                number=index + 1,
                sender=self.entries[index].sender,
                text=describe_event(self.entries[index].message),
                detail=_format_detail(self.entries[index].message),
                proves=index in cited,
                culprit=index in cited[-1:],
                process=process,
                session=self.sessions.get(index),
            )
            for index in sorted(shown)
        ]


def build_excerpt(violation: Violation) -> list[Line]:
    """Return the cited entries, after what each related process did in the same sessions."""
    transcript = _IndexedTranscript(violation.transcript)
    cited = list(violation.finding.entries)
    cited = cited[:-MAX_LINES][:2] + cited[-MAX_LINES:]
    cited_lines = transcript.build_lines(cited, len(violation.related) + 1, cited)
    sessions = {line.session for line in cited_lines}
    lines = []
    for process, related in enumerate(map(_IndexedTranscript, violation.related), 1):
        shared = [index for index, session in related.sessions.items() if session in sessions]
        lines += related.build_lines(shared[:1] + shared[-TAIL_LENGTH:], process, [])
    return lines + cited_lines


def format_offending_message(violation: Violation) -> str | None:
    """Return the offending message with every field that the finding mentions.

    An excerpt line is truncated and omits fields, so it may not show the faulty one.
    """
    finding = violation.finding
    event = violation.transcript[finding.entries[-1]].message if finding.entries else None
    if isinstance(event, Junk):
        text = describe_event(event, width=MAX_MESSAGE_LENGTH)
        return None if text == describe_event(event) else text
    if not isinstance(event, dict):
        return None
    shortened = _shorten_value(event, f"{finding.expected} {finding.got}")
    return escape_text(_dump_json(shortened), limit=MAX_MESSAGE_LENGTH)


def get_stderr_tail(transcript: Transcript) -> str | None:
    """Return the last lines that the subject wrote to stderr."""
    text = "".join(event.text for _, event, *_ in transcript if isinstance(event, Stderr)).strip()
    lines = text[-MAX_STDERR_LENGTH:].splitlines()[-MAX_STDERR_LINES:]
    return "\n".join(escape_text(line.expandtabs()) for line in lines) or None


def _shorten_value(value: Any, finding_text: str) -> Any:
    """Truncate long strings, and drop the members of large containers that are not mentioned."""
    if isinstance(value, str):
        return value if len(value) <= MAX_STRING_LENGTH else value[:MAX_STRING_LENGTH] + "…"
    if not isinstance(value, dict | list):
        return value
    members = dict(enumerate(value)) if isinstance(value, list) else value
    keys = list(members)
    if len(keys) > (1 if isinstance(value, list) else MAX_ITEMS) and len(str(value)) > 200:
        ranks = {key: _rank_member(key, members[key], finding_text) for key in keys}
        best_rank = max(ranks.values())
        limit = 2 if isinstance(value, list) else MAX_ITEMS
        selected = sorted(keys, key=lambda key: -ranks[key])[:limit]
        keys = [key for key in keys if key in selected and (ranks[key] or not best_rank)]
    kept = {key: _shorten_value(members[key], finding_text) for key in keys}
    omitted = f"{len(members) - len(kept)} more"
    if isinstance(value, list):
        return [*kept.values(), *([f"… {omitted}"] if len(kept) < len(members) else [])]
    return kept | ({"…": omitted} if len(kept) < len(members) else {})


def _rank_member(key: int | str, value: Any, finding_text: str) -> int:
    """Rank a member by whether `finding_text` names its key or index, or quotes values in it."""
    key_pattern = rf"\[{key}\]" if isinstance(key, int) else rf"(?<!\w){re.escape(key)}(?!\w)"
    if re.search(key_pattern, finding_text):
        return MAX_MESSAGE_LENGTH
    serialized = _dump_json(value)
    return sum(quoted in serialized for quoted in re.findall(r'"[^"…]+"?', finding_text))


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _format_detail(event: Event) -> str:
    if not isinstance(event, dict):
        return describe_event(event, width=MAX_DETAIL_LENGTH)
    text = json.dumps(event, indent=2, ensure_ascii=False)
    return escape_text(text, limit=MAX_DETAIL_LENGTH, keep="\n")
