"""Installs and inspects the plugin file."""

import json
import os
import re
import sys
from importlib.resources import files
from pathlib import Path

from acp_harness.atomic import write_atomically
from acp_harness.bridge.address import DEFAULT_PORT
from acp_harness.bridge.opencode.config import PLUGIN_LIST_KEYS, build_backup_path
from acp_harness.bridge.policy.values import Json
from acp_harness.bridge.token_file import get_token_path
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.wire.json_access import get_array, get_nested, get_string

NAME = "cursor-acp.js"

_HEADER = b"// Written by `cursor-bridge install`"
_CONFLICTING_PLUGIN = re.compile(r"(^|/)(open-cursor|opencode-cursor|cursor-acp)(@[^/]*)?$")


class Plugin:
    """The plugin file in `directory` (default: OpenCode's), compared with its expected content."""

    def __init__(self, settings: BridgeSettings, directory: Path | None) -> None:
        self.path = (directory or settings.config_home / "opencode" / "plugin") / NAME
        installed = {
            # -P: OpenCode starts this in a project, whose modules must not shadow ours.
            "command": [sys.executable, "-P", "-m", "acp_harness.bridge"],
            "tokenFile": os.path.abspath(get_token_path(settings)),
            "port": DEFAULT_PORT,
        }
        template = files(__package__).joinpath(NAME).read_bytes()
        self._expected_content = template.replace(b"__INSTALLED__", json.dumps(installed).encode())
        self._actual_content = self.path.read_bytes() if self.path.is_file() else b""
        self.is_managed = self._actual_content.startswith(_HEADER)
        self.is_foreign = os.path.lexists(self.path) and not self.is_managed
        self.is_current = self._actual_content == self._expected_content

    def write(self) -> Path | None:
        """Write the plugin. Return the backup path of a foreign file that it replaced."""
        if not self.is_foreign:
            write_atomically(self.path, self._expected_content)
            return None
        # Rename it: open-cursor's file is a symbolic link into its own package.
        backup_path = self.path.rename(build_backup_path(self.path))
        try:
            write_atomically(self.path, self._expected_content)
        except BaseException:
            backup_path.rename(self.path)
            raise
        return backup_path


def find_conflicting_plugins(config: Json) -> list[str]:
    """Return the configured plugins that also serve the provider `cursor-acp`."""
    entries = (entry for key in PLUGIN_LIST_KEYS for entry in get_array(config, key))
    names = (get_string(entry, "package") or get_nested(entry, 0) or entry for entry in entries)
    return [name for name in names if isinstance(name, str) and _CONFLICTING_PLUGIN.search(name)]
