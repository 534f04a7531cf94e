"""Attributes file changes to the right agent when several edit one workspace at the same time.

Each recorder sees the changes of every process. A change that stayed in two recordings would be
replayed twice, in an order that varies.
"""

import os
from collections.abc import Sequence

from acp_fake_agent.record import tool_paths
from acp_fake_agent.record.file_entries import is_change, remove_changes
from acp_harness.cassette.format import Process
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.packed import list_unpacked_entries, replace_unpacked_entries
from acp_harness.wire.transcript import AGENT, Effect, Entry, FileChange


def remove_foreign_changes(recordings: Sequence[Recording]) -> Sequence[Recording]:
    """Remove each change to a file that only another agent named and gave the same content."""
    recordings = _remove_foreign_commits(recordings)
    if sum(map(_has_changes, recordings)) < 2:
        return recordings
    changes = [_list_changes(recording) for recording in recordings]
    named_paths = list(map(_collect_named_paths, recordings))
    claimed = {
        (path, content)
        for own_changes, named in zip(changes, named_paths, strict=True)
        for _, path, content in own_changes
        if path in named
    }
    attributed = []
    for recording, own_changes, named in zip(recordings, changes, named_paths, strict=True):
        foreign_indexes = {
            index
            for index, path, content in own_changes
            if path not in named and (path, content) in claimed
        }
        argv, transcript = recording.process
        process = Process(argv, remove_changes(transcript, foreign_indexes))
        attributed.append(recording._replace(process=process))
    return attributed


def _remove_foreign_commits(recordings: Sequence[Recording]) -> list[Recording]:
    """Keep each commit in one recording, preferably one in which the agent mentions a commit."""
    attributed = list(recordings)
    claimed_ids: set[str] = set()
    owners = [index for index, item in enumerate(recordings) if _has_commits(item)]
    if len(owners) > 1:
        owners.sort(key=lambda index: not _mentions_commit(recordings[index]))
    for index in owners:
        argv, transcript = recordings[index].process
        entries: list[Entry | None] = []
        for entry in list_unpacked_entries(transcript):
            event = entry.message
            if isinstance(event, Effect) and (commits := event.data.get("commits")):
                keys = [f"{event.data['repository']} {commit['id']}" for commit in commits]
                own = [c for c, key in zip(commits, keys, strict=True) if key not in claimed_ids]
                claimed_ids.update(keys)
                if not own:
                    entries.append(None)
                    continue
                entry = entry._replace(message=event._replace(data=event.data | {"commits": own}))
            entries.append(entry)
        process = Process(argv, replace_unpacked_entries(transcript, entries))
        attributed[index] = recordings[index]._replace(process=process)
    return attributed


def _has_changes(recording: Recording) -> bool:
    events = (entry.message for entry in list_unpacked_entries(recording.process.transcript))
    return any(isinstance(event, FileChange) and is_change(event) for event in events)


def _has_commits(recording: Recording) -> bool:
    events = (entry.message for entry in list_unpacked_entries(recording.process.transcript))
    return any(isinstance(event, Effect) and "commits" in event.data for event in events)


def _mentions_commit(recording: Recording) -> bool:
    return any(os.path.basename(path) == "commit" for path in _collect_named_paths(recording))


def _list_changes(recording: Recording) -> list[tuple[int, str, bytes | None]]:
    """Return the entry index, absolute path and new content of each change."""
    return [
        (index, os.path.normpath(os.path.join(recording.workspaces[0], event.path)), event.content)
        for index, (_, event, _, _) in enumerate(recording.process.transcript)
        if isinstance(event, FileChange) and is_change(event)
    ]


def _collect_named_paths(recording: Recording) -> set[str]:
    return {
        os.path.normpath(os.path.join(workspace, path))
        for sender, event, _, _ in recording.process.transcript
        if sender == AGENT and isinstance(event, dict)
        for path in tool_paths.list_candidate_paths(event)
        for workspace in recording.workspaces
    }
