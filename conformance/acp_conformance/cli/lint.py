"""`acp-harness lint`: checks the traffic in cassettes or logs."""

from collections.abc import Iterable, Sequence
from typing import Any

import click

from acp_conformance.cli import options
from acp_harness.wire.transcript import AGENT, CLIENT, Side

_SINGLE_SIDE_OPTIONS = ("junit", "html", "baseline")


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--side",
    type=click.Choice([AGENT, CLIENT], case_sensitive=False),
    help="Check only this side. --junit, --html and --baseline need it.",
)
@click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="ID",
    help="Check only this rule, family or glob. May be repeated.",
)
@options.add_plugin_option
@options.add_report_options
def run_subcommand(
    files: tuple[str, ...],
    side: Side | None,
    rules: Sequence[str],
    plugins: Sequence[str],
    **output_options: Any,
) -> None:
    """Check both sides of the traffic in cassettes or logs. Nothing is started.

    Exits 0 when no rule fails, 1 when a side fails a rule, and 2 when it could not check.
    """
    from acp_conformance.cli.lint_runner import lint_files

    if plugins:
        from acp_conformance.project.loader import load_plugins

        load_plugins(plugins)
    for name in _SINGLE_SIDE_OPTIONS:
        if output_options[name] is not None and side is None:
            raise click.UsageError(f"--{name} describes one side: add --side agent or client.")
    sides: tuple[Side, ...] = (side,) if side else (CLIENT, AGENT)
    rules_by_side = select_rules_by_side(rules, sides) if rules else dict.fromkeys(sides, ())
    click.get_current_context().exit(
        lint_files(files, rules_by_side, output_options, combine_json=side is None)
    )


# The input file is the cassette of each failure, so `--cassettes` does not apply.
run_subcommand.params = [param for param in run_subcommand.params if param.name != "cassettes"]


def select_rules_by_side(
    patterns: Iterable[str], sides: Sequence[Side]
) -> dict[Side, tuple[str, ...]]:
    """Returns the ids that match `patterns`, by side. A pattern without a match is an error."""
    from acp_conformance.run.selection import UnknownRuleError, select_rules

    rules_by_side: dict[Side, tuple[str, ...]] = {}
    for pattern in (part for argument in patterns for part in argument.split(",")):
        errors = []
        for side in sides:
            try:
                rules_by_side[side] = (*rules_by_side.get(side, ()), *select_rules([pattern], side))
            except UnknownRuleError as error:
                errors.append(str(error))
        if len(errors) == len(sides):
            raise click.UsageError(max(errors, key=lambda message: "Did you mean" in message))
    return rules_by_side
