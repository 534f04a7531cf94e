"""Decides which paths of a workspace the recorder leaves out of a cassette."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pathspec import GitIgnoreSpec

IGNORE_FILE_NAMES = (".gitignore", ".ignore", ".cursorignore")
_DEFAULT_PATTERNS = (
    *(".env", ".env.*", ".envrc", "*.env", "!.env.example", "!.env.sample", "!.env.template"),
    *("*.log", "*.log.[0-9]*", "nohup.out", "*.sw[op]", "node_modules/", ".venv/"),
    *("logs/", ".pgpass", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx"),
    "**/.fast-agent/sessions/",  # That agent's own state, whose lock files hold tokens.
)
_GIT_TIMEOUT = 10.0

_IgnoreFile: TypeAlias = tuple[str, GitIgnoreSpec]
"""The directory that the patterns are relative to, with a trailing slash, and the patterns."""


class PathFilter(NamedTuple):
    """The user's patterns in gitignore syntax. Both override ignore files; `exclude` wins."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def validate_patterns(self) -> None:
        """Raise `ValueError` if a pattern is invalid."""
        GitIgnoreSpec.from_lines([*self.include, *self.exclude])


class IgnoreRules:
    """The rules for the workspace at the real path `root`.

    Paths are relative to `root`, and a directory's ends with a slash. The first decision on a path
    is final, so a file does not appear as created or deleted when an ignore file changes.
    """

    def __init__(self, root: str, path_filter: PathFilter) -> None:
        self._root = os.path.join(root, "")
        self._include = GitIgnoreSpec.from_lines(path_filter.include)
        self._exclude = GitIgnoreSpec.from_lines(path_filter.exclude)
        self._defaults = GitIgnoreSpec.from_lines(_DEFAULT_PATTERNS)
        self._decisions = {"": False}
        self._ignore_files: dict[str, list[_IgnoreFile]] = {}

    def reload_ignore_files(self) -> None:
        """Read the ignore files again for paths that are not decided yet."""
        self._ignore_files.clear()

    def is_ignored(self, path: str) -> bool:
        if path not in self._decisions:
            self._decisions[path] = self._evaluate_path(path)
        return self._decisions[path]

    def _evaluate_path(self, path: str) -> bool:
        if self._exclude.match_file(path):
            return True
        if self._include.match_file(path):
            return False
        parent = _get_parent(path)
        if self.is_ignored(parent) or self._defaults.match_file(path):
            return True
        return _is_matched(self._root + path, self._get_ignore_files(parent))

    def _get_ignore_files(self, directory: str) -> list[_IgnoreFile]:
        """Return the ignore files that apply in `directory`, in ascending precedence."""
        if directory not in self._ignore_files:
            outer = (
                self._get_ignore_files(_get_parent(directory)) if directory else self._outer_files
            )
            self._ignore_files[directory] = [*outer, *_load_directory(Path(self._root + directory))]
        return self._ignore_files[directory]

    @cached_property
    def _outer_files(self) -> list[_IgnoreFile]:
        """Git's exclude files, and the ignore files between the repository's root and `root`."""
        ancestors = [Path(self._root), *Path(self._root).parents]
        repository = next((path for path in ancestors if os.path.exists(path / ".git")), None)
        if repository is None:
            return []
        exclude_files = _find_git_exclude_files(repository)
        ignore_files = [spec for path in exclude_files for spec in _load_file(path, repository)]
        for directory in reversed(ancestors[1 : ancestors.index(repository) + 1]):
            ignore_files += _load_directory(directory)
        # A workspace that is itself ignored, such as a temporary directory, is still recorded.
        return [spec for spec in ignore_files if not _is_matched(self._root, [spec])]


def _get_parent(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def _is_matched(path: str, ignore_files: list[_IgnoreFile]) -> bool:
    """Return the verdict of the last of `ignore_files` that has a pattern for `path`."""
    for directory, spec in reversed(ignore_files):
        relative_path = path.removeprefix(directory)
        if relative_path and (verdict := spec.check_file(relative_path).include) is not None:
            return verdict
    return False


def _load_directory(directory: Path) -> Iterator[_IgnoreFile]:
    for name in IGNORE_FILE_NAMES:
        yield from _load_file(directory / name, directory)


def _load_file(path: Path, directory: Path) -> Iterator[_IgnoreFile]:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        spec = GitIgnoreSpec([])
        for line in path.read_text("utf-8-sig", errors="surrogateescape").splitlines():
            with suppress(ValueError):  # Git skips an invalid pattern too.
                spec += GitIgnoreSpec.from_lines([line])
        yield os.path.join(directory, ""), spec


def _find_git_exclude_files(repository: Path) -> list[Path]:
    """Return the paths of the user's global exclude file and the repository's `info/exclude`."""
    config_directory = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    global_file = _query_git(repository, "config", "--path", "core.excludesFile")
    local_file = _query_git(repository, "rev-parse", "--git-path", "info/exclude")
    return [
        repository / (global_file or f"{config_directory}/git/ignore"),
        repository / (local_file or ".git/info/exclude"),
    ]


def _query_git(repository: Path, *arguments: str) -> str:
    """Return the output of a git command, or an empty string if git is missing or fails."""
    try:
        output = subprocess.check_output(
            ["git", *arguments],
            cwd=repository,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_GIT_TIMEOUT,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(output).removesuffix("\n")
