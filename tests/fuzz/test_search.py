"""The fuzzer finds each framing fault of the fake, and nothing in the conforming fake."""

from itertools import islice

import pytest

from acp_conformance.fuzz import generator, messages, timeouts
from acp_conformance.fuzz.case import PAUSE_SECONDS, Line
from acp_conformance.fuzz.case_loader import find_protocol_version, load_case, replace_workspace
from acp_conformance.fuzz.hypothesis_setup import use_temporary_cache
from acp_conformance.fuzz.json_format import ESCAPES, JsonFormat
from acp_fake_agent.faults.framing import FUZZER_ONLY_FAULTS, IO_TIMEOUT_SECONDS
from acp_harness.wire.transcript import Entry
from tests.fuzz.helpers import (
    CAUSES,
    SEED_CASES,
    build_faulty_fake,
    build_harness_client,
    build_stub_agent,
    find_first_failure,
    run_fuzzer,
    select_seed_cases,
)
from tests.suites.client.reference.variants import build_client_command
from tests.suites.clock import JumpingLoop

TIMER_FAULTS = [fault for fault, cause in CAUSES.items() if cause in ("pause", "slow-reader")]
WARNING_FAULTS = {
    "stdio.any-chunking/drops-over-1-mib",
    "stdio.any-chunking/cuts-at-10-mib",
    "rpc.id-echo/float",
    "rpc.survives-errors/no-params",
}


def assert_found_and_repeated(fault, **options):
    command = build_faulty_fake(fault)
    reported = find_first_failure(command, **options)
    finding = reported.violation.finding
    assert reported.cause.name == CAUSES[fault]
    level = "INFO" if "bad-input" in fault else "SHOULD" if fault in WARNING_FAULTS else "MUST"
    assert finding.level == level

    case = load_case(reported.violation.transcript, "agent")
    repeated = run_fuzzer(command, repeated_case=case, **options).campaign.findings
    assert finding.rule in [again.violation.finding.rule for again in repeated]
    assert run_fuzzer(build_faulty_fake(), repeated_case=case).campaign.findings == []
    return reported


def test_every_framing_fault_is_listed():
    assert set(CAUSES) >= FUZZER_ONLY_FAULTS


@pytest.mark.parametrize("fault", [fault for fault in CAUSES if fault not in TIMER_FAULTS])
def test_fault_is_found_named_shrunk_and_repeated(fault):
    assert len(assert_found_and_repeated(fault, settings={"timeout": 3}).case) <= 3


@pytest.mark.parametrize("fault", TIMER_FAULTS)
def test_timer_fault_is_found_by_its_seed_case(fault):
    """No scheduling delay can change the outcome.

    The pause lasts until the fake exits, so the fault's timer always fires. Only the seed case with
    that pause runs, without shrinking, so the timer cannot fire in another case.
    """
    assert IO_TIMEOUT_SECONDS < PAUSE_SECONDS
    seed_cases = select_seed_cases(CAUSES[fault])
    assert_found_and_repeated(fault, seed_cases=seed_cases[-1:], pause_seconds=600, seconds=0)


@pytest.mark.parametrize("version", [1, 2])
def test_conforming_fake_gives_no_finding(version):
    run = run_fuzzer(build_faulty_fake(), max_cases=150, settings={"protocol_version": version})
    campaign = run.campaign
    assert (campaign.case_count, campaign.findings, campaign.incomplete_reason) == (150, [], None)
    assert {"cancel.stop-reason", "close.cancels"} <= run.build_results()[0].exercised


@pytest.mark.parametrize(
    ("defect", "rule"), [("never-idle", "state.idle"), ("idle-error", "prompt.succeeds")]
)
def test_v2_turn_is_judged_by_its_idle_update(defect, rule):
    prompt = messages.build_prompt(messages.get_session_placeholder(), messages.RUN_STEP)
    case = (Line(messages.build_session_request()), Line(prompt))
    settings = {"protocol_version": 2}
    run = run_fuzzer(
        build_stub_agent("v2", defect),
        repeated_case=case,
        settings=settings,
        loop_factory=JumpingLoop,
    )
    [(finding, transcript, _)] = [reported.violation for reported in run.campaign.findings]
    assert (finding.rule, finding.level, finding.version) == (rule, "MUST", 2)
    assert find_protocol_version(transcript) == 2


def test_seed_cases_run_whatever_the_limits():
    campaign = run_fuzzer(build_faulty_fake(), seconds=0.001, max_cases=1).campaign
    assert campaign.case_count == len(SEED_CASES)


@pytest.mark.parametrize("version", [1, 2])
def test_harness_client_gives_only_notes(version):
    settings = {"protocol_version": version}
    run = run_fuzzer(
        build_harness_client(f"v{version}"), side="client", max_cases=100, settings=settings
    )
    findings = run.campaign.findings
    assert run.campaign.case_count == 100
    assert {reported.violation.finding.level for reported in findings} <= {"INFO"}


def test_client_that_splits_characters_fails():
    command = build_client_command("stdio.any-chunking/decodes-each-read")
    reported = find_first_failure(command, side="client")
    assert (reported.cause.name, reported.violation.finding.level) == ("split-character", "MUST")


def test_two_faults_are_two_findings():
    command = build_faulty_fake("stdio.any-chunking/crlf", "rpc.id-echo/falsy")
    findings = run_fuzzer(command, max_cases=len(SEED_CASES) + 100).campaign.findings
    causes = [reported.cause.name for reported in findings]
    assert {"crlf", "zero-id"} <= set(causes)
    assert len(causes) == len(set(causes))


def test_same_seed_gives_the_same_cases():
    def generate_cases(seed):
        with use_temporary_cache():
            return list(
                islice(
                    generator.generate_cases("agent", seed, prompts=True, protocol_version=2), 200
                )
            )

    assert generate_cases(1) == generate_cases(1) != generate_cases(2)


def test_time_that_we_block_a_turn_is_not_recorded_as_latency():
    prompt = messages.build_prompt(messages.get_session_placeholder(), messages.RUN_STEP)
    case = (
        Line(messages.build_session_request()),
        Line(prompt, pacing="request"),
        Line(messages.build_ping(), pacing="request"),
    )
    executor = run_fuzzer(build_faulty_fake(), repeated_case=case).campaign.oracle.last_executor
    latency = executor.connection.timeouts.estimate_latency([messages.PROMPT])
    assert latency < timeouts.SHORT_SILENCE_SECONDS


@pytest.mark.parametrize("escapes", ESCAPES)
def test_workspace_is_replaced_in_writes_and_splits_stay_exact(escapes):
    def build_entry(workspace):
        message = messages.build_request("fs/read_text_file", path=f"{workspace}/é")
        line = Line(message, JsonFormat(escapes), cuts=(3, -5))
        return Entry("agent", message, 0.0, tuple(line.writes()))

    workspace = "/home/jane doe/a/long/project/path"
    assert replace_workspace([build_entry(workspace)], workspace) == [
        build_entry(messages.WORKSPACE)
    ]
