"""Builds a cassette from raw recordings, and reports what a replay will not reproduce."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from acp_fake_agent.record.attribution import remove_foreign_changes
from acp_fake_agent.record.file_entries import compact_file_entries
from acp_fake_agent.record.request_warnings import iter_request_warnings
from acp_fake_agent.replay.file_system import (
    EFFECT_METHODS,
    TERMINAL_METHOD,
    is_temporary_directory,
)
from acp_fake_agent.replay.git_commits import NOT_TEMPORARY
from acp_harness.cassette.chunks import join_packed_runs, rewrite_runs, split_packed_runs
from acp_harness.cassette.file_state import decode_content
from acp_harness.cassette.format import Cassette, Process
from acp_harness.cassette.normalize import Recording, make_portable
from acp_harness.cassette.packed import list_unpacked_entries, replace_unpacked_entries
from acp_harness.cassette.placeholders import SECRET_PATTERN, Root
from acp_harness.cassette.stability import normalize_stderr_times, replace_values
from acp_harness.redaction.placeholder import PREFIX
from acp_harness.redaction.spans import Span, merge_spans
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import (
    CLIENT,
    Effect,
    Entry,
    Event,
    FileChange,
    FileRead,
    Junk,
    Side,
)


def build_cassette(
    recordings: Sequence[Recording],
    path: str,
    roots: Sequence[Root],
    secrets: Sequence[str | re.Pattern[str]],
    *,
    environ: dict[str, str] | None = None,
    masks: Sequence[re.Pattern[str]] = (),
    replacements: Mapping[str, str] | None = None,
    trusted: bool = False,
    stable_ids: bool = True,
    keep_personal_data: bool = False,
) -> tuple[Cassette, list[str]]:
    """Return the redacted, portable cassette to save at `path`, and warnings for the user.

    `replacements` maps values that `masks` match to those to store instead. `trusted` tells
    whether the replay will have that option.
    """
    recordings = remove_foreign_changes(recordings)
    normalized = make_portable(
        recordings,
        roots=roots,
        secrets=secrets,
        environ=environ,
        stable_ids=stable_ids,
        keep_personal_data=keep_personal_data,
    )
    cassette, warnings = [], []
    for (argv, transcript), recording in zip(normalized, recordings, strict=True):
        transcript = _join_masked_values(transcript, masks)
        if replacements:
            argv, transcript = replace_values(Process(argv, transcript), replacements)
        transcript = compact_file_entries(transcript, recording.process.transcript)
        entries = normalize_stderr_times(list_unpacked_entries(transcript))
        transcript = replace_unpacked_entries(transcript, entries)
        cassette.append(Process(argv, transcript))
        process = Process(argv, list_unpacked_entries(transcript, or_with_text=PREFIX))
        warnings += [*recording.warnings, *_iter_secret_warnings(process, recording, trusted)]
        warnings += () if trusted else iter_request_warnings(recording)
        workspaces = map(os.path.realpath, recording.workspaces)
        if not all(is_temporary_directory(workspace, roots, path) for workspace in workspaces):
            warnings += [*_iter_restore_warnings(process), *_iter_removal_warnings(process)]
        for _, event, _, _ in list_unpacked_entries(recording.process.transcript):
            if isinstance(event, Effect) and event.kind == "git":
                repository = os.path.realpath(event.data["repository"])
                if not is_temporary_directory(repository, roots, path):
                    warnings.append(f"replay will fail: {NOT_TEMPORARY}")
    return cassette, list(dict.fromkeys(warnings))


def _join_masked_values(
    transcript: Sequence[Entry], masks: Sequence[re.Pattern[str]]
) -> Sequence[Entry]:
    """Move each match of `masks` that is split across chunks into one, so replay can replace it."""

    def find_spans(text: str) -> list[Span]:
        matches = (match for mask in masks for match in mask.finditer(text) if match[0])
        spans = merge_spans((*match.span(), "") for match in matches)
        return [(start, end, text[start:end]) for start, end, _ in spans]

    if not masks:
        return transcript
    return join_packed_runs(rewrite_runs(split_packed_runs(transcript), find_spans))


def _iter_secret_warnings(process: Process, recording: Recording, trusted: bool) -> Iterator[str]:
    """Yield a warning for each secret that the agent emits and replay cannot learn by itself."""
    bound = set(_find_secrets(process.argv))
    dotenv_names = set(re.findall(r"([\w.-]+) *=", "\n".join(recording.dotenvs)))
    in_messages: dict[str, None] = {}
    for sender, event, _, _ in process.transcript:
        if not trusted and get_text(event, "method") == TERMINAL_METHOD:
            continue  # Replay does not send its command.
        target, supplied, emitted = _classify_secrets(sender, event)
        bound.update(supplied)
        for placeholder in (placeholder for placeholder in emitted if placeholder not in bound):
            name = placeholder.removeprefix("[redacted:").rstrip("+]")
            if target is None:
                in_messages[placeholder] = None
            elif name in recording.environ or name in dotenv_names:
                yield f"{target} contains {placeholder}: replay fails unless {name} is set"
            else:
                yield f"{target} contains {placeholder}, which cannot be restored: replay will fail"
    if in_messages:
        yield (
            f"the agent's messages contain {', '.join(list(in_messages)[:10])}. Replay sends "
            "the placeholder unless a variable of that name is set"
        )


def _classify_secrets(sender: Side, event: Event) -> tuple[str | None, list[str], list[str]]:
    """Return what `event` changes, if anything, the secrets it binds, and those it emits."""
    if isinstance(event, FileRead):
        return None, _find_secrets(event.digest), []
    if isinstance(event, FileChange):
        contents = [event.content or b"", *(hunk.added for hunk in event.patch or ())]
        emitted = _find_secrets(list(map(decode_content, contents)))
        return event.path, _find_secrets(event.before), emitted
    if isinstance(event, Effect):
        secrets = _find_secrets(event.data)
        if event.kind == "mcp" and "method" not in event.data:  # A server's response.
            return None, secrets, []
        return "an MCP call" if event.kind == "mcp" else "a git commit", [], secrets
    if not isinstance(event, dict | Junk):
        return None, [], []
    secrets = _find_secrets(event if isinstance(event, dict) else decode_content(event.data))
    if sender == CLIENT:
        return None, secrets, []
    method = get_text(event, "method")
    return f"a {method} request" if method in EFFECT_METHODS else None, [], secrets


def _iter_restore_warnings(process: Process) -> Iterator[str]:
    """Yield a warning if the recording left files in a state from which it cannot be replayed."""
    accessed: set[str] = set()
    stale: dict[str, None] = {}
    for _, event, _, _ in process.transcript:
        if isinstance(event, FileChange | FileRead) and not event.path.endswith("/"):
            if isinstance(event, FileChange) and event.path in accessed:
                stale[event.path] = None
            accessed.add(event.path)
    if stale:
        yield (
            f"the agent changed {', '.join(list(stale)[:10])} outside a temporary directory. "
            "Restore the prior content before each replay, or work on a copy"
        )


def _iter_removal_warnings(process: Process) -> Iterator[str]:
    """Yield a warning for each secret that the agent removed from the workspace."""
    changes = [event for _, event, _, _ in process.transcript if isinstance(event, FileChange)]
    results = [[change.after, decode_content(change.content or b"")] for change in changes]
    remaining = set(_find_secrets(results))
    for change in changes:
        for placeholder in _find_secrets(change.before):
            if placeholder not in remaining:
                yield (
                    f"the agent removed {placeholder} from {change.path}. A digest cannot verify "
                    "a secret, so outside a temporary directory replay will fail"
                )


def _find_secrets(value: Any) -> list[str]:
    """Return the secret placeholders in a JSON value."""
    return [match[0] for match in re.finditer(SECRET_PATTERN, json.dumps(value)) if match["secret"]]
