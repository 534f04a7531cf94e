"""A full `acp-harness check`, beside acplint on the same agents."""

import shlex
import subprocess
import tempfile
from functools import partial

from tests.bench.measure import measure_interleaved, print_figures, time_call
from tests.interop import programs


def time_checker(*command, exit_codes=(0, 1)):
    """Return the seconds that the checker `command` takes in the sandbox."""

    def run_checker():
        with tempfile.TemporaryDirectory() as home:
            result = programs.run_offline(command, home=home, timeout=600)
        if result.returncode not in exit_codes:
            raise subprocess.SubprocessError(f"{command} gave no verdict: {result.stderr}")

    return time_call(run_checker)


def main():
    check = partial(time_checker, "acp-harness", "check")
    versions = {f"v{n}": partial(check, f"--protocol-version={n}") for n in (1, 2)}
    print_figures("A full check of the fake", measure_interleaved(versions, rounds=3), unit="s")

    for name in ("python-sdk", "typescript-sdk", "opencode", "claude"):
        subject = programs.build_subject_arguments(name)
        mocked = "--mock-model" in subject
        program, *arguments = (
            programs.build_mocked_command(name) if mocked else programs.AGENTS[name]()
        )
        acplint = ["acplint", "--agent", program, f"--agent-args={shlex.join(arguments)}"]
        peer = time_checker(*acplint, exit_codes=(0, 1, 2))
        ours = {"check": check("--protocol-version=1", *subject)}
        print_figures(
            f"A v1 check of {name}", {"acplint": peer} | ours, unit="s", against="acplint"
        )


if __name__ == "__main__":
    main()
