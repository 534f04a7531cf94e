"""The workspace: its state directory, its lock and the plan file.

A lock is an `flock` on a directory. The kernel releases it when its owner exits, so it is never
stale, and the workspace lock survives `git clean`.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from acp_harness.atomic import write_atomically
from acp_harness.loop.errors import UsageError
from acp_harness.loop.policy.plan import MAX_PLAN_BYTES, Plan, PlanError, parse_plan

STATE_DIRECTORY_NAME = ".cursorloop"


@contextmanager
def lock_directory(directory: Path, *, shared: bool = False, timeout: float = 0) -> Iterator[bool]:
    """Try to lock `directory` for up to `timeout` seconds, and yield whether it is held."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        deadline = time.monotonic() + timeout
        while not (held := _try_lock(descriptor, shared)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield held
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, shared: bool) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_inside(path: str | Path, workspace: Path) -> bool:
    """Return whether `path` is in `workspace` after symbolic links are resolved."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(workspace))


def check_state_directory(workspace: Path) -> None:
    """Raise `UsageError` if the state directory is or contains a symbolic link.

    The loop creates none, and one that came with a clone would redirect its writes.
    """
    root = workspace / STATE_DIRECTORY_NAME
    descendants = (
        os.path.join(parent, name)
        for parent, directory_names, file_names in os.walk(root)
        for name in directory_names + file_names
    )
    if link := next(filter(os.path.islink, chain([str(root)], descendants)), None):
        raise UsageError(f"{link} is a symbolic link, which could redirect writes; remove it")


def create_state_directory(workspace: Path) -> Path:
    """Create the state directory with a `.gitignore` that excludes it, and return its path."""
    ignore = workspace / STATE_DIRECTORY_NAME / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, b"*\n")
    return ignore.parent


class PlanFile:
    """A plan on disk. The loop never writes to it."""

    def __init__(self, path: Path, required_items: Sequence[str] | None = None) -> None:
        self.path = path
        self._data = self._read_bytes()
        self.plan: Plan = parse_plan(self._data, required_items)
        """The last version that could be parsed."""

    def set_required_items(self, required_items: Sequence[str]) -> None:
        self.plan = parse_plan(self._data, required_items)

    def reload_plan(self) -> None:
        """Read the file again. Raises `PlanError`."""
        if (data := self._read_bytes()) != self._data:
            self.plan, self._data = parse_plan(data, self.plan.required_items), data

    def _read_bytes(self) -> bytes:
        try:
            if self.path.exists() and not self.path.is_file():
                raise PlanError("is not a regular file")
            with self.path.open("rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_PLAN_BYTES) + 1)
        except OSError as error:
            raise PlanError(f"cannot be read: {error.strerror}") from None
