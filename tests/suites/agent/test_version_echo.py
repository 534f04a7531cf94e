"""An agent that speaks only v1 but selects whichever version it is offered."""

from tests.suites.agent.runner import build_script_command, run_cases


def test_the_v2_run_has_one_finding(tmp_path):
    command = build_script_command("minimal_agent", "echoes-version")
    result = run_cases(tmp_path, command, protocol_version=2)
    assert [(finding.rule, finding.level, finding.got) for finding in result.findings] == [
        ("init.version-fallback", "MUST", "version 2 in a result with the shape of v1")
    ]
    assert result.skip_reasons["title.set"].reason == "the agent selects version 2 but speaks v1"
    assert result.fatal_error is None
