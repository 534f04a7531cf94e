"""Replay calls the live client's MCP servers again."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from acp_fake_agent import cues
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.record.recorder import TranscriptRecorder
from acp_fake_agent.shims import build_fake_command
from acp_harness import AgentError, Client
from acp_harness.cassette.format import load
from acp_harness.cassette.render import describe_event
from acp_harness.wire.transcript import Effect, FileChange
from tests.cassette import builders
from tests.fake import mcp_server
from tests.replay.file_helpers import write_files

PROMPT = cues.prompt(*({"mcp": {"tool": "echo", "arguments": {"text": t}}} for t in ("one", "two")))


@contextmanager
def serve_http(calls, *, content_type, replacement="two"):
    """Yield the configuration of a server on a free port, which redirects /mcp to /mcp/."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if self.path == "/mcp/" else 307)
            self.send_header("Location", "/mcp/")
            self.send_header("Content-Type", content_type)
            self.end_headers()
            if self.path == "/mcp/":
                calls.extend(request.get("params", {}).get("arguments", {}).values())
                body = mcp_server.build_response(request).replace("two", replacement)
                self.wfile.write(
                    (f"data: {body}\n\n" if "event" in content_type else body).encode()
                )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {
                "type": "http",
                "name": "app",
                "url": f"http://127.0.0.1:{server.server_port}/mcp",
            }
        finally:
            server.shutdown()


async def run_turn(options, directory, server, protocol_version=1):
    command = build_fake_command(*options, "acp")
    async with Client(
        command,
        cwd=directory,
        permissions="allow",
        protocol_version=protocol_version,
        grace=(60, 5),
    ) as client:
        await (await client.new_session(mcp_servers=[server])).prompt(PROMPT)


def build_record_options(path):
    return ["--record", path, "--", *build_fake_command()]


@pytest.mark.parametrize(
    ("version", "content_type"), [(1, "application/json"), (2, "text/event-stream")]
)
async def test_http_tools_run_again_and_another_result_is_drift(workspace, version, content_type):
    path, calls = workspace.parent / "c.jsonl", []
    for options in (build_record_options(path), ["--replay", path]):
        with serve_http(calls, content_type=content_type) as server:
            await run_turn(options, workspace, server, version)
    assert calls == ["one", "two"] * 2
    assert "127.0.0.1:0/mcp" in path.read_text()

    with (
        serve_http(calls, content_type=content_type, replacement="three") as server,
        pytest.raises(AgentError, match=r"(?s)another result.*- two.*\+ three"),
    ):
        await run_turn(["--replay", path], workspace, server, version)


async def test_stdio_server_is_started_with_the_live_configuration(workspace, tmp_path):
    path = tmp_path / "c.jsonl"
    for name, options in (("live", build_record_options(path)), ("replay", ["--replay", path])):
        await run_turn(options, workspace, mcp_server.build_server_config(tmp_path / name))
        assert (tmp_path / name).exists()
    events = [entry.message for entry in load(path)[0].transcript]
    lines = [describe_event(event) for event in events if isinstance(event, Effect)]
    assert lines[:2] == [
        'MCP tools  tools/call {"name": "echo", "arguments": {"text": "one"}}',
        'MCP tools  result {"content": [], "structuredContent": {"text": "one"}}',
    ]
    assert "mcp_launcher" not in path.read_text()


def test_cassette_cannot_name_a_server_of_its_own(workspace, tmp_path):
    call = {"server": "x", "sessionId": "s", "id": 1, "method": "tools/call", "command": "touch"}
    opening = [*builders.build_handshake(workspace), builders.build_prompt(3, "Go")]
    entry = opening[1]._replace(message=Effect("mcp", call | {"args": [str(tmp_path / "ran")]}))
    with builders.start_replay(builders.write_cassette(tmp_path, [*opening, entry])) as fake:
        fake.play_transcript(opening)
        assert "the client passed no such server" in fake.read()["error"]["message"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("has_other_call", [False, True])
def test_edit_during_an_mcp_call_is_the_agents_if_another_call_names_it(workspace, has_other_call):
    recorder = TranscriptRecorder(["agent", "acp"], {}, PathFilter((), ()))
    arguments = {"path": "by_server.txt"}
    inputs = {"mcp": arguments} | ({"edit": {"path": "by_agent.txt"}} if has_other_call else {})
    calls = [
        builders.build_update("tool_call", toolCallId=name, rawInput=value)
        for name, value in inputs.items()
    ]
    for entry in (*builders.build_handshake(workspace), builders.build_prompt(3, "Go"), *calls):
        recorder.record_traffic(entry.sender, builders.encode_event(entry.message))
    recorder.record_mcp_exchange({"method": "tools/call", "params": {"arguments": arguments}})
    write_files(workspace, {value["path"]: "x" for value in inputs.values()})
    recorder.record_mcp_exchange({"result": {}})

    recording = recorder.build_recording()
    events = [entry.message for entry in recording.process.transcript]
    paths = [event.path for event in events if isinstance(event, FileChange)]
    assert paths == ["by_agent.txt"] * has_other_call
    warnings = [warning.partition(":")[0] for warning in recording.warnings]
    assert warnings == ["the change to by_server.txt is not recorded"] * has_other_call
