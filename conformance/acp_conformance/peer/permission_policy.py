"""Decides the agent's permission requests. It may run with a real login, so most are rejected.

Only one-time options are selected: the others change the user's settings.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Final

from acp_harness.protocol.builders import build_permission_result
from acp_harness.wire.json_access import get_object, get_objects, get_text
from acp_harness.wire.transcript import Message

CANCELLED_OUTCOME: Final = build_permission_result(None)

_SHELLS: Final = ("sh", "bash", "zsh", "dash")
_FILE_TOOL_KINDS: Final = ("read", "edit")


def select_option(request: Message, kind: str) -> Message:
    """Return the result that selects the option of `kind`, or `cancelled` if there is none."""
    for option in get_objects(request, "params", "options"):
        if option.get("kind") == kind:
            return build_permission_result(option.get("optionId"))
    return CANCELLED_OUTCOME


def is_harmless(tool_call: Message, roots: Sequence[Path], commands: Collection[str]) -> bool:
    """Return whether `tool_call` runs one of `commands`, or is a file tool confined to `roots`."""
    raw_input = get_object(tool_call, "rawInput")
    if command := raw_input.get("command") or raw_input.get("cmd"):
        return is_allowed_command(command, commands)
    if tool_call.get("kind") == "execute":
        # Some agents name the command only in the title, followed by a remark in brackets.
        patterns = (rf"`?{re.escape(allowed)}`?( [\[(].*[\])])?" for allowed in commands)
        return any(re.fullmatch(pattern, get_text(tool_call, "title")) for pattern in patterns)
    paths = list(iter_paths(tool_call))
    is_confined = bool(paths) and all(_is_inside_roots(path, roots) for path in paths)
    return tool_call.get("kind") in _FILE_TOOL_KINDS and is_confined


def is_allowed_command(command: Any, commands: Collection[str]) -> bool:
    """Return whether a command line or argv is one of `commands`, possibly through `sh -c`."""
    try:
        argv = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        return False
    match argv:
        case [str(shell), "-c" | "-lc", str(line)] if os.path.basename(shell) in _SHELLS:
            return line in commands
        case [str(line)] if line in commands:
            return True
    return any(argv == shlex.split(allowed) for allowed in commands)


def add_directory_prefixes(commands: Collection[str], cwd: Path) -> list[str]:
    """Return `commands`, and each after `cd CWD &&`, which some agents put before a command."""
    quoted = "'" + str(cwd).replace("'", "'\\''") + "'"
    prefixes = ("", f"cd {quoted} && ", f"cd {shlex.quote(str(cwd))} && ")
    return [prefix + command for prefix in prefixes for command in commands]


def iter_paths(tool_call: Message) -> Iterator[str]:
    """Yield every file path in the locations, content and raw input of `tool_call`."""
    content = get_objects(tool_call, "content")
    changes = (change for item in content for change in get_objects(item, "changes"))
    for item in (*get_objects(tool_call, "locations"), *content, *changes):
        yield from (get_text(item, key) for key in ("path", "oldPath") if item.get(key) is not None)
    for key, value in get_object(tool_call, "rawInput").items():
        if key.lower().endswith("path") and isinstance(value, str):
            yield value


def _is_inside_roots(path: str, roots: Sequence[Path]) -> bool:
    """A relative `path` is resolved against the first root. Symlinks are followed."""
    if not path or "\0" in path or path.startswith("~"):
        return False
    real_path = Path(os.path.realpath(roots[0] / path))
    return any(real_path.is_relative_to(root) for root in roots)
