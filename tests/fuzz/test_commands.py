"""`fuzz` and `fuzz-client` as a user runs them, and the examples of docs/fuzzing.md."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pexpect
import psutil
import pytest

from acp_conformance.cli import fuzz, fuzz_client
from acp_fake_agent.shims import build_fake_command
from tests.command import run_harness
from tests.fuzz.helpers import build_faulty_fake, build_stub_agent

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/fuzzing.md").read_text("utf-8")
SPLITTING_AGENT = build_stub_agent("decodes-each-read")


def run_search(tool, subject, *options):
    process = run_harness(
        tool,
        "--max-cases=1",
        "--seconds=600",
        "--json=-",
        "--protocol-version=1",
        *options,
        *subject,
    )
    failures = [
        failure for rule in json.loads(process.stdout)["rules"] for failure in rule["failures"]
    ]
    return process.returncode, sorted(failures, key=lambda failure: not failure["fails"])


def test_rerun_command_fails_until_the_bug_is_fixed():
    status, [failure, *_] = run_search("fuzz", SPLITTING_AGENT, "--only=framing")
    assert (status, failure["case"]) == (1, "split-character")
    assert subprocess.run(failure["rerun"], shell=True).returncode == 1
    assert (
        subprocess.run(failure["rerun"].replace("decodes-each-read", ""), shell=True).returncode
        == 0
    )

    wrong_side = run_harness("fuzz-client", "--repeat", failure["cassette"], "--", "true")
    assert (wrong_side.returncode, "fuzz --repeat" in wrong_side.stderr) == (2, True)


def test_each_version_is_explored_and_its_rerun_command_fails_until_the_bug_is_fixed():
    options = "--only=sequences", "--max-cases=1", "--json=-"
    process = run_harness("fuzz", *options, *build_faulty_fake("session.usable"))
    report = json.loads(process.stdout)
    [first], [second] = (
        next(rule["failures"] for rule in version["rules"] if rule["id"] == "session.usable")
        for version in (report, *report["other_versions"])
    )
    assert process.returncode == 1
    assert first["case"] == second["case"] == "new A, cancel A, prompt A"
    assert "--protocol-version 1" in first["rerun"]
    assert "session/cancel" in Path(second["cassette"]).read_text()
    for command, status in (
        (second["rerun"], 1),
        (second["rerun"].replace("--fault=session.usable", ""), 0),
    ):
        assert subprocess.run(command, shell=True).returncode == status


def test_exit_on_invalid_input_is_noted_and_passes():
    status, failures = run_search(
        "fuzz", build_faulty_fake("rpc.bad-input/dies-on-blank-line"), "--only=framing"
    )
    assert (status, [failure["fails"] for failure in failures]) == (0, [False])


def test_a_baseline_accepts_a_finding():
    baseline = ["--baseline", "known.json"]
    run_search("fuzz", SPLITTING_AGENT, *baseline, "--update-baseline")
    status, [failure, *_] = run_search("fuzz", SPLITTING_AGENT, *baseline)
    assert (status, failure["known"]) == (0, True)


@pytest.mark.parametrize(("options", "expected_count"), [([], 0), (["--prompts=2"], 2)])
def test_a_real_agent_gets_no_more_prompts_than_allowed(options, expected_count, tmp_path):
    agent = shlex.join(build_fake_command("acp"))
    (tmp_path / "real").write_text(f"tee -a received | {agent}\n")
    assert run_search("fuzz", ["sh", "real"], *options)[0] == 0
    received = (tmp_path / "received").read_bytes()
    assert len(re.findall(rb'"prompt":\s*\[\{"type":"text"', received)) == expected_count


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["fuzz", "--", "no-such-agent"], "no-such-agent"),
        (["fuzz", "--repeat", "absent.jsonl"], "absent.jsonl"),
        (
            ["fuzz", "--repeat", str(ROOT / "cassettes/python-sdk-agent.jsonl")],
            "not a fuzzer finding",
        ),
        (["fuzz", "--"], "command to check is empty"),
        (["fuzz", "--seconds", "0"], "--seconds"),
        (["fuzz", "--sequence", "new A, approve A"], "A is idle"),
        (["fuzz", "--only", "sequences", "--", "true"], "--mock-model"),
        (["fuzz", "--only", "framing", "--sequence", "new A"], "not both"),
        (["fuzz-client", "--", "true"], "agent"),
    ],
)
def test_bad_input_is_named(argv, cause):
    process = run_harness(argv[0], "--protocol-version=1", *argv[1:])
    output = process.stdout + process.stderr
    assert (process.returncode, cause in output, "Traceback" in output) == (2, True, False)


def test_ctrl_c_keeps_the_findings_and_leaves_no_process():
    argv = [
        "fuzz",
        "--seconds=600",
        "--protocol-version=1",
        "--json=report.json",
        *build_faulty_fake("stdio.any-chunking/crlf"),
    ]
    terminal = pexpect.spawn("acp-harness", argv, timeout=60, env=os.environ | {"TERM": "xterm"})
    terminal.expect("stdio.any-chunking")
    children = psutil.Process(terminal.pid).children(recursive=True)
    terminal.sendintr()
    output = terminal.read()
    assert (terminal.wait(), b"Traceback" in output) == (128 + signal.SIGINT, False), output
    assert json.loads(Path("report.json").read_text())["counts"]["failed"] == 1
    assert psutil.wait_procs(children, timeout=10)[1] == []


def test_documented_property_example_passes():
    [example] = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, names := {})
    names["test_my_reader"]()


def test_every_option_of_the_search_is_documented():
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    params = [*fuzz.run_subcommand.params, *fuzz_client.run_subcommand.params]
    options = [param for param in params if not getattr(param, "hidden", False)]
    flags = [flag for option in options for flag in option.opts if "--" in flag]
    assert [flag for flag in flags if f"`{flag}" not in manual] == []
