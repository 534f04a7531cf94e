"""From the results of cases to verdicts and the exit code."""

import itertools
import re
import subprocess

import pytest

from acp_conformance.peer.results import SkipReason, Violation
from acp_conformance.report.terminal import format_rule_details
from acp_conformance.report.verdicts import ReportBuilder
from acp_conformance.run.config import RunConfig
from acp_conformance.run.message_labels import get_message_labels
from acp_conformance.run.redaction import quote_argument
from acp_conformance.run.result_collector import ResultCollector
from acp_harness.rules import RULES, Checker, Finding
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import Entry, Exit, Junk
from tests.report.builders import build_case, build_violation


def build_report(*results, strict=False, **settings):
    return ReportBuilder("check", RunConfig(("my-agent", "acp"), **settings), strict).build_report(
        results
    )


def get_rule(report, id):
    return next(item for item in report.rules if item.id == id)


def test_every_rule_of_the_side_gets_one_verdict():
    report = build_report(
        build_case(
            build_violation("cancel.stop-reason"),
            build_violation("mcp.http"),
            build_violation("stdio.exit-on-eof"),
        ),
        build_case(
            name="b",
            declared=("prompt.text",),
            unexercised={"list.succeeds": SkipReason(True, "no list")},
        ),
    )
    assert [r.id for r in report.rules] == [
        r.id for r in RULES.values() if "agent" in r.sides and 1 in r.versions
    ]
    verdicts = {r.id: r.verdict for r in report.rules}
    assert verdicts["cancel.stop-reason"] == "failed"
    assert verdicts["mcp.http"] == "warned"
    assert verdicts["stdio.exit-on-eof"] == "noted"
    assert verdicts["security.agent"] == "not-observable"
    assert [id for id, verdict in verdicts.items() if verdict == "passed"] == ["session.new"]
    assert verdicts["prompt.text"] == "not-exercised", "a marker alone proves nothing"
    assert get_rule(report, "list.succeeds").reason == "no list"


@pytest.mark.parametrize(
    ("violations", "strict", "code"),
    [
        (build_violation("cancel.stop-reason"), False, 1),
        (build_violation("cancel.stop-reason", level="SHOULD"), False, 0),
        (build_violation("mcp.http"), False, 0),
        (build_violation("mcp.http"), True, 1),
        (build_violation("stdio.exit-on-eof"), True, 0),
        (build_violation("schema.valid", side="client"), True, 0),
    ],
)
def test_exit_code_follows_level_and_strict(violations, strict, code):
    assert build_report(build_case(violations), strict=strict).exit_code == code


def test_a_rule_that_was_not_selected_does_not_count():
    assert (
        build_report(build_case(build_violation("prompt.text")), rules=("session.new",)).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("results", "settings", "cause"),
    [
        ([], {}, "no rule was checked"),
        ([], {"cases": ("typo",)}, "no case is named typo"),
        (
            [build_case(unexercised={"title.set": SkipReason(True, "no title")})],
            {"rules": ("title.set",)},
            "set: no title",
        ),
        ([build_case()], {"rules": ("security.agent",)}, "the wire cannot show it"),
        ([build_case(fatal_error="not logged in")], {}, "not logged in"),
        (
            [build_case(build_violation("prompt.text")), build_case(crash="Traceback")],
            {},
            "not a verdict on the agent",
        ),
    ],
)
def test_incomplete_run_exits_2(results, settings, cause):
    report = build_report(*results, **settings)
    assert report.exit_code == 2
    assert [cause in problem.message for problem in report.problems] == [True]


def test_duplicates_are_merged_in_any_order():
    results = [
        build_case(build_violation("schema.valid", expected="id 1"), name="a"),
        build_case(build_violation("schema.valid", expected="id 22"), name="b"),
        build_case(build_violation("schema.valid", method="session/new"), name="c"),
    ]
    reports = [build_report(*order) for order in itertools.permutations(results)]
    assert all(report == reports[0] for report in reports)
    assert [(f.place, f.case, f.count) for f in get_rule(reports[0], "schema.valid").failures] == [
        ("session/new response", "c", 1),
        ("session/prompt response", "a", 2),
    ]


def test_distinct_findings_are_capped_and_counted():
    violations = [build_violation("schema.valid", expected="x" * size) for size in range(500)]
    failures = get_rule(build_report(build_case(*violations)), "schema.valid").failures
    assert (len(failures), sum(failure.count for failure in failures)) == (3, 500)


def test_excerpt_has_cited_entries_and_their_requests():
    (failure,) = get_rule(
        build_report(build_case(build_violation("prompt.text"))), "prompt.text"
    ).failures
    shown = [(line.number, line.proves, line.culprit) for line in failure.lines]
    assert shown == [(2, False, False), (3, True, False), (5, True, True)]


def test_a_finding_that_cites_nothing_shows_how_the_connection_ended():
    (failure,) = get_rule(
        build_report(build_case(build_violation("prompt.text", entries=()))), "prompt.text"
    ).failures
    assert (failure.place, [line.number for line in failure.lines]) == ("connection", [2, 3, 4, 5])


def test_message_labels_are_stable_between_runs():
    update = {"sessionId": "s1", "update": {"sessionUpdate": "plan"}}
    entries = {
        "session/new": Entry("client", jsonrpc.request(1, "session/new")),
        "fs/read_text_file": Entry("agent", jsonrpc.request(1, "fs/read_text_file")),
        "session/new response": Entry("agent", jsonrpc.build_result("1", {})),
        "stray response": Entry("agent", jsonrpc.build_result(9, {})),
        "session/update plan": Entry("agent", jsonrpc.build_notification("session/update", update)),
        "stray line": Entry("agent", Junk(b"hello", "not-json")),
        "end of connection": Entry("agent", Exit(1)),
    }
    assert get_message_labels(list(entries.values())) == list(entries)


@pytest.mark.parametrize(
    ("result", "options"),
    [
        (build_case(build_violation("prompt.text")), "--rule prompt.text"),
        (build_case(build_violation("schema.valid"), declared=()), "--rule schema.valid"),
        (build_case(build_violation("prompt.text"), declared=()), "--rule prompt.text --case '*'"),
    ],
)
def test_the_rerun_selects_the_case_that_saw_the_failure(result, options):
    (violated_rule,) = build_report(result, auth_method="gemini-api-key").violated_rules
    expected = f"acp-harness check --auth-method gemini-api-key {options} -- my-agent acp"
    assert violated_rule.failures[0].rerun == expected


@pytest.mark.parametrize(
    "argument", ["a b", "it's", "$(true) `true`", "one\ntwo 'é' \\n", "\x1b[0m"]
)
def test_quoted_argument_survives_the_shell(argument):
    assert quote_argument(argument).isprintable()
    echoed = subprocess.check_output(["bash", "-c", f"printf %s {quote_argument(argument)}"])
    assert echoed.decode() == argument


def test_a_shared_process_gives_each_finding_to_one_case():
    collector, checker = ResultCollector(RunConfig(("x",))), Checker()
    info = {"agentInfo": {"name": "mine", "version": "1.2"}}
    collector.watch_connection([Entry("agent", jsonrpc.build_result(1, info))], checker)
    checker.findings += [
        build_violation("schema.valid").finding,
        build_violation("path.absolute", side="client")[0],
    ]
    checker.exercised |= {("rpc.id-echo", "agent"), ("rpc.envelope", "client")}
    first, second = collector.drain_result("first"), collector.drain_result("second")
    assert [item.finding.rule for item in first.violations] == ["schema.valid"]
    assert (first.exercised, first.subject, second.violations) == ({"rpc.id-echo"}, "mine 1.2", [])


def build_failure(transcript, expected="a", got="b", related=()):
    finding = Finding("schema.valid", "agent", expected, got, tuple(range(len(transcript))))
    report = build_report(build_case(Violation(finding, transcript, related)))
    return report, get_rule(report, "schema.valid").failures[0]


@pytest.mark.parametrize("expected", ["entries[70].status to be a status", "a status"])
def test_excerpt_shows_the_faulty_field_of_a_large_message(expected):
    entries = [{"content": "x" * 500, "status": "pending"} for _ in range(100)]
    entries[70]["status"] = "bogus"
    update = {f"key{index}": "y" * 100 for index in range(30)} | {"entries": entries}
    message = jsonrpc.build_notification("session/update", {"update": update})
    _, failure = build_failure([Entry("agent", message)], expected, '"bogus"')
    assert '"status": "bogus"' in failure.message
    assert len(failure.message) < 1000


def test_excerpt_names_every_process_and_session():
    def build_request(method, session):
        return Entry("client", jsonrpc.request(1, method, {"sessionId": session}))

    response = Entry("agent", jsonrpc.build_result(1, {}))
    earlier = [build_request("session/close", "unrelated"), response]
    earlier += [build_request("session/prompt", "s1"), response]
    cancel = Entry("client", jsonrpc.build_notification("session/cancel", {"sessionId": "s2"}))
    transcript = [build_request("session/load", "s1"), cancel, response]
    report, failure = build_failure(transcript, related=(earlier,))
    assert [(line.process, line.number, line.session) for line in failure.lines] == [
        *[(1, 3, "s1"), (1, 4, "s1")],
        *[(2, 1, "s1"), (2, 2, "s2"), (2, 3, "s1")],
    ]
    details = format_rule_details(report, get_rule(report, "schema.valid"))
    assert re.search(r"process 1\n.*process 2\n.*\[s2\] session/cancel", details, re.DOTALL)


def test_full_temporary_directory_is_named_without_a_traceback():
    crash = "Traceback\nOSError: [Errno 28] No space left on device\nanother line"
    (problem,) = build_report(build_case(crash=crash), build_case(crash=crash * 2)).problems
    assert ("No space left on device" in problem.message, problem.traceback) == (True, None)


def test_protocol_version_without_rules_is_not_a_pass():
    report = build_report(build_case(), build_case(protocol_version=9))
    assert (report.exit_code, report.protocol_version, report.problems) == (2, 1, [])
    assert "none applies to this protocol version" in report.other_versions[0].problems[0].message
