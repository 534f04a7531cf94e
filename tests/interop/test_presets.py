"""Each real agent runs cued tool steps on the mock model, started by its plain command."""

import json
import sys
from pathlib import Path

import pytest

from acp_fake_agent.model.presets import list_builtin_presets
from tests.interop import programs

ROOT = Path(__file__).parents[2]
UNREACHABLE_STEPS = {
    "copilot": ["mcp"],  # It starts no stdio MCP server.
}


@pytest.mark.parametrize("name", list_builtin_presets())
def test_agent_executes_cued_tools(name, tmp_path):
    client = [sys.executable, "-m", "tests.interop.mock_turn_client", *programs.AGENTS[name]()]
    process = programs.run_offline(client, home=tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert "End." in result["text"]
    assert (tmp_path / "touched.txt").exists()
    assert (tmp_path / "written.txt").read_text() == "written\n"
    assert result["has_read"] != ("read" in result["absent"])
    # No `ask` step runs, because this client does not advertise elicitation.
    expected_missing = {*result["absent"], *UNREACHABLE_STEPS.get(name, ())} - {"ask"}
    assert result["missing"].keys() == expected_missing
