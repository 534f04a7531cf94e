"""A rule is not applicable as an unused feature only after the agent had the occasion to use it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from acp_conformance.peer.permission_policy import add_directory_prefixes, is_allowed_command
from acp_conformance.suites.agent import mcp_elicitation
from tests.suites.agent.runner import build_script_command, find_cases, run_cases


@pytest.mark.parametrize("absent_tools", [[], ["plan", "subagent", "read", "ask"]])
def test_a_missing_tool_is_untested_unless_the_preset_lists_it(absent_tools, tmp_path):
    (preset := tmp_path / "preset.toml").write_text(f"absent_tools = {absent_tools}")
    cases = find_cases(
        *("the_model_makes_a_plan", "two_children_and_their_replay", "a_read_of_the_first_line"),
        *("a_command_for_a_client_with_terminals", "questions_that_are_not"),
    )
    command = build_script_command("model_agent", "conforming")
    settings = {"mock_model": True, "free_prompts": False, "preset": str(preset)}
    reasons = run_cases(tmp_path, command, cases=cases, **settings).skip_reasons
    for rule in ("plan.reported", "subagent.tree", "path.line-one-based"):
        assert reasons[rule].applicable != bool(absent_tools), rule
    # The agent ran no command and called no MCP tool, so these had no occasion.
    assert reasons["terminal.release"].applicable
    assert reasons["elicit.refusal"].applicable


@pytest.mark.parametrize(
    ("capabilities", "expected_modes"),
    [
        ({}, []),
        ({"elicitation": {}}, ["form"]),
        ({"elicitation": {"form": {}, "url": {}}}, ["form", "url"]),
    ],
)
def test_the_mcp_server_elicits_only_in_declared_modes(capabilities, expected_modes, tmp_path):
    params = {"protocolVersion": "2025-11-25", "capabilities": capabilities}
    messages = [{"id": 0, "method": "initialize", "params": params}]
    for number, mode in enumerate(("form", "url")):
        messages += [
            {"id": mode, "method": "tools/call", "params": {"arguments": {"mode": mode}}},
            {"id": f"{tmp_path.parent.name}-{number}", "result": {"action": "decline"}},
        ]
    output = subprocess.check_output(
        [sys.executable, mcp_elicitation.__file__, tmp_path],
        input="\n".join(map(json.dumps, messages)),
        text=True,
    )
    sent = list(map(json.loads, output.splitlines()))
    assert [each["params"]["mode"] for each in sent if "method" in each] == expected_modes
    assert [each["id"] for each in sent if "result" in each] == [0, "form", "url"]
    assert {path.name for path in tmp_path.iterdir()} == {"form", "url"}


@pytest.mark.parametrize(
    ("line", "is_allowed"),
    [
        ("cd '/work' && touch a", True),
        ("cd /work && touch a", True),
        ("cd /other && touch a", False),
        ("cd /work && touch b", False),
    ],
)
def test_a_terminal_may_change_to_the_cwd_before_the_cued_command(line, is_allowed):
    commands = add_directory_prefixes(["touch a"], Path("/work"))
    assert is_allowed_command(["/bin/bash", "-c", line], commands) == is_allowed
