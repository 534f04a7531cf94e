"""actionlint, from conda-forge, accepts `action.yml` and the documented workflow."""

import re
import shutil
from pathlib import Path

import yaml

from tests.interop import programs

ROOT = Path(__file__).parents[2]


def test_actionlint_accepts_the_action_and_the_documented_workflow(tmp_path):
    """actionlint does not check a composite action's steps, so they become a workflow's."""
    action = yaml.safe_load(Path(shutil.copy(ROOT / "action.yml", tmp_path)).read_text())
    (tmp_path / ".git").mkdir()
    (directory := tmp_path / ".github/workflows").mkdir(parents=True)
    recipe = re.search("(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text("utf-8"))[1]
    recipe = recipe.replace("OWNER/acp-harness@REVISION", "./")
    (directory / "recipe.yml").write_text(recipe)
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"steps": {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}},
    }
    (directory / "steps.yml").write_text(yaml.safe_dump(workflow))
    command = [programs.install_conda_package("actionlint") / "bin/actionlint"]
    process = programs.run_offline(command, home=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr

    (directory / "recipe.yml").write_text(recipe.replace("options:", "flags:"))
    assert 'input "flags" is not defined' in programs.run_offline(command, home=tmp_path).stdout
