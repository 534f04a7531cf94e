"""A user's suite of 1,000 tests records and replays under xdist, and leaves nothing behind."""

import os
import subprocess
import sys

import psutil
import pytest

SUITE = """
import os, pytest

@pytest.mark.parametrize("number", range(1000))
def test_it(acp_agent, number):
    assert f"Number {number}." in acp_agent.prompt(f"Number {number}.").text
    assert len(os.listdir("/proc/self/fd")) < 60
"""


@pytest.mark.timeout(900)
def test_a_thousand_tests_record_and_replay_without_leaking_processes_or_files(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    (scratch := tmp_path / "scratch").mkdir()

    def run_pytest(*options):
        command = [sys.executable, "-m", "pytest", "-n4", "--basetemp=base", *options]
        env = os.environ | {"TMPDIR": str(scratch)}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert "1000 recorded" in run_pytest("--acp-record", "--acp-agent", "acp-fake-agent acp")
    assert "1000 replayed" in run_pytest()
    alive = [one.info for one in psutil.process_iter(["cwd"])]
    assert [one for one in alive if str(tmp_path) in (one["cwd"] or "")] == []
    # The fake keeps its sessions for a day.
    assert [path.name for path in scratch.iterdir()] == [f"acp-fake-agent-{os.getuid()}"]
