"""A run covers each protocol version that the subject negotiates."""

import asyncio
import json

import pytest

from acp_conformance.run.config import RunConfig
from acp_conformance.suites.probe.test_versions import probe_agent, probe_client
from tests.command import run_harness
from tests.suites.agent.runner import build_fake, find_cases, run_cases
from tests.suites.client import runner as client_runner
from tests.suites.client.reference.variants import build_client_command


def run_check(directory, command, *options):
    """Return the exit code, and the report of each version."""
    selection = "--case=extensibility.a_custom_request", f"--cassettes={directory}"
    process = run_harness("check", "--json=-", *selection, *options, "--", *map(str, command))
    report = json.loads(process.stdout)
    reports = (report, *report["other_versions"])
    return process.returncode, {each["protocol_version"]: each for each in reports}


@pytest.mark.parametrize(("served", "declined"), [([1], (2,)), ([2], (1,)), ([1, 2], ())])
def test_the_probe_finds_the_versions_that_an_agent_declines(served, declined, tmp_path):
    config = RunConfig(tuple(build_fake(tmp_path, protocol_versions=served)))
    assert asyncio.run(probe_agent(config, tmp_path)) == declined


def test_an_exit_on_the_offer_does_not_decline_a_version(tmp_path):
    assert asyncio.run(probe_agent(RunConfig(("sh", "-c", "read line")), tmp_path)) == ()


@pytest.mark.parametrize(
    ("name", "offered", "declined"),
    [("plain", 1, (2,)), ("plain", 2, (1,)), ("may.fall-back", 2, ())],
)
def test_the_probe_finds_the_versions_that_a_client_declines(name, offered, declined, tmp_path):
    config = RunConfig(tuple(build_client_command(name, offered)), "client", cwd=str(tmp_path))
    assert asyncio.run(probe_client(config)) == declined


def test_each_version_is_reported_separately(tmp_path):
    """An unknown method needs -32601 as a SHOULD in v1, and as a MUST in v2."""
    command = build_fake(tmp_path, "--fault", "error.unknown-method")
    exit_code, reports = run_check(tmp_path, command)
    rules = {
        version: next(rule for rule in report["rules"] if rule["id"] == "error.unknown-method")
        for version, report in reports.items()
    }
    assert (exit_code, rules[1]["verdict"], rules[2]["verdict"]) == (1, "warned", "failed")
    assert "--protocol-version 2" in rules[2]["failures"][0]["rerun"]


def test_a_version_in_the_baseline_runs_even_if_it_is_declined(tmp_path):
    baseline = {"version": 2, "side": "agent", "protocol_versions": {"1": {}, "2": {}}}
    (path := tmp_path / "baseline.json").write_text(json.dumps(baseline))
    command = build_fake(tmp_path, protocol_versions=[1])
    exit_code, reports = run_check(tmp_path, command, f"--baseline={path}")
    assert (exit_code, reports[1]["problems"]) == (2, [])
    assert "does not negotiate ACP version 2" in reports[2]["problems"][0]["message"]


@pytest.mark.parametrize(("selected", "other"), [(1, 2), (2, 1)])
def test_selecting_a_declined_version_gives_no_verdict(selected, other, tmp_path):
    expected = f"does not negotiate ACP version {selected}"
    command, cases = build_fake(tmp_path, protocol_versions=[other]), find_cases("the_handshake")
    result = run_cases(tmp_path, command, cases=cases, protocol_version=selected)
    assert (expected in result.fatal_error, result.findings) == (True, [])
    command = build_client_command("plain", other)
    report = client_runner.run_cases(tmp_path, command, "a_plain_turn", protocol_version=selected)
    assert (expected in report.problems[0].message, report.exit_code) == (True, 2)
