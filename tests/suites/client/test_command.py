"""`acp-harness check-client` as a user runs it."""

import json
import shlex

import pytest

from tests.command import run_harness
from tests.suites.client.harness_client import write_example_client
from tests.suites.client.reference.variants import build_client_command


@pytest.fixture(autouse=True)
def isolated_cwd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


def test_our_own_client_passes_as_the_manual_writes_it(tmp_path):
    process = run_harness(
        "check-client", "--strict", "--json=-", "--", *write_example_client(tmp_path)
    )
    result = {rule["id"]: rule["verdict"] for rule in json.loads(process.stdout)["rules"]}
    assert process.returncode == 0, process.stderr
    served = ("fs.write-creates", "terminal.kill", "error.not-found", "stdio.any-chunking")
    assert {result[rule] for rule in served} == {"passed"}


def test_a_failure_leaves_a_cassette_and_a_command_that_repeats_it():
    rule = "fs.write-creates"
    faulty = build_client_command(f"{rule}/does-nothing")
    process = run_harness("check-client", "--rule", rule, "--json=-", "--", *faulty)
    [rule_result] = json.loads(process.stdout)["rules"]
    failure = rule_result["failures"][0]
    assert (process.returncode, rule_result["verdict"]) == (1, "failed")
    assert "fs/write_text_file" in run_harness("show", failure["cassette"]).stdout
    assert run_harness(*shlex.split(failure["rerun"])[1:]).returncode == 1


@pytest.mark.parametrize(
    ("client", "cause"),
    [
        (["no-such-client"], "no-such-client"),
        (["sh", "-c", "echo Not logged in >&2; exit 3"], "Not logged in"),
        (["sleep", "600"], "--startup-timeout"),
    ],
)
def test_a_client_that_cannot_be_checked_is_named(client, cause):
    process = run_harness("check-client", "--startup-timeout=2", "--", *client)
    output = process.stdout + process.stderr
    assert (process.returncode, cause in output, "Traceback" in output) == (2, True, False)
