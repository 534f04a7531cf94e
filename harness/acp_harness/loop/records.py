"""Writes a run's `meta.json`, audit log and event log."""

import json
import mmap
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Final

from acp_harness.atomic import write_atomically
from acp_harness.backends.interface import Update
from acp_harness.loop.redaction import LoopRedactor
from acp_harness.loop.run_directory import RunDirectory
from acp_harness.loop.update_redaction import UpdateRedactor
from acp_harness.loop.workspace import STATE_DIRECTORY_NAME, create_state_directory, lock_directory

RESERVE_BYTES: Final = 128 * 1024


def format_timestamp(seconds_ahead: float = 0) -> str:
    instant = datetime.now(UTC) + timedelta(seconds=seconds_ahead)
    return instant.isoformat(timespec="microseconds")


class JsonLinesWriter:
    """Appends only complete lines, even when the disk fills up."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("ab", buffering=0)

    def drop_partial_line(self) -> None:
        """Truncate the partial last line that a killed writer left."""
        if self._file.tell():
            with self.path.open("rb") as file:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    complete_length = data.rfind(b"\n") + 1
                self._file.truncate(complete_length)

    def append(self, records: Iterable[dict[str, Any]]) -> None:
        data = memoryview("".join(json.dumps(record) + "\n" for record in records).encode())
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(os.fstat(self._file.fileno()).st_size - written)
            error.filename = str(self.path)
            raise

    def close(self) -> None:
        self._file.close()


class RunRecorder:
    """Writes to a run directory. The run is live while the recorder is open."""

    def __init__(self, run_directory: RunDirectory, redactor: LoopRedactor) -> None:
        self.run_directory = run_directory
        self._redactor = redactor
        self._updates = UpdateRedactor(redactor)
        self._resources = ExitStack()
        self._reserve = run_directory.workspace / STATE_DIRECTORY_NAME / "reserve"

    def open_files(self) -> None:
        """Create the missing files and lock the run directory. May be called again."""
        self._resources.close()
        create_state_directory(self.run_directory.workspace)
        write_atomically(self._reserve, os.urandom(RESERVE_BYTES))  # Zeros might be compressed.
        self.run_directory.inbox.mkdir(parents=True, exist_ok=True)
        # Only liveness checks compete for this lock, and they hold it briefly.
        self._resources.enter_context(lock_directory(self.run_directory.path, timeout=10))
        self._audit = JsonLinesWriter(self.run_directory.audit_file)
        self._events = JsonLinesWriter(self.run_directory.events_file)
        for lines in (self._audit, self._events):
            self._resources.callback(lines.close)
            lines.drop_partial_line()

    def save_meta(self, meta: dict[str, Any]) -> None:
        """Replace `meta.json`. The caller must redact the free text in `meta`."""
        write_atomically(self.run_directory.meta_file, _serialize_json(meta))

    def write_audit_record(self, event_type: str, **fields: Any) -> None:
        common_fields = {
            "timestamp": format_timestamp(),
            "event_type": event_type,
            "run_id": self.run_directory.id,
        }
        self._audit.append(
            [
                common_fields
                | {key: self._redactor.redact_record(item) for key, item in fields.items()}
            ]
        )

    def write_start_record(self, settings: dict[str, dict[str, Any]], *, resumed: bool) -> None:
        """Write the first audit record of `run` or `resume`."""
        values = {name: setting["value"] for name, setting in settings.items()}
        sources = {f"{name}_source": setting["source"] for name, setting in settings.items()}
        self.write_audit_record("started", resumed=resumed, **values, **sources)

    def write_events(
        self, updates: list[Update] | None, *, turn: int, attempt: int, phase: str
    ) -> None:
        """Append `updates` to the event log. None flushes the redactor's buffered text."""
        redacted = (
            self._updates.flush() if updates is None else self._updates.redact_updates(updates)
        )
        common_fields = {"ts": format_timestamp(), "run_id": self.run_directory.id}
        position = {"turn": turn, "attempt": attempt, "phase": phase}
        self._events.append(
            common_fields
            | {"event_type": update.get("sessionUpdate")}
            | position
            | {"payload": update}
            for update in redacted
        )

    def write_handoff(self, **fields: Any) -> None:
        common_fields = {
            "schema_version": 1,
            "run_id": self.run_directory.id,
            "produced_at": format_timestamp(),
        }
        redacted = {key: self._redactor.redact_record(item) for key, item in fields.items()}
        write_atomically(
            self.run_directory.path / "handoff.json", _serialize_json(common_fields | redacted)
        )

    def free_reserve(self) -> None:
        """Delete the reserve file, so that the final records fit on a full disk."""
        with suppress(OSError):
            self._reserve.unlink()

    def close(self) -> None:
        self.free_reserve()
        self._resources.close()


def _serialize_json(document: dict[str, Any]) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()
