"""`cursor-bridge models`."""

import json
from pathlib import Path

import click

from acp_harness.bridge.commands import options
from acp_harness.bridge.console import print_line


@click.command("models")
@click.option("--explain", is_flag=True, help="Also show the families that --variants makes.")
@options.as_json
@options.add_file_options("--config")
def run_subcommand(explain: bool, as_json: bool, config: Path | None) -> None:
    """List Cursor's models."""
    from acp_harness.bridge.commands import common
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.policy.models import group_models
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    models = common.find_models(settings, Config(settings, config))
    groups = group_models(models) if explain else {}
    if as_json:
        listed = {"models": [{"id": model, "name": name} for model, name in models.items()]}
        families = [{"base": base} | group._asdict() for base, group in groups.items()]
        click.echo(json.dumps(listed | ({"groups": families} if explain else {}), indent=2))
        return
    width = max(map(len, models))
    for model, name in models.items():
        print_line(f"{model:{width}}  {name}")
    for base, group in groups.items():
        print_line("")
        print_line(f"{base} ({group.name}), by default {group.default}")
        for variant, model in group.variants.items():
            print_line(f"  {variant}: {model}")
