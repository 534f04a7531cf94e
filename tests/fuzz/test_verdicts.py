"""The fuzzer accounts for every valid request, and fails no subject for invalid input."""

import pytest

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import Line
from acp_conformance.report.verdicts import ReportBuilder
from tests.fuzz.helpers import build_faulty_fake, build_stub_agent, run_fuzzer, select_seed_cases
from tests.suites.clock import JumpingLoop


def build_report(defect, *causes, seed_cases=(), **options):
    """Fuzz the stub with the seed cases for `causes`, and return the report and its failures."""
    selected = select_seed_cases(*causes)
    run = run_fuzzer(build_stub_agent(defect), seed_cases=[(), *selected, *seed_cases], **options)
    report = ReportBuilder("fuzz", run.config).build_report(run.build_results())
    return report, [(rule.id, failure) for rule in report.rules for failure in rule.failures]


@pytest.mark.parametrize(
    ("defect", "method"),
    [
        ("exits-on-new", "session/new"),
        ("exits-on-prompt", "session/prompt"),
        ("exits-on-close", "session/close"),
        ("exits-on-notification", "_acp-harness/note"),
        ("ignores-new", "session/new"),
        ("ignores-prompt", "session/prompt"),
    ],
)
def test_valid_message_that_hangs_or_ends_the_agent_fails_and_is_named(defect, method):
    report, [(rule, failure), *_] = build_report(
        defect, "note", seconds=0, loop_factory=JumpingLoop
    )
    assert (report.exit_code, rule, failure.basis) == (1, "rpc.one-response", "functional")
    assert method in failure.expected
    assert defect.endswith("notification") or "ignores" in defect or "cannot handle" in failure.got


@pytest.mark.parametrize("defect", ["rejects-new", "rejects-prompt"])
def test_error_that_blocks_the_seed_cases_exits_2_and_is_quoted(defect):
    report, failures = build_report(defect)
    assert (report.exit_code, failures) == (2, [])
    assert "401 invalid key" in report.problems[0].message


def test_prompt_that_fails_while_others_succeed_is_reported():
    prompt = messages.build_prompt(messages.get_session_placeholder(), messages.RUN_STEP)
    case = (Line(messages.build_session_request()), Line(prompt))
    report, [(rule, failure)] = build_report("rejects-tools", seed_cases=[case])
    assert (report.exit_code, rule) == (1, "prompt.succeeds")
    assert "tools are broken" in failure.got


def test_real_prompt_that_hangs_never_passes_for_lack_of_budget():
    options = {"settings": {"free_prompts": False}, "loop_factory": JumpingLoop}
    report, [(_, failure)] = build_report("ignores-prompt", max_prompts=1, **options)
    assert (report.exit_code, failure.place) == (2, "intermittent")
    assert "raise --prompts" in report.problems[0].message


def test_violation_in_the_handshake_exits_1():
    report, failures = build_report("result-and-error")
    assert (report.exit_code, len(report.problems)) == (1, 1)
    assert "rpc.result-xor-error" in dict(failures)


@pytest.mark.parametrize(("earlier", "level"), [([], "MUST"), ([(Line(b"[]"),)], "SHOULD")])
def test_exit_that_does_not_recur_is_reported(earlier, level):
    cases = [*earlier, (Line(messages.build_ping(0)),)]
    _, [(rule, failure)] = build_report("exits-once", seed_cases=cases)
    assert (rule, failure.level, failure.place) == ("rpc.one-response", level, "intermittent")
    assert "rare race" in failure.got


def test_exit_after_our_eof_is_not_a_finding():
    case = (Line(messages.build_session_request()), Line(b"{", terminator=b""))
    assert run_fuzzer(build_faulty_fake(), repeated_case=case).campaign.findings == []


def test_response_to_invalid_params_only_warns():
    report, failures = build_report("malformed-error", "bad-params")
    assert (report.exit_code, dict(failures)["rpc.error-shape"].level) == (0, "SHOULD")


def test_losing_a_line_below_1_mib_fails():
    report, [(rule, failure)] = build_report("drops-over-1-mb", "long-line", seconds=0)
    assert (report.exit_code, rule, failure.basis) == (1, "stdio.any-chunking", "functional")
