"""File access that stays inside a workspace, whatever path a cassette names."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from acp_harness.cassette.placeholders import Root

MAX_FILE_BYTES = 10 * 1024 * 1024
MAX_TOTAL_BYTES = 100 * 1024 * 1024
LIMITS = f"{MAX_FILE_BYTES >> 20} MiB per file or {MAX_TOTAL_BYTES >> 20} MiB in total"
VCS_DIRECTORIES = frozenset({".git", ".hg", ".svn", ".jj"})
"""A write to one of these could make the user's next command run a hook."""
WRITE_METHOD, TERMINAL_METHOD = EFFECT_METHODS = "fs/write_text_file", "terminal/create"
"""The agent requests with which the client may change files."""
TRUST_OPTION = "`trusted=True` in the acp_cassette marker, or --trusted"
TRUST_ADVICE = f"To send it as recorded, review the cassette and pass {TRUST_OPTION}."

_DIRECTORY_FLAGS = os.O_RDONLY | os.O_DIRECTORY


class RefusedError(ValueError):
    """Replay will not access a path. The message is the reason."""


class WorkspacePath(NamedTuple):
    """A validated path: the real path of a workspace, and the components below it."""

    root: str
    names: tuple[str, ...]

    @property
    def absolute(self) -> str:
        return os.path.join(self.root, *self.names)


def resolve_path(path: str, workspaces: list[str]) -> WorkspacePath:
    """Resolve a relative `path` in the first of `workspaces`, and an absolute one in any.

    Raises `RefusedError` if it leaves the workspaces or enters a version control directory.
    """
    for root in workspaces:
        relative_path = path.removeprefix(os.path.join(root, ""))
        if not relative_path.startswith("/"):
            break
    else:
        raise RefusedError("it is outside the workspace")
    names = tuple(relative_path.removesuffix("/").split("/"))
    if "\0" in relative_path or any(name in ("", ".", "..") for name in names):
        raise RefusedError("it is not a normalized path inside the workspace")
    if any(name.lower() in VCS_DIRECTORIES for name in names):
        raise RefusedError("it belongs to version control")
    return WorkspacePath(os.path.realpath(root), names)


def is_inside_workspaces(path: str, workspaces: Iterable[str]) -> bool:
    """Return whether `path` is absolute and, with symlinks resolved, in one of `workspaces`."""
    if not os.path.isabs(path) or "\0" in path:
        return False
    real_path = os.path.realpath(path)
    return any(_contains_path(os.path.realpath(root), real_path) for root in workspaces)


def is_temporary_directory(
    directory: str,
    roots: Iterable[Root],
    cassette_path: str,
    environ: Mapping[str, str] = os.environ,
) -> bool:
    """Return whether the real path `directory` is disposable.

    It is if it lies in pytest's `basetemp`. Elsewhere below the system's temporary directory, it
    must not overlap the root `project` or, without that root, contain the cassette.
    """
    real_roots = {name: os.path.realpath(path) for name, path in roots}
    if "basetemp" in real_roots and _contains_path(real_roots["basetemp"], directory):
        return True
    project = real_roots.get("project", os.path.realpath(cassette_path))
    if _contains_path(project, directory) or _contains_path(directory, project):
        return False
    temporary_root = os.path.realpath(environ.get("TMPDIR") or "/tmp")
    return _contains_path(temporary_root, os.path.dirname(directory))


def read_regular_file(path: str) -> bytes | None:
    """Return the content of `path`, or None unless it is a readable regular file within limits."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            info = os.fstat(file.fileno())
            is_supported = stat.S_ISREG(info.st_mode) and info.st_size <= MAX_FILE_BYTES
            return file.read() if is_supported else None
    except (OSError, ValueError):
        return None


def read_current_text(path: str) -> str | None:
    """Return the text whose write to `path` creates and changes nothing, or None if none does."""
    if not os.path.isabs(path) or not os.path.isfile(path):
        return None
    real_path = os.path.realpath(path)
    if real_path != os.path.realpath(os.path.normpath(path)):
        return None  # Clients differ in how they resolve `..` after a symlink.
    content = read_regular_file(real_path)
    with suppress(UnicodeDecodeError):
        return None if content is None else content.decode()
    return None


def write_path(
    path: WorkspacePath, content: bytes | None, *, executable: bool, is_directory: bool
) -> None:
    """Create or replace `path`, or delete it if `content` is None. Raises `OSError`.

    Directories are opened relative to descriptors, so that no symlink is followed even in a race.
    """
    name = path.names[-1]
    creates_directory = is_directory and content is not None
    with ExitStack() as stack:
        directory = os.open(path.root, _DIRECTORY_FLAGS)
        stack.callback(os.close, directory)
        for component in path.names if creates_directory else path.names[:-1]:
            if content is not None:
                with suppress(FileExistsError):
                    os.mkdir(component, dir_fd=directory)
            directory = os.open(component, _DIRECTORY_FLAGS | os.O_NOFOLLOW, dir_fd=directory)
            stack.callback(os.close, directory)
        if content is not None and not is_directory:
            _replace_file(directory, name, content, executable)
        elif not is_directory:
            os.unlink(name, dir_fd=directory)
        elif content is None:
            with suppress(OSError):  # A directory that holds unrecorded files is kept.
                os.rmdir(name, dir_fd=directory)


def _replace_file(directory: int, name: str, content: bytes, executable: bool) -> None:
    """Write by renaming, which is atomic and does not write through a symlink or hard link."""
    mode = 0o777 if executable else 0o666
    with suppress(FileNotFoundError):
        old_mode = os.stat(name, dir_fd=directory, follow_symlinks=False).st_mode
        mode &= old_mode | (old_mode & 0o444) >> 2
    temporary_name = f".{os.urandom(6).hex()}.tmp"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(temporary_name, flags, mode, dir_fd=directory)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(temporary_name, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        os.unlink(temporary_name, dir_fd=directory)
        raise


def _contains_path(directory: str, path: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(directory, ""))
