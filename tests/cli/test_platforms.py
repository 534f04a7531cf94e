"""Behaviour on Windows and macOS, simulated by removing what those systems lack."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from acp_conformance.fuzz import pipe
from acp_conformance.suites.agent import mcp_probe

CASSETTE = str(Path(__file__).parents[2] / "cassettes/python-sdk-agent.jsonl")
# The standard library and psutil have Windows variants, so they are imported beforehand.
WITHOUT_POSIX = """
import asyncio, getpass, os, pkgutil, psutil, shutil, signal, subprocess, sys, tempfile
sys.modules.update(dict.fromkeys(["fcntl", "termios", "pwd", "grp", "resource", "pty", "tty"]))
for name in "SIGHUP SIGKILL SIGQUIT SIGPIPE SIGCHLD SIGUSR1 SIGALRM".split():
    delattr(signal, name)
for name in "fork killpg getuid setsid getpgid fchmod O_NOFOLLOW O_NONBLOCK O_DIRECTORY".split():
    delattr(os, name)
sys.exit(pkgutil.resolve_name(sys.argv.pop(1))())
"""


def run_without_posix(module, *arguments):
    argv = [sys.executable, "-c", WITHOUT_POSIX, f"{module}:main", *arguments]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["lint", "--side=agent", "--json=r.json", "--html=r.html", CASSETTE],
        ["show", CASSETTE],
        ["rules", "cancel"],
        ["docs-check", "--docs=a.md", "--source=a.py"],
        ["diff", CASSETTE, CASSETTE],
    ],
    ids=lambda arguments: arguments[0],
)
def test_commands_that_start_no_program_need_no_posix(arguments):
    Path("a.py").write_text("import os\nos.getenv('APP_X')\n")
    Path("a.md").write_text("| Variable | Use |\n|--|--|\n| APP_X | x |\n")
    process = run_without_posix("acp_conformance.cli", *arguments)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["acp_conformance.cli", "check"],
        ["acp_conformance.cli", "exec", "--help"],
        ["acp_fake_agent.cli", "acp"],
        ["acp_harness.bridge.cli", "serve"],
        ["acp_harness.bridge.mcptool", "servers"],
        ["acp_harness.loop.cli", "--help"],
    ],
    ids=" ".join,
)
def test_other_commands_refuse_in_one_line(arguments):
    process = run_without_posix(*arguments)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "needs Linux or macOS" in line) == (2, True)


@pytest.fixture
def reset_counter_cache():
    pipe.select_counter.cache_clear()
    yield
    pipe.select_counter.cache_clear()


@pytest.mark.usefixtures("reset_counter_cache")
def test_a_counter_that_always_returns_zero_is_not_trusted(monkeypatch, capsys):
    counters = pipe._COUNTERS
    monkeypatch.setattr(pipe, "_COUNTERS", (lambda descriptor: 0, *counters))
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.send(b"x")
        assert pipe.has_unread_bytes(writer.fileno())
        pipe.select_counter.cache_clear()
        monkeypatch.setattr(pipe, "_COUNTERS", (lambda descriptor: 0,))
        assert not any(pipe.has_unread_bytes(writer.fileno()) for _ in range(2))
    assert capsys.readouterr().err.count("does not report unread input") == 1


def test_the_mcp_probe_reads_command_lines():
    assert mcp_probe._is_in_ancestor_argv(sys.orig_argv[-1]) is True
    assert mcp_probe._is_in_ancestor_argv(os.urandom(8).hex()) is False


def test_the_mcp_probe_reports_unreadable_command_lines(monkeypatch):
    monkeypatch.setattr(psutil.Process, "cmdline", Mock(side_effect=psutil.AccessDenied))
    assert mcp_probe._is_in_ancestor_argv("secret") is None
