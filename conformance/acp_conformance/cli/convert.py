"""`acp-harness convert`: another tool's log as a redacted cassette."""

import os
import re

import click

from acp_harness.cassette.convert import convert_log, describe_omission
from acp_harness.cassette.format import is_cassette, save
from acp_harness.cassette.importers import load_traffic
from acp_harness.printable import escape_text


def _compile_patterns(
    context: click.Context, option: click.Parameter, patterns: tuple[str, ...]
) -> list[re.Pattern[str]]:
    try:
        return list(map(re.compile, patterns))
    except re.error as error:
        raise click.BadParameter(f"not a regular expression: {error}") from None


@click.command("convert")
@click.argument("log", type=click.Path(dir_okay=False))
@click.option(
    "--output", "-o", required=True, type=click.Path(dir_okay=False), help="The cassette to write."
)
@click.option("--redact", multiple=True, metavar="TEXT", help="One more secret. Repeatable.")
@click.option(
    "--redact-pattern",
    multiple=True,
    metavar="REGEX",
    callback=_compile_patterns,
    help="A pattern of more secrets. Repeatable.",
)
@click.option(
    "--keep-personal-data", is_flag=True, help="Keep account details and command descriptions."
)
def run_subcommand(
    log: str,
    output: str,
    redact: tuple[str, ...],
    redact_pattern: list[re.Pattern[str]],
    keep_personal_data: bool,
) -> None:
    """Convert another tool's log to a redacted cassette."""
    if os.path.isfile(log) and os.path.getsize(log) and is_cassette(log):
        raise click.ClickException(f"{log} is already a cassette.")
    if os.path.isfile(output) and not is_cassette(output):
        raise click.ClickException(f"did not overwrite {output}: it is not a cassette.")
    try:
        cassette = convert_log(
            load_traffic(log),
            secrets=[*redact, *redact_pattern],
            environ=dict(os.environ),
            keep_personal_data=keep_personal_data,
        )
        save(output, cassette)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    entry_count = sum(len(process.transcript) for process in cassette)
    processes = "1 process" if len(cassette) == 1 else f"{len(cassette)} processes"
    click.echo(f"Wrote {escape_text(output)}: {processes}, {entry_count} entries.")
    for number, process in enumerate(cassette, 1):
        if omission := describe_omission(process.transcript):
            click.echo(f"Process {number} cannot be replayed: {omission}.")
