"""`cursor-bridge install`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from acp_harness.bridge.commands import options
from acp_harness.bridge.console import print_line
from acp_harness.bridge.errors import BridgeError

if TYPE_CHECKING:
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.opencode.plugin import Plugin
    from acp_harness.settings.bridge import BridgeSettings


@click.command("install")
@click.option(
    "--base-url",
    metavar="U",
    help="The provider's address, whose port is tried first.  [default: http://127.0.0.1:32124/v1]",
)
@click.option("--skip-models", is_flag=True, help="Do not ask Cursor for its models.")
@options.add_grouping_options
@options.add_file_options("--config", "--plugin-dir", "--no-backup", "--dry-run")
def run_subcommand(
    base_url: str | None,
    skip_models: bool,
    variants: bool,
    compact: bool,
    config: Path | None,
    plugin_dir: Path | None,
    no_backup: bool,
    dry_run: bool,
) -> None:
    """Add the provider `cursor-acp`, its models and its plugin to OpenCode."""
    options.check_grouping(variants, compact)
    if base_url is not None and not (
        re.fullmatch(r"https?://\S+", base_url) and base_url.isascii()
    ):
        raise click.BadParameter("it must be an http or https URL.", param_hint="--base-url")
    from acp_harness.bridge.address import DEFAULT_PORT, HOST
    from acp_harness.bridge.commands import common
    from acp_harness.bridge.doctor_checks import list_config_warnings
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.opencode.plugin import Plugin
    from acp_harness.bridge.policy.models import FALLBACK_MODELS, add_missing_models, merge_models
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    target, plugin = Config(settings, config), Plugin(settings, plugin_dir)
    models, existing_options = (
        target.get_provider_section("models"),
        target.get_provider_section("options"),
    )
    try:
        discovered = {} if skip_models else common.find_models(settings, target)
    except BridgeError as error:
        print_line(f"Warning: {error}", err=True)
        print_line("After you fix that, run `cursor-bridge sync-models`.", err=True)
        discovered = {}
    models = merge_models(models, discovered, variants=variants, compact=compact)
    address = base_url or existing_options.get("baseURL", f"http://{HOST}:{DEFAULT_PORT}/v1")
    target.update_provider(
        name="Cursor",
        npm="@ai-sdk/openai-compatible",
        options=existing_options | {"baseURL": address},
        models=models if discovered else add_missing_models(models, FALLBACK_MODELS),
    )
    is_new = target.is_changed or not plugin.is_current
    _write_token_and_plugin(settings, target, plugin, dry_run)
    common.save_config(target, no_backup=no_backup, dry_run=dry_run)
    for warning in list_config_warnings(settings, target):
        print_line(f"Warning: {warning.message}. {warning.remedy}", err=True)
    if not is_new:
        print_line("Already installed.")
    elif not dry_run:
        print_line("Installed. Try it: opencode run --model cursor-acp/auto 'Say hello'")


def _write_token_and_plugin(
    settings: "BridgeSettings", config: "Config", plugin: "Plugin", dry_run: bool
) -> None:
    """Write the token and the plugin. They are inactive until the provider is saved."""
    from acp_harness.bridge.token_file import ensure_token, get_token_path

    config.check_writable()
    if not dry_run:
        ensure_token(get_token_path(settings))
    if not plugin.is_current and dry_run:
        print_line(
            f"Would write {plugin.path}" + " and keep the old one beside it" * plugin.is_foreign
        )
    elif not plugin.is_current:
        moved = plugin.write()
        print_line(f"Wrote {plugin.path}" + (f" (the old one is {moved.name})" if moved else ""))
