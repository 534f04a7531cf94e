"""Converts the recorder's raw file events to the digests and patches of a cassette.

Digests and patches must be computed from normalized content. So the recorder emits a file's prior
content as an extra `FileChange`, which is redacted like any other. `compact_file_entries` then
replaces it with its state. No prior content reaches the cassette.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from acp_harness.cassette.file_state import (
    ABSENT,
    PLACEHOLDER,
    compute_file_state,
    decode_content,
    encode_content,
    match_file_state,
)
from acp_harness.cassette.packed import list_unpacked_entries, replace_unpacked_entries
from acp_harness.cassette.patch import compute_patch
from acp_harness.wire.transcript import Entry, FileChange, FileRead, Transcript

if TYPE_CHECKING:
    from acp_fake_agent.record.snapshot import FileVersion

# Values of `FileChange.before` that mark the extra events.
_PRIOR_CONTENT = "raw: prior content"
_READ_CONTENT = "raw: read content"


def build_read_event(path: str, content: bytes | None) -> FileChange:
    """Return the raw event for a file that held `content` when the agent read it."""
    return FileChange(path, content, before=_READ_CONTENT)


def build_change_events(
    path: str, before: "FileVersion | None", after: "FileVersion | None"
) -> list[FileChange]:
    """Return the raw events for a change of `path`. None means that it does not exist."""
    change = FileChange(path, *after) if after else FileChange(path, None)
    if path.endswith("/") or (before and before.content is None):
        return [change]
    if before is None:
        return [change._replace(before=ABSENT)]
    return [FileChange(path, before.content, before=_PRIOR_CONTENT), change]


def is_change(event: FileChange) -> bool:
    """Return whether the raw `event` is an actual change, and not prior or read content."""
    return event.before not in (_PRIOR_CONTENT, _READ_CONTENT)


def remove_changes(raw: Sequence[Entry], indexes: set[int]) -> Transcript:
    """Return `raw` without the changes at `indexes` and their prior content."""
    events = [entry.message for entry in raw]
    priors = {i - 1 for i in indexes if getattr(events[i - 1], "before", None) == _PRIOR_CONTENT}
    return [
        entry for index, entry in enumerate(raw) if index not in indexes and index not in priors
    ]


def compact_file_entries(normalized: Sequence[Entry], raw: Sequence[Entry]) -> Sequence[Entry]:
    """Return `normalized` with digests and patches. `raw` is the same transcript unredacted."""
    raw_events = (entry.message for entry in list_unpacked_entries(raw))
    raw_changes = (event for event in raw_events if isinstance(event, FileChange))
    compacted: list[Entry | None] = []
    prior: tuple[bytes, bytes] | None = None
    for entry in list_unpacked_entries(normalized):
        if isinstance(event := entry.message, FileChange):
            raw_event = next(raw_changes)
            if raw_event.before == _PRIOR_CONTENT:
                prior = event.content or b"", raw_event.content or b""
                compacted.append(None)
                continue
            if raw_event.before == _READ_CONTENT:
                event = FileRead(event.path, compute_file_state(event.content))
            elif prior:
                event, prior = _compact_change(event, raw_event.content or b"", *prior), None
        compacted.append(entry._replace(message=event))
    return replace_unpacked_entries(normalized, compacted)


def _compact_change(
    change: FileChange, raw_content: bytes, prior: bytes, raw_prior: bytes
) -> FileChange:
    before = compute_file_state(prior)
    if change.content is None:
        return change._replace(before=before)
    prior_secrets = set(_iter_secrets(prior, raw_prior))
    content = _relabel_replaced_secrets(change.content, raw_content, prior_secrets)
    patch, after = compute_patch(prior, content), compute_file_state(content)
    return change._replace(content=b"", before=before, patch=patch, after=after)


def _iter_secrets(normalized: bytes, raw: bytes) -> Iterator[tuple[str, str]]:
    """Yield (placeholder, raw value) for each placeholder in `normalized`, in order."""
    if b"[redacted:" in normalized:
        matched = match_file_state(compute_file_state(normalized), raw, str)
        yield from (
            (value.placeholder, value.value) for value in (matched.values if matched else ())
        )


def _relabel_replaced_secrets(
    content: bytes, raw_content: bytes, prior_secrets: set[tuple[str, str]]
) -> bytes:
    """Rename each secret that replaced another of the same name, or replay would keep the old."""
    prior_placeholders = {placeholder for placeholder, _ in prior_secrets}
    secrets = _iter_secrets(content, raw_content)

    def relabel_secret(match: re.Match[str]) -> str:
        secret = next(secrets, None)
        is_new = secret is not None and secret not in prior_secrets
        if is_new and match["secret"] and match[0] in prior_placeholders:
            return match[0].replace(f":{match['secret']}", f":{match['secret']}.new", 1)
        return match[0]

    return encode_content(PLACEHOLDER.sub(relabel_secret, decode_content(content)))
