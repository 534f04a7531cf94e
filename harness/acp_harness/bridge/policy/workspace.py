"""Selecting a server's workspace directory, and comparing it with a running server's."""

import os.path
from pathlib import PurePath
from typing import Any

from acp_harness.bridge.policy.values import is_nonblank
from acp_harness.settings.bridge import BridgeSettings


def find_workspace(
    settings: BridgeSettings, cwd: str, worktree: str | None = None, directory: str | None = None
) -> str:
    """Return the first usable directory: a configured one, OpenCode's, `cwd`, then the home."""

    def resolve_paths(*paths: str | None) -> list[str]:
        absolute = (
            os.path.normpath(os.path.join(cwd, path)) for path in paths if is_nonblank(path)
        )
        return [path for path in absolute if os.path.dirname(path) != path]

    # OpenCode can load a plugin in its own configuration directory, which is not a project.
    opencode = os.path.normpath(settings.config_home / "opencode")
    configured = resolve_paths(
        settings.workspace, settings.environ.get("OPENCODE_CURSOR_PROJECT_DIR")
    )
    detected = resolve_paths(directory, worktree, cwd)
    projects = [path for path in detected if not PurePath(path).is_relative_to(opencode)]
    return [*configured, *projects, os.path.normpath(settings.home)][0]


def serves_workspace(health: Any, workspace: str) -> bool:
    """Return whether the `/health` body `health` reports a healthy server for `workspace`."""
    if not isinstance(health, dict) or health.get("ok") is not True:
        return False
    server_workspace = health.get("workspaceDirectory")
    return is_nonblank(server_workspace) and os.path.normpath(server_workspace) == os.path.normpath(
        workspace
    )
