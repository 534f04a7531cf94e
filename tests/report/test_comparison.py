"""`acp-harness diff` on two reports."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from acp_conformance.cli import diff
from acp_conformance.peer.results import SkipReason
from tests.report.builders import (
    MARKUP_AND_CONTROL_TEXT,
    RELEASED_REPORT,
    build_case,
    build_violation,
    write_report,
)

RULE = "cancel.stop-reason"
CASES = {
    "passed": build_case(exercised=["session.new", RULE]),
    "failed": build_case(build_violation(RULE)),
    "failed elsewhere": build_case(build_violation(RULE, method="session/close")),
    "warned": build_case(build_violation(RULE, level="SHOULD")),
    "not tested": build_case(),
    "not applicable": build_case(unexercised={RULE: SkipReason(False, "no prompts")}),
}


def run_diff(*paths):
    result = CliRunner().invoke(diff.run_subcommand, list(map(str, paths)), standalone_mode=False)
    return result.exception or result.return_value, result.output


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("passed", "failed", f"Regressed\n  {RULE}: passed -> failed\n+   session/prompt resp"),
        ("warned", "failed", "Regressed\n"),
        ("failed", "passed", f"Improved\n  {RULE}: failed -> passed\n-   session/prompt resp"),
        ("failed", "not tested", f"No longer exercised\n  {RULE}: failed -> could not be tested ("),
        ("not tested", "failed", "Violated, and not exercised before\n"),
        ("not tested", "passed", "Passed, and not exercised before\n"),
        ("failed", "failed elsewhere", f"Violated differently\n  {RULE}: failed\n-   session/pro"),
        ("not tested", "not applicable", "Other changes\n"),
    ],
)
def test_each_change_is_listed_under_its_heading(old, new, expected):
    exit_code, output = run_diff(write_report("a", CASES[old]), write_report("b", CASES[new]))
    assert exit_code == 1
    assert f"@@ agent, ACP v1\n{expected}" in output


def test_values_that_vary_between_runs_are_no_difference():
    old, new = (build_case(build_violation(RULE, f"session {id}")) for id in "ab")
    assert run_diff(write_report("a", old), write_report("b", new)) == (0, "")


def test_capabilities_and_protocol_versions_are_compared():
    old = write_report("a", build_case(capabilities={"loadSession"}))
    new = write_report("b", build_case(capabilities={"auth"}), build_case(protocol_version=2))
    assert run_diff(old, new)[1].endswith(
        "Capabilities\n+   auth\n-   loadSession\n@@ agent, ACP v2\n+ checked only now\n"
    )


def test_two_incomplete_runs_are_not_reported_as_equal():
    path = write_report("a", build_case(fatal_error="logged out"))
    exit_code, output = run_diff(path, path)
    assert (exit_code, "a.json is incomplete: logged out" in output) == (2, True)


def test_a_report_of_the_first_release_is_read():
    exit_code, output = run_diff(RELEASED_REPORT, write_report("b", CASES["passed"]))
    assert (exit_code, f"Improved\n  {RULE}: failed -> passed" in output) == (1, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_edited_report_is_decoded_and_its_control_characters_are_escaped(encoding):
    document = json.loads(write_report("b", CASES["failed"]).read_text())
    next(rule for rule in document["rules"] if rule["failures"])["failures"][0]["got"] = (
        MARKUP_AND_CONTROL_TEXT
    )
    Path("b.json").write_text(json.dumps(document), encoding)
    exit_code, output = run_diff(write_report("a", CASES["passed"]), "b.json")
    assert (exit_code, "forged" in output) == (1, True)
    assert not {"\x1b", "\0"} & set(output)
    assert "\n::error" not in output


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[]", "a.json is a --json report, and b.json is not"),
        ('{"version": 2, "harness": "9", "rules": []}', "upgrade acp-harness"),
        ('{"harness": "9", "rules": []}', "b.json: tool: Field required"),
    ],
)
def test_an_invalid_report_is_named(content, expected):
    Path("b.json").write_text(content)
    assert expected in str(run_diff(write_report("a", CASES["passed"]), "b.json")[0])


@pytest.mark.parametrize("content", ["", "<<<<<<< HEAD\n{\n"])
def test_textconv_prints_an_unparsable_file_unchanged(content):
    Path("a.jsonl").write_text(content)
    assert run_diff("--textconv", "a.jsonl") == (0, content)
