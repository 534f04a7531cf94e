"""Builders for transcript entries, and helpers that run a transcript against real processes."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

from acp_fake_agent.shims import build_fake_command
from acp_harness.cassette.format import Process, save
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Eof, Exit, FileChange, Junk, Stderr

WORKSPACE = "/~workspace~"
SHUTDOWN_ENTRIES = [Entry(CLIENT, Eof()), Entry(AGENT, Exit(0))]


def build_request(id, method, params=None, sender=CLIENT):
    return Entry(sender, jsonrpc.request(id, method, params))


def build_response(id, result, sender=AGENT):
    return Entry(sender, jsonrpc.build_result(id, result))


def build_handshake(cwd=WORKSPACE, session="s", servers=(), ids=(1, 2)):
    return [
        build_request(ids[0], "initialize", {"protocolVersion": 1}),
        build_response(ids[0], {"protocolVersion": 1}),
        *build_new_session(ids[1], cwd, session, servers),
    ]


def build_new_session(id, cwd=WORKSPACE, session="s", servers=()):
    params = {"cwd": str(cwd), "mcpServers": list(servers)}
    return [build_request(id, "session/new", params), build_response(id, {"sessionId": session})]


def build_prompt(id, text, session="s"):
    return build_request(
        id, "session/prompt", {"sessionId": session, "prompt": [build_text_block(text)]}
    )


def build_text_block(text):
    return {"type": "text", "text": text}


def build_update(kind, session="s", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    return Entry(AGENT, jsonrpc.build_notification("session/update", params))


def build_chunk(text, session="s"):
    return build_update("agent_message_chunk", session, content=build_text_block(text))


def build_tool_completion(session="s", **fields):
    return build_update("tool_call_update", session, toolCallId="t", status="completed", **fields)


def build_permission_request(id, session="s"):
    params = {"sessionId": session, "toolCall": {"toolCallId": "t"}, "options": []}
    return build_request(id, "session/request_permission", params, AGENT)


def build_permission_response(id, option="yes"):
    return build_response(id, {"outcome": {"outcome": "selected", "optionId": option}}, CLIENT)


def build_cancel(session="s"):
    return Entry(CLIENT, jsonrpc.build_notification("session/cancel", {"sessionId": session}))


def build_prompt_response(id, reason="end_turn"):
    return build_response(id, {"stopReason": reason})


def build_file_change(path, content, executable=False):
    return Entry(AGENT, FileChange(path, content, executable))


def build_turn(id, question, reply, session="s"):
    return [
        build_prompt(id, question, session),
        build_chunk(reply, session),
        build_prompt_response(id),
    ]


def get_chunk_text(message):
    update = get_object(message, "params", "update")
    return (
        update["content"]["text"] if get_text(update, "sessionUpdate").endswith("_chunk") else None
    )


def join_chunk_text(transcript):
    return "".join(get_chunk_text(entry.message) or "" for entry in transcript)


def write_cassette(directory, *transcripts, argv=("agent", "acp")):
    path = directory / "cassette.jsonl"
    save(path, [Process(list(argv), transcript) for transcript in transcripts])
    return path


def build_stub_command(directory, transcript, write_size=0):
    """Return the command of a stub agent that performs the agent entries of `transcript`."""
    actions = [_build_stub_action(entry) for entry in transcript]
    script = Path(directory, f"stub-{os.urandom(4).hex()}.pickle")
    script.write_bytes(pickle.dumps((actions, write_size)))
    return [sys.executable, "-IS", str(Path(__file__).with_name("stub_agent.py")), str(script)]


def _build_stub_action(entry):
    event = entry.message
    if entry.sender == CLIENT:
        return ("drain",) if isinstance(event, Eof) else ("read",)
    kinds = {Stderr: "stderr", Exit: "exit", FileChange: "file", Eof: "close"}
    return (kinds[type(event)], *event) if type(event) in kinds else ("write", encode_event(event))


def encode_event(event):
    if isinstance(event, Junk):
        return event.data + (b"" if event.reason == "unended" else b"\n")
    return encode(event)


class FakeProcess:
    """A running `acp-fake-agent` process, seen from the client's side."""

    def __init__(self, *arguments, cwd=None, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environ = os.environ | (env or {})
        self.process = subprocess.Popen(
            build_fake_command(*arguments), cwd=cwd, env=environ, **(pipes | options)
        )
        self.received = []

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.process.kill()
        self.process.__exit__(*exception_info)

    def send_entries(self, *entries, write_size=0):
        data = b"".join(encode_event(entry.message) for entry in entries)
        for start in range(0, len(data), write_size or len(data)):
            self.process.stdin.write(data[start : start + (write_size or len(data))])
            self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, f"the fake ended: {self.process.stderr.read().decode()}"
        self.received.append(Entry(AGENT, decode(line.removesuffix(b"\n"))))
        return self.received[-1].message

    def play_transcript(self, transcript, write_size=0):
        """Send the client lines of `transcript`; read and return one line per agent line."""
        messages = []
        for entry in transcript:
            if isinstance(entry.message, dict | Junk) and entry.sender == CLIENT:
                self.send_entries(entry, write_size=write_size)
            elif isinstance(entry.message, dict | Junk):
                messages.append(self.read())
        return messages

    def wait_for_exit(self):
        """Close stdin and return the exit status. `errors` and `rest` hold the unread output."""
        rest, errors = self.process.communicate(timeout=60)
        self.rest = [json.loads(line) for line in rest.splitlines()]
        self.errors = errors.decode(errors="replace")
        return self.process.returncode


def start_replay(path, *options, **settings):
    return FakeProcess("--replay", path, *options, "acp", **settings)


def start_recorder(path, command, *options, **settings):
    return FakeProcess("--record", path, *options, "--", *command, **settings)


def record_transcript(path, transcript, *options, **settings):
    """Record both sides performing `transcript`; return the finished `FakeProcess`."""
    with start_recorder(
        path, build_stub_command(path.parent, transcript), *options, **settings
    ) as process:
        process.play_transcript(transcript)
        process.wait_for_exit()
    return process


def get_agent_messages(transcript):
    lines = (entry for entry in transcript if isinstance(entry.message, dict | Junk))
    return [entry.message for entry in lines if entry.sender == AGENT]


def run_fake(*arguments, **options):
    options = {"stdin": subprocess.DEVNULL} | options if "input" not in options else options
    return subprocess.run(
        build_fake_command(*arguments), capture_output=True, timeout=60, **options
    )
