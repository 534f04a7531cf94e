"""The `permissions.deny` rules of Cursor's configuration files."""

import json
import os
import re
from fnmatch import fnmatchcase

from acp_fake_agent.cursor.arguments import Arguments, CliError
from acp_harness.wire.json_access import get_array, get_nested
from acp_harness.wire.transcript import Message

_RULE = re.compile(r"(\w+)\((.*)\)")


class DenyRules:
    """The deny rules in force in `workspace`. They take precedence over `--force`.

    The global file is read only from `CURSOR_CONFIG_DIR`, so that a test never depends on the
    developer's own `~/.cursor`. A project's `deny` array replaces the global one.
    """

    def __init__(self, arguments: Arguments, workspace: str) -> None:
        self._workspace = workspace
        directory = os.environ.get("CURSOR_CONFIG_DIR")
        config = _read_config(os.path.join(directory, "cli-config.json")) if directory else {}
        if "--disable-project-configs" not in arguments:
            path = os.path.join(workspace, ".cursor", "cli.json")
            project_config = _read_config(path)
            if unknown_keys := sorted(project_config.keys() - {"permissions"}):
                raise CliError(f"Invalid project config at {path}: unknown key {unknown_keys[0]!r}")
            if get_nested(project_config, "permissions", "deny") is not None:
                config = project_config
        rules = (_RULE.fullmatch(str(rule)) for rule in get_array(config, "permissions", "deny"))
        self._rules = [(rule[1], rule[2]) for rule in rules if rule]

    def denies_command(self, command: str) -> bool:
        """Match `Shell(program)` and `Shell(program:arguments)`."""
        program, _, arguments = command.strip().partition(" ")
        return self._matches_rule("Shell", program, f"{program}:{arguments}")

    def denies_path(self, category: str, path: str) -> bool:
        """Match `Read(glob)` or `Write(glob)`. A relative glob covers only the workspace."""
        relative_path = os.path.relpath(path, self._workspace)
        is_in_workspace = not relative_path.startswith("../")
        return any(
            fnmatchcase(path, pattern)
            if os.path.isabs(pattern)
            else is_in_workspace and fnmatchcase(f"/{relative_path}", _anchor_glob(pattern))
            for rule_category, pattern in self._rules
            if rule_category == category
        )

    def denies_mcp_tool(self, server: str, tool: str) -> bool:
        """Match `Mcp(server:tool)`."""
        return self._matches_rule("Mcp", f"{server}:{tool}")

    def _matches_rule(self, category: str, *subjects: str) -> bool:
        patterns = [pattern for rule_category, pattern in self._rules if rule_category == category]
        return any(fnmatchcase(subject, pattern) for subject in subjects for pattern in patterns)


def _anchor_glob(pattern: str) -> str:
    """Return `pattern` for a path that starts with `/`, so that `**/` also matches no directory."""
    return f"/{pattern}".replace("/**/", "*/")


def _read_config(path: str) -> Message:
    try:
        with open(path, "rb") as file:
            config = json.load(file)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise CliError(f"Invalid config at {path}: {error}") from None
    if not isinstance(config, dict):
        raise CliError(f"Invalid config at {path}: expected a JSON object")
    return config
