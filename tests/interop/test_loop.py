"""`cursorloop` drives real agents on the mock model."""

import json
import sys

import pytest

from acp_fake_agent import cues
from tests.interop.programs import AGENTS, run_offline

# The mock model only follows cues, so each item's script queues the cue of the next turn.
ITEM_CUE = cues.format_cue_line([{"run": "sh item.sh"}, {"say": "That item is done."}])
FIX_CUE = cues.format_cue_line([{"run": "touch fixed"}, {"say": "Fixed."}])
PLAN = "# Five files\n\n" + "".join(f"- [ ] Make {name}\n" for name in "abcde") + f"\n{ITEM_CUE}\n"
ITEM_SCRIPT = f"""
touch "$(sed -n 's/^- \\[ \\] Make //p' plan.md | head -n 1)"
sed -i '0,/\\[ \\]/s//[x]/' plan.md
if grep -q -F '[ ]' plan.md; then cursorloop prompt '{ITEM_CUE}'; fi
"""
# `fixed` can only be created if this output reaches the model.
VERIFY_SCRIPT = f"ls a b c d e fixed || {{ echo '{FIX_CUE}'; exit 1; }}"

# Starts the mock model inside the sandbox, and runs a shell script with the agent configured.
MOCK_LAUNCHER = """
import shlex, subprocess, sys
from acp_fake_agent.model import mock_model
with mock_model(sys.argv[2:]) as mocked:
    env = mocked.env | {"CURSORLOOP_AGENT": shlex.join(mocked.command)}
    sys.exit(subprocess.call(["sh", "-c", sys.argv[1]], env=env | {"CLAUDE_CODE_MAX_RETRIES": "0"}))
"""


def run_script(agent, script, home, cwd=None):
    command = [sys.executable, "-c", MOCK_LAUNCHER, script, *AGENTS[agent]()]
    return run_offline(command, home=home, cwd=cwd)


def write_plan(path, step):
    path.write_text(f"- [ ] Work\n\n{cues.format_cue_line([step])}\n")


def get_exit_reasons(result):
    return [line.split(": ")[1] for line in result.stderr.splitlines() if "Run failed" in line]


@pytest.mark.parametrize("agent", ["opencode", "claude"])
def test_five_item_plan_finishes_with_verify_and_resume(tmp_path, agent):
    project = tmp_path / "my project"
    project.mkdir()
    for name, text in {"plan.md": PLAN, "item.sh": ITEM_SCRIPT, "check.sh": VERIFY_SCRIPT}.items():
        (project / name).write_text(text)
    script = """
        cursorloop run --plan plan.md --verify "sh check.sh" --max-turns 2 --run-id r
        cursorloop resume --max-turns 9
    """
    result = run_script(agent, script, tmp_path, project)

    assert (result.returncode, result.stdout) == (0, "Done: every item of the plan is ticked\n")
    assert get_exit_reasons(result) == ["max_turns"]
    [warning] = [line for line in result.stderr.splitlines() if line.startswith("warning")]
    assert "the verify command exited with status 1" in warning
    meta = json.loads((project / ".cursorloop/runs/r/meta.json").read_text())
    assert (meta["status"], meta["turns_spent"]) == ("finished", 6)
    assert all((project / name).exists() for name in [*"abcde", "fixed"])
    assert not (project / ".cursor").exists()


@pytest.mark.parametrize(("agent", "flags"), [("claude", "--max-dollars 5"), ("codex", "")])
def test_http_429_is_waited_on(tmp_path, agent, flags):
    write_plan(tmp_path / "plan.md", {"fail": {"status": 429, "message": "Hold on"}})
    result = run_script(agent, f"cursorloop run --plan plan.md --max-wait 1 {flags}", tmp_path)
    assert (result.returncode, "Waiting 1 s (rate limit)" in result.stderr) == (4, True), result


def test_billing_failure_and_signal_during_a_command_end_the_run(tmp_path):
    write_plan(tmp_path / "spent.md", {"fail": {"status": 402, "message": "Payment required"}})
    write_plan(tmp_path / "hung.md", {"run": "sh hang.sh"})
    (tmp_path / "hang.sh").write_text("echo $$ > pid; exec sleep 600")
    script = """
        export CURSORLOOP_MAX_TURNS=1
        cursorloop run --plan spent.md
        cursorloop run --plan hung.md &
        until [ -s pid ]; do sleep 0.1; done
        kill $!; wait
        [ -e /proc/$(cat pid) ] && echo "the command outlived the run"
    """
    result = run_script("opencode", script, tmp_path)
    assert (get_exit_reasons(result), result.stdout) == (["billing", "stopped"], ""), result
