"""The fuzzer's cases per second, and its time to find each framing fault."""

import re
import sys
import tempfile
import time
from itertools import product

from tests.bench.measure import print_figures
from tests.fuzz.helpers import CAUSES, build_faulty_fake, find_first_failure
from tests.interop import programs

SECONDS = 20
SELECTION = ("--only=framing", "--protocol-version=1")


def measure_case_rate(*subject):
    with tempfile.TemporaryDirectory() as home:
        command = ["acp-harness", "fuzz", f"--seconds={SECONDS}", "--seed=1", *SELECTION, *subject]
        output = programs.run_offline(command, home=home).stdout
    return int(re.search(r"([\d,]+) a second", output)[1].replace(",", ""))


def main(seeds=1):
    rates = {"the fake": measure_case_rate()}
    rates |= {
        name: measure_case_rate(*programs.build_subject_arguments(name))
        for name in ("python-sdk", "typescript-sdk")
    }
    print_figures(f"acp-harness fuzz --seconds {SECONDS}", rates, unit="cases/s")

    findings, durations = [], []
    for fault, seed in product(CAUSES, range(int(seeds))):
        start = time.perf_counter()
        command = build_faulty_fake(fault)
        findings.append(find_first_failure(command, seed=seed, seconds=10, max_cases=None))
        durations.append(time.perf_counter() - start)
    title = f"{len(CAUSES)} framing faults on {seeds} seeds, {findings.count(None)} missed"
    findings = list(filter(None, findings))
    print_figures(title, {"the slowest": max(durations)}, unit="s")
    print_figures(
        "Shrunk cases",
        {"the longest": max(len(finding.case) for finding in findings)},
        unit="messages",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
