"""Keeps the test process from starting a real agent by a path that bypasses the shims."""

import errno
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import pytest

from acp_conformance.plugin.shim_directory import ShimDirectory
from acp_fake_agent.record.launchers import KNOWN_AGENTS
from acp_fake_agent.shims import NAMES


class BypassGuard:
    """Checks each `subprocess.Popen`, which asyncio uses too, while `list_shims` is not empty."""

    def __init__(self, list_shims: Callable[[], Sequence[ShimDirectory]]) -> None:
        self.error: str | None = None
        """The first refusal, kept because the code under test may swallow the exception."""
        self._list_shims = list_shims

    def install_guard(self, monkeypatch: pytest.MonkeyPatch) -> None:
        initialize = subprocess.Popen.__init__

        @wraps(initialize)
        def check_and_initialize(process: Any, args: Any, *rest: Any, **options: Any) -> None:
            if not isinstance(args, str | bytes | os.PathLike):
                args = list(args)
            if executable := self._find_real_agent(args, options):
                message = (
                    f"The test started {executable} without its shim, so the cassette would not "
                    "cover it. Start it by name through PATH, or use `acp_cassette.agent`."
                )
                self.error = self.error or message
                raise PermissionError(errno.EACCES, message)
            initialize(process, args, *rest, **options)

        if isinstance(subprocess.Popen, type):  # A test's mock starts nothing.
            monkeypatch.setattr(subprocess.Popen, "__init__", check_and_initialize)

    def _find_real_agent(self, args: Any, options: dict[str, Any]) -> str | None:
        """Return the executable that `Popen(args, **options)` starts, if it is a real agent."""
        program, shims = _get_program(args, options), self._list_shims()
        name = os.path.basename(program)
        if not any(name in (*KNOWN_AGENTS, *item.agent_names) for item in shims):
            return None
        if os.sep in program:
            program = os.path.join(os.fsdecode(options.get("cwd") or ""), program)
        search_path = os.pathsep.join(os.get_exec_path(options.get("env")))
        if not (executable := shutil.which(program, path=search_path)):
            return None
        real_path = Path(executable).resolve()
        if name in NAMES:  # Other programs have this name too, and so does a fake.
            is_real = any(item.is_installed_program(name, real_path) for item in shims)
        else:
            is_real = not any(item.is_test_program(real_path) for item in shims)
        return executable if is_real else None


def _get_program(args: Any, options: dict[str, Any]) -> str:
    """Return the program as the caller named it, or the empty string for invalid arguments."""
    with suppress(ValueError, TypeError, IndexError):
        first = os.fsdecode(args[0] if isinstance(args, list) else args)
        if options.get("shell"):
            return shlex.split(first)[0]
        return os.fsdecode(options.get("executable") or first)
    return ""
