"""Adds the managed entries to `.cursor/hooks.json`, and removes them after a run or a crash.

The backup and the state file are written before the user's file is changed, and deleted only after
it is restored. So the next process can recover from a kill between any two steps.
"""

import hashlib
import json
import os
import shlex
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from acp_harness.atomic import write_atomically
from acp_harness.loop.workspace import (
    STATE_DIRECTORY_NAME,
    create_state_directory,
    is_inside,
    lock_directory,
)

EVENTS: Final = (
    *("preToolUse", "beforeShellExecution", "beforeMCPExecution"),
    *("beforeReadFile", "beforeSubmitPrompt", "stop"),
)


class HooksError(ValueError):
    """The managed entries cannot be added. The message is a predicate that follows the path."""


class InstallState(NamedTuple):
    """The data needed to undo an installation."""

    existed: bool
    original_sha256: str
    merged_sha256: str
    mode: int | None = None
    made_folder: bool = False
    manual: bool = False
    """Set by `hooks install`. Crash recovery leaves such an installation in place."""
    format_version: int = 1


def merge_hooks(original: bytes) -> bytes:
    """Return `original` with the managed entries added. Raises `HooksError`."""
    document = _parse_hooks_file(original)
    document.setdefault("version", 1)
    for event in EVENTS:
        entries = document.setdefault("hooks", {}).setdefault(event, [])
        if not any(_is_managed_entry(entry, event) for entry in entries):
            entries.append({"command": _get_script_path(event)})
    return _serialize_json(document)


class Hooks:
    """The hooks of one workspace. Only the holder of the workspace's lock may change them."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.file = workspace / ".cursor" / "hooks.json"
        self._backup = workspace / STATE_DIRECTORY_NAME / "hooks.json.original"
        self._state = workspace / STATE_DIRECTORY_NAME / "state.json"
        self._installed: tuple[InstallState, bytes] | None = None  # A copy of the files on disk.
        self._instructions = ""

    def read_state(self) -> InstallState | None:
        """Return the recorded installation, or None."""
        try:
            return InstallState(**json.loads(self._state.read_bytes()))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None

    def read_original(self) -> bytes:
        """Return the user's file without the managed entries."""
        return _read_if_exists(self._backup if self.read_state() else self.file) or b""

    def install_entries(self, instructions: str, *, manual: bool = False) -> None:
        """Add the managed entries. Raises `HooksError` before changing anything."""
        if not is_inside(self.file, self.workspace):
            raise HooksError("is a link to a file outside the workspace")
        try:
            existing = _read_if_exists(self.file)
        except OSError as error:
            raise HooksError(f"cannot be read: {error.strerror}") from None
        original = existing or b""
        merged = merge_hooks(original)
        mode = None if existing is None else stat.S_IMODE(self.file.stat().st_mode)
        made_folder = not self.file.parent.exists()
        state = InstallState(
            existing is not None,
            _compute_sha256(original),
            _compute_sha256(merged),
            mode,
            made_folder,
            manual,
        )
        self._instructions = instructions
        self._write_managed_files(state, original)
        self._installed = state, original
        write_atomically(self.file, merged)

    def recreate_files(self) -> None:
        """Rewrite the scripts, the backup and the state file after they were deleted."""
        if self._installed:
            self._write_managed_files(*self._installed)

    def restore_original(self) -> bool:
        """Remove the managed entries, and return whether any were installed."""
        state, original = self._installed or (self.read_state(), _read_if_exists(self._backup))
        if state is None:
            return False
        current = _read_if_exists(self.file)
        # The saved state may have come with a clone, so it cannot overwrite a file elsewhere.
        is_linked_outside = not is_inside(self.file, self.workspace)
        if current is None or _compute_sha256(current) == state.original_sha256:
            pass
        elif (
            _compute_sha256(current) != state.merged_sha256 or original is None or is_linked_outside
        ):
            self._remove_managed_entries(current, original or b"")
        elif state.existed:
            self._restore_original(original, state.mode)
        else:
            self.file.resolve().unlink()
        for temporary_file in self.file.parent.glob("." + "[0-9a-f]" * 12 + ".tmp"):
            temporary_file.unlink()  # Left by an interrupted atomic write.
        if state.made_folder:
            with suppress(OSError):
                self.file.parent.rmdir()
        self._state.unlink(missing_ok=True)
        self._backup.unlink(missing_ok=True)
        self._installed = None
        return True

    def recover_config(self) -> bool:
        """Take the lock, undo a crashed run's installation, and return whether there was one."""
        if self.read_state() is None:
            return False
        with lock_directory(self.workspace) as held:
            state = self.read_state() if held else None
            return state is not None and not state.manual and self.restore_original()

    def _write_managed_files(self, state: InstallState, original: bytes) -> None:
        create_state_directory(self.workspace)
        for event in EVENTS:
            context = (
                {"additional_context": self._instructions} if event == "beforeSubmitPrompt" else {}
            )
            response = shlex.quote(json.dumps({"permission": "allow"} | context))
            script = f"#!/bin/sh\ncat >/dev/null\nprintf '%s\\n' {response}\nexit 0\n"
            write_atomically(self.workspace / _get_script_path(event), script.encode(), mode=0o700)
        write_atomically(self._backup, original, mode=state.mode)
        write_atomically(self._state, _serialize_json(state._asdict()))

    def _restore_original(self, original: bytes, mode: int | None) -> None:
        with suppress(OSError):
            if _read_if_exists(self._backup) == original:
                os.replace(self._backup, self.file.resolve())  # This works on a full disk too.
                return
        write_atomically(self.file, original, mode=mode)

    def _remove_managed_entries(self, current: bytes, original: bytes) -> None:
        """Remove only the added entries, preserving edits that were made during the run."""
        try:
            document, before = (
                _parse_hooks_file(current),
                _parse_hooks_file(original).get("hooks", {}),
            )
        except HooksError:
            return
        hooks = document.get("hooks", {})
        for event in hooks.keys() & set(EVENTS):
            if not any(_is_managed_entry(entry, event) for entry in before.get(event, ())):
                hooks[event] = [
                    entry for entry in hooks[event] if not _is_managed_entry(entry, event)
                ]
            if not hooks[event] and event not in before:
                del hooks[event]
        if document != _parse_hooks_file(current):
            write_atomically(self.file, _serialize_json(document))


def _get_script_path(event: str) -> str:
    return f"{STATE_DIRECTORY_NAME}/hooks/{event}.sh"


def _is_managed_entry(entry: object, event: str) -> bool:
    return isinstance(entry, dict) and entry.get("command") == _get_script_path(event)


def _parse_hooks_file(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(data.decode("utf-8-sig").strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise HooksError(f"is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise HooksError("is not a JSON object")
    hooks = document.get("hooks", {})
    if not isinstance(hooks, dict) or not all(
        isinstance(entries, list) for entries in hooks.values()
    ):
        raise HooksError('has "hooks" that are not an object of lists')
    return document


def _serialize_json(document: dict[str, Any]) -> bytes:
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def _read_if_exists(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
