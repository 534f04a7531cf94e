"""`action.yml`: its main step as a runner would execute it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run_main_step(**inputs):
    """Return the process and the step's outputs."""
    values = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | inputs
    step = next(step for step in ACTION["runs"]["steps"] if step.get("id") == "run")
    Path("acp-harness").symlink_to(sys.prefix)
    env = {name: values[re.search(r"inputs\.(\S+)", text)[1]] for name, text in step["env"].items()}
    env |= {"RUNNER_TEMP": os.getcwd(), "GITHUB_ACTIONS": "true"}
    env |= {"GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary.md"}
    argv = ["bash", "-eo", "pipefail", "-c", step["run"]]
    process = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)
    return process, dict(line.split("=", 1) for line in Path("outputs").read_text().splitlines())


def test_a_violation_fails_the_step_and_leaves_the_reports():
    process, outputs = run_main_step(
        command="acp-fake-agent --fault cancel.stop-reason\n  acp",
        options="--rule 'cancel.stop-reason' --case cancellation --protocol-version 1",
    )
    assert (process.returncode, outputs["exit-code"]) == (1, "1"), process.stderr
    assert "::error title=cancel.stop-reason" in process.stdout
    assert "FAIL cancel.stop-reason" in Path("summary.md").read_text()
    suffixes = {path.suffix for path in Path(outputs["report-directory"]).iterdir()}
    assert suffixes == {".json", ".xml", ".html", ".jsonl"}


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({}, "the command to check is missing"),
        ({"subcommand": "rules"}, "subcommand must be one of"),
        ({"command": "a 'b"}, "No closing quotation"),
    ],
)
def test_an_invalid_input_exits_2(inputs, expected):
    process, outputs = run_main_step(**inputs)
    assert (process.returncode, outputs["exit-code"]) == (2, "2")
    assert expected in process.stderr
