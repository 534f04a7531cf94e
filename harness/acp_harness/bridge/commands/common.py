"""Helpers that several commands share."""

import asyncio

from acp_harness.bridge.console import print_line
from acp_harness.bridge.models import discover_models
from acp_harness.bridge.opencode.config import Config
from acp_harness.bridge.policy.backend import select_api_key
from acp_harness.bridge.policy.models import Models
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.cursor import CursorSettings


def find_models(settings: BridgeSettings, config: Config) -> Models:
    """Discover Cursor's models with the user's API key. Raises `BridgeError`."""
    key = select_api_key(CursorSettings(settings.environ).api_key, config.get_stored_api_key())
    return asyncio.run(discover_models(settings, settings.environ, key))


def save_config(config: Config, *, no_backup: bool, dry_run: bool) -> None:
    """Save `config` if it changed, and print its path."""
    if config.is_changed and dry_run:
        print_line(f"Would write {config.path}")
    elif config.is_changed:
        backup_path = config.save_file(backup=not no_backup)
        print_line(
            f"Wrote {config.path}"
            + (f" (the old one is {backup_path.name})" if backup_path else "")
        )
