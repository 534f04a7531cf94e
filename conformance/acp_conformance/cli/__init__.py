"""The `acp-harness` command. A subcommand's module is imported only when it is called."""

import signal
import sys
from types import FrameType
from typing import NoReturn

import click

from acp_harness.command_line import HELP_OPTIONS, LazyGroup, run_command_line
from acp_harness.platform_support import is_posix, require_posix

NO_VERDICT_EXIT_CODE = 2

SUBCOMMANDS = {
    "check": "Check an agent against the protocol's rules.",
    "check-client": "Check a client against the protocol's rules.",
    "fuzz": "Fuzz an agent's framing and session state.",
    "fuzz-client": "Fuzz a client's framing and services.",
    "exec": "Record or replay the agents that a command starts.",
    "lint": "Check the traffic in cassettes or logs.",
    "show": "Print a cassette or a log as a conversation.",
    "diff": "Compare two cassettes or logs by meaning, or two reports.",
    "matrix": "Tabulate the subjects, capabilities and rules of many reports.",
    "convert": "Convert another tool's log to a redacted cassette.",
    "rules": "List the rules, or explain some.",
    "docs-check": "Compare a table of variables with the source.",
}
POSIX_SUBCOMMANDS = ("check", "check-client", "fuzz", "fuzz-client", "exec")
"""Those that start other programs."""
TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if is_posix() else []))


@click.group(cls=LazyGroup, package=__name__, summaries=SUBCOMMANDS, context_settings=HELP_OPTIONS)
@click.version_option(package_name="acp-harness", message="acp-harness %(version)s")
def group() -> None:
    """Conformance, replay and fuzzing for the Agent Client Protocol.

    Exits 0 on success, 1 when the subject violated a rule, and 2 when there is no verdict.
    """


def _raise_interrupt(signal_number: int, frame: FrameType | None) -> NoReturn:
    """Treat every termination signal as Ctrl-C: unwinding the stack stops the child processes."""
    for number in TERMINATION_SIGNALS:  # A second Ctrl-C must not interrupt that cleanup.
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt(signal_number)


def main() -> NoReturn:
    """Run the command line. No error exits with 1, which means that a rule was violated."""
    if (subcommand := next(iter(sys.argv[1:]), None)) in POSIX_SUBCOMMANDS:
        require_posix(f"acp-harness {subcommand}")
    for number in TERMINATION_SIGNALS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
            signal.signal(number, _raise_interrupt)
    run_command_line(group, "acp-harness", error_exit_code=NO_VERDICT_EXIT_CODE)
