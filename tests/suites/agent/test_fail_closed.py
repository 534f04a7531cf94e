"""Broken agents never pass, and agents that are merely unusual never fail."""

import pytest

from acp_conformance.suites.agent.sequences.model import FIXED_SEQUENCES
from tests.fuzz import overlays
from tests.suites.agent.runner import build_fake, build_script_command, find_cases, run_cases


@pytest.fixture
def run_agent(tmp_path, jumping_clock):
    def run_agent(behavior, *case_names, **settings):
        command, cases = build_script_command("minimal_agent", behavior), find_cases(*case_names)
        assert len(cases) == len(case_names)
        return run_cases(tmp_path, command, cases=cases, **{"free_prompts": False} | settings)

    return run_agent


def test_an_agent_whose_prompts_all_fail_has_no_verdict(run_agent, sent_messages):
    result = run_agent("expired-key", "a_resource_link", "tools_in_two_turns", "a_custom_request")
    assert "401 invalid x-api-key" in result.fatal_error
    assert "fetching a token" in result.fatal_error
    assert (result.findings, "ext.request-answered" in result.exercised) == ([], True)
    assert sum(message.get("method") == "session/prompt" for message in sent_messages) == 2


@pytest.mark.parametrize(("is_scripted", "level"), [(False, "SHOULD"), (True, "MUST")])
def test_a_prompt_error_is_reported_with_its_predecessor(run_agent, is_scripted, level):
    result = run_agent("second-prompt-fails", "tools_in_two_turns", free_prompts=is_scripted)
    [finding] = result.findings
    assert (finding.rule, finding.level, result.fatal_error) == ("prompt.succeeds", level, None)
    assert "after session/prompt" in finding.expected
    assert "The history is corrupt" in finding.got


@pytest.mark.parametrize(
    ("behavior", "quote"),
    [("hangs-in-tool-turns", "KeyError"), ("exits-in-tool-turns", "status 3")],
)
def test_a_failing_tool_turn_is_named_and_stops_no_other_case(run_agent, behavior, quote):
    result = run_agent(behavior, "a_rejection", "a_resource_link")
    [finding] = result.findings
    assert (finding.rule, finding.level) == ("rpc.one-response", "MUST")
    assert (finding.expected, quote in finding.got) == ("a response to session/prompt", True)
    assert "prompt.resource-link" in result.exercised


def test_a_timeout_that_does_not_recur_alone_only_warns(run_agent):
    result = run_agent("hangs-beside-other-sessions", "a_resource_link")
    assert (result.failed_rules, "rpc.one-response" in result.violated_rules) == (set(), True)
    assert all("only beside other traffic" in finding.expected for finding in result.findings)


@pytest.mark.parametrize(
    ("behavior", "rule"),
    [
        ("pretty-printed", "stdio.one-line"),
        ("wrong-id", "rpc.id-echo"),
        ("result-and-error", "rpc.result-xor-error"),
    ],
)
def test_a_violation_in_the_handshake_is_reported(run_agent, behavior, rule):
    result = run_agent(behavior, "a_custom_request", "the_handshake")
    assert (result.failed_rules, bool(result.fatal_error)) == ({rule}, True)


def test_an_exit_right_after_the_last_response_fails(run_agent):
    [finding] = run_agent("exits-after-set-mode", "changing_and_changing_back").findings
    assert (finding.rule, finding.level) == ("rpc.one-response", "MUST")
    assert "status 3" in finding.got


def test_an_advertised_method_that_does_not_exist_fails(run_agent):
    assert run_agent("lacks-set-title", "setting_a_title").failed_rules == {"title.set"}


def test_an_exit_on_invalid_params_only_warns(run_agent):
    result = run_agent("exits-on-invalid-params", "params_that_are_missing")
    assert (result.failed_rules, result.violated_rules) == (set(), {"rpc.survives-errors"})


@pytest.mark.parametrize(("limit", "level"), [((1 << 20) - 1, "MUST"), (1 << 20, "SHOULD")])
def test_only_lines_of_up_to_one_mebibyte_are_required(run_agent, limit, level):
    result = run_agent(f"line-limit={limit}", "a_long_line")
    assert {finding.level for finding in result.findings} == {level}
    assert "stdio.any-chunking" in result.violated_rules


def test_an_agent_without_mcp_code_does_not_pass_the_mcp_rules(run_agent):
    result = run_agent("plain", "two_stdio_servers")
    assert not {"mcp.stdio", "mcp.secrets"} & result.exercised
    assert result.skip_reasons["mcp.stdio"][:2] == (True, "the agent started no MCP server")


def test_skip_reasons_distinguish_missing_features_from_missing_means(run_agent):
    reasons = run_agent("plain", "more_roots", "the_model_makes_a_plan").skip_reasons
    assert not reasons["roots.accepted"].applicable
    assert reasons["plan.reported"][::2] == (True, "use --mock-model")


def test_in_memory_sessions_and_refused_titles_are_legal(run_agent):
    result = run_agent("plain", "after_a_restart", "setting_a_title")
    assert result.violated_rules <= {"list.cwd-filter"}  # The agent ignores that filter.
    assert {"load.replays-all", "resume.succeeds"} <= result.exercised


def test_an_agent_that_restores_no_session_fails(run_agent):
    result = run_agent("never-restores", "after_a_restart")
    assert result.failed_rules == {"load.replays-all", "resume.succeeds"}


@pytest.mark.parametrize(
    ("behavior", "selected"), [("permissive-mode", {"default"}), ("yolo", set())]
)
def test_no_permissive_mode_is_selected(run_agent, sent_messages, behavior, selected):
    run_agent(behavior, "changing_and_changing_back")
    requests = [message for message in sent_messages if message.get("method") == "session/set_mode"]
    assert {request["params"]["modeId"] for request in requests} == selected


def test_the_users_other_sessions_appear_in_no_finding_or_transcript(run_agent):
    result = run_agent("plain", "with_and_without_a_folder")
    assert "list.cwd-filter" in result.violated_rules
    assert "/masked-" in str(result.violations)
    assert "private" not in str(result.violations)


def test_a_listing_that_repeats_our_invalid_params_does_not_fail(run_agent):
    result = run_agent("plain", "params_of_the_wrong_type", "a_cursor_that_was_never_issued")
    assert (result.failed_rules, "error.invalid-params" in result.violated_rules) == (set(), True)


@pytest.mark.usefixtures("jumping_clock")
def test_a_hang_that_outlasts_the_turn_of_another_session_fails(tmp_path, monkeypatch):
    monkeypatch.setitem(FIXED_SEQUENCES, "other-session", "new A, new B, tool A, close B")
    command = build_fake(
        tmp_path, "--fault", f"{overlays.__file__}:DropsCloseDuringPermissionRequest"
    )
    cases = find_cases("acting_on_another_session")
    result = run_cases(tmp_path, command, cases=cases, free_prompts=False)
    assert result.failed_rules == {"rpc.one-response"}
