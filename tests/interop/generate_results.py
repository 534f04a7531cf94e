"""Regenerates docs/results.md, docs/matrix.png and results/verdicts.json from JSON reports.

    python -m tests.interop.generate_results REPORT_DIRECTORY [--run [NAME...]]

The directory holds `NAME.json` for each program. `--run` first checks the programs `NAME`, or all
of them, in the sandbox. Nothing is written unless every program has a complete report. The exit
status is also 1 if a failure has no entry in results/confirmations.toml.
"""

import argparse
import base64
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from acp_conformance.report.loader import read_reports
from acp_conformance.report.matrix import Matrix, render_matrix_page
from tests.interop import programs, results_page
from tests.report.browser import start_chromium

DOCS = Path(__file__).parents[2] / "docs"
PROGRAMS = programs.AGENTS | programs.CLIENTS


def run_check(name, report_path):
    """Check the program `name` in the sandbox, and write its report."""
    tool = "check-client" if name in programs.CLIENTS else "check"
    outputs = [f"--json={report_path}", f"--cassettes={report_path.with_suffix('')}"]
    command = ["acp-harness", tool, *outputs, *programs.build_check_arguments(name)]
    report_path.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        try:
            process = programs.run_offline(command, home=home, timeout=1200)
            output = process.stdout or process.stderr
        except subprocess.TimeoutExpired as error:
            output = f"no report within {error.timeout:g} s"
    print(f"{name}:", output.strip().rpartition("\n")[2], flush=True)


def load_reports(directory):
    """Return (name, report) for each program that has a file, and for each protocol version."""
    paths = {name: directory / f"{name}.json" for name in PROGRAMS}
    return [
        (name, report)
        for name, path in paths.items()
        if path.exists()
        for report in read_reports(str(path))
    ]


def find_incomplete_runs(reports):
    """Return a line for each program that has no report, and for each problem in a report."""
    missing = [f"{name}: no report" for name in PROGRAMS if name not in dict(reports)]
    return missing + [
        f"{name}: the run is incomplete: {problem.message}"
        for name, report in reports
        for problem in report.problems
    ]


def capture_picture(reports):
    """Return a PNG of the agents' matrix, from the top of the page to the last violated rule."""
    labeled = [
        (name, report.model_copy(update={"subject": name}))
        for name, report in reports
        if report.side == "agent"
    ]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        start_chromium(Path(directory, "profile")) as browser,
    ):
        (path := Path(directory, "matrix.html")).write_bytes(render_matrix_page(Matrix(labeled)))
        browser.open_page(path, width=1100)
        browser.click_element("#only-violated")
        height = browser.evaluate_script("rules.getBoundingClientRect().bottom + scrollY + 20")
        clip = {"x": 0, "y": 0, "width": 1100, "height": height, "scale": 1}
        params = {"clip": clip, "captureBeyondViewport": True}
        result = browser.send_command(
            "/goog/cdp/execute", cmd="Page.captureScreenshot", params=params
        )
    return base64.b64decode(result["data"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("report_directory", type=Path)
    parser.add_argument("--run", nargs="*", choices=PROGRAMS, metavar="NAME")
    options = parser.parse_args()
    directory = options.report_directory.resolve()
    for name in () if options.run is None else options.run or PROGRAMS:
        run_check(name, directory / f"{name}.json")
    reports, confirmations = load_reports(directory), results_page.load_confirmations()
    errors = find_incomplete_runs(reports)
    if not errors:
        (DOCS / "results.md").write_text(results_page.render_page(reports, confirmations), "utf-8")
        verdicts = json.dumps(results_page.build_verdicts(reports), indent=2)
        results_page.VERDICTS_PATH.write_text(f"{verdicts}\n", "utf-8")
        (DOCS / "matrix.png").write_bytes(capture_picture(reports))
    return "\n".join(errors + results_page.find_unconfirmed_failures(reports, confirmations)) or 0


if __name__ == "__main__":
    sys.exit(main())
