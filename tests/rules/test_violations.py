"""Each violation is reported under its clause alone, and its compliant variant is not."""

import pytest

from acp_harness.rules import RULES
from tests.rules.transcript_builder import OPTIONS, TranscriptBuilder, build_text_block
from tests.rules.violations.all_cases import BUILDERS, VERSIONED_VIOLATIONS
from tests.rules.violations.table import LINK, LOGIN, build_image, build_system_prompt

parametrize_violations = pytest.mark.parametrize(
    ("version", "violation"), VERSIONED_VIOLATIONS, ids=lambda value: getattr(value, "rule", None)
)


def get_relevant_findings(checker, violation):
    return [
        finding
        for finding in checker.findings
        if finding.side == violation.side or not violation.provoked
    ]


@parametrize_violations
def test_violation_is_reported_only_under_its_clause(version, violation):
    builder = violation.build_transcript(BUILDERS[version](), True)
    checker = builder.run_checker(violation.is_recording)
    findings = get_relevant_findings(checker, violation)

    assert {(finding.rule, finding.side, finding.clause) for finding in findings} == {
        (violation.rule, violation.side, violation.clause)
    }
    assert (violation.rule, violation.side) in checker.exercised
    assert {finding.version for finding in findings} == {version}
    assert violation.is_recording or all(
        builder.entries[finding.entries[-1]].sender == violation.side for finding in findings
    )


@parametrize_violations
def test_compliant_variant_has_no_finding(version, violation):
    checker = violation.build_transcript(BUILDERS[version](), False).run_checker(
        violation.is_recording
    )

    assert get_relevant_findings(checker, violation) == []
    assert violation.partial or (violation.rule, violation.side) in checker.exercised
    assert all(side in RULES[rule].sides for rule, side in checker.exercised)


STDIO_SERVER = {"name": "m", "command": "/m", "args": [], "env": []}
EVIDENCE = {
    "rpc.survives-errors": lambda t: t.send_call("_a").send_error(-32601).add_round_trip(),
    "ext.request-answered": lambda t: t.add_round_trip(),
    "ext.notification-ignored": lambda t: t.send_call("_a", notify=True).add_round_trip(),
    "cancel-request.harmless": lambda t: t.send_call(
        "$/cancel_request", requestId=99
    ).add_round_trip(),
    "cancel-request.answered": (
        lambda t: (
            t.send_call("_a", id=9).send_call("$/cancel_request", requestId=9).send_error(-32800)
        )
    ),
    "roots.accepted": lambda t: t.send_new_session(additionalDirectories=["/a"]).send_result(
        sessionId="z"
    ),
    "prompt.succeeds": lambda t: t.send_prompt().end_turn(),
    "cancel.no-late-updates": lambda t: (
        t.send_prompt().send_cancel().end_turn("cancelled").add_round_trip()
    ),
    "load.replay-first": lambda t: (
        t.send_load("z").send_chunk(session="z").send_result().add_round_trip()
    ),
    "list.cwd-filter": lambda t: (
        t.send_call("session/list")
        .send_session_list("s")
        .send_call("session/list", cwd="/a")
        .send_session_list()
    ),
    "title.set": lambda t: t.send_in_session("session/set_title", title="A").send_result(title="A"),
    "sysprompt.append": lambda t: t.send_new_session(
        systemPrompt=build_system_prompt(build_text_block())
    ).send_result(sessionId="z"),
    "prompt.text": lambda t: t.send_prompt().end_turn(),
    "prompt.resource-link": lambda t: t.send_prompt(LINK).end_turn(),
    "prompt.rich-content": lambda t: t.send_prompt(build_image("")).end_turn(),
    "session.id-unique": lambda t: t.create_session("z"),
    "cancel.stop-reason": lambda t: t.send_prompt().send_cancel().end_turn("cancelled"),
}


@pytest.mark.parametrize("rule", EVIDENCE)
def test_rule_is_exercised_only_when_the_evidence_is_complete(rule):
    builder = EVIDENCE[rule](TranscriptBuilder().open_session())
    assert (rule, "agent") in builder.run_checker().exercised

    builder.entries.pop()
    assert (rule, "agent") not in builder.run_checker().exercised


NO_EVIDENCE = {
    "cap.terminal": lambda t: t.send_prompt().create_terminal(),
    "mcp.stdio": lambda t: t.send_new_session(mcpServers=[STDIO_SERVER]).send_result(sessionId="z"),
    "prompt.text": lambda t: t.send_prompt().send_cancel().end_turn("cancelled"),
    "auth.unlocks": lambda t: (
        t.send_call("authenticate", methodId="key").send_result().create_session("z")
    ),
    "resume.no-replay": lambda t: t.close_session().send_resume().send_result(),
    "list.cwd-filter": lambda t: t.send_call("session/list", cwd="/work").send_session_list("s"),
    "delete.unlisted": lambda t: (
        t.close_session()
        .send_in_session("session/delete")
        .send_result()
        .send_call("session/list")
        .send_session_list()
    ),
    "title.set": lambda t: t.send_in_session("session/set_title", title="A").send_error(-32602),
    "permission.option-ids": lambda t: t.send_prompt().request_permission(options=OPTIONS[:1]),
    "rpc.id-unique": lambda t: t.send_prompt().request_permission(),
}


@pytest.mark.parametrize("rule", NO_EVIDENCE)
def test_rule_is_not_exercised_without_positive_evidence(rule):
    checker = NO_EVIDENCE[rule](
        TranscriptBuilder().add_handshake(authMethods=LOGIN).create_session()
    ).run_checker()

    assert checker.findings == []
    assert (rule, "agent") not in checker.exercised
