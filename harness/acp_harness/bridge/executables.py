"""Locating Cursor's CLI and the runners that replace it."""

import os
import shutil

from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.cursor import CursorSettings
from acp_harness.settings.table import Setting, SettingError

_BINARY = "cursor-agent"


def find_binary(settings: BridgeSettings) -> str:
    """Return the path of Cursor's CLI, or its default path if it is not installed."""
    configured = CursorSettings(settings.environ).executable
    if configured and os.sep in configured:
        return os.path.abspath(settings.expand_home(configured))
    executable = shutil.which(configured or _BINARY, path=settings.environ.get("PATH", os.defpath))
    if executable:
        return os.path.abspath(executable)
    return configured or str(settings.home / ".cursor-agent" / _BINARY)


def is_agent_available(settings: BridgeSettings) -> bool:
    """Return whether the `cursor-agent` backend has an executable."""
    return bool(settings.cursor_agent_runner_path) or os.path.isfile(find_binary(settings))


def build_runner_commands(settings: BridgeSettings) -> dict[str, list[str]]:
    """Return the command of each backend for which a runner is configured.

    Raises `SettingError`, naming the variable, if a runner does not exist.
    """
    runners: dict[str, tuple[Setting[str | None], str | None]] = {
        "cursor-agent": (
            BridgeSettings.cursor_agent_runner_path,
            settings.cursor_agent_runner_path,
        ),
        "sdk": (BridgeSettings.sdk_runner_path, settings.sdk_runner_path),
    }
    commands = {}
    for backend, (setting, path) in runners.items():
        if path:
            script = os.path.abspath(settings.expand_home(path))
            if not os.path.isfile(script):
                raise SettingError(f"{setting.variable} names {script}, which is not a file")
            is_javascript = script.endswith((".js", ".mjs"))
            commands[backend] = [settings.node_bin, script] if is_javascript else [script]
    return commands
