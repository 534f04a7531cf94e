"""The examples of docs/loop.md and docs/loop-rules.md, as they are written."""

import re
import subprocess
from pathlib import Path

from acp_fake_agent.api import FakeAgent
from acp_harness.loop.policy.verdict import VerdictReader
from acp_harness.settings.loop import BILLING_TERMS, RATE_LIMIT_TERMS
from conformance.loop.workspace_fixture import LoopWorkspace

DOCS = Path(__file__).parents[2] / "docs"


def read_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / "loop.md").read_text(), re.S | re.M)


def test_a_run_reaches_its_cap_and_is_resumed_past_it():
    [plan], [configuration], [first, second] = map(read_code_blocks, ("markdown", "toml", "sh"))
    finish = {"edit": {"path": "plan.md", "content": plan.replace("[ ]", "[x]")}}
    edits = [{"edit": {"path": "main.py", "content": f"# {number}"}} for number in range(20)]
    turns = [{"steps": [step, {"say": "Working."}]} for step in (*edits, finish)]
    with LoopWorkspace(plan) as workspace, FakeAgent(profile="2026.10", turns=turns) as fake:
        workspace.write_file("cursorloop.toml", configuration)
        env = workspace.env | {"PATH": f"{fake.bin}:{workspace.env['PATH']}"}
        result = subprocess.run(
            ["sh", "-c", first + second],
            cwd=workspace.directory,
            env=env,
            capture_output=True,
            text=True,
        )
    assert "Run failed: max_dollars: $5.00 of $5.00 is spent\n" in result.stderr
    assert "Turn 21 of 60, 3 of 3 items done, spend $5.25 of $8.00: done\n" in result.stderr
    assert "pass  handshake" in result.stdout
    assert result.returncode == 0


def test_the_sample_verdict_and_the_lexicons_are_true():
    rules = (DOCS / "loop-rules.md").read_text()
    reader = VerdictReader()
    reader.feed(rules)
    assert reader.verdict == (False, ("Test it",), None, "Added the flag.")
    for terms in (BILLING_TERMS, RATE_LIMIT_TERMS):
        assert f"terms: `{'` `'.join(terms)}` |" in rules
