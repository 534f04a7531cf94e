"""`cursor-bridge doctor`."""

import json
from pathlib import Path
from typing import Any

import click

from acp_harness.bridge.commands import options
from acp_harness.bridge.console import print_line


@click.command("doctor")
@options.as_json
@options.add_file_options("--config", "--plugin-dir")
def run_subcommand(as_json: bool, config: Path | None, plugin_dir: Path | None) -> None:
    """Show each setting and its source, and check the setup. Sends no prompt."""
    from acp_harness.bridge.doctor_checks import run_checks
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    rows = [
        {
            "name": resolved.setting.variable,
            "value": resolved.display_value,
            "source": resolved.source,
        }
        for resolved in settings.resolved.values()
    ]
    checks = run_checks(settings, config, plugin_dir)
    ok = all(check.level != "fail" for check in checks)
    if as_json:
        report = {"ok": ok, "variables": rows, "checks": [check._asdict() for check in checks]}
        click.echo(json.dumps(report, indent=2))
    else:
        width = max(len(row["name"]) for row in rows)
        for row in rows:
            print_line(f"{row['name']:{width}}  {row['source']:7}  {_format_value(row['value'])}")
        print_line("")
        for check in checks:
            print_line(f"{check.level}  {check.name:9}  {check.message}")
            if check.remedy:
                print_line(f"{'':17}{check.remedy}")
    click.get_current_context().exit(0 if ok else 1)


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None else str(value)
