"""`cursor-bridge sync-models`."""

import json
from pathlib import Path

import click

from acp_harness.bridge.commands import options
from acp_harness.bridge.console import print_line
from acp_harness.bridge.errors import BridgeError


@click.command("sync-models")
@options.add_grouping_options
@options.as_json
@options.add_file_options("--config", "--no-backup", "--dry-run")
def run_subcommand(
    variants: bool,
    compact: bool,
    as_json: bool,
    config: Path | None,
    no_backup: bool,
    dry_run: bool,
) -> None:
    """Write Cursor's models into OpenCode's configuration."""
    options.check_grouping(variants, compact)
    from acp_harness.bridge.commands import common
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.policy.models import count_changes, merge_models
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    target = Config(settings, config)
    if not target.has_provider:
        raise BridgeError(f"{target.path} has no provider cursor-acp; run `cursor-bridge install`")
    before, discovered = target.get_provider_section("models"), common.find_models(settings, target)
    after = merge_models(before, discovered, variants=variants, compact=compact)
    target.update_provider(models=after)
    counts = count_changes(before, after)
    if as_json:
        if not dry_run:
            target.save_file(backup=not no_backup)
        click.echo(json.dumps(counts))
    else:
        common.save_config(target, no_backup=no_backup, dry_run=dry_run)
        print_line("Models: " + ", ".join(f"{count} {word}" for word, count in counts.items()))
