"""`acp-harness diff`: two cassettes or logs compared by meaning, or two reports."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from acp_harness.cassette.compare import Block, build_blocks, diff_blocks, format_blocks
from acp_harness.cassette.format import CassetteError
from acp_harness.cassette.importers import load_traffic
from acp_harness.printable import escape_text

if TYPE_CHECKING:
    from acp_conformance.report.model import Report

_COLORS = {"-": "red", "+": "green", "@": "cyan"}


@click.command("diff")
@click.argument("files", nargs=-1, type=click.Path(dir_okay=False), metavar="OLD NEW")
@click.option(
    "--textconv", is_flag=True, help="Print the canonical form of one file, for git's textconv."
)
def run_subcommand(files: tuple[str, ...], textconv: bool) -> int:
    """Compare two cassettes or logs, ignoring ids, timing and chunking; or two --json reports.

    Exits 1 if they differ. Secrets are redacted in the output.
    """
    if len(files) != (1 if textconv else 2):
        raise click.UsageError("give two files, or one with --textconv.")
    if textconv:
        _print_canonical_form(files[0])
        return 0
    old, new = map(_read_reports, files)
    if old and new:
        return _diff_reports(files, old, new)
    if old or new:
        report, other = files if old else reversed(files)
        os.stat(other)  # A missing file gets its own message.
        raise click.UsageError(f"{report} is a --json report, and {other} is not.")
    lines = list(diff_blocks(*map(_read_blocks, files)))
    _print_lines(files, lines)
    return 1 if lines else 0


def _print_canonical_form(path: str) -> None:
    """Print a file that cannot be parsed unchanged, because an error would abort `git log -p`."""
    try:
        blocks = _read_blocks(path)
    except click.ClickException:
        sys.stdout.buffer.write(Path(path).read_bytes())
    else:
        sys.stdout.writelines(f"{line}\n" for line in format_blocks(blocks))


def _print_lines(titles: tuple[str, ...], lines: list[str]) -> None:
    if lines:
        click.echo(f"--- {escape_text(titles[0])}\n+++ {escape_text(titles[1])}")
    for line in lines:
        click.secho(line, fg=_COLORS.get(line[0]))


def _read_reports(path: str) -> "list[Report]":
    """Return the reports in `path`, or none if it has another format."""
    from acp_conformance.report.loader import NotAReportError, ReportError, read_reports

    try:
        return read_reports(path) if os.path.isfile(path) else []  # A pipe can be read only once.
    except NotAReportError:
        return []
    except ReportError as error:
        raise click.ClickException(str(error)) from None


def _diff_reports(files: tuple[str, ...], old: "list[Report]", new: "list[Report]") -> int:
    from acp_conformance.report.comparison import compare_reports

    titles = tuple(
        f"{path}  {report.subject or report.command} (acp-harness {report.harness} {report.tool})"
        for path, report in zip(files, (old[0], new[0]), strict=True)
    )
    _print_lines(titles, lines := compare_reports(old, new))
    problems = [
        f"the run of {path} is incomplete: {problem.message}"
        for path, reports in zip(files, (old, new), strict=True)
        for report in reports
        for problem in report.problems
    ]
    for problem in problems:
        click.echo(f"acp-harness: {escape_text(problem)}", err=True)
    return 1 if lines else 2 if problems else 0


def _read_blocks(path: str) -> list[Block]:
    try:
        return build_blocks(load_traffic(path))
    except CassetteError as error:
        raise click.ClickException(str(error)) from None
