"""`lint`, `show` and `--replay` on other tools' logs."""

import json

import pytest
from click.testing import CliRunner

from acp_conformance.cli.convert import run_subcommand as convert
from acp_conformance.cli.lint import run_subcommand as lint
from acp_conformance.cli.lint_input import check_file
from acp_conformance.cli.show import run_subcommand as show
from acp_harness.wire.transcript import AGENT, CLIENT
from tests.cassette.builders import (
    build_chunk,
    build_new_session,
    build_response,
    build_update,
    get_agent_messages,
    run_fake,
    start_replay,
)
from tests.cassette.logs import FORMATS, build_conversation, format_acpx, format_zed, write_log

CONVERSATION = build_conversation()
INVALID_UPDATE = build_update("tool_call", toolCallId=1)


def find_failed_rules(path):
    findings = (
        item for connection in check_file(str(path)) for item in connection.checker.findings
    )
    return {finding.rule for finding in findings} - {"init.info", "mcp.http"}


def run_lint(*arguments):
    return CliRunner().invoke(lint, list(map(str, arguments)))


@pytest.mark.parametrize("format_log", FORMATS)
def test_no_part_of_a_valid_conversation_has_a_finding(tmp_path, format_log):
    parts = [CONVERSATION[:index] for index in range(2, len(CONVERSATION) + 1)]
    parts += [CONVERSATION[index:] for index in range(1, len(CONVERSATION) - 1)]
    parts += [[entry for entry in CONVERSATION if entry.sender == side] for side in (CLIENT, AGENT)]
    for part in parts:
        assert find_failed_rules(write_log(tmp_path, part, format_log)) == set()


@pytest.mark.parametrize(("format_log", "is_checked"), [(format_acpx, True), (format_zed, False)])
def test_a_reconstructed_envelope_does_not_count_as_passed(tmp_path, format_log, is_checked):
    (connection,) = check_file(str(write_log(tmp_path, CONVERSATION, format_log)))
    assert any(item[0] == "rpc.envelope" for item in connection.checker.exercised) == is_checked


def test_a_whole_log_is_checked_against_stateful_rules(tmp_path):
    log = write_log(tmp_path, [*CONVERSATION, build_response(99, {})], format_acpx)
    assert find_failed_rules(log) == {"rpc.id-echo"}


def test_a_one_sided_log_fails_on_its_own_faults_and_says_what_is_unchecked(tmp_path):
    entries = [entry for entry in CONVERSATION if entry.sender == AGENT]
    result = run_lint(write_log(tmp_path, entries), "--json", tmp_path / "report.json")
    assert result.exit_code == 0
    assert "is incomplete: it has no message from the client" in result.stderr
    assert list(json.loads((tmp_path / "report.json").read_text())) == [AGENT]
    assert "the log is incomplete" in (tmp_path / "report.json").read_text()

    log = write_log(tmp_path, [*entries, INVALID_UPDATE])
    assert run_lint(log).exit_code == 1
    assert run_lint(log, "--side", CLIENT).exit_code == 2
    CliRunner().invoke(convert, [str(log), "-o", str(tmp_path / "converted.jsonl")])
    assert find_failed_rules(tmp_path / "converted.jsonl") == {"schema.valid"}


def test_an_excerpt_of_v2_is_not_checked_as_v1(tmp_path):
    update = build_update("terminal_output_chunk", terminalId="t", data="YQ==")
    assert find_failed_rules(write_log(tmp_path, [update])) == set()
    handshake = build_response(1, {"protocolVersion": 1})
    assert find_failed_rules(write_log(tmp_path, [handshake, update]))


def test_a_large_file_gives_the_same_report_from_few_retained_entries(tmp_path, monkeypatch):
    filler = [build_chunk("word ")] * 300
    servers = [
        {"name": "a", "command": "/a", "args": [], "env": [{"name": "KEY", "value": "q7Zk4xw9"}]}
    ]
    transcript = [*CONVERSATION[:-1], *filler, *build_new_session(4, "/w", "t", servers), *filler]
    log = write_log(tmp_path, [*transcript, build_response(3, {"stopReason": "q7Zk4xw9"})])

    def read_failures():
        return run_lint(log, "--side", AGENT).stdout.rpartition(" failed")[0]

    expected = read_failures()
    monkeypatch.setattr("acp_conformance.cli.lint_input.MAX_RETAINED_BYTES", 0)
    assert read_failures() == expected
    assert "[redacted:KEY]" in expected
    (connection,) = check_file(str(log))
    assert sum(isinstance(entry.message, dict) for entry in connection.transcript) < 120


def test_show_prints_a_log(tmp_path):
    output = CliRunner().invoke(
        show, ["--times", str(write_log(tmp_path, CONVERSATION, format_acpx))]
    )
    assert output.stdout.startswith("Process 1 of 1\n   1    0.000 client  initialize #1")
    assert '10    9.000 agent   session/update  agent_message_chunk "Done."' in output.stdout


def test_a_log_is_replayed_in_another_workspace(tmp_path):
    log = write_log(tmp_path, CONVERSATION, format_zed)
    live = [
        entry._replace(message=json.loads(json.dumps(entry.message).replace("/home/ada", "/srv")))
        for entry in CONVERSATION
    ]
    with start_replay(log) as process:
        process.send_entries(*(live[index] for index in (0, 2, 4)))
        received = [process.read() for _ in range(3)]
        process.send_entries(live[6]._replace(message=live[6].message | {"id": received[-1]["id"]}))
        received.append(process.read())
        process.send_entries(build_response(received[-1]["id"], {}, CLIENT))
        received += [process.read() for _ in range(3)]
        assert process.wait_for_exit() == 0
    assert [message | {"id": 0} for message in received] == [
        message | {"id": 0} for message in get_agent_messages(live)
    ]


def test_an_incomplete_log_is_not_replayed(tmp_path):
    result = run_fake("--replay", write_log(tmp_path, CONVERSATION[4:]), "acp")
    assert result.returncode == 2
    assert b"cannot be replayed: it is an excerpt without the initialize request" in result.stderr
