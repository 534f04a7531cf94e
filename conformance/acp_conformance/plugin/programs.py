"""Decides which programs get a shim, and resolves the commands of the real agents."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from acp_conformance.path_setup import find_installed_programs
from acp_fake_agent.record.launchers import (
    KNOWN_AGENTS,
    PACKAGE_RUNNERS,
    find_launch_target,
    is_launcher,
)
from acp_fake_agent.shims import NAMES
from acp_harness.settings.cursor import CursorSettings

_PROGRAM_NAME = re.compile(r"\w[\w.+-]*")


def select_programs(commands: Iterable[Sequence[str]], search_path: str) -> dict[str, list[str]]:
    """Return the programs to shim: those of `commands`, and the known agents in `search_path`.

    A launcher maps to the packages or scripts of `commands`, any other program to an empty list.
    """
    installed = find_installed_programs((*KNOWN_AGENTS, *PACKAGE_RUNNERS), search_path)
    programs: dict[str, list[str]] = {name: [] for name in (*NAMES, *installed)}
    for executable, *arguments in filter(None, commands):
        program = os.path.basename(executable)
        if not is_launcher(program):
            if _PROGRAM_NAME.fullmatch(program):  # A cassette is untrusted input.
                programs.setdefault(program, [])
        elif target := find_launch_target(arguments):
            programs.setdefault(program, []).append(target)
    return programs


def resolve_agent_command(text: str, directory: Path, search_path: str) -> list[str]:
    """Split the `--acp-agent` value `text` and resolve paths in it against `directory`.

    Raises `ValueError` if it cannot be parsed or the program does not exist.
    """
    program, *arguments = split_agent_command(text)
    if program == NAMES[0]:
        program = CursorSettings().executable or program
    candidates = [str(directory / program) if "/" in program else program]
    candidates += NAMES[1:] if program == NAMES[0] else []
    executable = next(
        filter(None, (shutil.which(name, path=search_path) for name in candidates)), ""
    )
    if not executable:
        raise ValueError(
            f"Cannot record, as there is no program {program!r}. "
            'Install it, or name another agent with --acp-agent "COMMAND".'
        )
    for index, argument in enumerate(arguments):
        if argument != "acp" and os.path.isfile(directory / argument):
            arguments[index] = str(directory / argument)
    return [os.path.abspath(executable), *arguments]


def split_agent_command(text: str) -> list[str]:
    """Split the `--acp-agent` value `text`. Raises `ValueError`."""
    try:
        program, *arguments = map(os.path.expanduser, shlex.split(text))
    except ValueError:
        raise ValueError(f"--acp-agent takes a command line, and {text!r} is none.") from None
    return [program, *arguments]
