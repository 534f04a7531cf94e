"""Splits the recordings of long-lived agent processes into one segment per test."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from acp_fake_agent.record.collector import TimedRecording
from acp_harness.cassette.format import Process
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.placeholders import list_workspaces
from acp_harness.wire.json_access import get_string, get_text
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import CLIENT, Effect, Entry, Eof, FileChange, Transcript

_FIXTURES = 0  # The owner of traffic outside all tests. Test number n has owner n + 1.


class Interval(NamedTuple):
    """The monotonic times between which the test or fixture `name` ran."""

    name: str
    start: float
    end: float = math.inf


class Excerpt(NamedTuple):
    """Recordings to normalize together. The last one only declares secrets and is not stored.

    Entries before `start` are the fixtures' earlier traffic. It is included so that ids and
    placeholders get the same names as in the fixtures' cassette, whichever other tests ran.
    """

    recordings: list[Recording]
    start: float = 0.0

    def select_entries(self, transcript: Sequence[Entry]) -> Transcript:
        """Return the entries of the normalized `transcript` that belong to the segment."""
        return [e._replace(at=e.at - self.start) for e in transcript if e.at >= self.start]


def split_recordings(
    recordings: Sequence[TimedRecording], intervals: Sequence[Interval]
) -> list[list[Excerpt]]:
    """Return the excerpts of the fixtures, then those of each test in `intervals`.

    Raises `ValueError` if a test depends on a process or session that another test created.
    """
    parts: list[list[Excerpt]] = [[] for _ in range(len(intervals) + 1)]
    private: dict[int, list[Recording]] = {}
    names = ["a fixture", *(interval.name for interval in intervals)]
    declarations = _collect_declarations([timed.recording for timed in recordings])
    for recording, start_time in recordings:
        creator = _find_owner(start_time, intervals)
        entries = list(_assign_owners(recording.process.transcript, start_time, intervals, creator))
        _check_independence(entries, creator, names)
        if creator != _FIXTURES:
            private.setdefault(creator, []).append(recording)
            continue
        for owner in {_FIXTURES, *(owner for owner, _ in entries)}:
            start = next(e.at for o, e in entries if o == owner) if owner != _FIXTURES else 0.0
            selected = [e for o, e in entries if o == owner or (o == _FIXTURES and e.at < start)]
            excerpt = _replace_entries(recording, selected)
            excerpt = excerpt._replace(warnings=()) if owner != _FIXTURES else excerpt
            parts[owner].append(Excerpt([excerpt, declarations], start))
    for owner, private_recordings in private.items():
        parts[owner].append(Excerpt([*private_recordings, declarations]))
    return parts


def list_requesters(timed: TimedRecording, intervals: Sequence[Interval]) -> list[str]:
    """Return the names of the `intervals` in which the client sent a request, in order."""
    requests = filter(_is_client_request, timed.recording.process.transcript)
    owners = (_find_owner(timed.start_time + entry.at, intervals) for entry in requests)
    return list(dict.fromkeys(intervals[owner - 1].name for owner in owners if owner != _FIXTURES))


def _is_client_request(entry: Entry) -> bool:
    is_message = entry.sender == CLIENT and isinstance(entry.message, dict)
    return is_message and get_message_kind(entry.message) == "request"  # type: ignore[arg-type]


def _find_owner(time: float, intervals: Sequence[Interval]) -> int:
    owners = (n for n, (_, start, end) in enumerate(intervals, 1) if start <= time <= end)
    return next(owners, _FIXTURES)


def _assign_owners(
    transcript: Sequence[Entry], start_time: float, intervals: Sequence[Interval], creator: int
) -> Iterator[tuple[int, Entry]]:
    """Yield each entry with its owner, which changes only at a request or EOF from the client."""
    owner = creator
    for entry in transcript:
        is_eof = entry.sender == CLIENT and isinstance(entry.message, Eof)
        if _is_client_request(entry) or (is_eof and creator == _FIXTURES):
            owner = _find_owner(start_time + entry.at, intervals)
        yield owner, entry


def _check_independence(entries: list[tuple[int, Entry]], creator: int, names: list[str]) -> None:
    session_owners: dict[str | None, int] = {}
    for owner, entry in entries:
        if session_id := get_string(entry.message, "result", "sessionId"):
            session_owners[session_id] = owner
        elif _is_client_request(entry):
            session_id = get_string(entry.message, "params", "sessionId")
            origin = creator or session_owners.get(session_id, _FIXTURES)
            if origin not in (_FIXTURES, owner):
                raise ValueError(
                    f"Nothing was recorded: {names[owner]} uses "
                    f"{'an agent process' if creator else 'a session'} that {names[origin]} "
                    "created, so it could not replay alone. Create it in the shared fixture."
                )


def _collect_declarations(recordings: list[Recording]) -> Recording:
    """Return one recording with the requests and environments that may declare secrets."""
    requests = [
        entry
        for recording in recordings
        for entry in filter(_is_client_request, recording.process.transcript)
        if get_text(entry.message, "method") != "session/prompt"
    ]
    environ = {name: value for recording in recordings for name, value in recording.environ.items()}
    return Recording(Process(["agent"], requests), environ, "", [])


def _replace_entries(recording: Recording, entries: Transcript) -> Recording:
    """Return `recording` with only `entries`, and with the workspaces that they open."""
    requests = [entry.message for entry in entries if _is_client_request(entry)]
    workspaces = list_workspaces(requests)
    if not requests:  # A command such as print mode, which belongs to one owner.
        return recording._replace(process=Process(recording.process.argv, entries))
    prefixes = tuple(os.path.join(workspace, "") for workspace in workspaces)
    transcript = []
    for entry in entries:
        if isinstance(event := entry.message, FileChange):
            path = os.path.join(recording.workspaces[0], event.path)
            if not path.startswith(prefixes):
                continue
            entry = entry._replace(message=event._replace(path=path.removeprefix(prefixes[0])))
        repository = get_text(event.data, "repository") if isinstance(event, Effect) else ""
        if repository and not os.path.join(repository, "").startswith(prefixes):
            continue
        transcript.append(entry)
    process = Process(recording.process.argv, transcript)
    return recording._replace(process=process, workspaces=workspaces)
