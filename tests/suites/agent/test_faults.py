"""Every rule can fail: each has a fault, which the suite reports under that rule's id."""

import pytest

from acp_fake_agent.faults.framing import FUZZER_ONLY_FAULTS
from acp_fake_agent.faults.registry import FAULTS, get_rule_id
from acp_harness.rules import RULES
from tests.rules.clause_faults import find_agent_clause_faults, get_fault_version
from tests.suites.agent.runner import ALL_CASES, build_fake, run_cases

REMOTE_RULES = {rule for rule in RULES if rule.startswith("remote.")}  # See test_remote.py.
OBSERVABLE_RULES = {
    rule.id for rule in RULES.values() if "agent" in rule.sides and rule.observability != "no"
} - REMOTE_RULES
NAMES = [name for name in FAULTS if name not in FUZZER_ONLY_FAULTS]
CLAUSE_BY_RUN = (
    dict.fromkeys((name, get_fault_version(name)) for name in NAMES) | find_agent_clause_faults()
)
"""The clause that each (fault, version) must violate; None for any clause of its rule."""

SETTINGS = {
    "session.usable/empty-after-any-cancel": {"free_prompts": False},
    "auth.logout/no-effect": {"auth_method": "fake-login"},
}
# Any case could show these; the fault is in one that names another rule.
SHOWN_BY = {
    "rpc.one-response/busy": "list.cwd-filter",
    "rpc.one-response/v2-invalid": "auth.unknown-method",
    "rpc.one-response/never": "list.succeeds",
    "rpc.one-response/crash": "list.succeeds",
}


def test_every_observable_rule_has_a_fault_and_a_case():
    assert {get_rule_id(name) for name in NAMES} == OBSERVABLE_RULES
    assert {rule for case in ALL_CASES for rule in case.rules} >= OBSERVABLE_RULES | REMOTE_RULES


@pytest.mark.parametrize("version", [1, 2])
def test_the_conforming_fake_exercises_every_rule_and_breaks_none(version, tmp_path):
    result = run_cases(tmp_path, build_fake(tmp_path), protocol_version=version)
    rules = {rule for rule in OBSERVABLE_RULES if version in RULES[rule].versions}
    rules.remove("ext.advertise")  # The fake calls no custom method.
    if version == 2:  # The fake sends line numbers only in `fs/read_text_file`.
        rules.remove("path.line-one-based")
    assert [str(finding) for finding, *_ in result.violations] == []
    assert {rule: result.skip_reasons.get(rule) for rule in rules - result.exercised} == {}


@pytest.mark.parametrize(("name", "version"), CLAUSE_BY_RUN)
def test_a_fault_is_reported_under_its_rule(name, version, tmp_path, jumping_clock):
    rule, clause = get_rule_id(name), CLAUSE_BY_RUN[name, version]
    command = build_fake(tmp_path, "--fault", name)
    settings = SETTINGS.get(name, {}) | {"protocol_version": version}
    result = run_cases(tmp_path, command, SHOWN_BY.get(name, rule), **settings)
    assert result.fatal_error is None or rule in result.failed_rules
    assert rule in result.violated_rules, (result.violated_rules, result.skip_reasons.get(rule))
    assert clause in {
        None,
        *(finding.clause for finding in result.findings if finding.rule == rule),
    }
    for finding, transcript, _ in result.violations:
        assert finding.entries
        assert max(finding.entries) < len(transcript)


def test_sessions_listed_for_a_new_directory_fail(tmp_path):
    command = build_fake(tmp_path, "--fault", "list.cwd-filter")
    result = run_cases(tmp_path, command, "list.cwd-filter")
    assert result.failed_rules == {"list.cwd-filter"}
