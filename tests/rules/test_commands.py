"""`acp-harness rules` and `lint`, and the manual's page."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from acp_conformance.cli import group
from acp_harness.cassette.format import Process, save
from acp_harness.rules import NONEXISTENT_MARKER, RULES
from acp_harness.wire.transcript import AGENT, Exit
from tests.rules.transcript_builder import TranscriptBuilder
from tests.rules.v2_builder import V2TranscriptBuilder
from tests.rules.violations.table import LOGIN, build_image

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return tmp_path


def run_command(*arguments):
    return CliRunner().invoke(group, arguments, catch_exceptions=False)


def save_cassette(*builders, name="a b.jsonl"):
    save(name, [Process(["agent", "acp"], builder.entries) for builder in builders])
    return name


def get_failed_rules(report):
    return [rule["id"] for rule in report["rules"] if rule["failures"]]


def test_registry_is_complete():
    seen = Counter(rule.observability for rule in RULES.values())

    assert (len(RULES), seen["no"]) == (232, 13)
    assert all(rule.summary.endswith(".") and "|" not in rule.summary for rule in RULES.values())


def test_page_is_current():
    assert PAGE.read_bytes() == run_command("rules", "--markdown").stdout_bytes, (
        "run: acp-harness rules --markdown > docs/rules.md"
    )


def test_examples_of_the_page_run():
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))

    exec(blocks["python"], {})
    for line in blocks["sh"].splitlines():
        assert run_command(*shlex.split(line, comments=True)[1:]).exit_code == 0


def test_list_has_a_line_for_each_rule():
    assert [line.split()[0] for line in run_command("rules").stdout.splitlines()[:-2]] == list(
        RULES
    )


def test_explanation_gives_the_basis_and_quote_of_each_clause():
    output = run_command("rules", "TOOL.ID-UNIQUE", "fs.roots").stdout

    assert "SHOULD, inferred" in output
    assert "terminal: SHOULD, spec" in output
    assert "Clients SHOULD require `cwd`" in output
    assert RULES["fs.roots"].spec in output


def test_filters_combine():
    rules = json.loads(
        run_command("rules", "cancel", "--side=client", "--level=must", "--json").stdout
    )

    assert [rule["id"] for rule in rules] == ["cancel.permission"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rules", "cancel.stop-reson"], "Did you mean cancel.stop-reason"),
        (["rules", "cap.fs", "--side", "client"], "no rule matches"),
        (["rules", "--markdown", "--json"], "accepts no other argument"),
        (["lint", "a b.jsonl", "--html", "a.html"], "add --side"),
        (["lint", "a b.jsonl", "--json", "./a b.jsonl"], "would overwrite"),
        (["lint", "a b.jsonl", "--side", "client", "--rule", "cap.fs"], "binds the agent"),
        (["lint", "print.jsonl"], "holds no ACP traffic"),
        (["lint", "notes.txt"], "notes.txt:1:"),
    ],
)
def test_usage_errors_name_their_cause(working_directory, arguments, message):
    save_cassette(TranscriptBuilder().open_session())
    save_cassette(TranscriptBuilder().add_lines(AGENT, b"1.2.3"), name="print.jsonl")
    (working_directory / "notes.txt").write_text("hello\n")
    result = run_command(*arguments)

    assert result.exit_code != 0
    assert message in result.stderr


def test_lint_passes_valid_traffic_and_skips_other_processes():
    result = run_command(
        "lint",
        save_cassette(
            TranscriptBuilder().add_lines(AGENT, b"1.2.3"),
            TranscriptBuilder().start_turn().send_chunk().end_turn(),
        ),
    )

    assert result.exit_code == 0
    assert len(re.findall(r"\d+ passed", result.stdout)) == 2


def test_lint_reports_each_side_and_writes_no_file(working_directory):
    name = save_cassette(
        TranscriptBuilder()
        .start_turn()
        .request_permission()
        .send_result(outcome=5)
        .end_turn("done")
    )
    result = run_command("lint", name, "--json", "-")
    reports = json.loads(result.stdout)

    assert result.exit_code == 1
    assert get_failed_rules(reports["agent"]) == ["prompt.stop-reason"]
    assert get_failed_rules(reports["client"]) == ["schema.valid"]
    assert "acp-harness lint --side agent 'a b.jsonl'" in result.stderr
    assert [path.name for path in working_directory.iterdir()] == [name]


def test_lint_selects_sides_and_rules(working_directory):
    name = save_cassette(TranscriptBuilder().start_turn().end_turn("done"))

    assert run_command("lint", name, "--side", "client", "--json", "one.json").exit_code == 0
    assert (
        run_command(
            "lint", name, "--rule", "session.new,init.first", "--json", "two.json"
        ).exit_code
        == 0
    )
    assert run_command("lint", name, "--rule", "cap.fs").exit_code == 2
    assert json.loads((working_directory / "one.json").read_text())["side"] == "client"
    assert json.loads((working_directory / "two.json").read_text()).keys() == {"agent", "client"}


def test_lint_warns_unless_strict():
    name = save_cassette(
        TranscriptBuilder().open_session().close_session().edit_last_message(result=None)
    )

    assert (
        run_command("lint", name).exit_code,
        run_command("lint", name, "--strict").exit_code,
    ) == (0, 1)


def test_placeholders_break_no_rule():
    builder = (
        TranscriptBuilder()
        .add_handshake()
        .send_new_session(cwd="/~workspace~")
        .send_result(sessionId="s")
        .send_prompt(build_image("YQ[redacted]"))
    )
    builder.send_tool_call(locations=[{"path": "[redacted:KEY_FILE]"}]).end_turn()
    assert run_command("lint", save_cassette(builder), "--strict").exit_code == 0

    builder.send_tool_call("u", locations=[{"path": "src/[redacted]"}])
    assert run_command("lint", save_cassette(builder)).exit_code == 1


def get_failures(report):
    return {
        (rule["id"], failure["level"]) for rule in report["rules"] for failure in rule["failures"]
    }


def test_lint_refuses_an_unknown_version_by_name():
    v2 = (
        TranscriptBuilder()
        .send_initialize(3)
        .send_initialize_result(3)
        .create_session()
        .send_prompt()
        .send_result(messageId="m")
    )
    name = save_cassette(TranscriptBuilder().start_turn().end_turn(), v2)

    for options in ([], ["--side", "agent"], ["--rule", "rpc"]):
        result = run_command("lint", name, *options)
        assert result.exit_code == 2
        assert "process 2 holds ACP v3 traffic" in " ".join(result.output.split())


def test_lint_reports_a_violation_in_an_unsupported_version():
    name = save_cassette(
        TranscriptBuilder().send_initialize(2).send_initialize_result(2).add_lines(AGENT, b"Ready")
    )

    assert run_command("lint", name).exit_code == 1


def test_lint_does_not_pass_a_side_that_sent_nothing():
    name = save_cassette(TranscriptBuilder().send_initialize())
    result = run_command("lint", name)

    assert result.exit_code == 2
    assert "no message from the agent" in result.output
    assert run_command("lint", name, "--side", "client").exit_code == 0


@pytest.mark.parametrize(
    "malformed",
    [
        lambda t: t.send_initialize().edit_last_message("jsonrpc"),
        lambda t: t.send_initialize().rewrite_last_line(lambda line: b"[%s]" % line),
    ],
)
def test_lint_does_not_skip_a_process_with_only_malformed_messages(malformed):
    assert (
        run_command(
            "lint",
            save_cassette(TranscriptBuilder().open_session(), malformed(TranscriptBuilder())),
        ).exit_code
        == 1
    )


@pytest.mark.parametrize(
    ("steps", "exit_code", "failures"),
    [
        (lambda t: t.add_event(AGENT, Exit(1)), 1, {("rpc.one-response", "MUST")}),
        (
            lambda t: t.request_permission().add_event(AGENT, Exit(-11)),
            1,
            {("rpc.one-response", "MUST")},
        ),
        (lambda t: t.add_event(AGENT, Exit(-15)), 0, {("rpc.one-response", "SHOULD")}),
        (lambda t: t.close_connection(1), 0, {("rpc.one-response", "SHOULD")}),
        (lambda t: t.send_error(-32603), 0, {("prompt.succeeds", "SHOULD")}),
        (lambda t: t.send_error(-32000), 0, set()),
        (lambda t: t.end_turn().add_event(AGENT, Exit(1)), 0, set()),
    ],
)
def test_lint_accounts_for_every_prompt(steps, exit_code, failures):
    builder = TranscriptBuilder().add_handshake(authMethods=LOGIN).create_session().send_prompt()
    result = run_command("lint", save_cassette(steps(builder)), "--json", "-")
    reports = json.loads(result.stdout)

    assert (result.exit_code, get_failures(reports["agent"])) == (exit_code, failures)
    assert get_failures(reports["client"]) == set()


def test_lint_warns_about_a_request_that_the_client_left_unanswered():
    result = run_command(
        "lint",
        save_cassette(
            TranscriptBuilder()
            .start_turn()
            .request_permission()
            .end_turn(request_position=0)
            .close_connection()
        ),
        "--json",
        "-",
    )

    assert get_failures(json.loads(result.stdout)["client"]) == {("rpc.one-response", "SHOULD")}


@pytest.mark.parametrize(
    ("name", "failures"),
    [
        ("claude", {("tool.in-progress", "SHOULD")}),
        (
            "codex",
            {
                ("ext.no-root-fields", "MUST"),
                ("ext.open-values", "SHOULD"),
                ("terminal.live-id", "SHOULD"),
            },
        ),
        ("opencode", {("config.modes-in-sync", "SHOULD")}),
    ],
)
def test_lint_reports_the_known_failures_of_a_real_recording(name, failures):
    path = PAGE.parents[1] / "cassettes" / f"{name}.jsonl"
    reports = json.loads(run_command("lint", str(path), "--json", "-").stdout)

    assert (get_failures(reports["agent"]), get_failures(reports["client"])) == (failures, set())


def test_lint_reports_each_version_at_its_own_level():
    builders = TranscriptBuilder(), V2TranscriptBuilder()
    for builder in builders:
        builder.open_session().send_call(f"_{NONEXISTENT_MARKER}").send_error(-32603)

    result = run_command("lint", save_cassette(*builders), "--side", "agent", "--json", "r.json")

    report = json.loads(Path("r.json").read_text())
    verdicts = [
        (part["protocol_version"], rule["verdict"])
        for part in (report, *report["other_versions"])
        for rule in part["rules"]
        if rule["failures"]
    ]
    assert (result.exit_code, verdicts) == (1, [(1, "warned"), (2, "failed")])


def test_rules_shows_the_clauses_of_one_version():
    outputs = [
        run_command("rules", "error.before-init", "--protocol-version", version).output
        for version in "12"
    ]

    assert [re.findall(r"Clause .*", output) for output in outputs] == [
        ["Clause main: SHOULD, spec (v1)"],
        ["Clause main: MUST, spec (v2)"],
    ]
