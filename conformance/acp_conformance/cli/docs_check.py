"""`acp-harness docs-check`."""

import click


@click.command("docs-check")
@click.option(
    "--docs", multiple=True, metavar="PATH", help="A Markdown or MDX page, or a directory."
)
@click.option("--source", multiple=True, metavar="PATH", help="A source directory or file.")
@click.option("--prefix", multiple=True, metavar="TEXT", help="Only names that start with this.")
@click.option("--ignore", multiple=True, metavar="NAME", help="Leave out a name; * is a wildcard.")
def run_subcommand(**options: tuple[str, ...]) -> None:
    """Compare the variable tables of a manual with the variables that the source reads.

    Each option may be repeated, and has its default under [tool.acp-harness] in pyproject.toml.
    Exits 1 if they differ, and 2 if a path is missing or there is nothing to compare.
    """
    from acp_conformance.docs_check import ComparisonError, compare_variables

    try:
        comparison = compare_variables(**options)
    except ComparisonError as error:
        raise click.ClickException(str(error)) from None
    click.echo(comparison)
    click.get_current_context().exit(1 if comparison.differences else 0)
