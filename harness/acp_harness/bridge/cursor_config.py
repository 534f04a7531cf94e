"""The configuration directory that the bridge gives Cursor's CLI in place of the user's."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from acp_harness.atomic import write_atomically
from acp_harness.backends.interface import BackendError, Failure
from acp_harness.bridge.policy.denials import Restriction, build_cursor_config
from acp_harness.bridge.policy.values import Json
from acp_harness.command_line import describe_error
from acp_harness.settings.bridge import BridgeSettings

_FILE_NAME = "cli-config.json"


class CursorConfig:
    """A copy of the user's `cli-config.json` with the deny rules of `restriction`.

    Cursor stores its chats in the same directory, so the directory is stable for a workspace.
    """

    def __init__(self, settings: BridgeSettings, workspace: str, restriction: Restriction) -> None:
        self._settings, self._workspace, self._restriction = settings, Path(workspace), restriction
        state_home = settings.environ.get("XDG_STATE_HOME") or settings.home / ".local/state"
        workspace_hash = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
        name = f"{workspace_hash}-{restriction.name.lower()}"
        self._directory = Path(state_home, "cursor-bridge", name).absolute()

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that select this directory."""
        is_restricted = self._restriction is not Restriction.NONE
        return {"CURSOR_CONFIG_DIR": str(self._directory)} if is_restricted else {}

    def prepare_directory(self) -> tuple[str, ...]:
        """Update the copy, and return the options that Cursor's CLI needs in order to obey it.

        Raises `BackendError`, so that Cursor never starts without the deny rules.
        """
        if self._restriction is Restriction.NONE:
            return ()
        directories = (self._workspace, *self._workspace.parents)
        project_paths = [directory / ".cursor/cli.json" for directory in directories]
        try:
            project_configs = [_read_config(path) for path in project_paths if os.path.exists(path)]
            self._write_config(
                build_cursor_config(self._read_user_config(), project_configs, self._restriction)
            )
        except (OSError, ValueError) as error:
            message = f"Cannot prepare Cursor's deny rules: {describe_error(error)}"
            raise BackendError(Failure(message)) from None
        # A project's `deny` array would replace ours. The option is undocumented, so it is passed
        # only where it is needed; a release that lacks it then fails instead of running unchecked.
        return ("--disable-project-configs",) if project_configs else ()

    def _read_user_config(self) -> Json:
        settings = self._settings
        directories = [settings.home / ".cursor"]
        if configured := settings.environ.get("CURSOR_CONFIG_DIR"):
            directories = [Path(configured)]
        elif settings.environ.get("XDG_CONFIG_HOME"):
            directories.insert(0, settings.config_home / "cursor")
        paths = (directory / _FILE_NAME for directory in directories)
        return next((_read_config(path) for path in paths if os.path.exists(path)), {})

    def _write_config(self, config: Json) -> None:
        path, data = self._directory / _FILE_NAME, json.dumps(config, indent=2).encode()
        with suppress(FileNotFoundError):
            if path.read_bytes() == data:
                return
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, data, mode=0o600)


def _read_config(path: Path) -> Json:
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    try:
        config = json.loads(path.read_bytes().strip() or b"{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"{path} must contain a JSON object")
    return config
