import json
import os
import shlex

import pytest

# An in-process run unloads the modules that it imported, so import these once beforehand.
import acp_conformance.plugin.api
import acp_conformance.plugin.runtime  # noqa: F401
from acp_fake_agent.shims import build_fake_command, write_shims


class Project:
    """A user's test directory, with a "real" agent where Cursor's installer puts it."""

    def __init__(self, pytester, home):
        self.pytester = pytester
        self.path = pytester.path
        self.starts = home / "starts"
        self._scenario = home / "scenario.json"
        options = ["--profile=2026.10", f"--scenario={self._scenario}", f"--state={home}/state"]
        fake = write_shims(home / "fake", options)
        self.bin = home / ".local/bin"
        real = self.bin / "agent"
        real.parent.mkdir(parents=True)
        log = shlex.quote(str(self.starts))
        real.write_text(f'#!/bin/sh\necho "$HOME" >> {log}\nexec {shlex.quote(str(fake))} "$@"\n')
        real.chmod(0o755)
        self.set_agent_steps()

    def install_agent(self, name, reply):
        """Install a "real" agent on PATH that takes any arguments and answers with `reply`."""
        scenario = self.bin / f"{name}.json"
        scenario.write_text(json.dumps({"steps": [{"say": reply}]}))
        command = shlex.join(build_fake_command("--scenario", scenario, "acp"))
        log = shlex.quote(str(self.starts))
        (self.bin / name).write_text(f'#!/bin/sh\necho "{name} $*" >> {log}\nexec {command}\n')
        (self.bin / name).chmod(0o755)

    def set_agent_steps(self, *steps):
        self._scenario.write_text(json.dumps({"steps": steps} if steps else {}))

    def write_module(self, code, name="test_it"):
        self.pytester.makepyfile(**{name: code})

    def run_pytest(self, *options, plugins=(), **outcomes):
        """Run pytest, assert its `outcomes`, and return its output."""
        self.starts.unlink(missing_ok=True)
        loaded = (f"-p{name}" for name in ("acp_conformance.plugin", "no:cacheprovider", *plugins))
        # Third-party plugins keep state in their modules, so they need a process of their own.
        run = self.pytester.runpytest_subprocess if plugins else self.pytester.runpytest_inprocess
        result = run(*loaded, *options)
        result.assert_outcomes(**outcomes)
        if not any(option.startswith("--acp-record") for option in options):
            assert not self.starts.exists(), "the real agent was started"
        return result.stdout.str()

    @property
    def cassettes(self):
        return sorted((self.path / "cassettes").rglob("*.jsonl"))


@pytest.fixture
def project(pytester, monkeypatch, tmp_path):
    home = tmp_path / "hôme directory"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/.local/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for name in ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "CURSOR_AGENT_EXECUTABLE"):
        monkeypatch.delenv(name, raising=False)
    return Project(pytester, home)
