"""Records the files that an agent reads and changes directly, without asking the client."""

import fnmatch
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from acp_fake_agent.record.file_entries import build_change_events, build_read_event
from acp_fake_agent.record.git_watcher import GitWatcher
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.record.path_resolver import resolve_below
from acp_fake_agent.record.snapshot import Difference, Snapshot, TooManyFilesError
from acp_fake_agent.replay.file_system import LIMITS, MAX_TOTAL_BYTES
from acp_harness.cassette.format import HEAD
from acp_harness.wire.transcript import Effect, FileChange

_MAX_LISTED_PATHS = 20
_MAX_GLOB_MATCHES = 200


class WorkspaceWatcher:
    """Produces the raw file events of all workspaces. Paths outside the first are absolute."""

    def __init__(self, path_filter: PathFilter) -> None:
        self.roots: list[str] = []
        self.dotenv_texts: dict[str, None] = {}
        self._path_filter = path_filter
        self._snapshots: dict[str, Snapshot] = {}
        self._recorded_reads: set[str] = set()
        self._ignored_changes: set[str] = set()
        self._warnings: dict[str, None] = {}
        self._remaining_bytes = MAX_TOTAL_BYTES
        self._git = GitWatcher(self.add_warning)
        self._named_paths: set[tuple[str, str]] = set()
        """(root, relative path) of each path that the agent has named."""
        self._outside_paths: set[str] = set()
        """The absolute paths outside all workspaces that the agent named since the baseline."""
        self._baseline_time = time.time_ns()
        self._expansions: dict[str, list[tuple[str, str]]] = {}
        """The results of `_expand_path` since the last scan or `forget_resolved_paths`."""

    def add_root(self, root: str) -> None:
        """Start watching the workspace `root`."""
        if root not in self.roots:
            self.roots.append(root)
            self._snapshots[root] = Snapshot(root, self._path_filter)
            self._scan_root(root, is_baseline=True)

    def contains_path(self, path: str) -> bool:
        """Return whether the absolute `path` lies in a workspace."""
        return any(self._resolve_path(path))

    def reset_baseline(self) -> None:
        """Discard the changes since the last scan, because the client made them."""
        self._recorded_reads.clear()
        self._outside_paths.clear()
        self._baseline_time = time.time_ns()
        for root in list(self._snapshots):
            self._scan_root(root, is_baseline=True)

    def collect_changes(
        self, client_path: str | None, agent_paths: set[str] | None, *, is_idle: bool
    ) -> Iterator[FileChange | Effect]:
        """Yield the changes since the last scan, except the client's write to `client_path`.

        With `is_idle` the client may be writing too, so only paths that the agent named count.
        During an MCP call the server may be, so only `agent_paths` count, unless that is None.
        """
        self._report_outside_changes()
        skipped_paths = set(self._resolve_path(client_path or ""))
        own_paths = {item for path in agent_paths or () for item in self._expand_path(path)}
        for root in list(self._snapshots):
            differences = self._scan_root(root, is_baseline=False)
            deletions = [change for change in reversed(differences) if change.after is None]
            writes = [change for change in differences if change.after is not None]
            next_paths = dict(pairwise(change.path for change in writes))
            for difference in deletions + writes:
                path = difference.path
                # A new directory needs no entry if a file is written into it.
                is_implied = path.endswith("/") and next_paths.get(path, "").startswith(path)
                if is_implied or (root, path) in skipped_paths:
                    continue
                if is_idle and (root, path) not in self._named_paths:
                    self.add_warning(
                        f"the change to {path} is not recorded: it was made between turns, and "
                        "no tool call names the file"
                    )
                elif agent_paths is not None and (root, path) not in own_paths:
                    self.add_warning(
                        f"the change to {path} is not recorded: it was made while an MCP call and "
                        "another tool call ran. Replay repeats it only if the MCP server made it"
                    )
                else:
                    yield from self._record_change(self._get_stored_path(root, path), difference)
        for root, snapshot in self._snapshots.items():
            for effect in self._git.collect_commits(root, snapshot, is_idle=is_idle):
                if agent_paths is None or "commit" in agent_paths:
                    yield effect
                else:
                    self.add_warning(
                        f"a git change in {root} is not recorded: it was made while an MCP call "
                        "and another tool call ran. Replay repeats it only if the server made it"
                    )

    def collect_reads(self, path: str, *, may_be_absent: bool = False) -> Iterator[FileChange]:
        """Yield the state of `path` at the last scan, once per turn, if it is a recorded file."""
        for root, relative_path in self._expand_path(path):
            snapshot = self._snapshots[root]
            if not (may_be_absent or relative_path in snapshot.files):
                continue
            stored_path = self._get_stored_path(root, relative_path)
            version = snapshot.files.get(relative_path)
            if version is not None:
                is_known = version.content is not None and not version.content.startswith(HEAD)
            else:
                is_known = not snapshot.rules.is_ignored(relative_path)
                is_known = is_known and not os.path.lexists(f"{snapshot.root}/{relative_path}")
            if is_known and stored_path not in self._recorded_reads:
                self._recorded_reads.add(stored_path)
                yield build_read_event(stored_path, version.content if version else None)

    def add_named_path(self, path: str) -> None:
        """Note that a tool call names `path`, whether or not it exists yet."""
        self._named_paths.update(expansion := self._expand_path(path))
        if not expansion and path.startswith("/"):
            self._outside_paths.add(path)

    def add_warning(self, warning: str) -> None:
        self._warnings[warning] = None

    def forget_reads(self) -> None:
        """Make `collect_reads` yield each path again."""
        self._recorded_reads.clear()

    def forget_resolved_paths(self) -> None:
        """Resolve paths anew from now on, because the agent may have changed a symlink."""
        self._expansions.clear()

    def get_warnings(self) -> list[str]:
        """Return a description of each change that was not recorded."""
        warnings = list(self._warnings)
        if staged_paths := sorted(self._git.staged_paths)[:_MAX_LISTED_PATHS]:
            warnings.append(
                f"`git add` without a commit is not recorded: {', '.join(staged_paths)}"
            )
        if paths := sorted(self._ignored_changes):
            listing = ", ".join(paths[:_MAX_LISTED_PATHS])
            if len(paths) > _MAX_LISTED_PATHS:
                listing += f" and {len(paths) - _MAX_LISTED_PATHS} more"
            warnings.append(
                f"changes to ignored paths and symlinks are not recorded: {listing}. "
                "To record an ignored path, list it in `include`"
            )
        return warnings

    def _scan_root(self, root: str, *, is_baseline: bool) -> list[Difference]:
        snapshot = self._snapshots[root]
        differences = []
        self._expansions.clear()
        try:
            if is_baseline:
                snapshot.reset_baseline()
                self._git.reset_baseline(snapshot)
            else:
                differences = snapshot.scan_changes()
                paths = snapshot.ignored_changes
                self._ignored_changes.update(self._get_stored_path(root, path) for path in paths)
        except TooManyFilesError as error:
            self.add_warning(f"changes to {root} are not recorded: {error}")
            del self._snapshots[root]
        self.dotenv_texts |= snapshot.dotenv_texts
        return differences

    def _record_change(self, path: str, difference: Difference) -> list[FileChange]:
        _, before, after = difference
        contents = [version.content or b"" for version in (before, after) if version]
        if any(content.startswith(HEAD) for content in contents):
            return []  # A cassette is another recorder's output, which replay must not restore.
        if after and (after.content is None or len(after.content) > self._remaining_bytes):
            self.add_warning(
                f"the change to {path} is not recorded: it is unreadable or exceeds {LIMITS}"
            )
            return []
        if before and before.content is None:
            self.add_warning(
                f"{path} was unreadable, over a size limit or moved to an ignored path, "
                "so replay changes it only in a temporary directory"
            )
        self._remaining_bytes -= len(contents[-1]) if after else 0
        return build_change_events(path, before, after)

    def _expand_path(self, path: str) -> list[tuple[str, str]]:
        if (expansion := self._expansions.get(path)) is None:
            expansion = self._expansions[path] = list(self._resolve_pattern(path))
        return expansion

    def _resolve_pattern(self, path: str) -> Iterator[tuple[str, str]]:
        """Like `_resolve_path`, and also yield the files that `path` matches as a shell glob."""
        for root, pattern in self._resolve_path(path):
            yield root, pattern
            if "*" in pattern and pattern.strip("*") and not re.search(r"\s", pattern):
                matches = fnmatch.filter(self._snapshots[root].files, pattern)
                depth = pattern.count("/")
                matches = [name for name in matches if name.count("/") == depth and name[-1] != "/"]
                yield from ((root, name) for name in sorted(matches)[:_MAX_GLOB_MATCHES])

    def _resolve_path(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield (root, relative path) for each workspace in which `path` could lie."""
        for root, snapshot in self._snapshots.items() if path and "\0" not in path else ():
            try:
                real_path = resolve_below(snapshot.root, path)
            except UnicodeError:
                return
            relative_path = real_path.removeprefix(snapshot.root.rstrip("/") + "/")
            if not relative_path.startswith("/"):
                yield root, relative_path

    def _get_stored_path(self, root: str, relative_path: str) -> str:
        return relative_path if root == self.roots[0] else os.path.join(root, relative_path)

    def _report_outside_changes(self) -> None:
        for path in sorted(self._outside_paths):
            with suppress(OSError, ValueError):
                if os.path.isfile(path) and os.stat(path).st_ctime_ns >= self._baseline_time:
                    self.add_warning(
                        f"the change to {path} is not recorded: it is outside the session's "
                        "`cwd` and `additionalDirectories`"
                    )
