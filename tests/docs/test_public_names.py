"""Every name that the released manual or the current one shows must exist."""

import ast
import pkgutil
import re
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

from acp_conformance.plugin.options import CassetteOptions
from acp_fake_agent.options import OPTIONS
from acp_fake_agent.scenario.model import KEYS
from acp_fake_agent.scenario.steps import STEPS
from acp_harness.rules import RULES
from tests.docs.surface import list_command_options, list_members, list_parameters

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RELEASED = {
    section: {key: set(names.split()) for key, names in table.items()}
    for section, table in tomllib.loads(
        Path(__file__).with_name("released.toml").read_text()
    ).items()
}
COMMAND_GROUPS = {
    "acp-harness": "acp_conformance.cli:group",
    "cursor-bridge": "acp_harness.bridge.cli:command_group",
    "cursorloop": "acp_harness.loop.cli:cli",
    "mcptool": "acp_harness.bridge.mcptool:command_group",
}


@pytest.fixture(scope="module")
def command_options():
    return {
        command: options
        for program, group in COMMAND_GROUPS.items()
        for command, options in list_command_options(pkgutil.resolve_name(group), program).items()
    }


@pytest.mark.parametrize("name", RELEASED["members"])
def test_released_members_exist(name):
    assert RELEASED["members"][name] - list_members(name) == set()


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_released_parameters_exist(name):
    assert RELEASED["parameters"][name] - list_parameters(name) == set()


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_released_command_options_exist(command, command_options):
    assert RELEASED["commands"][command] - command_options[command] == set()


@pytest.mark.parametrize("step", RELEASED["steps"])
def test_released_step_keys_exist(step):
    assert RELEASED["steps"][step] - STEPS[step].keys() == set()


@pytest.mark.parametrize(
    ("kind", "current_names"),
    [
        ("fake_options", OPTIONS),
        ("scenario_keys", KEYS),
        ("rules", RULES),
        ("marker_arguments", [field.name for field in fields(CassetteOptions)]),
    ],
)
def test_released_names_exist(kind, current_names):
    assert RELEASED["names"][kind] - set(current_names) == set()


@pytest.mark.parametrize(("kind", "option"), [("pytest", "--help"), ("fixtures", "--fixtures")])
def test_released_pytest_names_exist(kind, option, tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "acp_conformance.run.plugin", option]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert RELEASED["names"][kind] - set(re.findall(r"(?m)^ *([\w-]+)", output)) == set()


def list_dotted_names(text):
    """Return the dotted names of our packages in `text`, including those of `from` imports."""
    names = set(re.findall(r"\bacp_(?:harness|fake_agent|conformance)(?:\.\w+)+", text))
    for statement in re.findall(r"(?m)^from acp_\S+ import (?:\([^)]*\)|.*)", text):
        [node] = ast.parse(statement).body
        names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def test_dotted_names_in_the_manual_resolve():
    names = {name for page in PAGES for name in list_dotted_names(page.read_text("utf-8"))}
    assert "acp_harness.Client" in names
    for name in sorted(names):
        pkgutil.resolve_name(name)


def test_command_lines_in_the_manual_use_existing_options(command_options):
    commands = "|".join(sorted(command_options, key=len, reverse=True))
    checked_count = 0
    for page in PAGES:
        for command, rest in re.findall(
            rf"(?m)(?:^|`)({commands}) ([^`#\n]*)", page.read_text("utf-8")
        ):
            own_arguments = re.sub(r'"[^"]*"', "", f" {rest}").partition(" -- ")[0]
            used_options = set(re.findall(r" (--\w[\w-]*)", own_arguments)) - {"--help"}
            assert used_options - command_options[command] == set(), f"{page.name}: {command}"
            checked_count += len(used_options)
    assert checked_count
