"""Every rule can fail, and nothing legal does."""

import sys
from pathlib import Path

import pytest

from acp_conformance.suites.client.support.case import CASES
from tests.suites.client.reference import (
    faults,  # noqa: F401
    valid_variants,  # noqa: F401
)
from tests.suites.client.reference.variants import VARIANTS, build_client_command
from tests.suites.client.runner import OBSERVABLE_RULES, get_failures, get_skip_reasons, run_cases

VALID_VARIANTS = [name for name in VARIANTS if name.startswith("may.")]
FAULTS = [name for name in VARIANTS if "." in name and name not in VALID_VARIANTS]

pytestmark = pytest.mark.usefixtures("jumping_clock")

# These concern files, terminals or modes, or cancellation as only v1 defines it.
V1_ONLY = (
    *(
        "rpc.survives-errors/bad-params",
        "rpc.one-response/crash",
        "rpc.survives-errors/missing",
        "error.invalid-params/fs",
    ),
    *("cancel.permission/rejects", "may.need-a-mode", "may.sandbox-commands", "may.keep-"),
    "may.answer-as-cancelled",
)
# Any case could show these; the fault is in one that names another rule.
SHOWN_BY = {
    "rpc.one-response/crash": "fs.write-creates",
    "rpc.one-response/crash-with-status-0": "fs.write-creates",
    "rpc.result-xor-error": "error.unknown-method",
}


def get_rule_id(name):
    return name.partition("/")[0]


def list_versions(names):
    """Pair each variant with every protocol version in which it can occur."""
    return [
        (name, version)
        for name in names
        for version, rules in OBSERVABLE_RULES.items()
        if (name in VALID_VARIANTS or get_rule_id(name) in rules)
        and (version == 1 or not name.startswith(V1_ONLY))
    ]


@pytest.mark.parametrize("version", OBSERVABLE_RULES)
def test_every_observable_rule_has_a_fault_and_a_case(version):
    faulty = {get_rule_id(name) for name, other in list_versions(FAULTS) if other == version}
    declared = {rule for case in CASES.values() if version in case.versions for rule in case.rules}
    assert faulty == OBSERVABLE_RULES[version] <= declared
    assert set(map(get_rule_id, FAULTS)) == set().union(*OBSERVABLE_RULES.values())


@pytest.mark.parametrize("version", OBSERVABLE_RULES)
def test_the_conforming_client_exercises_every_rule_and_breaks_none(version, tmp_path):
    report = run_cases(tmp_path, build_client_command("sound", version), protocol_version=version)
    assert (report.problems, get_failures(report)) == ([], {})
    assert get_skip_reasons(report).keys().isdisjoint(OBSERVABLE_RULES[version])


@pytest.mark.parametrize(("name", "version"), list_versions(FAULTS))
def test_a_fault_is_reported_under_its_rule(name, version, tmp_path):
    rule, command = get_rule_id(name), build_client_command(name, version)
    report = run_cases(tmp_path, command, SHOWN_BY.get(name, rule), protocol_version=version)
    assert report.problems == []
    assert rule in get_failures(report), (
        list(get_failures(report)),
        get_skip_reasons(report).get(rule),
    )
    for failures in get_failures(report).values():
        assert all(any(line.culprit for line in failure.lines) for failure in failures)


@pytest.mark.parametrize(("kind", "level"), [("category", "MUST"), ("type", "SHOULD")])
def test_an_unknown_type_of_option_only_warns(kind, level, tmp_path):
    report = run_cases(tmp_path, build_client_command(f"config.unknown/{kind}"), "config.unknown")
    assert [failure.level for failure in get_failures(report)["config.unknown"]] == [level]


@pytest.mark.parametrize(("name", "version"), list_versions(VALID_VARIANTS))
def test_legal_behaviour_is_never_flagged(name, version, tmp_path):
    report = run_cases(tmp_path, build_client_command(name, version), protocol_version=version)
    assert (report.problems, get_failures(report)) == ([], {})
    assert "nothing happened that it applies to" not in get_skip_reasons(report).values()


@pytest.mark.parametrize(
    ("kind", "end", "expected_failure"),
    [
        ("allow", "os._exit(1)", ("rpc.one-response", "MUST")),
        ("allow", "os._exit(0)", None),
        ("reject", "os.kill(os.getpid(), signal.SIGKILL)", ("permission.answer", "MUST")),
        ("reject", "exit_with_traceback()", ("permission.answer", "MUST")),
        ("reject", "os._exit(1)", ("permission.answer", "SHOULD")),
        ("reject", "(self.cancel_turn(), os._exit(1))", None),
        ("reject", "os._exit(0)", None),
    ],
)
def test_an_exit_after_a_permission_decision_gets_the_expected_level(
    kind, end, expected_failure, tmp_path
):
    source = f"""if True:
        import os, signal, sys, traceback
        sys.path.append({str(Path(__file__).parents[3])!a})
        from tests.suites.client.reference.client import Client
        def exit_with_traceback():
            try:
                raise KeyError("optionId")
            except KeyError:
                traceback.print_exc()
                os._exit(1)
        class ExitingClient(Client):
            has_decided = False
            def choose_option(self, options):
                self.has_decided = True
                return "{kind}-once"
            def handle_request(self, request):
                {end} if self.has_decided else self.serve_request(request)
        ExitingClient().run_client()
    """
    report = run_cases(tmp_path, [sys.executable, "-S", "-c", source], "subagent.answers")
    levels = {rule: failures[0].level for rule, failures in get_failures(report).items()}
    assert report.problems == []
    if expected_failure:
        rule, level = expected_failure
        assert (rule in levels, set(levels.values())) == (True, {level})
    else:
        assert levels == {}
