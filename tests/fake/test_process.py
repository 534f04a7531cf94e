"""The command line, the shims, overlays, and what start-up may import."""

import json
import signal
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from acp_fake_agent import cues
from acp_fake_agent.runtime import codec
from acp_fake_agent.shims import build_fake_command, write_shims
from acp_harness.wire import framing

FAULTS = """
from acp_fake_agent.faults.overlay import Overlay

class Shout(Overlay):
    def incoming(self, message, request):
        if message.get("method") == "_own":
            self.link.call_later(0, lambda: self.send({"id": message["id"], "result": "mine"}))
        else:
            yield message

    def outgoing(self, message, request):
        if request and request["method"] == "initialize":
            yield b"banner\\n"
        params = message.get("params", {})
        if content := params.get("update", {}).get("content"):
            content["text"] = content["text"].upper()
            self.deliver({"jsonrpc": "2.0", "method": "session/cancel", "params": params})
        yield message

class Halves(Overlay):
    def handle_output_bytes(self, data):
        return data[:5], 0.001, data[5:]
"""


def test_overlays_can_be_combined(fake, connect, tmp_path):
    (tmp_path / "mine.py").write_text(FAULTS)
    fake.set_faults("mine.py:Shout", "mine.py:Halves")
    agent = connect()
    assert agent.transcript[1].message.data == b"banner"
    agent.write(b"junk\n")
    assert agent.call_method("_own") == "mine"
    assert agent.run_prompt(cues.prompt({"say": "quiet"}, "stall")) == "cancelled"
    assert agent.get_chunk_texts() == ["QUIET"]
    assert agent.wait_for_exit() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["apc"], "there is no command 'apc'; did you mean 'acp'?"),
        (["update"], "is not faked"),
        (["--scenario"], "--scenario takes FILE"),
        (["--scenario", "none.yaml", "acp"], "none.yaml: No such file"),
        (["--scenario", "a", "--replay", "b"], "cannot be combined"),
        (["--profile", "2026.1", "acp"], "did you mean '2026.10'?"),
        (["--fault", "\x1b[2J", "acp"], "there is no fault '\\x1b[2J'"),
    ],
)
def test_usage_error_is_one_line(run, arguments, message):
    done = run(*arguments, program="acp-fake-agent")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_help_and_the_list_of_faults_are_printed(run):
    assert "--scenario FILE" in run("-m", "acp_fake_agent", "--help", program=sys.executable).stdout
    assert len(run("--list-faults").stdout.split()) > 50


def test_an_endless_line_is_refused(run):
    done = run("acp", stdin="x" * (framing.MAX_LINE_BYTES + 1))
    assert done.returncode == 2
    assert "longer than the limit" in done.stderr


def test_ctrl_c_leaves_no_traceback(connect):
    agent = connect()
    agent.process.send_signal(signal.SIGINT)
    assert (agent.process.wait(), agent.process.stderr.read()) == (130, b"")


def test_shim_works_in_any_directory_and_environment(tmp_path):
    directory = tmp_path / "it's né $HOME"
    write_shims(directory, ["--profile", "2026.08"])
    (directory / "json.py").write_text("raise SystemExit(9)")
    env = {"PATH": str(directory), "PYTHONPATH": str(directory), "LANG": "C"}
    for name in ("agent", "cursor-agent"):
        assert subprocess.check_output([name, "-v"], cwd=directory, env=env).startswith(b"2026.08")


def test_a_plain_turn_imports_no_slow_module(fake, spawn):
    python, *command = build_fake_command("acp")
    agent = spawn("-X", "importtime", *command, program=python)
    agent.send_initialize()
    agent.new_session()
    agent.run_prompt()
    agent.wait_for_exit()
    ours = agent.stderr.decode().partition("| site\n")[2]
    loaded = {line.rpartition("|")[2].strip() for line in ours.splitlines()}
    assert "acp_fake_agent.runtime.stdio" in loaded
    heavy = "asyncio pydantic click dataclasses yaml jsonschema_rs orjson subprocess"
    assert not loaded & set(heavy.split())


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters(categories=("Cs", "L", "P"))),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(JSON.map(lambda value: json.dumps({"a": value}).encode()) | st.binary())
@example(b'{"a":1e999}')
@example(b'{"a":18446744073709551616}')
@example(b'\xef\xbb\xbf{"a":1}')
@example(b'{"a":"\xed\xa0\x80"}')
@example(b'{"a":"\\ud83d"}')
def test_lazy_codec_agrees_with_the_framing(line):
    item = codec.decode(line)
    assert repr(item) == repr(framing.decode(line))
    if isinstance(item, dict):
        assert framing.decode(codec.encode(item)) == item
