"""The examples of docs/checking.md and docs/ci.md, with the fake in the place of `my-agent`."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from acp_conformance.cli import check
from acp_conformance.report import model
from acp_conformance.report.baseline_file import read_baseline
from acp_fake_agent.shims import write_shims

DOCS = Path(__file__).parents[2] / "docs"
CHECKING, CI = ((DOCS / name).read_text("utf-8") for name in ("checking.md", "ci.md"))


def extract_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    """Runs commands on one quick rule, against an agent that breaks it if asked to."""

    def run_script(script, *fake_options):
        write_shims(tmp_path / "bin", fake_options, names=["my-agent"])
        selection = "--protocol-version 1 --rule cancel.stop-reason"
        script = re.sub(r'(acp-harness check|--acp-check ")', rf"\1 {selection} ", script)
        environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(["sh", "-ec", script], **options)

    return run_script


@pytest.mark.parametrize("script", extract_code_blocks(CHECKING, "sh"))
def test_the_commands_pass(shell, script):
    process = shell(script)
    assert (process.returncode, " passed" in process.stdout) == (0, True), (
        process.stdout + process.stderr
    )


def test_the_gitlab_recipe_fails_on_a_new_fault_and_leaves_its_report(shell, tmp_path):
    _, gitlab = map(yaml.safe_load, extract_code_blocks(CI, "yaml"))
    assert shell(*extract_code_blocks(CI, "sh")).returncode == 0
    assert shell(gitlab["acp"]["script"][-1], "--fault", "cancel.stop-reason").returncode == 1
    assert (tmp_path / gitlab["acp"]["artifacts"]["reports"]["junit"]).exists()


def test_the_sample_baseline_loads(tmp_path):
    (tmp_path / "sample.json").write_text(*extract_code_blocks(CHECKING, "json"))
    assert len(read_baseline(tmp_path / "sample.json", "agent").protocol_versions[1].known) == 2


def test_every_option_and_json_key_is_documented():
    options = [
        option for option in check.run_subcommand.params if not getattr(option, "hidden", False)
    ]
    flags = [flag for option in options for flag in option.opts if "--" in flag]
    types = (model.Report, model.RuleResult, model.Failure, model.Line, model.Problem)
    keys = [key for type in types for key in (*type.model_fields, *type.model_computed_fields)]
    assert [name for name in flags + keys if not re.search(rf"[`.]{name}\b", CHECKING)] == []
