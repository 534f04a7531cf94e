"""Unmodified clients of others record and replay through the fake."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from acp_fake_agent.shims import write_shims
from acp_harness.cassette.format import load
from tests.cassette.builders import join_chunk_text
from tests.interop import programs

ROOT = Path(__file__).parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
PYCURSOR_TEST = """
import asyncio, os
from cursor_acp import CursorAcpClient

def test_it(acp_cassette, tmp_path):
    key, received = os.environ["KEY"], []

    async def listen(message):
        received.append(message["params"]["update"].get("content", {}).get("text", ""))

    async def ask():
        async with CursorAcpClient(key, tmp_path, on_notification=listen) as client:
            return await client.prompt(f"Repeat {key} and {tmp_path}")

    assert asyncio.run(ask()) == {"stopReason": "end_turn"}
    assert f"Repeat {key} and {tmp_path}" in "".join(received)
"""


def run_checked(command, **options):
    result = programs.run_offline(command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_pycursor_acp_replays_without_starting_the_installed_agent(tmp_path):
    installed = write_shims(tmp_path / ".local/bin", ["--profile=2026.10"], ["agent"])
    (tmp_path / "test_it.py").write_text(PYCURSOR_TEST)

    run_checked([*PYTEST, "--acp-record"], home=tmp_path, env={"KEY": "dummy-first-1"})
    assert "dummy-first" not in (tmp_path / "cassettes/test_it/test_it.jsonl").read_text()

    installed.write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    assert "1 replayed" in run_checked(PYTEST, home=tmp_path, env={"KEY": "dummy-second-2"})
    assert not (tmp_path / "started").exists()


def build_sdk_client_command(text, agent):
    return [sys.executable, Path(__file__).with_name("sdk_replay_client.py"), text, *agent]


def build_acpx_command(text, agent):
    options = ["--agent", shlex.join(map(str, agent)), "--approve-all", "--format", "quiet"]
    return [*programs.get_acpx_command(), *options, "exec", text]


@pytest.mark.parametrize("client", [build_sdk_client_command, build_acpx_command])
@pytest.mark.parametrize(
    "agent", [programs.get_python_agent_command, programs.get_typescript_agent_command]
)
def test_client_receives_the_same_output_in_another_directory(tmp_path, client, agent):
    path, first, second = tmp_path / "c.jsonl", tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    recorder = ["acp-fake-agent", "--record", path, "--", *agent()]
    replay = ["acp-fake-agent", "--replay", path, "acp"]

    live = run_checked(
        programs.wrap_to_await_cassette(path, client(f"permission for {first}", recorder)),
        home=first,
    )
    replayed = run_checked(client(f"permission for {second}", replay), home=second)

    assert len(live) > 30
    assert replayed == live.replace(str(first), str(second))
    assert programs.run_offline(client("Something else", replay), home=second).returncode != 0


@pytest.mark.parametrize("sdk", ["python", "typescript"])
def test_committed_cassettes_match_the_installed_agents(tmp_path, sdk):
    (tmp_path / "tests/replay").mkdir(parents=True)
    shutil.copy(ROOT / "tests/replay/test_sdk_cassettes.py", tmp_path / "tests/replay")
    agent = shlex.join(getattr(programs, f"get_{sdk}_agent_command")())

    run_checked([*PYTEST, "-k", f"test_{sdk}", "--acp-record", "--acp-agent", agent], home=tmp_path)

    new, old = (
        load(element / f"cassettes/{sdk}-sdk-agent.jsonl")[0] for element in (tmp_path, ROOT)
    )
    assert join_chunk_text(new.transcript) == join_chunk_text(old.transcript)
    assert len(new.transcript) == len(old.transcript)


OPENCODE_TEST = """
import pytest
from acp_fake_agent import cues

@pytest.mark.acp_agent(permissions="allow")
def test_it(acp_agent, tmp_path):
    (tmp_path / "mean.py").write_text("bad")
    write = {"write": {"path": str(tmp_path / "mean.py"), "content": "good"}}
    steps = {"read": "mean.py"}, write, {"run": "echo $MY_KEY"}, {"say": "Fixed."}
    assert acp_agent.prompt(cues.prompt(*steps)).text == "Fixed."
    assert (tmp_path / "mean.py").read_text() == "good"
"""


def test_opencodes_edit_replays_elsewhere_and_nothing_of_this_machine_is_kept(tmp_path):
    first, second = tmp_path / "first", tmp_path / "sécond home"
    first.mkdir()
    (first / "test_it.py").write_text(OPENCODE_TEST)
    agent = shlex.join(programs.build_mocked_command("opencode"))

    options = ["--acp-record", "--acp-agent", agent]
    run_checked([*PYTEST, *options], home=first, env={"MY_KEY": "dummy-first-1"})

    stored = (first / "cassettes/test_it/test_it.jsonl").read_text()
    assert "[redacted:MY_KEY]" in stored
    assert not re.search("dummy-first|pytest-", stored)
    env = {"TMPDIR": str(first.rename(second)), "LC_ALL": "C"}
    assert "1 replayed" in run_checked(PYTEST, home=second, env=env)


APPLICATION_TEST = """
import asyncio, os, pytest
from acp_fake_agent import cues
from acp_harness import Client
from acp_conformance.plugin.blocking import BlockingClient

@pytest.fixture(scope="module")
def reviewer(acp_module_cassette):
    with BlockingClient(["claude-agent-acp"], permissions="allow") as client:
        client.start()
        yield client

@pytest.mark.parametrize("word", ["one", "two"])
def test_shared(reviewer, tmp_path, word):
    (tmp_path / ".gitignore").write_text("build/")
    (tmp_path / "big.txt").write_text(os.environ.get("FIRST", "old") + "\\nline" * 100_000)
    command = f"sed -i s/old/{word}/ big.txt; mkdir build; echo private > build/out"
    reviewer.new_session(cwd=tmp_path).prompt(cues.prompt({"run": command}))
    assert (tmp_path / "big.txt").read_text().startswith(word)

def test_two_agents(acp_cassette, tmp_path):
    async def ask(command):
        async with Client(command, cwd=tmp_path) as client:
            return (await (await client.new_session()).prompt(cues.prompt({"say": "Hi"}))).text

    assert asyncio.run(ask("opencode acp")) == asyncio.run(ask("claude-agent-acp")) == "Hi"
"""


def test_application_with_two_agents_replays_without_them(tmp_path):
    (tmp_path / "test_it.py").write_text(APPLICATION_TEST)
    (tmp_path / "bin").mkdir()
    for program, name in (("claude-agent-acp", "claude"), ("opencode", "opencode")):
        command = shlex.join(programs.build_mocked_command(name))
        (tmp_path / "bin" / program).write_text(f"#!/bin/sh\nexec {command}\n")
        (tmp_path / "bin" / program).chmod(0o755)
    path = f"{tmp_path}/bin:{programs.build_clean_environment(tmp_path)['PATH']}"

    output = run_checked([*PYTEST, "--acp-record"], home=tmp_path, env={"PATH": path})

    assert "build/" in output
    assert max(path.stat().st_size for path in tmp_path.glob("cassettes/**/*.jsonl")) < 100_000
    assert "4 replayed" in run_checked(PYTEST, home=tmp_path)
    assert "2 replayed" in run_checked([*PYTEST, "test_it.py::test_shared[two]"], home=tmp_path)
    drifted = programs.run_offline(PYTEST, home=tmp_path, env={"FIRST": "changed"})
    assert "big.txt, which the recorded agent used, has changed" in drifted.stdout


def test_node_recipe_records_and_replays(tmp_path):
    recipes = (ROOT / "docs/replay-recipes.md").read_text()
    (tmp_path / "app").mkdir()
    (tmp_path / "app/agent.test.mjs").write_text(re.search(r"```js\n(.*?)```", recipes, re.S)[1])
    command = ["acp-harness", "exec", "--cassette", "agent.jsonl"]
    record = ["--record", "--agent", shlex.join(programs.build_mocked_command("claude"))]
    for options in (record, []):
        argv = [*command, *options, "--", "node", "--test"]
        assert "pass 1" in run_checked(argv, home=tmp_path, cwd=tmp_path / "app")
