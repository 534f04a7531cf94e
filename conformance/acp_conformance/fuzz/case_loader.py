"""Reconstructs a case from the transcript of a finding, and keeps that transcript portable."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import (
    PAUSE_SECONDS,
    Case,
    Line,
    Pacing,
    get_params,
    map_strings,
    merge_params,
)
from acp_conformance.fuzz.json_format import ESCAPES, JSON_FORMATS, JsonFormat, reverse_keys
from acp_harness.protocol import V1, VERSIONS
from acp_harness.wire.json_access import get_integer, get_nested
from acp_harness.wire.jsonrpc import get_message_kind, make_id_key
from acp_harness.wire.transcript import Message, Side, Transcript


def load_case(transcript: Transcript, side: Side) -> Case:
    """The lines that were sent to the subject on `side` as exact writes."""
    indexes = [
        index
        for index, entry in enumerate(transcript)
        if entry.sender != side and entry.writes is not None
    ]
    if not indexes:
        return ()
    writes = [data for index in indexes for data in transcript[index].writes or ()]
    ends = set(accumulate(map(len, writes)))
    sessions = list(_find_sessions(transcript, indexes[0], side))
    stream, start, lines = b"".join(writes), 0, []
    for index, following in zip(indexes, [*indexes[1:], None], strict=True):
        end = stream.find(b"\n", start) + 1 or len(stream)
        cuts = tuple(sorted(offset - start for offset in ends if start < offset < end))
        line = _parse_line(stream[start:end], transcript[index].message, sessions)
        # The subject may write during a pause, so it is measured from our previous entry.
        before = (entry.at for entry in reversed(transcript[:index]) if entry.sender != side)
        waited = transcript[index].at - next(before, 0.0) >= PAUSE_SECONDS * 0.99
        pacing = _infer_pacing(transcript[indexes[0] : following], index - indexes[0], side)
        line = line._replace(cuts=cuts, paused=bool(cuts) and waited)
        lines.append(
            line._replace(pacing=pacing if end in ends else "merge") if following else line
        )
        start = end
    return tuple(lines)


def replace_workspace(transcript: Transcript, workspace: str) -> Transcript:
    """Replace `workspace` with its placeholder in the exact writes, keeping their boundaries.

    A report drops writes that contain the user's home path, and the case could not be repeated.
    """
    old, new = (
        [JsonFormat(escapes).serialize_message(path)[1:-1] for escapes in ESCAPES]
        for path in (workspace.rstrip("/"), messages.WORKSPACE)
    )
    writes = [data for entry in transcript for data in entry.writes or ()]
    stream, ends = b"".join(writes), list(accumulate(map(len, writes)))
    matches = list(re.finditer(b"|".join(map(re.escape, old)), stream)) if old[0] else []
    for match in reversed(matches):
        replacement = new[old.index(match[0])]
        stream = stream[: match.start()] + replacement + stream[match.end() :]
        for index in range(bisect_left(ends, match.start() + 1), len(ends)):
            ends[index] = max(match.start() + 1, ends[index] + len(replacement) - len(match[0]))
    pieces = (stream[start:end] for start, end in pairwise([0, *ends]))

    def replace_path(text: str) -> str:
        return text.replace(workspace.rstrip("/"), messages.WORKSPACE)

    return [
        entry._replace(
            message=map_strings(entry.message, replace_path),
            writes=tuple(filter(None, islice(pieces, len(entry.writes)))),
        )
        if matches and entry.writes is not None
        else entry
        for entry in transcript
    ]


def find_protocol_version(transcript: Transcript) -> int:
    """Return the version that the handshake in `transcript` negotiated; 1 if it has none."""
    versions = (get_integer(entry.message, "result", "protocolVersion") for entry in transcript)
    return next((version for version in versions if version and version in VERSIONS), V1.number)


def is_ordinary_recording(transcript: Transcript) -> bool:
    """Return whether `transcript` creates a session and has none of the fuzzer's pings."""
    methods = [get_nested(entry.message, "method") for entry in transcript]
    return messages.NEW_SESSION in methods and messages.PING not in methods


def _find_sessions(transcript: Transcript, start: int, side: Side) -> Iterator[str]:
    """A client's prompted session, or those that the case opened on an agent."""
    for index, (sender, message, *_) in enumerate(transcript):
        if sender == side and isinstance(message, dict):
            if message.get("method") == messages.PROMPT:
                yield get_nested(message, "params", "sessionId")
            elif index > start and (id := get_nested(message, "result", "sessionId")):
                yield id


def _parse_line(data: bytes, event: object, sessions: list[str]) -> Line:
    terminator = next(
        terminator for terminator in (b"\r\n", b"\n", b"") if data.endswith(terminator)
    )
    text = data.removesuffix(terminator)
    if isinstance(event, dict):
        for json_format in sorted(
            JSON_FORMATS, key=lambda candidate: candidate.reverse != _is_reversed(event)
        ):
            message = reverse_keys(event) if json_format.reverse else event
            if json_format.serialize_message(message) == text:
                return Line(_insert_placeholders(message, sessions), json_format, terminator)
    return Line(text, terminator=terminator)


def _is_reversed(message: Message) -> bool:
    return list(message)[1:][-1:] == ["jsonrpc"]


def _insert_placeholders(message: Message, sessions: list[str]) -> Message:
    params, placeholders = get_params(message), {}
    if params.get("sessionId") in sessions:
        placeholders["sessionId"] = messages.get_session_placeholder(
            sessions.index(params["sessionId"])
        )
    if isinstance(params.get("cwd"), str):
        placeholders["cwd"] = messages.WORKSPACE
    if isinstance(path := params.get("path"), str):
        placeholders["path"] = f"{messages.WORKSPACE}/{path.rpartition('/')[2]}"
    return merge_params(message, **placeholders) if placeholders else message


def _infer_pacing(entries: Transcript, index: int, side: Side) -> Pacing:
    """Infer the pacing of the line at `index` from what the subject sent before the next line."""
    pending_ids = set()
    kinds = []
    for offset, (sender, message, *_) in enumerate(entries):
        kind = get_message_kind(message) if isinstance(message, dict) else None
        if isinstance(message, dict) and kind == "request" and sender != side:
            pending_ids.add(make_id_key(message["id"]))
        elif isinstance(message, dict) and kind == "response" and sender == side:
            pending_ids.discard(make_id_key(message["id"]))
        kinds += [kind] if kind and offset > index and sender == side else []
    if not pending_ids:
        return "wait"
    return "request" if "request" in kinds else "message" if kinds else "send"
