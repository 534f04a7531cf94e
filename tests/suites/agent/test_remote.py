"""`check --url` against the server of `--listen`."""

import asyncio
import json
import socket
import sys

import pytest
import trustme
from click.testing import CliRunner

from acp_conformance.cli import check, fuzz
from acp_conformance.peer.results import Violation
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.run.transport_limits import restrict_result
from acp_fake_agent.remote.app import FAULTS
from acp_harness.rules import RULES, Finding
from acp_harness.rules.common import remote
from acp_harness.transport.remote.routing import HTTP_STATUS_KEY
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError, build_error
from acp_harness.wire.transcript import AGENT, CLIENT, Entry
from tests.remote.servers import TOKEN, create_fake_starter, run_server
from tests.suites.agent.runner import find_cases, run_cases

REMOTE_RULES = {rule for rule in RULES if rule.startswith("remote.")}

each_scheme = pytest.mark.parametrize("scheme", ["ws", "http"])


async def run_remote_cases(directory, url, *rules, **settings):
    return await asyncio.to_thread(run_cases, directory, [url], *rules, **settings)


async def run_check_command(directory, *arguments):
    program = "import sys; from acp_conformance.cli import main; sys.exit(main())"
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    command = [sys.executable, "-c", program, "check", "--protocol-version", "1", *arguments]
    process = await asyncio.create_subprocess_exec(*command, cwd=directory, **pipes)
    output, _ = await process.communicate()
    return process.returncode, output.decode()


@each_scheme
async def test_the_fake_violates_no_rule(scheme, tmp_path):
    expected_rules = {"permission.honoured", "load.replays-all", "remote.connection-id"}
    async with run_server(create_fake_starter(tmp_path / "state")) as server:
        url, rules = server.build_url(scheme), (*expected_rules, "stdio.any-chunking")
        result = await run_remote_cases(tmp_path, url, *rules, shared_files=True)
    transport = {"ws": "websocket", "http": "http"}[scheme]
    findings = [remote.adapt_finding(finding, transport) for finding in result.findings]
    assert (list(filter(None, findings)), result.fatal_error) == ([], None)
    assert expected_rules <= result.exercised
    assert result.skip_reasons["stdio.any-chunking"][:2] == (False, "the transport is not stdio")


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_server_fault_warns_under_its_rule(fault, tmp_path):
    async with run_server(create_fake_starter(tmp_path / "state"), [fault]) as server:
        url = server.build_url("http" if fault == "remote.status-codes" else "ws")
        result = await run_remote_cases(tmp_path, url, fault)
    assert (result.violated_rules, result.failed_rules) == ({fault}, set())


@pytest.mark.parametrize("options", [(), ("--fault", "cancel.withdraws-requests")])
async def test_a_close_over_http_must_withdraw_permission_requests(options, tmp_path):
    settings = {"protocol_version": 2, "shared_files": True, "timeout": 2 if options else 30}
    cases = find_cases("closing_during_a_permission_request")
    async with run_server(create_fake_starter(tmp_path / "state", *options)) as server:
        result = await run_remote_cases(tmp_path, server.build_url("http"), cases=cases, **settings)
    findings = filter(None, (remote.adapt_finding(finding, "http") for finding in result.findings))
    assert [finding.clause for finding in findings if finding.rule == "close.cancels"] == [
        "requests"
    ] * bool(options)
    assert "close.cancels" in result.exercised


async def test_a_server_without_http2_warns(tmp_path):
    assert {*FAULTS, "remote.http2"} == REMOTE_RULES
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    certificate.write_to_path(key_file := str(tmp_path / "server.pem"))
    settings = {"certfile": key_file, "keyfile": key_file, "alpn_protocols": ["http/1.1"]}
    async with run_server(create_fake_starter(tmp_path / "state"), **settings) as server:
        url = server.build_url("https")
        result = await run_remote_cases(tmp_path, url, "remote.http2", ca_file=ca_file)
    assert [(finding.rule, finding.got) for finding in result.findings] == [
        ("remote.http2", "HTTP/1.1")
    ]


async def test_the_report_has_skip_reasons_and_no_credentials(tmp_path):
    case_names = "two_sessions", "after_a_restart", "plain_text", "more_roots"
    async with run_server(create_fake_starter(tmp_path, "--fault", "session.id-unique")) as server:
        status, output = await run_check_command(
            tmp_path,
            *("--url", server.build_url("http"), "--header", "X-Key: short", "--scripted"),
            *("--rule", "session.id-unique,load.replay-first,stdio.utf8,roots.accepted"),
            *(f"--case=*.{name}" for name in case_names),
            *("--json", "report.json"),
        )
    assert status == 1, output
    files = [tmp_path / "report.json", *(tmp_path / ".acp-harness").rglob("*.jsonl")]
    for text in (output, *(file.read_text() for file in files)):
        assert TOKEN not in text
        assert "X-Key: short" not in text
    rules = {rule["id"]: rule for rule in json.loads(files[0].read_text())["rules"]}
    assert "--header 'X-Key: [redacted]'" in rules["session.id-unique"]["failures"][0]["rerun"]
    assert rules["stdio.utf8"]["skip_kind"] == "not-applicable"
    assert rules["load.replay-first"]["reason"] == "HTTP does not order messages across streams"
    assert "--shared-files" in rules["roots.accepted"]["remedy"]


@each_scheme
async def test_a_closed_port_ends_the_run(scheme, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = await run_remote_cases(tmp_path, f"{scheme}://{address}/acp")
    assert result.fatal_error.endswith(f"could not be reached at {address}: connection refused")
    assert result.findings == []


def test_findings_that_do_not_follow_on_http_are_removed():
    rejection = build_error(1, RpcError(INTERNAL_ERROR, data={HTTP_STATUS_KEY: 400}))
    rules = ("load.replay-first", "error.invalid-params", "prompt.succeeds", "stdio.stdout-clean")
    findings = [Finding(rule, AGENT, "a", "b", (0,)) for rule in rules]
    findings.append(Finding("stdio.stdin-clean", CLIENT, "a", "b", (0,)))
    violations = [Violation(finding, [Entry(AGENT, rejection)]) for finding in findings]
    result = CaseResult("", violations=violations, exercised=set(rules))
    restrict_result(result, "http")
    assert [(finding.rule, finding.level) for finding, *_ in result.violations] == [
        ("prompt.succeeds", "MUST"),
        ("remote.frames", "SHOULD"),
    ]
    assert result.exercised.isdisjoint({"load.replay-first", "stdio.stdout-clean"})


@pytest.mark.parametrize(("transport", "expected_count"), [("http", 1), ("websocket", 3)])
def test_http_does_not_order_cancellations_and_subagents(transport, expected_count):
    announcement = {"update": {"sessionUpdate": "subagent_update", "sessionId": "child"}}
    transcript = [Entry(AGENT, {"params": announcement})]
    transcript.append(Entry(AGENT, {"params": {"sessionId": "child"}}))
    findings = [
        Finding("schema.valid", AGENT, "a", "b", (1,), version=2),
        Finding("state.idle", AGENT, "a", "b", (1,), version=2),
        Finding("close.cancels", AGENT, "$/cancel_request before the response", "none", (0,)),
    ]
    result = CaseResult("", violations=[Violation(finding, transcript) for finding in findings])
    restrict_result(result, transport)
    assert [violation.finding for violation in result.violations] == findings[:expected_count]


def test_the_fuzzer_refuses_the_url_of_the_configuration(tmp_path, monkeypatch):
    (tmp_path / "acp-harness.toml").write_text('[check]\nurl = "ws://127.0.0.1:1/acp"\n')
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(fuzz.run_subcommand, ["--max-cases", "1"])
    assert (result.exit_code, "only `check` takes one" in result.output) == (2, True)


def test_each_exclusion_names_a_rule():
    patterns = {pattern for exclusion in remote._EXCLUSIONS for pattern in exclusion.patterns}
    assert patterns - RULES.keys() == {"remote.*", "stdio.*"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--url 127.0.0.1:1", "the URL must be"),
        ("--url=", "the URL must be"),
        ("--url ws://127.0.0.1:1 -- agent", "not both"),
        ("--url ws://127.0.0.1:1 --mock-model", "pass --scripted"),
        ("--url ws://127.0.0.1:1 --header secret", "'Name: value'"),
        ("--url ws://127.0.0.1:1 --remote-cwd work", "absolute"),
        ("--url ws://127.0.0.1:1 --remote-cwd /work --shared-files", "not both"),
        ("--shared-files", "needs --url"),
        ("-- ws://127.0.0.1:1", "with --url"),
    ],
)
def test_invalid_options_name_the_cause(arguments, expected):
    result = CliRunner().invoke(check.run_subcommand, arguments.split())
    assert result.exit_code == 2
    assert expected in result.output
