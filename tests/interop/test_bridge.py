"""OpenCode 1 and 2 and the official `openai` client on the bridge, with the fake as Cursor."""

import base64
import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from acp_fake_agent.api import FakeAgent
from conformance.bridge import mcp_server
from conformance.bridge.server_fixture import write_file
from conformance.bridge.support import build_print_steps, build_started_event
from tests.interop.programs import (
    build_clean_environment,
    get_opencode2_command,
    get_opencode_command,
    run_offline,
)

OFFLINE = {
    f"OPENCODE_DISABLE_{name}": "1"
    for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
} | {"npm_config_offline": "true"}
CONFIG = """\
{
  "$schema": "https://opencode.ai/config.json",
  // Nothing leaves this machine.
  "share": "disabled",
  "enabled_providers": ["cursor-acp"],
}
"""
TITLE_PROMPTS = {1: "title generator", 2: "You name conversations"}
RUN = "opencode run --model cursor-acp/auto"
# The server exits shortly after OpenCode. If it did not, the test would time out.
AWAIT_EXIT = "while grep -qas 'acp_harness[.]bridge.serve' /proc/[0-9]*/cmdline; do sleep 0.1; done"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
PNG += "AAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="

version_1_only = pytest.mark.parametrize("opencode", [1], ids=["v1"], indirect=True)
version_2_only = pytest.mark.parametrize("opencode", [2], ids=["v2"], indirect=True)


class OpenCodeEnvironment:
    """A home and a project, with one OpenCode version and the fake Cursor on the PATH."""

    def __init__(self, version, home, fake):
        self.version, self.home, self.fake = version, home, fake
        self.config = write_file(home / ".config/opencode/opencode.jsonc", CONFIG)
        self.project = home / "my project é"
        self.project.mkdir()
        fake.turn({"say": "A title"}, when=TITLE_PROMPTS[version])

    def add_config(self, **keys):
        write_file(self.config, CONFIG.replace('"share"', f'{json.dumps(keys)[1:-1]}, "share"'))

    def run_script(self, commands, *, install="cursor-bridge install", **env):
        """Run `install` and then `commands` in a shell, and return the stdout of `commands`."""
        [program] = get_opencode_command() if self.version == 1 else get_opencode2_command()
        path = [self.fake.bin, Path(program).parent, build_clean_environment(self.home)["PATH"]]
        env |= OFFLINE | {"PATH": os.pathsep.join(map(str, path))}
        stop_service = "opencode service stop >&2" if self.version == 2 else ""
        script = f"{install} >&2\n{commands}\n{stop_service}\n{AWAIT_EXIT}"
        result = run_offline(["sh", "-ec", script], home=self.home, cwd=self.project, env=env)
        assert result.returncode == 0, result
        return result.stdout

    @property
    def turns(self):
        """The fake's processes for the conversation, excluding titles and model discovery."""
        processes = (process for process in self.fake.processes if process.prompts)
        title_prompt = TITLE_PROMPTS[self.version]
        return [process for process in processes if title_prompt not in process.prompts[0]]


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def opencode(request, tmp_path):
    with FakeAgent(models=["auto", "lark-2-low", "lark-2-high"]) as fake:
        yield OpenCodeEnvironment(request.param, tmp_path, fake)


def test_text_turn_works_between_install_and_uninstall(opencode):
    opencode.fake.script(steps=[{"think": "Easy."}, {"stream": ["Hello ", "from Cursor"]}])
    output = opencode.run_script(
        f"cursor-bridge doctor >&2; {RUN} 'Say hello'; cursor-bridge uninstall >&2"
    )
    assert output.strip() == "Hello from Cursor"
    [turn] = opencode.turns
    assert turn.cwd == str(opencode.project)
    assert "Say hello" in turn.prompts[0]
    assert opencode.config.read_text() == CONFIG


# In the next four tests the fake executes its step itself unless the bridge denies the tool.
@pytest.mark.parametrize("rule", ["deny", {"touch *": "deny"}], ids=["tool", "pattern"])
def test_denied_command_has_no_effect(opencode, rule):
    opencode.add_config(permission={"bash": rule})
    opencode.fake.turn({"run": "touch created"}).turn({"say": "Denied."})
    opencode.run_script(f"{RUN} 'Create it'")
    assert opencode.turns
    assert not (opencode.project / "created").exists()


@pytest.mark.parametrize("rule", ["deny", {"*.txt": "deny"}], ids=["tool", "pattern"])
def test_denied_edit_has_no_effect(opencode, rule):
    opencode.add_config(permission={"edit": rule})
    notes = write_file(opencode.project / "notes.txt", "original\n")
    opencode.fake.turn({"patch": {"path": "notes.txt", "old": "original", "new": "original\nmore"}})
    opencode.fake.turn({"write": {"path": "new.txt", "content": "new"}}).turn({"say": "Denied."})
    opencode.run_script(f"{RUN} 'Change it'; {RUN} 'Write it'")
    assert len(opencode.turns) >= 2
    assert (notes.read_text(), os.listdir(opencode.project)) == ("original\n", ["notes.txt"])


def test_forwarded_command_runs_once(opencode):
    opencode.fake.turn({"run": "echo ran | tee -a runs"}).turn({"say": "Done."})
    assert opencode.run_script(f"{RUN} 'Run it'").strip() == "Done."
    assert (opencode.project / "runs").read_text() == "ran\n"
    assert "TOOL_RESULT" in opencode.turns[1].prompts[0]


def test_fragment_edit_changes_only_its_lines(opencode):
    original = "".join(f"line {number}\n" for number in range(120))
    source = write_file(opencode.project / "source.txt", original)
    old, new = "line 59\nline 60\nline 61\n", "line 59\nsixty\nline 61\n"
    opencode.fake.turn({"patch": {"path": "source.txt", "old": old, "new": new}})
    opencode.fake.turn({"say": "Changed."})
    assert opencode.run_script(f"{RUN} 'Change it'").strip() == "Changed."
    assert source.read_text() == original.replace(old, new)
    assert "TOOL_RESULT (name: edit" in opencode.turns[1].prompts[0]


def test_repaired_edit_changes_the_file(opencode):
    notes = write_file(opencode.project / "notes.txt", "one\ntwo\nthree\n")
    edit = {"target_file": "notes.txt", "old_string": "two", "new_string": "2"}
    opencode.fake.turn(*build_print_steps(build_started_event("strReplace", edit)))
    opencode.fake.turn({"say": "Changed."})
    assert opencode.run_script(f"{RUN} 'Change it'").strip() == "Changed."
    assert notes.read_text() == "one\n2\nthree\n"
    assert "TOOL_RESULT (name: edit, call_id: c1)" in opencode.turns[1].prompts[0]


def test_loop_guard_stops_a_repeated_failure(opencode):
    edit = {"path": "absent.txt", "old_string": "a", "new_string": "b"}
    opencode.fake.script(steps=build_print_steps(build_started_event("edit", edit)))
    assert "cursor-acp: " in opencode.run_script(f"{RUN} 'Keep trying'")
    assert len(opencode.turns) == 3


@version_1_only
def test_loop_guard_stops_a_repeated_success(opencode):
    event = build_started_event("shell", {"command": "echo again >> runs"})
    opencode.fake.script(steps=build_print_steps(event))
    opencode.run_script(f"{RUN} 'Go on'", CURSOR_ACP_TOOL_LOOP_MAX_REPEAT="1")
    assert (opencode.project / "runs").read_text() == "again\n" * 5


def test_image_reaches_cursor(opencode):
    (opencode.project / "dot.png").write_bytes(base64.b64decode(PNG))
    opencode.run_script(f"{RUN} Describe --file dot.png")
    [turn] = opencode.turns
    messages = [entry[1] for entry in turn.transcript if isinstance(entry[1], dict)]
    [prompt] = [message for message in messages if message.get("method") == "session/prompt"]
    images = [block for block in prompt["params"]["prompt"] if block["type"] == "image"]
    assert [image["mimeType"] for image in images] == ["image/png"]


@version_1_only
def test_each_project_gets_its_own_server_and_tool_list(opencode):
    (other := opencode.home / "other").mkdir()
    run = f"{RUN} --attach http://127.0.0.1:4096"
    opencode.run_script(
        "mkfifo ready; opencode serve --port 4096 > ready & exec 3< ready\n"
        "grep -q listening <&3\n"
        f'for path in "$PWD" ~/other "$PWD"; do {run} --dir "$path" Hi; done; kill -9 $!',
        CURSOR_ACP_TOOL_LOOP_MODE="proxy-exec",
        CURSOR_ACP_TOOL_EXECUTOR="sdk",
    )
    project = str(opencode.project)
    assert [turn.cwd for turn in opencode.turns] == [project, str(other), project]
    assert "- oc_webfetch: " in opencode.turns[2].prompts[0]


@version_2_only
def test_running_service_serves_each_project_after_install(opencode):
    (other := opencode.home / "other").mkdir()
    opencode.run_script(
        f'for path in "$PWD" ~/other "$PWD"; do cd "$path"; {RUN} Hi; done',
        install="opencode models; cursor-bridge install --skip-models; opencode reload",
    )
    project = str(opencode.project)
    assert [turn.cwd for turn in opencode.turns] == [project, str(other), project]
    assert "lark-2-low" in opencode.config.read_text()  # The refresh did not end the turn.


def test_variant_reaches_cursor_as_its_own_model(opencode):
    model = "lark-2 --variant low" if opencode.version == 1 else "lark-2#low"
    opencode.run_script(
        f"cursor-bridge sync-models --variants --compact\nopencode run -m cursor-acp/{model} Hello"
    )
    [turn] = opencode.turns
    assert turn.argv[turn.argv.index("--model") + 1] == "lark-2-low"


@version_2_only
def test_commands_work_on_a_native_configuration(opencode):
    opencode.add_config(providers={"cursor-acp": {"models": {"auto": {}}}})
    opencode.run_script(
        "cursor-bridge doctor; opencode run -m cursor-acp/lark-2#low Hello\n"
        "cp ~/.config/opencode/opencode.jsonc installed; cursor-bridge uninstall",
        install="cursor-bridge install --variants --compact",
    )
    [turn] = opencode.turns
    assert turn.argv[turn.argv.index("--model") + 1] == "lark-2-low"
    assert '"provider"' not in (opencode.project / "installed").read_text()
    assert '"providers"' not in opencode.config.read_text()


@version_1_only
def test_model_reaches_an_mcp_tool(opencode):
    server = {"type": "local", "command": [sys.executable, mcp_server.__file__]}
    opencode.add_config(mcp={"sums": server})
    wait = "until grep -q 'MCP tools' ~/.opencode-cursor/plugin.log; do sleep 0.1; done"
    opencode.fake.turn(*build_print_steps(build_started_event("shell", {"command": wait}, "c0")))
    opencode.fake.turn(
        *build_print_steps(build_started_event("mcp__sums__add", {"a": 20, "b": 22}))
    )
    opencode.fake.turn({"say": "Done."})
    opencode.run_script(f"{RUN} 'Add them'")
    assert "call_id: c1): 42" in opencode.turns[2].prompts[0]


def test_stored_key_reaches_the_sdk_backend(opencode):
    stored = {"cursor-acp": {"type": "api", "key": "dummy-key"}}
    write_file(opencode.home / ".local/share/opencode/auth.json", stored)
    credential = {"id": "cred_1", "integrationID": "cursor-acp", "label": "Key", "active": True}
    credential["value"] = {"type": "key", "key": "dummy-key"}
    write_file(opencode.home / "credentials.json", json.dumps([credential]))
    login = "opencode auth import ~/credentials.json; " if opencode.version == 2 else ""
    script = f"#!/bin/sh\nexec {shlex.join(opencode.fake.command)}\n"
    runner = write_file(opencode.home / "runner", script)
    runner.chmod(0o755)
    opencode.fake.script(steps=[{"say": "Hello"}])
    env = {"CURSOR_ACP_BACKEND": "sdk", "CURSOR_ACP_SDK_RUNNER_PATH": str(runner)}
    assert opencode.run_script(f"{login}{RUN} Hi", **env).strip() == "Hello"
    assert opencode.turns[0].environment["CURSOR_API_KEY"] == "dummy-key"


@version_1_only
def test_documented_openai_client_example_runs(opencode):
    manual = (Path(__file__).parents[2] / "docs/bridge.md").read_text()
    example = manual.partition("```python\n")[2].partition("```")[0]
    extra_checks = """
import openai
request = {"model": "auto", "messages": [{"role": "user", "content": "List"}]}
tool = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}
with client.chat.completions.stream(**request, tools=[]) as stream:
    print(stream.get_final_completion().choices[0].message.content)
[call] = client.chat.completions.create(**request, tools=[tool]).choices[0].message.tool_calls
print(call.function.name, call.function.arguments, [model.id for model in client.models.list()])
try:
    client.with_options(api_key="wrong").models.list()
except openai.AuthenticationError as error:
    print(error.status_code)
"""
    write_file(opencode.project / "use.py", example + extra_checks)
    opencode.fake.turn({"say": "Hello"}).turn({"stream": ["a", "b"]})
    opencode.fake.turn(*build_print_steps(build_started_event("shell", {"cmd": "ls"})))
    output = opencode.run_script(
        "mkfifo ready; cursor-bridge serve > ready & read line < ready; python use.py; kill $!"
    )
    assert output.splitlines() == [
        "Hello",
        "ab",
        """bash {"command":"ls"} ['auto', 'lark-2-low', 'lark-2-high']""",
        "401",
    ]
