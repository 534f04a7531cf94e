"""Terminal output of `cursor-bridge` and `mcptool`."""

import click

from acp_harness.printable import escape_text


def print_line(line: str, *, keep: str = "", err: bool = False) -> None:
    """Print `line` with its control characters escaped, except those in `keep`."""
    click.echo(escape_text(line, keep=keep), err=err)
