"""The verdicts on real programs are those of docs/results.md, and their recordings can be renewed.

With RENEW_CASSETTES=1 the recordings replace those in `cassettes/`.
"""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from acp_conformance.report.model import Report
from acp_fake_agent.shims import write_shims
from tests.interop import programs
from tests.interop.results_page import (
    VERDICTS_PATH,
    VIOLATION_VERDICTS,
    load_confirmations,
    summarize_report,
)
from tests.replay.test_real_cassettes import AGENTS, assert_cassette_replays

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/results.md").read_text("utf-8")
EXERCISED_TOLERANCE = 3
"""In percentage points. Whether a few rules get a verdict depends on timing."""


def parse_fuzzing_table():
    """Return the failed and warned rules of each row, by program name."""
    section = PAGE.partition("\n## Fuzzing")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\S+)` \|[^|]*\|(.*)\|$", section, re.M)
    return {
        name: {
            verdict: re.findall(r"`(\S+)`", cell)
            for verdict, cell in zip(VIOLATION_VERDICTS, cells.split("|"), strict=True)
        }
        for name, cells in rows
    }


def run_tool(command, home):
    """Return the summary of each protocol version's report."""
    process = programs.run_offline(command, home=home, timeout=850)
    reports = Report.model_validate_json(process.stdout).all_versions
    assert [problem.message for report in reports for problem in report.problems] == []
    return {f"v{report.protocol_version}": summarize_report(report) for report in reports}


def build_check_command(name):
    """Agents are checked through `make conformance`, in the environment that runs this test."""
    arguments = programs.build_check_arguments(name)
    if name in programs.CLIENTS:
        return ["acp-harness", "check-client", "--json=-", *arguments]
    split = arguments.index("--")
    return [
        *("make", "--silent", f"--file={ROOT}/Makefile", f"--old-file={sys.prefix}/.base"),
        f"VENV={sys.prefix}",
        f"OPTIONS={shlex.join(['--json=-', *arguments[:split]])}",
        f"AGENT={shlex.join(arguments[split + 1 :])}",
        "conformance",
    ]


def assert_verdicts_match(actual, expected, intermittent_ids=()):
    for verdict in VIOLATION_VERDICTS:
        assert {*actual[verdict]} - {*intermittent_ids} == {*expected[verdict]} - {
            *intermittent_ids
        }


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", programs.AGENTS | programs.CLIENTS)
def test_check_gives_the_documented_verdicts(name, tmp_path):
    expected = json.loads(VERDICTS_PATH.read_text("utf-8"))[name]
    actual = run_tool(build_check_command(name), tmp_path)
    assert actual.keys() == expected.keys()
    for version, summary in actual.items():
        assert_verdicts_match(
            summary, expected[version], load_confirmations()[name]["intermittent"]
        )
        assert summary["exercised"] >= expected[version]["exercised"] - EXERCISED_TOLERANCE


@pytest.mark.timeout(450)
@pytest.mark.parametrize("name", parse_fuzzing_table())
def test_fuzz_gives_the_documented_verdicts(name, tmp_path):
    tool = "fuzz-client" if name in programs.CLIENTS else "fuzz"
    options = "--json=-", "--seed=1", "--max-cases=300", "--seconds=300", "--timeout=10"
    options += "--only=framing", "--protocol-version=1"
    command = ["acp-harness", tool, *options, *programs.build_subject_arguments(name)]
    assert_verdicts_match(run_tool(command, tmp_path)["v1"], parse_fuzzing_table()[name])


def check_and_renew_cassette(recording, name):
    assert not re.search(rf"{ROOT}|/tmp/|{sys.prefix}", recording.read_text("utf-8"))
    if os.environ.get("RENEW_CASSETTES"):
        shutil.copy(recording, ROOT / f"cassettes/{name}.jsonl")


@pytest.mark.parametrize("name", AGENTS)
async def test_an_agents_recording_replays(name, tmp_path):
    (work := tmp_path / "work").mkdir()
    path = tmp_path / "recording.jsonl"
    mocked = programs.build_mocked_command(name)
    recorder = ["acp-fake-agent", "--record", path, f"--root=project={ROOT}", "--", *mocked]
    client = [sys.executable, Path(__file__).with_name("recording_client.py")]
    done = programs.run_offline([*client, *recorder], home=tmp_path, cwd=work)
    assert done.returncode == 0, done.stderr
    await assert_cassette_replays(path, tmp_path / "again")
    check_and_renew_cassette(path, name)


@pytest.mark.parametrize("name", ["acpx", "pycursor-acp"])
def test_a_clients_recording_replays(name, tmp_path):
    path, shims = tmp_path / "recording.jsonl", tmp_path / ".local/bin"
    env = {"PATH": f"{shims}:{programs.build_clean_environment(tmp_path)['PATH']}"}
    client = [word.replace("{agent}", "agent") for word in programs.CLIENTS[name]()]
    record = ["--record", str(path), "--", "acp-fake-agent", "--profile=2026.10"]
    for options in (record, ["--replay", str(path)]):
        write_shims(shims, options, ["agent"])
        done = programs.run_offline(
            programs.wrap_to_await_cassette(path, client), home=tmp_path, env=env
        )
        assert done.returncode == 0, done.stderr
    check_and_renew_cassette(path, name)
