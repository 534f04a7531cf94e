"""`acp-harness matrix`: tabulates many reports."""

import os

import click

_OUTPUT_FILE = click.Path(dir_okay=False, readable=False)


@click.command("matrix")
@click.argument("files", nargs=-1, required=True, metavar="REPORT...")
@click.option("--html", type=_OUTPUT_FILE, help="Write the matrix as one web page.")
@click.option("--markdown", type=_OUTPUT_FILE, help="Write it as Markdown; - is standard output.")
def run_subcommand(files: tuple[str, ...], html: str | None, markdown: str | None) -> None:
    """Tabulate the subjects, capabilities and rules of --json reports.

    \b
    acp-harness matrix reports/*.json --html matrix.html

    Without an option it prints Markdown. Exits 0 whatever the verdicts, and 2 for an invalid file.
    """
    from acp_conformance.report.loader import ReportError, read_reports
    from acp_conformance.report.matrix import Matrix, render_markdown, render_matrix_page
    from acp_conformance.report.publish import STANDARD_OUTPUT, write_output
    from acp_harness.printable import escape_text

    if html is None and markdown is None:
        markdown = STANDARD_OUTPUT
    outputs = [(html, render_matrix_page), (markdown, render_markdown)]
    used_paths = set(map(os.path.realpath, files))
    for path in (path for path, _ in outputs if path is not None):
        if not path or os.path.realpath(path) in used_paths:
            raise click.UsageError(
                f"cannot write to {path!r}: each output needs a file of its own."
            )
        used_paths.add(os.path.realpath(path))
    try:
        matrix = Matrix(
            [(escape_text(file), item) for file in files for item in read_reports(file)]
        )
    except ReportError as error:
        raise click.ClickException(str(error)) from None
    for output_path, render in outputs:
        if output_path is not None:
            write_output(output_path, render(matrix))
