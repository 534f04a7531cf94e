"""Format 1, as a crash leaves it on disk. `version-1/` never changes: a new format gets its own."""

import json
import shutil
from pathlib import Path

import pytest

from conformance.loop.fake_backend import send_text, spend_dollars
from conformance.loop.workspace_fixture import LoopWorkspace

FROZEN = Path(__file__).with_name("version-1")


@pytest.fixture
def workspace():
    with LoopWorkspace((FROZEN / "plan.md").read_text()) as workspace:
        for name in ("cursor", "cursorloop"):
            shutil.copytree(FROZEN / name, workspace.directory / f".{name}")
        yield workspace


def test_version_1_run_opens_and_restores_hooks(workspace):
    status = json.loads(workspace.invoke_command("status").out)
    assert (status["status"], status["turns_spent"], status["dollars_spent"]) == (
        "crashed",
        2,
        1.25,
    )
    assert workspace.hooks.read_text() == '{"hooks": {"stop": [{"command": "./mine.sh"}]}}\n'
    assert workspace.invoke_command("runs").out == "r\tcrashed\tRUNNING\n"
    assert '"outcome": "continue"' in workspace.invoke_command("logs").out
    assert "One is done." in workspace.invoke_command("watch").out


@pytest.mark.parametrize(("price", "reason"), [(1.25, "max_dollars"), (0.25, "max_turns")])
def test_version_1_run_resumes_with_its_limits(workspace, price, reason):
    workspace.agent.loads_sessions = False
    assert (
        workspace.resume_run(
            [send_text("Working."), spend_dollars(price)], flags="--max-turns 5" * (price > 1)
        ).reason
        == reason
    )
    assert (workspace.meta["turns_spent"], workspace.meta["dollars_spent"]) == (4, 1.25 + 2 * price)
    assert workspace.agent.opened == [(None, "session-1")]
    assert workspace.agent.sent[0].prompt.endswith("Mind the gap.")
