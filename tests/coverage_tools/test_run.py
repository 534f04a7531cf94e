import runpy
import sys
from pathlib import Path

import coverage
import pytest

from tests.coverage_tools.run import measure_command

SAMPLE = Path(__file__).with_name("sample.py")
IMPORT_SAMPLE = f"import os, sys; sys.path.append({str(SAMPLE.parent)!a}); import sample"


def load_results(data_path):
    """Return the missing lines and the missing branches."""
    measurement = coverage.Coverage(data_path, config_file=False)
    measurement.load()
    analysis = measurement._analyze(str(SAMPLE))
    return analysis.missing, dict(analysis.missing_branch_arcs())


def measure_with_probes(code, data_path):
    measure_command([sys.executable, "-I", "-c", f"{IMPORT_SAMPLE}; {code}"], [SAMPLE], data_path)
    return load_results(data_path)


@pytest.mark.parametrize("values", [[], [0], [1], [2], [3], [0, 1, 2, 3, 4]], ids=str)
def test_missing_lines_and_branches_equal_those_of_coverage_py(values, tmp_path):
    code = f"[sample.run_all(value) for value in {values}]"
    measurement = coverage.Coverage(
        tmp_path / "expected", branch=True, include=[str(SAMPLE)], config_file=False
    )
    with measurement.collect():
        sample = runpy.run_path(str(SAMPLE))
        for value in values:
            sample["run_all"](value)
    measurement.save()

    actual = measure_with_probes(code, tmp_path / "actual")

    assert all(actual)
    assert actual == load_results(tmp_path / "expected")


def test_a_killed_process_loses_no_coverage(tmp_path):
    expected = measure_with_probes("sample.run_loops(3)", tmp_path / "expected")
    code = "sample.run_loops(3); os.kill(os.getpid(), 9)"
    assert measure_with_probes(code, tmp_path / "actual") == expected
    assert measure_with_probes("pass", tmp_path / "imported") != expected
