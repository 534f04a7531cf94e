"""`make fuzz`: runs atheris on each of our parsers.

python -m tests.fuzz_parsers.run [--seconds N] [TARGET...]

The corpus grows in `.fuzz/TARGET/`. An input that breaks a parser is saved there as `crash-*`; make
it a test of that parser.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import atheris

FUZZ_DIRECTORY = Path(__file__).parents[2] / ".fuzz"

with atheris.instrument_imports(include=["acp_harness", "acp_fake_agent", "yaml"]):
    import acp_fake_agent.scenario.yaml_loader  # noqa: F401  The scenario's reader imports it late.
    from tests.fuzz_parsers.targets import TARGETS


def fuzz_target(name, seconds):
    """Fuzz the target `name` for `seconds`. libFuzzer then exits the process."""
    corpus = FUZZ_DIRECTORY / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={corpus.parent}/"]
    atheris.Setup([name, str(corpus), *options], TARGETS[name].check)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - TARGETS.keys():
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if arguments.child:
        fuzz_target(*arguments.targets, arguments.seconds)
    failed = False
    for name in arguments.targets or TARGETS:
        child = [
            sys.executable,
            "-m",
            __spec__.name,
            "--child",
            f"--seconds={arguments.seconds}",
            name,
        ]
        result = subprocess.run(child, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        report = result.stdout.decode(errors="replace").splitlines()
        print(f"{name}:", "\n".join(report[-40 if result.returncode else -1 :]), flush=True)
        failed |= bool(result.returncode)
    return failed


if __name__ == "__main__":
    sys.exit(main())
