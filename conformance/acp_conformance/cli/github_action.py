"""The main step of `action.yml`: builds the command line from the inputs, and sets outputs."""

import os
import shlex
import sys
import tempfile
from collections.abc import Mapping

from acp_conformance import cli
from acp_conformance.cli.config_file import TABLE_NAMES

_REPORT_FILES = {"--json": "report.json", "--junit": "junit.xml", "--html": "index.html"}


def build_arguments(env: Mapping[str, str], report_directory: str) -> list[str]:
    """Return the arguments of `acp-harness`. Raises `ValueError` for an invalid input."""
    subcommand = env["ACP_ACTION_SUBCOMMAND"]
    if subcommand not in TABLE_NAMES:
        raise ValueError(f"subcommand must be one of {', '.join(TABLE_NAMES)}")
    options, command = (
        shlex.split(env["ACP_ACTION_OPTIONS"]),
        shlex.split(env["ACP_ACTION_COMMAND"]),
    )
    reports = [f"{name}={report_directory}/{file}" for name, file in _REPORT_FILES.items()]
    arguments = [subcommand, *reports, f"--cassettes={report_directory}", "--no-fake", *options]
    return [*arguments, "--", *command] if command else arguments


def run_action(env: Mapping[str, str]) -> None:
    """Run `acp-harness` and exit with its code."""
    report_directory = tempfile.mkdtemp(prefix="acp-report-", dir=env["RUNNER_TEMP"])
    exit_code = cli.NO_VERDICT_EXIT_CODE
    try:
        sys.argv[1:] = build_arguments(env, report_directory)
        cli.main()
    except ValueError as error:
        print(f"acp-harness: invalid action input: {error}", file=sys.stderr)
    except SystemExit as exit_request:
        exit_code = int(exit_request.code or 0)
    with open(env["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"exit-code={exit_code}\nreport-directory={report_directory}\n")
    sys.exit(exit_code)


if __name__ == "__main__":
    run_action(os.environ)
