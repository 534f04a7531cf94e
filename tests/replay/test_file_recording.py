"""Which file effects the recorder stores, and how."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_fake_agent.record import snapshot
from acp_fake_agent.record.cassette_builder import build_cassette
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.record.recorder import TranscriptRecorder
from acp_harness.cassette.patch import apply_patch, compute_patch, split_lines
from acp_harness.protocol import V2
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, FileChange, FileRead
from tests.cassette.builders import (
    build_chunk,
    build_handshake,
    build_prompt,
    build_prompt_response,
    build_request,
    build_response,
    build_tool_completion,
    build_update,
    encode_event,
)
from tests.replay.file_helpers import RecordedTurn, write_files

KEY = "dummy-4f9a1c77e2"
contents = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"d", b"\n", b"\xff"])).map(b"".join)


@given(contents, contents)
def test_patch_reproduces_the_new_content(before, after):
    assert apply_patch(split_lines(before), compute_patch(before, after)) == after


@pytest.mark.parametrize("modulus", [1, 100_000])
def test_two_edits_in_a_large_file_are_two_hunks(workspace, modulus):
    lines = [f"{number % modulus}\n" for number in range(100_000)]
    write_files(workspace, {"big.txt": "".join(lines)})
    lines[5] = lines[99_000] = "word\n"
    turn = RecordedTurn(workspace, {"big.txt": "".join(lines)})
    assert turn.events[0].patch == ((5, 1, b"word\n"), (99_000, 1, b"word\n"))
    assert len(turn.text) < 1000


def test_prior_content_is_not_stored(workspace):
    write_files(
        workspace, {"edited": "private 1\nold\n", "deleted": "private 2", "read": "private"}
    )
    read = build_tool_completion(rawInput={"path": "read"})
    turn = RecordedTurn(workspace, read, {"edited": "private 1\nnew\n", "deleted": None})
    assert turn.paths == ["read", "deleted", "edited"]
    assert "private" not in turn.text


def test_digest_does_not_depend_on_a_secret(workspace):
    states = []
    for key in (KEY, "another-value-7"):
        write_files(workspace, {"config": f"key: {key}\n"})
        states.append(RecordedTurn(workspace, {"config": None}, environ={"MY_KEY": key}).events)
    assert states[0] == states[1]


def test_ignored_changes_are_left_out_and_named(workspace):
    write_files(workspace, {".gitignore": "\ufeffbuild/\r\n*.tmp\r\n!keep.tmp\r\n!\r\n"})
    write_files(workspace, {"src/.ignore": "/local\n", "build/deep/old": "1", "build/same": "1"})
    names = ["build/deep/old", "a.tmp", "keep.tmp", "src/local", "local", "node_modules/a/b"]
    turn = RecordedTurn(
        workspace,
        dict.fromkeys([*names, "__pycache__/a.pyc"], "2"),
        lambda: (workspace / "link").symlink_to("local"),
    )
    assert turn.paths == ["keep.tmp", "local"]
    assert "not recorded: a.tmp, build/, link, node_modules/, src/local." in turn.warnings[0]


def test_dotenv_and_logs_are_left_out_without_an_ignore_file(workspace):
    write_files(workspace, {".env": f"MY_KEY={KEY}\n", "dev.log": "jane\n", "touched": "private"})
    changes = {".env": f"MY_KEY={KEY}\nPW=horse\n", "dev.log": "jane\njoe\n", ".env.example": "A="}
    turn = RecordedTurn(workspace, changes, (workspace / "touched").touch, build_chunk(KEY))
    assert turn.paths == [".env.example"]
    assert not [text for text in (KEY, "horse", "jane", "joe", "private") if text in turn.text]
    assert ".env, dev.log" in turn.warnings[0]


def test_include_and_exclude_override_ignore_files(workspace):
    write_files(workspace, {".gitignore": "build/\n"})
    changes = dict.fromkeys(["build/a/report.md", "build/other", "run.log", "stamp", "kept"], "x")
    turn = RecordedTurn(workspace, changes, include=["report.md", "*.log"], exclude=["stamp"])
    assert turn.paths == ["build/a/report.md", "kept", "run.log"]


def test_repository_ignore_rules_apply_in_a_subdirectory(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write_files(tmp_path, {"config": f"[core]\nexcludesFile={tmp_path}/global\n", "global": "a\n"})
    write_files(tmp_path, {".git/info/exclude": "b\n", ".gitignore": "c\n"})
    assert RecordedTurn(workspace, dict.fromkeys("abcd", "1")).paths == ["d"]

    write_files(tmp_path, {".gitignore": "*\n"})  # The workspace itself is ignored.
    assert RecordedTurn(workspace, dict.fromkeys("abcd", "2")).paths == ["c", "d"]


def test_editing_an_ignore_file_neither_creates_nor_deletes_files(workspace):
    write_files(workspace, {".gitignore": "private\n", "private": "1", "public": "1"})
    turn = RecordedTurn(workspace, {".gitignore": "public\nout/\n", "out/a": "1"})
    assert turn.paths == [".gitignore"]


def test_ignore_file_written_between_turns_applies_to_existing_files(workspace):
    write_files(workspace, {"data": "1"})
    prompt = build_request(3, "session/prompt", {"sessionId": "s"})
    between_turns = [build_prompt_response(3), {".gitignore": "data\n"}, prompt]
    assert RecordedTurn(workspace, *between_turns, {"data": "2"}).paths == []


def test_limits_are_reported(workspace, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_FILE_BYTES", 4)
    monkeypatch.setattr(snapshot, "MAX_FILES", 4)
    write_files(workspace, {"was-large": "12345"})
    changes = {"fits": "1234", "large": "12345", "was-large": "1"}
    turn = RecordedTurn(workspace, changes, build_tool_completion(), dict.fromkeys("ab", ""))
    assert [(event.path, event.before) for event in turn.events] == [
        ("fits", "absent"),
        ("was-large", None),
    ]
    causes = ["large is not recorded", "only in a temporary directory", "over 4 files"]
    assert all(cause in warning for cause, warning in zip(causes, turn.warnings, strict=True))


def test_session_store_of_fast_agent_is_not_recorded(workspace):
    write_files(workspace, {".fast-agent/cards/a.md": "old"})
    turn = RecordedTurn(workspace, {".fast-agent/sessions/a": "x", ".fast-agent/cards/a.md": "new"})
    assert turn.paths == [".fast-agent/cards/a.md"]


def test_file_moved_to_an_ignored_path_gets_no_digest(workspace):
    write_files(workspace, {"notes": "mine"})
    turn = RecordedTurn(workspace, lambda: (workspace / "notes").rename(workspace / "notes.log"))
    assert [(event.path, event.before) for event in turn.events] == [("notes", None)]


@pytest.mark.parametrize(
    "entry",
    [
        build_update("tool_call", toolCallId="t", locations=[{"path": "a b.py"}]),
        build_update("tool_call_update", toolCallId="t", rawInput={"command": "cat 'a b.py'|wc"}),
        build_request(0, "session/request_permission", {"toolCall": {"title": "a b.py"}}, AGENT),
        build_request(0, "terminal/create", {"command": "cat", "args": ["./a b.py"]}, AGENT),
        build_request(0, "fs/write_text_file", {"path": "a b.py"}, AGENT),
        Entry(AGENT, {"tool_call": {"readToolCall": {"args": {"path": "a b.py"}}}}),
    ],
)
def test_file_named_by_a_tool_call_is_recorded_as_read(workspace, entry):
    write_files(workspace, {"a b.py": "1", "other.py": "1"})
    assert [type(event) for event in RecordedTurn(workspace, entry).events] == [FileRead]


@pytest.mark.parametrize(
    "fields",
    [
        {"rawInput": {"command": "cd src && cat a.py"}},
        {"rawInput": {"command": "cat a.py", "workdir": "src"}},
        {"rawInput": {"command": "wc -l src/*.py"}},
        {"rawOutput": "src/a.py:1:match\nnote: no such file"},
    ],
)
def test_file_named_indirectly_is_recorded_as_read(workspace, fields):
    write_files(workspace, {"src/a.py": "1", "src/deep/b.py": "1"})
    assert RecordedTurn(workspace, build_tool_completion(**fields)).paths == ["src/a.py"]


def test_concurrent_agents_record_only_their_own_edits(workspace):
    write_files(workspace, {"a": "0", "b": "0"})
    recorders = {name: TranscriptRecorder(["agent"], {}, PathFilter()) for name in "ab"}

    def record_entries(name, *entries):
        for entry in entries:
            recorders[name].record_traffic(entry.sender, encode_event(entry.message))

    for name in "ab":
        record_entries(name, *build_handshake(workspace), build_prompt(3, "Go"))
    for name, content in ("a1", "a2", "b1", "a3"):
        write_files(workspace, {name: content})
        record_entries(name, build_tool_completion(rawInput={"path": name}))
    cassette, _ = build_cassette([r.build_recording() for r in recorders.values()], "", [], [])

    paths = [
        [e.message.path for e in p.transcript if type(e.message) is FileChange] for p in cassette
    ]
    assert paths == [["a", "a", "a"], ["b"]]


def test_linked_and_absent_files_are_recorded_as_read(workspace):
    write_files(workspace, {"linked": "1", ".env": "A=1"})
    link = {"type": "resource_link", "uri": (workspace / "linked").as_uri()}
    locations = [{"path": name} for name in ("absent", ".env", ".env.local", "../outside", ".")]
    tool_call = {"toolCallId": "t", "kind": "read", "locations": locations}
    turn = RecordedTurn(
        workspace,
        build_request(4, "session/prompt", {"sessionId": "t", "prompt": [link]}),
        Entry(AGENT, {"params": {"update": tool_call}}),
    )
    assert (turn.paths, turn.events[1].digest) == (["linked", "absent"], "absent")


def test_version_2_turn_continues_after_the_prompt_response(workspace):
    prompt = build_request(5, "session/prompt", {"sessionId": "s"})
    turn = RecordedTurn(
        workspace,
        build_prompt_response(3),
        build_request(4, "initialize", {"protocolVersion": 2}, CLIENT),
        build_response(4, {"protocolVersion": 2}),
        prompt,
        *(Entry(AGENT, message) for message in V2.build_turn_start(prompt.message, "m")),
        {"late": "1"},
        Entry(AGENT, V2.build_turn_end(prompt.message, "end_turn")),
    )
    assert turn.paths == ["late"]


def test_warnings_name_what_replay_cannot_restore(workspace):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    write_files(workspace, {"old": f"{token}x\n"})
    turn = RecordedTurn(
        workspace,
        build_tool_completion(rawInput={"path": "old"}, rawOutput=token + "y"),
        {"new": f"{token}\n", "env": KEY, "old": f"# {token}x\n"},
        environ={"MY_KEY": KEY},
    )
    expected = [
        "env contains [redacted:MY_KEY]: replay fails unless MY_KEY is set",
        "which cannot be restored: replay will fail",
        "the agent's messages contain [redacted:",
        "the agent changed old outside a temporary directory",
    ]
    assert all(text in warning for text, warning in zip(expected, turn.warnings, strict=True))


def test_tool_calls_that_arrive_in_one_block_share_one_scan(workspace):
    recorder = TranscriptRecorder(["agent"], {}, PathFilter([], []))
    for sender, message, *_ in [*build_handshake(workspace), build_prompt(3, "Go")]:
        recorder.record_traffic(sender, encode_event(message))
    for name in ("a.txt", "b.txt"):
        write_files(workspace, {name: "x"})
        recorder.record_traffic(AGENT, encode_event(build_tool_completion().message) * 2)
    events = [entry.message for entry in recorder.build_recording().process.transcript][-6:]
    paths = [event.path if isinstance(event, FileChange) else None for event in events]
    assert paths == ["a.txt", None, None, "b.txt", None, None]
