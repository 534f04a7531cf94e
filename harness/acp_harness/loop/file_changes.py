"""Detects whether a turn changed the files of the workspace."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from acp_harness.loop.policy.progress import FileChange
from acp_harness.loop.workspace import STATE_DIRECTORY_NAME

MAX_FILE_COUNT: Final = 100_000

_CHECKSUM_BYTES: Final = 2**20
_SKIPPED_DIRECTORIES: Final = frozenset(
    {STATE_DIRECTORY_NAME, ".cursor", ".git", ".venv", "node_modules", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)


class _Version(NamedTuple):
    size: int
    checksum: int
    """Of the first `_CHECKSUM_BYTES`."""


class FileChangeDetector:
    """Compares file sizes and modification times between scans, and reads only what differs."""

    def __init__(self, workspace: Path, log_file: str | None) -> None:
        self._workspace = workspace
        self._output_files: set[tuple[int, int]] = set()
        outputs: list[int | str] = [1, 2, *filter(None, [log_file])]
        for output in outputs:  # The loop's own output is not the agent's work.
            with suppress(OSError):
                status = os.stat(output)
                self._output_files.add((status.st_dev, status.st_ino))
        self._versions: dict[str, list[_Version]] = {}
        self._snapshot = self._take_snapshot()

    def detect_changes(self) -> FileChange:
        """Return the most significant change that took a file to a state not seen before.

        A workspace of more than `MAX_FILE_COUNT` files is assumed to have grown.
        """
        if len(self._snapshot) > MAX_FILE_COUNT:
            return FileChange.APPENDED
        previous, self._snapshot = self._snapshot, self._take_snapshot()
        changed_paths = {path for path, _ in previous.items() ^ self._snapshot.items()}
        return max(map(self._classify_change, changed_paths), default=FileChange.NONE)

    def _classify_change(self, path: str) -> FileChange:
        try:
            with open(path, "rb") as file:
                head, size = file.read(_CHECKSUM_BYTES), os.fstat(file.fileno()).st_size
        except OSError:
            head, size = b"", -1
        history, version = self._versions.setdefault(path, []), _Version(size, zlib.crc32(head))
        if version in history:
            return FileChange.NONE
        is_append = any(
            0 < last.size < size and zlib.crc32(head[: last.size]) == last.checksum
            for last in history[-1:]
        )
        history.append(version)
        return FileChange.APPENDED if is_append else FileChange.EDITED

    def _take_snapshot(self) -> dict[str, tuple[int, int]]:
        return dict(islice(self._scan_files(), MAX_FILE_COUNT + 1))

    def _scan_files(self) -> Iterator[tuple[str, tuple[int, int]]]:
        directories = [str(self._workspace)]
        while directories:
            with suppress(OSError), os.scandir(directories.pop()) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        status = entry.stat()
                        if (status.st_dev, status.st_ino) not in self._output_files:
                            yield entry.path, (status.st_size, status.st_mtime_ns)
                    elif entry.is_dir(follow_symlinks=False):
                        directories += [entry.path] * (entry.name not in _SKIPPED_DIRECTORIES)
