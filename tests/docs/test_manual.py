"""The examples of the README and the guides run, and every relative link in the manual resolves."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from acp_fake_agent.shims import write_shims

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
ALL_PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "cassettes/README.md", *MANUAL_PAGES]

# Modules that only an extra installs. Importing one fails in the examples.
OPTIONAL_MODULES = ["acp", "cursor_sdk", "httpx2", "mcp", "openai", "pytest_asyncio", "syrupy"]
# Options that shorten the slow subcommands.
SHORT_RUN_OPTIONS = {
    "check": "--rule cancel.stop-reason --protocol-version 1",
    "check-client": "--rule permission.answer --protocol-version 1",
    "fuzz": "--only sequences --protocol-version 1 --max-cases 1",
}


@cache
def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def list_relative_links(page):
    children = [child for token in parse_page(page) for child in token.children or ()]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in children]
    return [target for target in targets if target and not re.match(r"\w+:", target)]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    tokens = parse_page(page)
    return {
        re.sub(r"[^\w -]", "", tokens[index + 1].content.lower()).replace(" ", "-")
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    }


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def test_relative_links_and_anchors_resolve():
    links = [(page, link) for page in ALL_PAGES for link in list_relative_links(page)]
    assert links
    assert [(page.name, link) for page, link in links if not is_valid_link(page, link)] == []


def test_readme_links_to_every_page():
    linked_pages = {ROOT / link.partition("#")[0] for link in list_relative_links(README)}
    assert set(MANUAL_PAGES) - linked_pages == set()


@pytest.fixture
def base_environment(tmp_path):
    """An environment with a temporary home, no optional module, and fakes of third-party CLIs."""
    write_shims(tmp_path / "bin", names=["cursor-agent", "opencode"])
    (tmp_path / "home").mkdir()
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({OPTIONAL_MODULES}))\n"
    )
    return {
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path / "home"),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(tmp_path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "acp_conformance.plugin",
    }


def run_script(script, directory, environment):
    """Run each command and return all output. `# exits N` marks a non-zero exit status."""
    output = ""
    for line in script.replace("\\\n", "").splitlines():
        command = re.sub(
            r"^acp-harness (\S+)",
            lambda match: f"{match[0]} {SHORT_RUN_OPTIONS.get(match[1], '')}",
            line,
        )
        process = subprocess.run(
            command, shell=True, cwd=directory, env=environment, capture_output=True, text=True
        )
        output += process.stdout + process.stderr
        expected_status = int(line.partition("# exits ")[2] or 0)
        assert process.returncode == expected_status, f"{command}\n{output}"
    return output


@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.stem)
def test_examples_run_without_optional_packages(page, tmp_path, base_environment):
    """Save each named file, run each `sh` block, and compare each `text` block with its output."""
    directory = tmp_path / "project"
    directory.mkdir()
    tokens, output = parse_page(page), ""
    for index, block in enumerate(tokens):
        if block.type != "fence" or block.info == "console":  # A real agent's output.
            continue
        if block.content.startswith(("pip ", "make ")):  # These need a package registry.
            continue
        if block.info == "sh":
            output = run_script(block.content, directory, base_environment)
        elif block.info == "text":
            assert [line for line in block.content.splitlines() if line not in output] == []
        else:
            [file_name] = re.findall(r"\sas\s`(\S+)`:$", tokens[index - 2].content)
            (directory / file_name).write_text(block.content)
    assert output
