"""The explorer finds each stateful fault, shrinks it, and finds nothing in conforming programs."""

import asyncio
from itertools import cycle, islice
from pathlib import Path

import pytest

from acp_conformance.fuzz.explorer import targets
from acp_conformance.fuzz.explorer.generator import generate_sequences
from acp_conformance.fuzz.explorer.run import ExplorationRun
from acp_conformance.fuzz.hypothesis_setup import use_temporary_cache
from acp_conformance.fuzz.search import SEQUENCE_RULES, get_fuzzed_rules
from acp_conformance.run.config import RunConfig
from acp_conformance.suites.agent.sequences.model import TABLE
from acp_conformance.suites.sequences import format_sequence
from acp_harness.rules import RULES
from tests.fuzz.helpers import build_faulty_fake, build_harness_client, build_stub_agent
from tests.suites.agent.runner import ALL_CASES, run_cases
from tests.suites.client.reference.variants import build_client_command
from tests.suites.clock import JumpingLoop

OVERLAYS = Path(__file__).with_name("overlays.py")
SHORTEST_SEQUENCES = {
    "session.usable": ("MUST", "new A, cancel A, prompt A"),
    "session.usable/restore": ("SHOULD", "new A, prompt A, close A, resume A"),
    "cancel.other-session/cancel": ("MUST", "new A, new B, stream A, cancel B"),
    "cancel.other-session/close": ("MUST", "new A, new B, stream A, close B"),
    "session.independent/set-option": ("MUST", "new A, new B, stream A, configure B"),
    "session.independent/routing": ("MUST", "new A, new B, tool A, tool B, approve A"),
    "session.independent/config": ("SHOULD", "new A, new B, configure B"),
    "session.independent/title": ("SHOULD", "new A, new B, prompt B, resume A"),
    "session.isolation/resume": ("SHOULD", "new A, new B, prompt B, resume A"),
    "session.history": ("SHOULD", "new A, prompt A, load A"),
    "permission.honoured/approval": ("SHOULD", "new A, tool A, approve A"),
    "permission.honoured/rejection": ("SHOULD", "new A, tool A, reject A"),
}


def run_explorer(
    command, *, side="agent", sequence=None, max_cases=1, loop_factory=None, **settings
):
    """Return the finished run. By default it executes only the fixed sequences."""
    settings = {"free_prompts": side == "agent", "rules": get_fuzzed_rules(side)} | settings
    repeated = sequence and targets.TARGET_TYPES[side].table.parse_sequence(sequence)
    config = RunConfig(tuple(map(str, command)), side, **settings)
    run = ExplorationRun(config, 600, 1, max_cases, repeated_sequence=repeated)
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        runner.run(run.run_fuzzer())
    assert run.summary.fatal_error is None
    return run


def list_findings(run):
    return [
        (violation.finding.rule, violation.finding.level, format_sequence(sequence))
        for violation, sequence in run.findings
    ]


@pytest.mark.parametrize(("fault", "version"), list(zip(SHORTEST_SEQUENCES, cycle([2, 1]))))
def test_fault_is_found_and_shrunk(fault, version):
    rule = fault.partition("/")[0]
    run = run_explorer(build_faulty_fake(fault), protocol_version=version, rules=(rule,))
    assert list_findings(run)[0] == (rule, *SHORTEST_SEQUENCES[fault])
    for (finding, transcript, _), _ in run.findings:
        assert (finding.version, max(finding.entries) < len(transcript)) == (version, True)


@pytest.mark.parametrize("version", [1, 2])
def test_conforming_fake_exercises_every_rule_and_gives_no_finding(version, monkeypatch):
    monkeypatch.setattr(targets, "MAX_SEQUENCES_PER_PROCESS", 10)
    run = run_explorer(build_faulty_fake(), protocol_version=version, max_cases=150)
    assert (list_findings(run), run.suspect_count, run.action_count >= 150) == ([], 0, True)
    rules = {rule for rule in SEQUENCE_RULES["agent"] if version in RULES[rule].versions}
    assert rules - run.summary.exercised == set()


def test_failed_prompt_cites_the_preceding_cancel():
    run = run_explorer(build_faulty_fake("session.usable"), sequence="new A, cancel A, prompt A")
    [((finding, transcript, _), _)] = run.findings
    methods = [transcript[index].message.get("method") for index in finding.entries]
    assert methods == ["session/cancel", "session/prompt", None]


def test_crash_is_reported_once_and_the_search_continues():
    run = run_explorer(
        build_stub_agent("exits-on-close"), max_cases=40, rules=("rpc.one-response",)
    )
    assert list_findings(run) == [("rpc.one-response", "MUST", "new A")]
    assert run.action_count >= 40


def test_agent_that_runs_one_turn_at_a_time_only_warns():
    command, sequence = (
        build_faulty_fake("session.independent/serial"),
        "new A, new B, tool A, prompt B",
    )
    run = run_explorer(command, sequence=sequence, loop_factory=JumpingLoop)
    assert list_findings(run) == [("session.independent", "SHOULD", sequence)]


def test_violation_that_needs_a_new_process_is_shrunk():
    run = run_explorer(build_faulty_fake(f"{OVERLAYS}:FailsSecondPrompt"))
    shrunk = "new A, prompt A, cancel A, prompt A"
    assert list_findings(run) == [("session.usable", "MUST", shrunk)]


def test_violation_that_does_not_recur_on_a_new_process_only_warns():
    run = run_explorer(build_faulty_fake(f"{OVERLAYS}:FailsLastPrompt"))
    [((finding, _, _), _)] = run.findings
    assert (finding.rule, finding.level) == ("session.usable", "SHOULD")
    assert "seen only beside other traffic" in finding.expected


@pytest.mark.parametrize(
    ("fault", "level"),
    [
        ("session.usable", "SHOULD"),
        ("cancel.other-session/cancel", "MUST"),
        ("permission.honoured/approval", "SHOULD"),
        ("session.isolation/resume", "SHOULD"),
    ],
)
def test_check_finds_the_fault_without_a_scripted_model(fault, level, tmp_path):
    cases = [case for case in ALL_CASES if case.body.__module__.endswith("test_sequences")]
    rule, command = fault.partition("/")[0], build_faulty_fake(fault)
    result = run_cases(tmp_path, command, rule, cases=cases, free_prompts=False)
    assert (rule, level) in {(finding.rule, finding.level) for finding in result.findings}


def test_real_model_gets_no_sequence():
    run = run_explorer(["no-such-agent"], free_prompts=False)
    assert run.summary.unexercised["session.usable"].remedy == "try --mock-model"


@pytest.mark.parametrize(
    ("command", "version"),
    [(build_client_command(), 1), (build_harness_client(), 1), (build_harness_client("v2"), 2)],
    ids=["reference", "harness-v1", "harness-v2"],
)
def test_conforming_client_gives_no_finding(command, version):
    run = run_explorer(command, side="client", protocol_version=version, max_cases=40)
    assert (list_findings(run), run.action_count >= 40) == ([], True)
    rules = {rule for rule in SEQUENCE_RULES["client"] if version in RULES[rule].versions}
    assert rules - run.summary.exercised == set()


@pytest.mark.parametrize(
    ("defect", "rule", "sequence"),
    [
        ("caches-reads", "fs.write-creates", "write A, read A, write A, read A"),
        ("kills-every-terminal", "terminal.output", "create A, create B, kill B"),
    ],
)
def test_client_fault_is_found_and_shrunk(defect, rule, sequence):
    run = run_explorer(build_harness_client(defect), side="client", rules=(rule,))
    assert list_findings(run)[0] == (rule, "MUST", sequence)


def test_same_seed_gives_the_same_valid_sequences_with_every_verb():
    with use_temporary_cache():
        first, again, other = (list(islice(generate_sequences(TABLE, s), 30)) for s in (1, 1, 2))
    assert first == again != other
    assert [TABLE.parse_sequence(format_sequence(sequence)) for sequence in first] == first
    verbs = {action.verb for sequence in first + other for action in sequence}
    assert verbs == {*TABLE.transitions, *TABLE.global_verbs}


def test_sequence_is_parsed_as_people_type_it():
    assert format_sequence(TABLE.parse_sequence(" New a,\r\nprompt  A , LIST,")) == (
        "new A, prompt A, list"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" , ", "no action"),
        ("new A, jump A", "action 2, 'jump A': the verbs are new, "),
        ("new", "one of the targets A, B, C"),
        ("list A", "takes no target"),
        ("prompt A", "A is absent"),
    ],
)
def test_invalid_sequence_is_rejected_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        TABLE.parse_sequence(text)
