"""Replays recorded file reads and changes without losing anything that the user wrote.

A step is a run of file entries. All of them are verified and their results computed in memory
before the first write, so a step that fails changes nothing.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from acp_fake_agent.replay import file_system
from acp_fake_agent.replay.file_system import RefusedError, WorkspacePath, resolve_path
from acp_harness.cassette.file_state import (
    ABSENT,
    MaskedValue,
    MatchedFile,
    compute_file_state,
    decode_content,
    encode_content,
    match_file_state,
)
from acp_harness.cassette.patch import apply_patch, split_lines
from acp_harness.cassette.placeholders import Bindings
from acp_harness.printable import escape_text
from acp_harness.wire.transcript import FileChange, FileRead, FileState

_MAX_REPORTED_FILES = 20
_UNVERIFIABLE = (
    "the cassette has no digest of its prior content, so replay overwrites or deletes it only in a "
    "temporary directory"
)


class FileDriftError(Exception):
    """A recorded file operation cannot be replayed. The message is the drift report."""


class _StateMismatchError(RefusedError):
    """A live file is not in the recorded state."""


class _Write(NamedTuple):
    path: WorkspacePath
    content: bytes | None
    executable: bool
    is_directory: bool


class FileEditor:
    """Applies the file entries of one recording to `workspaces`, a list that may grow.

    `is_temporary` tells whether a directory is disposable. Only there may replay replace content
    that it cannot verify.
    """

    def __init__(
        self, workspaces: list[str], bindings: Bindings, is_temporary: Callable[[str], bool]
    ) -> None:
        self._workspaces = workspaces
        self._bindings = bindings
        self._is_temporary = is_temporary
        self._remaining_bytes = file_system.MAX_TOTAL_BYTES
        self._planned: dict[str, _Write] = {}
        """The writes of the current step by absolute path; a directory's ends with a slash."""
        self._last_reads: dict[str, MatchedFile] = {}

    def apply_step(self, events: Sequence[FileChange | FileRead]) -> None:
        """Verify all `events`, then write their changes. Raises `FileDriftError`."""
        self._planned, self._last_reads = {}, {}
        for event in events:  # A secret may move between files, so bind all values first.
            state = event.digest if isinstance(event, FileRead) else event.before
            if isinstance(state, dict):
                with suppress(RefusedError):
                    self._match_live_file(self._resolve_path(event.path), state)
        replaced_values: list[tuple[FileChange, MaskedValue]] = []
        problems: dict[str, str] = {}
        for event in events:
            try:
                if isinstance(event, FileRead):
                    self._verify_read(event)
                else:
                    replaced_values += [(event, value) for value in self._plan_change(event)]
            except RefusedError as error:
                problems.setdefault(event.path, self._format_problem(event, error))
        outputs = [write.content or b"" for write in self._planned.values()]
        for event, value in () if problems else replaced_values:
            if self._is_lost(value, outputs):
                problems[event.path] = self._format_problem(event, _build_lost_value_error(value))
        if problems:
            report = list(problems.values())[:_MAX_REPORTED_FILES]
            raise FileDriftError("\n".join([*report, "No file of this step was changed."]))
        self._write_planned()

    def verify_client_write(self, path: str, content: str) -> None:
        """Raise `FileDriftError` if asking the client to write `content` to `path` could lose data.

        In a version 2 cassette, the preceding step has verified the file with a read entry.
        """
        try:
            real_path = os.path.realpath(path) if os.path.isabs(path) else "/"
            resolve_path(real_path, list(map(os.path.realpath, self._workspaces)))
        except ValueError as error:
            message = f"The recorded write to {escape_text(path)} is refused: {error}."
            raise FileDriftError(message) from None
        output = content.encode(errors="replace")
        if not os.path.isfile(path) or self._is_temporary(os.path.dirname(real_path)):
            return
        live = file_system.read_regular_file(real_path)
        matched = self._last_reads.get(real_path)
        reason = None
        if matched is not None and b"".join(matched.lines) == live:
            lost_values = (value for value in matched.values if self._is_lost(value, [output]))
            reason = next(map(_build_lost_value_error, lost_values), None)
        elif live is None or not output.startswith(live):
            reason = RefusedError(_UNVERIFIABLE)
        if reason:
            raise FileDriftError(f"The recorded write to {escape_text(path)} is refused: {reason}.")

    def _verify_read(self, read: FileRead) -> None:
        path = self._resolve_path(read.path)
        if (matched := self._match_live_file(path, read.digest)) is None:
            raise self._build_mismatch_error(path, read.digest)
        self._last_reads[path.absolute] = matched

    def _plan_change(self, change: FileChange) -> list[MaskedValue]:
        """Add `change` to the plan. Return the unverified values that it must not drop."""
        path = self._resolve_path(change.path)
        if change.path.endswith("/"):
            self._add_write(_Write(path, change.content, False, is_directory=True))
            return []
        is_temporary = self._is_temporary(path.root)
        matched = change.before and self._match_live_file(path, change.before)
        if matched:
            content = self._build_content(change, matched)
        elif change.before is None and is_temporary:
            content = self._build_unverified_content(change, path)
        elif self._match_live_file(path, change.after or compute_file_state(change.content)):
            return []  # The client, or an earlier run, has already made this change.
        elif change.before is not None:
            raise self._build_mismatch_error(path, change.before)
        else:
            content = self._build_unverified_content(change, path)
            live = self._read_live_file(path)
            if live is not None and (content is None or not content.startswith(live)):
                raise RefusedError(_UNVERIFIABLE)
        self._add_write(_Write(path, content, change.executable, is_directory=False))
        return matched.values if matched and not is_temporary else []

    def _build_content(self, change: FileChange, matched: MatchedFile) -> bytes | None:
        if change.patch is None:
            return change.content and self._fill_content(change.content)
        values_by_line: dict[int, list[MaskedValue]] = {}
        for value in matched.values:
            values_by_line.setdefault(value.line, []).append(value)
        self._bind_secrets(matched.values)
        hunks = []
        for hunk in change.patch:
            for line in range(hunk.line, min(hunk.line + hunk.removed, len(matched.lines))):
                self._bind_secrets(values_by_line.get(line, ()))
            hunks.append(hunk._replace(added=self._fill_content(hunk.added)))
        try:
            return apply_patch(matched.lines, hunks)
        except ValueError as error:
            raise RefusedError(str(error)) from None

    def _build_unverified_content(self, change: FileChange, path: WorkspacePath) -> bytes | None:
        if change.patch is not None:
            raise RefusedError('a patch needs the file\'s prior state in "before"')
        if change.content and b"[redacted:" in change.content:
            with suppress(RefusedError):
                live = self._read_live_file(path) or b""
                self._bindings.recover_secrets(decode_content(change.content), decode_content(live))
        return change.content and self._fill_content(change.content)

    def _fill_content(self, content: bytes) -> bytes:
        text = decode_content(content)
        if placeholders := self._bindings.find_unresolved(text):
            raise RefusedError(describe_unresolved(placeholders))
        return encode_content(self._bindings.fill_placeholders(self._bindings.replace_masked(text)))

    def _match_live_file(self, path: WorkspacePath, state: FileState) -> MatchedFile | None:
        """Match the file at `path` against `state`, and bind the secrets that it holds."""
        content = self._read_live_file(path)
        matched = match_file_state(state, content, self._bindings.fill_placeholders)
        if matched is None and content and self._bindings.masked_values:
            recorded = self._bindings.replace_masked(decode_content(content), reverse=True)
            matched = match_file_state(
                state, encode_content(recorded), self._bindings.fill_placeholders
            )
            lines = split_lines(content)
            is_aligned = matched and len(matched.lines) == len(lines)
            matched = matched._replace(lines=lines) if matched and is_aligned else None
        self._bind_secrets(matched.values if matched else ())
        return matched

    def _bind_secrets(self, values: Iterable[MaskedValue]) -> None:
        secrets = {name: value for _, name, value in values if name.startswith("[redacted:")}
        self._bindings.store_bindings(secrets)

    def _is_lost(self, masked: MaskedValue, outputs: list[bytes]) -> bool:
        """Return whether `masked`, which the digest does not cover, is in none of `outputs`."""
        _, placeholder, value = masked
        if not placeholder.startswith("[redacted:") and value == self._bindings.fill_placeholders(
            placeholder
        ):
            return False
        return not any(encode_content(value) in output for output in outputs)

    def _read_live_file(self, path: WorkspacePath) -> bytes | None:
        """Return the content of `path` after the planned writes, or None if it is absent."""
        if write := self._planned.get(path.absolute):
            return write.content
        if not os.path.lexists(path.absolute) or self._is_removed(path.absolute):
            return None
        if (content := file_system.read_regular_file(path.absolute)) is None:
            raise RefusedError("it is not a readable regular file within the size limit")
        return content

    def _resolve_path(self, recorded_path: str) -> WorkspacePath:
        live_path = self._bindings.fill_placeholders(self._bindings.replace_masked(recorded_path))
        path = resolve_path(live_path, self._workspaces)
        parent = os.path.dirname(path.absolute)
        if os.path.realpath(parent) != parent:
            raise RefusedError("symlinks are not followed")
        return path

    def _add_write(self, write: _Write) -> None:
        size = len(write.content or b"")
        if size > min(file_system.MAX_FILE_BYTES, self._remaining_bytes):
            raise RefusedError(f"it exceeds {file_system.LIMITS}")
        if write.content is not None:
            self._check_writable(write)
        self._remaining_bytes -= size
        self._planned[write.path.absolute + "/" * write.is_directory] = write

    def _check_writable(self, write: _Write) -> None:
        """Raise `RefusedError` if the file system will reject `write` after the planned ones."""
        directory = write.path.absolute
        if not write.is_directory:
            if os.path.isdir(directory) and not self._is_removed(directory):
                raise RefusedError("it is a directory")
            directory = os.path.dirname(directory)
        while not os.path.lexists(directory) or self._is_removed(directory):
            directory = os.path.dirname(directory)
        if os.path.islink(directory) or not os.path.isdir(directory):
            raise RefusedError(f"{escape_text(directory)} is not a directory")
        if not os.access(directory, os.W_OK | os.X_OK):
            raise RefusedError(f"{escape_text(directory)} is not writable")

    def _is_removed(self, path: str) -> bool:
        """Return whether the planned deletions remove `path` and everything below it."""
        is_directory = os.path.isdir(path) and not os.path.islink(path)
        write = self._planned.get(path + "/" * is_directory)
        if write is None or write.content is not None:
            return False
        names = os.listdir(path) if is_directory else []
        return all(self._is_removed(os.path.join(path, name)) for name in names)

    def _write_planned(self) -> None:
        """Write the plan. Deletions come last, so that an interrupted move loses nothing."""
        writes = list(self._planned.values())
        self._planned = {}
        created = {write.path.absolute for write in writes if write.content is not None}
        parents = {parent for path in created for parent in _iter_parents(path)}

        def get_priority(write: _Write) -> int:
            if write.content is not None:
                return 1
            path = write.path.absolute
            blocks_write = path in parents or not created.isdisjoint([path, *_iter_parents(path)])
            return 0 if blocks_write else 2

        for path, content, executable, is_directory in sorted(writes, key=get_priority):
            try:
                file_system.write_path(
                    path, content, executable=executable, is_directory=is_directory
                )
            except OSError as error:
                if content is not None or not isinstance(error, FileNotFoundError):
                    name = escape_text(path.absolute)
                    raise FileDriftError(f"Cannot change {name}: {error.strerror}.") from None

    def _build_mismatch_error(self, path: WorkspacePath, state: FileState) -> RefusedError:
        if state == ABSENT:
            return _StateMismatchError("exists, but was absent in the recording")
        if self._read_live_file(path) is None:
            return _StateMismatchError("is missing")
        return _StateMismatchError("has changed since the recording")

    def _format_problem(self, event: FileChange | FileRead, error: RefusedError) -> str:
        path = escape_text(self._bindings.fill_placeholders(event.path, secrets=False), limit=200)
        if not isinstance(error, _StateMismatchError):
            operation = "read of" if isinstance(event, FileRead) else "change to"
            return f"The recorded {operation} {path} is refused: {error}."
        verb = "used" if isinstance(event, FileRead) else "wrote"
        verb = "deleted" if isinstance(event, FileChange) and event.content is None else verb
        return f"{path}, which the recorded agent {verb}, {error}."


def describe_unresolved(placeholders: list[str]) -> str:
    """Explain that replay has no value for the secret `placeholders`."""
    return (
        f"it contains {', '.join(placeholders)}, whose value was redacted and cannot be restored "
        "from the client's messages, the workspace or a variable of that name"
    )


def _build_lost_value_error(masked: MaskedValue) -> RefusedError:
    return RefusedError(
        f"it would discard the live value of {masked.placeholder} in line {masked.line + 1}, which "
        "the cassette cannot verify. Replay does that only in a temporary directory"
    )


def _iter_parents(path: str) -> Iterable[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path
