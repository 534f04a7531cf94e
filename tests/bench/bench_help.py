"""The latency of `--help` for each command, compared with an empty Python program."""

import sys
from functools import partial

from acp_conformance.cli import SUBCOMMANDS
from acp_harness.bridge.cli import command_group as bridge
from acp_harness.loop.cli import cli as loop
from tests.bench.measure import measure_interleaved, print_figures, time_command


def measure_milliseconds(command):
    return 1000 * time_command(command)[0]


def main():
    commands = ["acp-harness", "acp-fake-agent", "cursor-bridge", "cursorloop", "mcptool"]
    commands += [f"acp-harness {name}" for name in SUBCOMMANDS]
    commands += [f"cursor-bridge {name}" for name in bridge.list_commands(None)]
    commands += [f"cursorloop {name}" for name in loop.list_commands(None)]
    measures = {name: partial(measure_milliseconds, [*name.split(), "--help"]) for name in commands}
    measures["bare Python"] = partial(measure_milliseconds, [sys.executable, "-c", ""])
    print_figures("--help", measure_interleaved(measures), unit="ms")


if __name__ == "__main__":
    main()
