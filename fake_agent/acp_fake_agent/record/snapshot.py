"""An in-memory snapshot of one workspace, from which the recorder computes file changes."""

import os
import re
import stat
import time
from collections import Counter
from typing import NamedTuple, TypeAlias

from acp_fake_agent.record.ignore_rules import IGNORE_FILE_NAMES, IgnoreRules, PathFilter
from acp_fake_agent.replay.file_system import (
    MAX_FILE_BYTES,
    MAX_TOTAL_BYTES,
    VCS_DIRECTORIES,
    read_regular_file,
)
from acp_harness.redaction.declarations import is_dotenv

MAX_FILES = 50_000
MAX_SNAPSHOT_BYTES = 256 * 1024 * 1024
_MAX_IGNORED_ENTRIES = 2_000  # Per ignored directory. It is scanned only to report changes.
_UNSCANNED_NAMES = VCS_DIRECTORIES | {"__pycache__", ".tox", ".hypothesis"}
_UNSCANNED_NAMES |= {".pytest_cache", ".mypy_cache", ".ruff_cache"}
_TEST_RUN_FILE = re.compile(r"\.coverage(?:$|\.)|\.[0-9a-f]{12}\.tmp$")
_TIMESTAMP_RESOLUTION_NS = 20_000_000

_Signature: TypeAlias = tuple[int, ...]
"""A file's ctime, mtime, size, inode and mode. A directory's is empty."""


class FileVersion(NamedTuple):
    """A file or directory at one time. `content` is None if it is unreadable or over a limit."""

    content: bytes | None
    executable: bool = False


class Difference(NamedTuple):
    """A path that changed between two scans. None means that it does not exist."""

    path: str
    before: FileVersion | None
    after: FileVersion | None


class TooManyFilesError(Exception):
    """The workspace has more than `MAX_FILES` files that are not ignored."""


class Snapshot:
    """The files below `root` by relative path. Symlinks are not followed, and count as ignored."""

    def __init__(self, root: str, path_filter: PathFilter) -> None:
        self.root = os.path.realpath(root)
        self.rules = IgnoreRules(self.root, path_filter)
        self.files: dict[str, FileVersion] = {}
        self.dotenv_texts: dict[str, None] = {}
        """Every version of each `.env` file, ignored or not, for the redactor to learn from."""
        self.ignored_changes: set[str] = set()
        """The outermost ignored paths in which the last scan found a change."""
        self._path_filter = path_filter
        self._signatures: dict[str, _Signature] = {}
        self._ignored: dict[str, tuple[str, _Signature]] = {}
        self._recent_paths: set[str] = set()
        self._total_bytes = 0

    def reset_baseline(self) -> None:
        """Scan without reporting changes, and apply edited ignore files to all paths."""
        had_files = bool(self.files)
        names = {os.path.basename(difference.path) for difference in self.scan_changes()}
        if had_files and not names.isdisjoint(IGNORE_FILE_NAMES):
            self.rules = IgnoreRules(self.root, self._path_filter)
            self.scan_changes()

    def scan_changes(self) -> list[Difference]:
        """Update the snapshot and return the differences by path. Raises `TooManyFilesError`."""
        recent_threshold = time.time_ns() - _TIMESTAMP_RESOLUTION_NS
        signatures, ignored = self._walk_tree()
        changed_ignored = dict(ignored.items() ^ self._ignored.items())
        self.ignored_changes = {outermost for outermost, _ in changed_ignored.values()}
        changed = {path for path, _ in signatures.items() ^ self._signatures.items()}
        # A second write within the timestamp resolution can leave the signature unchanged.
        changed |= self._recent_paths
        # Replay cannot recreate a file that moved to an ignored path, so it must not delete it.
        ignored_identities = {ignored[path][1][1:] for path in changed_ignored.keys() & ignored}
        for path in changed - signatures.keys():
            if (identity := self._signatures.get(path, ())[1:]) and identity in ignored_identities:
                self.files[path] = FileVersion(None)
        self._signatures, self._ignored = signatures, ignored
        for path in filter(is_dotenv, [*changed, *changed_ignored]):
            if content := read_regular_file(f"{self.root}/{path}"):
                self.dotenv_texts[content.decode(errors="surrogateescape")] = None
        # The first scan leaves room for the files that change later.
        byte_limit = MAX_SNAPSHOT_BYTES + (MAX_TOTAL_BYTES if self.files else 0)
        differences = [self._update_file(path, byte_limit) for path in sorted(changed)]
        self._recent_paths = {
            path
            for path, _, after in differences
            if after and after.content is not None and signatures[path][:1] > (recent_threshold,)
        }
        return [
            Difference(path, before, after)
            for path, before, after in differences
            if before != after or (after and after.content is None)
        ]

    def _update_file(self, path: str, byte_limit: int) -> Difference:
        before = self.files.pop(path, None)
        self._total_bytes -= len(before.content or b"") if before else 0
        if path.endswith("/") and path in self._signatures:
            self.files[path] = FileVersion(b"")
        elif path in self._signatures:
            _, _, size, _, mode = self._signatures[path]
            content = None
            if size <= MAX_FILE_BYTES and self._total_bytes + size <= byte_limit:
                content = read_regular_file(f"{self.root}/{path}")
            self._total_bytes += len(content or b"")
            self.files[path] = FileVersion(content, bool(mode & stat.S_IXUSR))
        return Difference(path, before, self.files.get(path))

    def _walk_tree(self) -> tuple[dict[str, _Signature], dict[str, tuple[str, _Signature]]]:
        """Return the signature of each recorded path, and of each ignored one with its root."""
        self.rules.reload_ignore_files()
        signatures: dict[str, _Signature] = {}
        ignored: dict[str, tuple[str, _Signature]] = {}
        entry_counts: Counter[str] = Counter()
        entry_limit = MAX_FILES if self._path_filter.include else _MAX_IGNORED_ENTRIES
        directories = [("", "")]
        for directory, ignored_root in directories:
            if entry_counts[ignored_root] > entry_limit:
                continue
            for name, signature in _list_directory(f"{self.root}/{directory}"):
                path, outermost = directory + name, ""
                is_special = signature and not stat.S_ISREG(signature[-1])
                if is_special or self.rules.is_ignored(path):
                    outermost = ignored_root or path
                    ignored[path] = outermost, signature
                    entry_counts[outermost] += 1
                else:
                    signatures[path] = signature
                if not signature:
                    directories.append((path, outermost))
            if len(signatures) > MAX_FILES:
                raise TooManyFilesError(f"it has over {MAX_FILES} files")
        return signatures, ignored


def _list_directory(directory: str) -> list[tuple[str, _Signature]]:
    """Return the name and signature of each entry. A subdirectory's name ends with a slash."""
    listing: list[tuple[str, _Signature]] = []
    try:
        with os.scandir(directory) as iterator:
            entries = list(iterator)
    except OSError:
        return []
    for entry in entries:
        if entry.name in _UNSCANNED_NAMES or _TEST_RUN_FILE.match(entry.name):
            continue
        try:
            info = entry.stat(follow_symlinks=False)
        except OSError:
            continue
        if stat.S_ISDIR(info.st_mode):
            listing.append((f"{entry.name}/", ()))
        else:
            signature = info.st_ctime_ns, info.st_mtime_ns, info.st_size, info.st_ino, info.st_mode
            listing.append((entry.name, signature))
    return listing
