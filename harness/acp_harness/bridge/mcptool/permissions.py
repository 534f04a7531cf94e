"""Applying OpenCode's permissions to `mcptool`, which a model can run in OpenCode's shell."""

import sys
from collections.abc import Iterator
from pathlib import Path

from acp_harness.bridge.errors import BridgeError
from acp_harness.bridge.opencode.config import Config
from acp_harness.bridge.opencode.jsonc import Document
from acp_harness.bridge.policy.mcp_permissions import get_tool_permission
from acp_harness.bridge.policy.values import Json
from acp_harness.settings.bridge import BridgeSettings

_FILE_NAMES = ("opencode.json", "opencode.jsonc")


class ToolPermissions:
    """The permissions in every configuration that OpenCode loads for the current directory.

    A denial in any of them counts, even if another one overrides it. Raises `BridgeError`.
    """

    def __init__(self, settings: BridgeSettings) -> None:
        self._configs = dict(_load_configs(settings))

    def find_denial(self, server: str, tool: str) -> str | None:
        """Return why the tool may not be called, or None if it may."""
        for source, config in self._configs.items():
            effect = get_tool_permission(config, server, tool)
            if effect == "deny":
                return f"{server}/{tool} is denied by {source}"
            # At a terminal, the user who would be asked has typed the command.
            if effect != "allow" and not (sys.stdin and sys.stdin.isatty()):
                return f"{server}/{tool} needs approval under {source}; call it through OpenCode"
        return None


def _load_configs(settings: BridgeSettings) -> Iterator[tuple[str, Json]]:
    environ, global_directory = settings.environ, settings.config_home / "opencode"
    directories = [global_directory, settings.home / ".opencode"]
    if configured := environ.get("OPENCODE_CONFIG_DIR"):
        directories.append(Path(configured))
    for directory in (Path.cwd(), *Path.cwd().parents):
        directories += [directory, directory / ".opencode"]
    paths = [directory / name for directory in directories for name in _FILE_NAMES]
    for path in (Config(settings).path, global_directory / "config.json", *paths):
        if path.is_file():
            yield str(path), Config(settings, path).expand_references()
    if content := environ.get("OPENCODE_CONFIG_CONTENT"):
        yield "OPENCODE_CONFIG_CONTENT", _parse_variable("OPENCODE_CONFIG_CONTENT", content)
    if permission := environ.get("OPENCODE_PERMISSION"):
        text = f'{{"permission": {permission}}}'
        yield "OPENCODE_PERMISSION", _parse_variable("OPENCODE_PERMISSION", text)


def _parse_variable(name: str, text: str) -> Json:
    try:
        return Document(text.encode(errors="replace")).value
    except ValueError as error:
        raise BridgeError(f"{name}: {error}") from None
