"""Puts a directory of shims on PATH, ahead of the real agents."""

import atexit
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import pytest

from acp_fake_agent.shims import NAMES
from acp_harness.settings.cursor import CursorSettings

_INSTALL_DIRECTORY = Path(".local", "bin")  # Where Cursor's installer puts the real programs.
_BLOCKING_SCRIPT = """\
echo "acp-harness: a fixture started the agent before the test's shims were installed." \\
  "Let that fixture request acp_cassette or fake_agent, or acp_module_cassette" \\
  "or acp_session_cassette if it has that scope." >&2
exit 2"""
_MTIME_RESOLUTION_NS = 2_000_000_000  # The coarsest of the common file systems.


def write_script(path: str, code: str) -> None:
    """Write the shell `code` to `path`, as a program that only its owner can run."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "wb") as file:
        file.write(os.fsencode(f"#!/bin/sh\n{code}\n"))


def block_real_agents(agent_names: Collection[str]) -> Callable[[], None]:
    """Prevent earlier fixtures from starting a real agent. Return a function that undoes it."""
    names = (*NAMES, *find_installed_programs(agent_names, _get_path_variable()))
    if not os.path.isdir(_create_blocking_directory(names)):  # A test may have removed it.
        _create_blocking_directory.cache_clear()
    directory = _create_blocking_directory(names)
    # Clients prepend the install directory only if PATH does not contain it.
    first, last = directory + os.pathsep, os.pathsep + os.path.expanduser(f"~/{_INSTALL_DIRECTORY}")
    os.environ["PATH"] = first + _get_path_variable() + last

    def unblock_real_agents() -> None:
        """Remove the two entries from PATH, and keep any changes that fixtures made to it."""
        if first in _get_path_variable():
            os.environ["PATH"] = "".join(_get_path_variable().replace(first, "").rsplit(last, 1))

    return unblock_real_agents


def find_installed_programs(names: Collection[str], search_path: str) -> list[str]:
    """Return those of `names` that are executables in `search_path`."""
    candidates: set[str] = set()
    for directory in set(search_path.split(os.pathsep)):
        with suppress(OSError):
            info = os.stat(directory or ".")
            is_recent = time.time_ns() - info.st_mtime_ns < _MTIME_RESOLUTION_NS
            list_names = _list_directory.__wrapped__ if is_recent else _list_directory
            candidates |= list_names(directory, info.st_ino, info.st_mtime_ns).intersection(names)
    return [name for name in names if name in candidates and shutil.which(name, path=search_path)]


def get_search_path() -> str:
    """Return the directories in which a real agent may be installed."""
    return _get_path_variable() + os.pathsep + os.path.expanduser(f"~/{_INSTALL_DIRECTORY}")


def prepend_shims(shims: Path, monkeypatch: pytest.MonkeyPatch) -> tuple[str, str] | None:
    """Prepend the directory `shims` to PATH. Return (substitute, real) if HOME was replaced too.

    Clients such as pycursor-acp prepend `~/.local/bin` to PATH. If Cursor's agent is installed
    there, HOME becomes a directory of symlinks to everything in the real home except the agents.
    """
    monkeypatch.setenv("PATH", f"{shims}{os.pathsep}{_get_path_variable()}")
    monkeypatch.delenv(CursorSettings.executable.variable, raising=False)
    home = Path(os.path.expanduser("~"))
    if not any(os.path.exists(home / _INSTALL_DIRECTORY / name) for name in NAMES):
        return None
    substitute = shims.parent / "home"
    if not substitute.exists():
        (substitute / _INSTALL_DIRECTORY).mkdir(parents=True)
        for name in {*NAMES, *os.listdir(shims)}:
            (substitute / _INSTALL_DIRECTORY / name).symlink_to(shims / name)
        for directory in (_INSTALL_DIRECTORY, *_INSTALL_DIRECTORY.parents):
            existing_names = set(os.listdir(substitute / directory))
            for name in set(os.listdir(home / directory)) - existing_names:
                (substitute / directory / name).symlink_to(home / directory / name)
    monkeypatch.setenv("HOME", str(substitute))
    return str(substitute), str(home)


@cache
def _create_blocking_directory(names: tuple[str, ...]) -> str:
    """Return a directory of blocking scripts, which all tests share. It is removed at exit."""
    directory = tempfile.mkdtemp(prefix="acp-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    for name in names:
        write_script(os.path.join(directory, name), _BLOCKING_SCRIPT)
    return directory


@lru_cache(maxsize=64)
def _list_directory(directory: str, _inode: int, _mtime_ns: int) -> frozenset[str]:
    """Return the names in `directory`. The other parameters are the cache key."""
    return frozenset(os.listdir(directory or "."))


def _get_path_variable() -> str:
    return os.environ.get("PATH", os.defpath)
