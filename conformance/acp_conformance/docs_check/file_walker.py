"""Lists the files of a tree, excluding tests, vendored code and files that git ignores."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from acp_conformance.docs_check.model import ComparisonError

_Ignores = list[tuple[str, GitIgnoreSpec]]

_SKIPPED_DIRECTORIES = {
    *(".git", "node_modules", "vendor", "site-packages", "__pycache__"),
    *("test", "tests", "__tests__", "__mocks__", "testdata"),
}
_TEST_FILE = re.compile(r"test_.*\.py|conftest\.py|tests?\.(py|rs)|.*(_test|\.test|\.spec)\.\w+")


def find_files(root: Path, predicate: Callable[[str], bool]) -> Iterator[Path]:
    """Yield the files below `root` whose name satisfies `predicate`, or `root` if it is a file."""
    if not root.exists():
        raise ComparisonError(f"no such file or directory: {root}")
    if not root.is_dir():
        yield root
        return
    absolute = root.resolve()
    parents = absolute.parents if not (absolute / ".git").exists() else ()
    top = next(
        (index for index, directory in enumerate(parents) if (directory / ".git").exists()), -1
    )
    ignores = [
        ignore for directory in reversed(parents[: top + 1]) for ignore in _load_ignores(directory)
    ]
    # An ignored directory that is given as `root` is still searched.
    ignores = [ignore for ignore in ignores if not _is_ignored(f"{absolute}/", [ignore])]
    yield from _walk_directory(root, absolute, ignores, predicate)


def _walk_directory(
    display_path: Path, directory: Path, ignores: _Ignores, predicate: Callable[[str], bool]
) -> Iterator[Path]:
    ignores = ignores + _load_ignores(directory)
    with os.scandir(directory) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            if entry.name not in _SKIPPED_DIRECTORIES and not _is_ignored(
                f"{entry.path}/", ignores
            ):
                yield from _walk_directory(
                    display_path / entry.name, directory / entry.name, ignores, predicate
                )
        elif predicate(entry.name) and entry.is_file() and not _TEST_FILE.fullmatch(entry.name):
            yield from () if _is_ignored(entry.path, ignores) else (display_path / entry.name,)


def _load_ignores(directory: Path) -> _Ignores:
    path = directory / ".gitignore"
    if not path.is_file():
        return []
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [(os.path.join(directory, ""), GitIgnoreSpec.from_lines(lines))]


def _is_ignored(path: str, ignores: _Ignores) -> bool:
    """The nearest `.gitignore` with a pattern that matches `path` decides."""
    for directory, spec in reversed(ignores):
        if (is_ignored := spec.check_file(path.removeprefix(directory)).include) is not None:
            return is_ignored
    return False
