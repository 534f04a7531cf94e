"""Each command in the C locale, with a read-only home and an unusual working directory."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

CASSETTE = Path(__file__).parents[1] / "cassettes/opencode.jsonl"
FAKE = "acp-fake-agent acp"


@pytest.fixture
def start_command(tmp_path):
    directory = tmp_path / "mön 界 projet"
    directory.mkdir()
    shutil.copy(CASSETTE, directory / "é.jsonl")
    (directory / "open.md").write_text("- [ ] Écrire\n", "utf-8")
    (directory / "a.py").write_text("import os\nos.getenv('APP_X')  # é\n", "utf-8")
    (directory / "a.md").write_text("| Variable | É |\n|--|--|\n| APP_X | é |\n", "utf-8")
    (directory / "test_a.py").write_text("def test_a(acp_agent): assert acp_agent.prompt('Hi').ok")
    # Not even root can write below /dev/null.
    overrides = {"HOME": "/dev/null/home", "LANG": "C", "LC_ALL": "C", "TMPDIR": str(directory)}
    env = {name: os.environ[name] for name in os.environ if name.startswith(("PATH", "COVERAGE"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return lambda line: subprocess.Popen(
        shlex.split(line), cwd=directory, env=env | overrides, **pipes
    )


@pytest.mark.parametrize(
    ("line", "exit_code", "expected_text"),
    [
        ("acp-harness check --protocol-version 1 --rule session.new --html é.html", 0, "1 passed"),
        ("acp-harness fuzz --protocol-version 1 --seconds 1", 0, "Seed: "),
        ("acp-harness lint é.jsonl", 0, "passed"),
        ("acp-harness show é.jsonl", 0, "session/prompt"),
        ("acp-harness rules cancel.stop-reason", 0, "cancelled"),
        ("acp-harness docs-check --docs a.md --source a.py", 0, "differences: 0"),
        ("acp-fake-agent -p --trust é界", 0, "é界"),
        (f"cursorloop run --plan open.md --max-turns 1 --agent '{FAKE}'", 1, "0 of 1"),
        (f"cursorloop doctor --agent '{FAKE}'", 0, "max_turns"),
        ("cursor-bridge install", 1, "/dev/null/home"),
        (f"{sys.executable} -m pytest --acp-record --acp-agent '{FAKE}'", 0, "1 recorded"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_command_succeeds_or_names_the_cause(start_command, line, exit_code, expected_text):
    with start_command(line) as command:
        output = command.communicate()[0].decode()
    assert (command.returncode, expected_text in output) == (exit_code, True), output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    "line",
    [
        "acp-harness check -- sleep 600",
        "acp-harness check-client -- sleep 600",
        "acp-harness fuzz -- sleep 600",
        "acp-harness fuzz-client -- sleep 600",
        "acp-fake-agent --record new.jsonl -- sleep 600",
        "cursorloop doctor --agent 'sleep 600'",
        "cursorloop run --plan open.md --agent 'sleep 600'",
    ],
)
def test_ctrl_c_terminates_the_command_and_an_unresponsive_subject(start_command, line, tmp_path):
    with start_command(line) as command:
        while not (subjects := find_sleeping_processes(tmp_path)):
            assert command.poll() is None, command.stdout.read()
            time.sleep(0.05)
        command.send_signal(signal.SIGINT)
        output = command.stdout.read()
    assert command.returncode in (130, -signal.SIGINT), output
    assert b"Traceback" not in output
    assert psutil.wait_procs(subjects, timeout=10)[1] == []


def find_sleeping_processes(directory):
    """Match by working directory, since the recorder's agent is not a descendant of the command."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if (process.info["cmdline"] or [])[1:] == ["600"]
        and (process.info["cwd"] or "").startswith(str(directory))
    ]
