"""Installs the last commit as users do, outside the checkout, and uses it."""

import os
import subprocess
import sys
import sysconfig
from itertools import product
from pathlib import Path

import pytest

from tests.interop.programs import install_conda_package

ROOT = Path(__file__).parents[2]
COMMANDS = ["acp-harness", "acp-fake-agent", "cursor-bridge", "cursorloop", "mcptool"]
USER_TEST = "def test_hello(acp_agent):\n    assert 'hello' in acp_agent.prompt('hello').text\n"

pytestmark = pytest.mark.timeout(900)


def run_checked(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    run_checked("git", "clone", ROOT, directory / "clone")
    run_checked("uv", "build", "--out-dir", directory, directory / "clone")
    return {
        "wheel": next(directory.glob("*.whl")),
        "sdist": next(directory.glob("*.tar.gz")),
        "git": f"git+{(directory / 'clone').as_uri()}",
    }


def find_interpreter(version):
    """Return this Python if it has `version`, or else one from conda-forge."""
    if sysconfig.get_python_version() == version:
        return sys.executable
    return install_conda_package(f"python={version}") / "bin/python"


def exercise_commands(programs, directory, *, plugin=True):
    """Run check, fuzz, record and replay on the fake, with only `programs` and system tools on
    PATH.
    """
    work = directory / "my work é"
    work.mkdir()
    options = {"cwd": work, "env": {"PATH": f"{programs}:/usr/bin:/bin", "HOME": str(work)}}
    for command in COMMANDS:
        assert command in run_checked(command, "--help", **options)
    assert " passed" in run_checked("acp-harness", "check", "--html", "report.html", **options)
    run_checked("acp-harness", "fuzz", "--seconds", "3", "--", "acp-fake-agent", "acp", **options)
    if plugin:
        (work / "test_user.py").write_text(USER_TEST)
        record = ["--acp-record", "--acp-agent", "acp-fake-agent acp"]
        assert "1 recorded" in run_checked("pytest", *record, **options)
        assert "1 replayed" in run_checked("pytest", **options)


@pytest.mark.parametrize(
    ("source", "version"),
    [*product(("wheel", "git"), ("3.11", "3.14")), ("sdist", "3.12"), ("git", "3.13")],
)
def test_commands_work_after_pip_install(sources, source, version, tmp_path):
    programs = tmp_path / "venv/bin"
    run_checked(find_interpreter(version), "-m", "venv", programs.parent)
    run_checked(programs / "pip", "install", sources[source])
    exercise_commands(programs, tmp_path)
    # None of our dependencies brings a pytest plugin that is slow to load.
    assert "anyio" not in run_checked(programs / "pip", "list")


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_commands_work_after_uv_tool_install(sources, source, tmp_path):
    directories = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    run_checked(
        "uv", "tool", "install", "-p", sys.executable, sources[source], env=os.environ | directories
    )
    assert sorted(os.listdir(tmp_path / "bin")) == sorted(COMMANDS)
    exercise_commands(tmp_path / "bin", tmp_path, plugin=False)


def test_commands_work_with_the_oldest_dependencies(sources, tmp_path):
    run_checked("uv", "venv", "-p", find_interpreter("3.11"), tmp_path / "venv")
    # Only a project's own requirements count as direct, so install the directory, not the wheel.
    project = f"{sources['wheel'].parent / 'clone'}[bridge]"
    run_checked(
        "uv", "pip", "install", "-p", tmp_path / "venv", "--resolution=lowest-direct", project
    )
    exercise_commands(tmp_path / "venv/bin", tmp_path)


def test_package_coexists_with_pycursor_acp_and_the_official_sdk(sources, tmp_path):
    python = tmp_path / "venv/bin/python"
    run_checked("uv", "venv", "-p", sys.executable, tmp_path / "venv")
    run_checked(
        "uv", "pip", "install", "-p", python, "pycursor-acp", "agent-client-protocol", "mcp<2"
    )
    before = set(run_checked("uv", "pip", "freeze", "-p", python).splitlines())
    run_checked("uv", "pip", "install", "-p", python, sources["wheel"])
    assert before <= set(run_checked("uv", "pip", "freeze", "-p", python).splitlines())
    run_checked("uv", "pip", "check", "-p", python)
    run_checked(python, "-c", "import acp, acp_harness, cursor_acp", cwd=tmp_path)
    exercise_commands(python.parent, tmp_path)
