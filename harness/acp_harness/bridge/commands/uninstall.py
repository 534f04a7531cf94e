"""`cursor-bridge uninstall`."""

from pathlib import Path

import click

from acp_harness.bridge.commands import options
from acp_harness.bridge.console import print_line


@click.command("uninstall")
@options.add_file_options("--config", "--plugin-dir", "--no-backup", "--dry-run")
def run_subcommand(
    config: Path | None, plugin_dir: Path | None, no_backup: bool, dry_run: bool
) -> None:
    """Remove the provider `cursor-acp` and its plugin from OpenCode."""
    from acp_harness.bridge.commands import common
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.opencode.plugin import Plugin
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    target, plugin = Config(settings, config), Plugin(settings, plugin_dir)
    target.remove_provider()
    if not (target.is_changed or plugin.is_managed):
        print_line("Nothing to remove.")
    common.save_config(target, no_backup=no_backup, dry_run=dry_run)
    if plugin.is_managed:
        if not dry_run:
            plugin.path.unlink()
        print_line(f"{'Would remove' if dry_run else 'Removed'} {plugin.path}")
    elif plugin.is_foreign:
        print_line(f"Left {plugin.path}, which cursor-bridge did not write.")
