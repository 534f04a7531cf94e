"""`acp-harness check` as a user runs it, with the real suite."""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pexpect
import psutil
import pytest

from tests.command import run_harness
from tests.suites.agent.runner import run_cases
from tests.suites.clock import JumpingLoop
from tests.support.processes import is_running, wait_until

# Starts a child that ignores SIGTERM, says where both are, and never answers.
UNRESPONSIVE_AGENT = """
import os, subprocess, sys, time
child = subprocess.Popen(["sh", "-c", "trap '' TERM; echo; exec sleep 600"], stdout=subprocess.PIPE)
child.stdout.readline()
with open("pids", "a") as file:
    file.write(f"{os.getpid()} {child.pid}\\n")
time.sleep(600)
"""
# Answers the handshake. After it, each request gets the error in argv; or else
# sessions open and every prompt hangs.
AFTER_HANDSHAKE = """
import json, os, sys
for line in sys.stdin:
    try:
        call = json.loads(line)
        reply = {"jsonrpc": "2.0", "id": call["id"]}
    except (ValueError, KeyError, TypeError):
        continue
    if call.get("method") == "initialize":
        methods = [{"id": "browser", "name": "Browser"}]
        reply["result"] = {"protocolVersion": 1, "agentCapabilities": {}, "authMethods": methods}
    elif sys.argv[1:]:
        reply["error"] = {"code": int(sys.argv[1]), "message": "No"}
    elif call.get("method") == "session/new":
        reply["result"] = {"sessionId": f"{os.getpid()}-{call['id']}"}
    elif call.get("method") != "session/prompt":
        reply["error"] = {"code": -32601, "message": "No"}
    else:
        continue
    print(json.dumps(reply), flush=True)
"""


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    directory = tmp_path / "mön projet"
    (directory / "tmp").mkdir(parents=True)
    (directory / "unresponsive.py").write_text(UNRESPONSIVE_AGENT)
    (directory / "after_handshake.py").write_text(AFTER_HANDSHAKE)
    monkeypatch.chdir(directory)
    monkeypatch.setenv("TMPDIR", str(directory / "tmp"))
    for variable in ("GITHUB_ACTIONS", "FORCE_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    return directory


def get_verdicts(report):
    return {rule["id"]: rule["verdict"] for rule in report["rules"]}


def test_fake_passes_in_one_process_or_two_and_user_files_are_not_imported(project_directory):
    for name in ("conftest.py", "pytest.py", "json.py"):
        (project_directory / name).write_text("raise SystemExit('a user file was imported')")
    environment = os.environ | {"PYTEST_ADDOPTS": "--no-such-option", "LANG": "C", "LC_ALL": "C"}
    process = run_harness("check", "--strict", "--json", "-", env=environment)
    report = json.loads(process.stdout)
    counts = report["counts"]
    assert (process.returncode, counts["failed"]) == (0, 0), process.stderr
    assert counts["passed"] > 50
    assert "real prompt" not in process.stderr
    assert re.search(r"(?m)^Checking the agent: \d+/\d+ after", process.stderr)
    assert not list(project_directory.glob("tmp/acp-check-*"))

    gateways = "--tx", "popen//chdir=a", "--tx", "popen//chdir=b"
    process = run_harness("check", "--strict", "--protocol-version=1", "--json=-", *gateways)
    assert process.returncode == 0, process.stderr
    assert get_verdicts(json.loads(process.stdout)) == get_verdicts(report)


def test_a_failure_repeats_with_its_command_and_its_cassette():
    agent = ["acp-fake-agent", "--fault", "cancel.stop-reason", "acp"]
    first = run_harness("check", "--protocol-version=1", "--rule=cancel.stop-reason", "--", *agent)
    failure = first.stdout[first.stdout.index("FAIL cancel.stop-reason") :]
    again = run_harness(*shlex.split(re.search("Rerun +acp-harness (.*)", failure)[1]))
    linted = run_harness("lint", re.search("Cassette +(.*)", failure)[1])
    for process in (first, again, linted):
        assert (process.returncode, "cancel.stop-reason" in process.stdout) == (1, True)


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["no-such-agent"], "no such program"),
        (["sh", "-c", "echo no licence >&2; exit 7"], "7.*no licence"),
        (
            ["--startup-timeout", "1", "--protocol-version=1", sys.executable, "unresponsive.py"],
            "1 s",
        ),
        ([sys.executable, "after_handshake.py", "-32000"], "log.*browser"),
        (["--"], "command to check is empty"),
        (["--strict", "--", ""], "command to check is empty"),
        (["--rule", "cancle"], "Did you mean cancel"),
        (["--timeout", "nan"], "not a number of seconds"),
        (["--timeout", "soon"], "not a number of seconds"),
        (["-n", "2", "--tx", "popen"], "not both"),
        (["--tx", "nonsense"], "nonsense"),
        (["--case", "errors", "--case", "tols"], "no case is named tols. Did you mean tools"),
    ],
)
def test_run_without_a_verdict_names_the_cause(argv, cause):
    process = run_harness("check", *argv)
    assert process.returncode == 2
    assert re.fullmatch(f"(Checking the agent.*\n)*acp-harness: (?s:.*{cause}.*)", process.stderr)
    assert not re.search("(?m)^(FAIL|Could not be tested)", process.stdout)


def test_hung_agent_does_not_pass():
    options = "--timeout=1", "--protocol-version=1", "--rule=prompt.text", "--json=-"
    process = run_harness("check", *options, sys.executable, "after_handshake.py")
    assert process.returncode == json.loads(process.stdout)["exit_code"] != 0
    assert re.search(r"at most \d+ real prompt", process.stderr)


def test_hung_agent_does_not_cost_a_timeout_per_case(project_directory, monkeypatch):
    loop, timeout = JumpingLoop(), 1000
    monkeypatch.setattr(asyncio, "new_event_loop", lambda: loop)
    command = sys.executable, "after_handshake.py"
    result = run_cases(project_directory, command, timeout=timeout, free_prompts=False)
    assert result.failed_rules or result.fatal_error
    assert timeout / 2 < loop.selector.skipped_seconds < 5 * timeout


@pytest.mark.parametrize(
    ("number", "jobs"),
    [(signal.SIGINT, "1"), (signal.SIGTERM, "2"), (signal.SIGKILL, "2")],
    ids=["SIGINT", "SIGTERM", "SIGKILL"],
)
def test_a_signal_leaves_no_process_and_no_traceback(project_directory, number, jobs):
    command = [
        "acp-harness",
        "check",
        "--protocol-version=1",
        "-n",
        jobs,
        sys.executable,
        "unresponsive.py",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        wait_until((project_directory / "pids").exists)
        descendants = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(number)
        stderr = run.stderr.read()
    assert len(descendants) >= 3
    wait_until(lambda: not any(is_running(process.pid) for process in descendants))
    if number != signal.SIGKILL:
        lines = [line for line in stderr.splitlines() if not line.startswith(b"Checking the agent")]
        assert (run.returncode, lines) == (128 + number, [b"acp-harness: interrupted"])
        assert os.listdir("tmp") == []


def test_a_terminal_gets_live_progress_and_its_cursor_back_after_ctrl_c():
    environment = os.environ | {"TERM": "xterm"}
    run = pexpect.spawn(
        "acp-harness",
        ["check", "--protocol-version=1", sys.executable, "unresponsive.py"],
        env=environment,
    )
    run.expect(rb"Checking the agent.*0/\d+", timeout=60)
    run.sendintr()
    run.expect(pexpect.EOF, timeout=60)
    run.close()
    assert run.exitstatus == 130
    assert b"\x1b[?25h" in run.before
    assert b"Traceback" not in run.before


@pytest.mark.parametrize("argv", [["--help"], ["--version"], ["check", "--help"]])
def test_help_imports_no_slow_module(argv):
    process = run_harness(*argv, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\S+)$", process.stderr, re.MULTILINE))
    assert (process.returncode, "acp-harness" in process.stdout, "click" in imported) == (
        0,
        True,
        True,
    )
    assert not imported & {"asyncio", "pydantic", "pytest", "rich", "acp_harness.rules"}


@pytest.mark.parametrize(
    ("argv", "expected_text"),
    [([], "Commands:"), (["chek"], "Did you mean check?"), (["zzz"], "--help")],
)
def test_missing_subcommand_exits_2(argv, expected_text):
    process = run_harness(*argv)
    assert (process.returncode, expected_text in process.stderr) == (2, True)


def test_a_full_disk_is_one_line_and_no_verdict():
    with open("/dev/full", "w") as full:
        argv = ["acp-harness", "check", "--protocol-version=1", "--rule", "session.new"]
        process = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 2
    assert process.stderr.endswith("acp-harness: No space left on device\n")


def test_a_later_process_may_start_slower_than_the_first():
    delay = "if mkdir started; then sleep 1; else sleep 6; fi"
    agent = ["sh", "-c", f"{delay}; exec acp-fake-agent acp"]
    options = ["--startup-timeout=5", "--rule=load.replays-all", "--case=*restart*"]
    options.append("--protocol-version=1")  # The version probe would be the first process.
    process = run_harness("check", *options, "--", *agent)
    assert (process.returncode, "1 passed" in process.stdout) == (0, True), process.stdout


@pytest.mark.parametrize(
    ("arguments", "exit_code", "stderr"),
    [
        ("rules >&-", 0, ""),
        ("rules <&- >&- 2>&-", 0, ""),
        ("check --json - >&-", 2, "acp-harness: --json: cannot write to '-'.\n"),
    ],
)
def test_closed_standard_streams_give_no_traceback(arguments, exit_code, stderr):
    process = subprocess.run(f"acp-harness {arguments}", shell=True, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (exit_code, stderr)
