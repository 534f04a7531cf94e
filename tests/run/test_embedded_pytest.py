"""A suite collected in a user's own pytest run."""

import json
import sys

import pytest

from tests.run.sample import write_suite

CASES = """
@pytest.mark.rules("session.new")
def test_conforming(result_collector):
    result_collector.mark_exercised("session.new")

@pytest.mark.rules("prompt.text")
@pytest.mark.prompts(1)
def test_must(result_collector):
    report_violation(result_collector, "prompt.text")

@pytest.mark.rules("mcp.connects")
def test_should(result_collector):
    report_violation(result_collector, "mcp.connects")

@pytest.mark.rules("list.succeeds")
def test_unsupported(result_collector):
    pytest.skip("no list")

def test_of_the_user(): ...
"""


@pytest.fixture
def run_sample(pytester):
    def run_sample(arguments, *more, cases=CASES, version="--protocol-version 1"):
        write_suite(pytester.path, cases=cases)
        plugins = ["--disable-plugin-autoload", "-p", "acp_conformance.run.plugin", "-rs"]
        option = f"--acp-check={version} {arguments or 'acp-fake-agent acp'}"
        return pytester.runpytest_subprocess(*plugins, "--assert=plain", option, *more)

    return run_sample


def test_violations_become_failures_and_warnings(run_sample):
    result = run_sample(sys.executable)
    result.assert_outcomes(passed=3, failed=1, skipped=1, warnings=1)
    result.stdout.fnmatch_lines(
        ["*at most 1 real prompt *", "FAIL prompt.text (agent, MUST*", "*WARN mcp.con*", "*no list"]
    )


def test_strict_and_baseline_hold_on_workers_too(run_sample, pytester):
    known = {"version": 1, "side": "agent", "known": [{"rule": "prompt.text"}]}
    (pytester.path / "known.json").write_text(json.dumps(known))
    result = run_sample("--strict --baseline known.json", "-p", "xdist.plugin", "-n1")
    result.assert_outcomes(passed=2, failed=1, xfailed=1, skipped=1)
    result.stdout.fnmatch_lines(["FAIL mcp.connects (agent, SHOULD*"])


def test_each_negotiated_version_runs_its_own_cases(run_sample):
    cases = """
    def test_both(run_config, result_collector):
        if run_config.protocol_version == 2:
            report_violation(result_collector, "prompt.text")

    @pytest.mark.protocol_versions(2)
    def test_v2_only(run_config):
        assert run_config.protocol_version == 2
    """
    result = run_sample("", "-v", cases=cases, version="")
    result.assert_outcomes(passed=2, failed=1, deselected=1)
    result.stdout.fnmatch_lines(
        ["*test_both PASSED*", "*test_both?v2? FAILED*", "*only?v2? PASSED*"]
    )


def test_selecting_rules_leaves_the_users_tests_in(run_sample):
    run_sample("--rule session.new").assert_outcomes(passed=2, deselected=3)


def test_a_subject_that_is_unavailable_stops_the_run(run_sample):
    result = run_sample(
        "",
        cases="def test_a(result_collector): raise SubjectUnavailableError('mute')\n"
        "def test_b(): ...",
    )
    result.assert_outcomes(failed=1)
    assert result.ret == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no-such-agent"], "--acp-check: cannot start no-such-agent"),
        (["--"], "--acp-check: the command to check is empty"),
        (["--rule zzz"], "no rule 'zzz'"),
        (["'open"], "No closing quotation"),
        (["a", "--acp-check-client=b"], "not both"),
    ],
)
def test_bad_arguments_are_a_usage_error(run_sample, arguments, cause):
    result = run_sample(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert cause in result.stderr.str()
