"""Finds and reads run directories, `.cursorloop/runs/<id>/`, and queues commands in them."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from acp_harness.atomic import write_atomically
from acp_harness.loop.errors import CommandError, UsageError
from acp_harness.loop.workspace import STATE_DIRECTORY_NAME, lock_directory

FORMAT_VERSION: Final = 1

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_REQUIRED_KEYS = {"status": str, "phase": str, "started_at": str, "format_version": int}


class ControlCommand(NamedTuple):
    """A command in a run's inbox."""

    type: str
    text: str
    """A prompt's text, or the reason of a wind-down."""
    path: Path


class RunDirectory:
    def __init__(self, workspace: Path, run_id: str | None = None) -> None:
        if run_id is None:
            run_id = time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()) + os.urandom(4).hex()
        if not _RUN_ID.fullmatch(run_id):
            raise UsageError(
                f"the run id {run_id!r} must be at most 128 letters, digits, dots, hyphens "
                "and underscores, and start with a letter or digit"
            )
        self.workspace, self.id = workspace, run_id
        self.path = workspace / STATE_DIRECTORY_NAME / "runs" / run_id
        self.meta_file = self.path / "meta.json"
        self.audit_file = self.path / "audit.jsonl"
        self.events_file = self.path / "events.jsonl"
        self.inbox = self.path / "inbox"

    def is_live(self) -> bool:
        """Return whether a process holds the run's lock. The saved pid may have been reused."""
        with suppress(FileNotFoundError), lock_directory(self.path, shared=True) as free:
            return not free
        return False

    def read_meta(self) -> dict[str, Any]:
        """Return `meta.json`, with the status `crashed` for an active run that is not live."""
        was_live = self.is_live()
        try:
            meta = json.loads(self.meta_file.read_bytes())
        except ValueError as error:
            raise CommandError(f"{self.meta_file} is damaged: {error}") from None
        if not isinstance(meta, dict):
            raise CommandError(f"{self.meta_file} is damaged: it is not a JSON object")
        if isinstance(version := meta.get("format_version"), int) and version > FORMAT_VERSION:
            raise CommandError(f"{self.meta_file} has format {version}; upgrade acp-harness")
        for key, kind in _REQUIRED_KEYS.items():
            if not isinstance(meta.get(key), kind):
                raise CommandError(f"{self.meta_file} is damaged: {key} is missing or wrong")
        if meta["status"] == "active" and not was_live and not self.is_live():
            meta["status"] = "crashed"
        return meta

    def enqueue_command(self, type: str, **fields: str) -> None:
        """Add a command to the run's inbox."""
        command = json.dumps({"type": type} | fields).encode()
        write_atomically(self.inbox / f"{time.time_ns()}-{type}.cmd.json", command)

    def read_commands(self) -> list[ControlCommand]:
        """Return the readable queued commands: stops first, then in order of arrival."""
        commands = []
        for path in sorted(self.inbox.glob("*.cmd.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                command = json.loads(path.read_bytes())
                kind = command["type"]
                text = command["text"] if kind == "prompt" else command.get("reason") or ""
                commands.append(ControlCommand(kind, str(text), path))
        return sorted(commands, key=lambda command: command.type != "stop")


def list_runs(workspace: Path) -> list[tuple[RunDirectory, dict[str, Any]]]:
    """Return each run with its metadata, oldest first. A damaged run is `unreadable`."""
    runs = []
    for file in (workspace / STATE_DIRECTORY_NAME / "runs").glob("*/meta.json"):
        if _RUN_ID.fullmatch(file.parent.name):
            run_directory = RunDirectory(workspace, file.parent.name)
            try:
                meta = run_directory.read_meta()
            except CommandError:
                changed = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(file.stat().st_mtime))
                meta = {"status": "unreadable", "phase": "-", "started_at": changed}
            runs.append((run_directory, meta))
    return sorted(runs, key=lambda run: (run[1]["started_at"], run[0].id))


def select_run(workspace: Path, run_id: str | None) -> RunDirectory:
    """Return the run `run_id`; for None, the newest live run, or else the newest run."""
    if run_id is not None:
        if not (run_directory := RunDirectory(workspace, run_id)).meta_file.exists():
            raise CommandError(f"there is no run {run_id} in {workspace}")
        return run_directory
    if not (runs := list_runs(workspace)):
        raise CommandError(f"there is no run in {workspace}")
    live = [run_directory for run_directory, meta in runs if meta["status"] == "active"]
    return live[-1] if live else runs[-1][0]
