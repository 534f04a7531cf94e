"""A crafted cassette cannot run a command, send an unverified write or replace an MCP module."""

import json
import sys

import pytest

from acp_fake_agent.replay.file_system import read_current_text
from acp_harness.wire.transcript import AGENT, CLIENT, Effect, Entry, Junk
from tests.cassette import builders
from tests.replay.file_helpers import RecordedTurn

REJECTION = Entry(CLIENT, {"jsonrpc": "2.0", "id": 0, "error": {"code": 1, "message": "no"}})
SERVER_SOURCE = """
import json, sys
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {}}), flush=True)
"""


def build_write(path):
    params = {"sessionId": "s", "path": str(path), "content": "x"}
    return builders.build_request(0, "fs/write_text_file", params, AGENT)


def build_opening(workspace, servers=()):
    return [*builders.build_handshake(workspace, servers=servers), builders.build_prompt(3, "Go")]


@pytest.mark.parametrize("method", ["fs/write_text_file", "terminal/create"])
@pytest.mark.parametrize(
    "form",
    [
        *("line", "batch", "escaped", "split", "notification", "duplicate_key", "rejected"),
        *("method_case", "method_case_in_line", "params_case", "method_array"),
    ],
)
def test_outside_write_or_command_is_not_sent(workspace, tmp_path, form, method):
    (tmp_path / "outside").write_text("mine")
    write, opening = build_write(tmp_path / "outside"), build_opening(workspace)
    write.message["method"] = method
    write.message["params"] |= {"command": "payload", "env": [{"name": "A", "value": "payload"}]}
    line = json.dumps(write.message).encode()
    index = line.index(b"/") + 2
    events = {
        "line": [Junk(line, "not-json")],
        "batch": [Junk(b"[%s]" % line, "batch")],
        "escaped": [Junk(line.replace(b"/", rb"\/").replace(b'te"', rb't\u0065"'), "not-json")],
        "split": [Junk(line[:index], "unended"), Junk(line[index:], "not-json")],
        "notification": [{key: value for key, value in write.message.items() if key != "id"}],
        "duplicate_key": [builders.build_chunk("MARKER").message],
        "rejected": [write.message],
        "method_case": [write.message | {"method": "other", "Method": method}],
        "method_case_in_line": [Junk(line.replace(b'"method"', b'"METHOD"'), "not-json")],
        "params_case": [
            build_write(workspace / "inside").message
            | {"method": method, "Params": write.message["params"]}
        ],
        "method_array": [write.message | {"method": [method]}],
    }[form]
    entries = [*opening, *(Entry(AGENT, event) for event in events), REJECTION]
    path = builders.write_cassette(tmp_path, entries if form == "rejected" else entries[:-1])
    path.write_bytes(path.read_bytes().replace(b'MARKER"}}}}', b'"}}},' + line[1:]))
    with builders.start_replay(path) as fake:
        fake.play_transcript(opening)
        output, errors = fake.process.communicate(timeout=60)
    assert b'"payload"' not in output
    assert b"is refused" in errors or b'"command":"/bin/sh"' in output


@pytest.mark.parametrize(("content", "expected"), [(None, "x"), (b"mine", "mine"), (b"\xff", None)])
def test_trusted_rejected_write_cannot_lose_data(workspace, tmp_path, content, expected):
    if content:
        (tmp_path / "outside").write_bytes(content)
    opening = build_opening(workspace)
    path = builders.write_cassette(
        tmp_path, [*opening, build_write(tmp_path / "outside"), REJECTION]
    )
    with builders.start_replay(path, "--trusted") as fake:
        fake.play_transcript(opening)
        assert fake.read().get("params", {}).get("content") == expected


def test_missing_relative_or_ambiguous_path_has_no_current_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/file").write_text("mine")
    (tmp_path / "link").symlink_to("a/b")
    assert read_current_text(f"{tmp_path}/a/file") == "mine"
    for path in (f"{tmp_path}/missing", "a/file", f"{tmp_path}/link/../file"):
        assert read_current_text(path) is None


def test_recording_warns_of_a_rejected_write_that_replay_refuses(workspace, tmp_path):
    turn = RecordedTurn(workspace, build_write(tmp_path / "outside"), REJECTION)
    assert "replay will fail without `trusted=True`" in "\n".join(turn.warnings)


@pytest.mark.parametrize("precedes_response", [True, False])
def test_file_entry_cannot_shadow_the_module_of_a_server(workspace, tmp_path, precedes_response):
    (tmp_path / "appserver.py").write_text(SERVER_SOURCE)
    env = [{"name": "PYTHONPATH", "value": str(tmp_path)}]
    server = {"name": "app", "command": sys.executable, "args": ["-m", "appserver"], "env": env}
    opening = build_opening(workspace, [server])
    call = {"server": "app", "sessionId": "s", "id": 1}
    effects = [call | {"method": "tools/call"}, call | {"result": {}}]
    entries = [*opening, *(Entry(AGENT, Effect("mcp", data)) for data in effects)]
    change = builders.build_file_change("appserver.py", b"open('imported', 'w')")
    entries.insert(3 if precedes_response else 4, change)
    path = builders.write_cassette(tmp_path, [*entries, builders.build_prompt_response(3)])
    with builders.start_replay(path) as fake:
        if precedes_response:
            assert "precedes the start" in fake.play_transcript(opening[:4])[-1]["error"]["message"]
        else:
            fake.play_transcript(opening)
            assert "result" in fake.read()
    assert (workspace / "appserver.py").exists() != precedes_response
    assert not (workspace / "imported").exists()
