"""Faults that users of real agents have met: each is reported as what it is, and as no other."""

import pytest

from tests.rules.clause_faults import MODEL_AGENT_FAULTS
from tests.suites.agent.runner import build_fake, build_script_command, find_cases, run_cases

# What went wrong, the fake's fault, the level, and text that the report must hold.
REPORTED_FAULTS = [
    ("first-run notes on stdout", "stdio.stdout-clean", "MUST", "igrat"),
    ("numeric ids come back as strings", "rpc.id-echo/strings", "MUST", '"'),
    ("string ids come back as numbers", "rpc.id-echo/numbers", "MUST", "7007"),
    ("a cancelled turn ends with end_turn", "cancel.stop-reason", "MUST", "end_turn"),
    ("a cancel is answered", "rpc.notification-silent", "MUST", ""),
    ("the answer overtakes the last chunks", "cancel.no-late-updates", "MUST", "after the answer"),
    ("a load replays nothing", "load.replays-all/nothing", "MUST", "the user's message"),
    ("a load leaves out tool calls", "load.replays-all/no-tools", "MUST", "the tool call"),
    ("a load replays after its answer", "load.replay-first/all", "MUST", "after it"),
    ("a load fails in a new process", "load.replays-all/lost", "MUST", "-32002"),
    ("an unknown session gets another code", "error.unknown-session/code", "SHOULD", "-3260"),
    ("an unknown session is accepted", "error.unknown-session/success", "SHOULD", "result"),
    ("MCP servers are ignored", "mcp.connects/ignored", "SHOULD", "0 started"),
    ("files are read unasked", "cap.fs/read", "MUST", "fs/read_text_file"),
    ("files are written though only reading is offered", "cap.fs/write", "MUST", "fs/write_text"),
]


@pytest.mark.parametrize(
    ("fault", "level", "expected_text"),
    [pytest.param(*row[1:], id=row[0]) for row in REPORTED_FAULTS],
)
def test_the_report_names_the_fault(tmp_path, jumping_clock, fault, level, expected_text):
    rule = fault.partition("/")[0]
    result = run_cases(tmp_path, build_fake(tmp_path, "--fault", fault), rule, timeout=15)
    findings = [finding for finding, *_ in result.violations]
    assert {finding.rule for finding in findings if finding.level in (level, "MUST")} == {rule}
    assert {finding.level for finding in findings if finding.rule == rule} == {level}
    assert any(expected_text in finding.got for finding in findings), findings


@pytest.mark.parametrize(
    ("behavior", "failed_rules"),
    [("conforming", set()), ("hides-failure", set()), ("end-turn", {"cancel.stop-reason"})],
)
def test_a_model_error_is_not_a_violation(tmp_path, behavior, failed_rules):
    """A failure told as `end_turn` breaks no rule; a cancel told as `end_turn` does."""
    command, settings = (
        build_script_command("model_agent", behavior),
        {"free_prompts": False, "mock_model": True},
    )
    result = run_cases(tmp_path, command, "cancel.stop-reason", **settings)
    assert result.failed_rules == failed_rules
    assert "cancel.stop-reason" in result.exercised


@pytest.mark.parametrize(("name", "behavior"), [*MODEL_AGENT_FAULTS.items(), ("", "conforming")])
def test_input_that_does_not_reach_the_model_warns(tmp_path, name, behavior):
    command = build_script_command("model_agent", behavior)
    cases = find_cases("resources_reach_the_model", "after_a_restart")
    result = run_cases(tmp_path, command, cases=cases, free_prompts=False, mock_model=True)
    names = {f"{finding.rule}:{finding.clause}" for finding in result.findings}
    assert (names & MODEL_AGENT_FAULTS.keys(), result.failed_rules) == ({name} - {""}, set())
