"""Executables named `agent` and `cursor-agent` that start the fake, to prepend to a test's PATH."""

import os
import shlex
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from acp_harness.atomic import write_atomically

NAMES = ("agent", "cursor-agent")

Argument = str | os.PathLike[str]


def build_fake_command(*options: Argument) -> list[str]:
    """Return the command that starts this installation's fake in any environment and directory."""
    # Isolated, so that neither PYTHONPATH nor a json.py in the workspace reaches the fake.
    return [
        sys.executable,
        "-I",
        "-c",
        _build_entry_code(),
        *(os.fspath(option) for option in options),
    ]


def write_shims(
    directory: Argument, options: Iterable[Argument] = (), names: Iterable[str] = NAMES
) -> Path:
    """Write the executables into `directory` and return the path of the first.

    `options` are the fake's own, such as `["--scenario", path]`; a caller's arguments follow them.
    """
    script = f'#!/bin/sh\nexec {shlex.join(build_fake_command(*options))} "$@"\n'
    paths = [Path(directory, name).absolute() for name in names]
    for path in paths:
        write_atomically(path, os.fsencode(script), mode=0o755)
    return paths[0]


@cache
def _build_entry_code() -> str:
    specs = (find_spec(package) for package in ("acp_fake_agent", "acp_harness", "orjson", "re2"))
    roots = sorted({str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin})
    return f"import sys;sys.path+={roots!a};from acp_fake_agent.cli import main;sys.exit(main())"
