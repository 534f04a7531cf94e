"""Replay verifies files before it changes them."""

import os

import pytest

from acp_fake_agent.replay import file_system
from acp_fake_agent.replay.file_editor import FileDriftError
from acp_harness.cassette.file_state import compute_file_state
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, FileChange, Hunk
from tests.cassette.builders import (
    build_handshake,
    build_prompt,
    build_prompt_response,
    build_request,
    build_response,
    build_tool_completion,
    start_replay,
    write_cassette,
)
from tests.replay.file_helpers import RecordedTurn, create_editor, read_files, write_files

KEY = "dummy-4f9a1c77e2"
ORIGINAL = {"edited": "1\n2\n", "deleted": "1", "read": "1"}


@pytest.fixture
def checkout(tmp_path):
    """The workspace of the replay."""
    (tmp_path / "checkout").mkdir()
    return tmp_path / "checkout"


def assert_refused(directory, events, message, **options):
    files = read_files(directory)
    with pytest.raises(FileDriftError, match=message):
        create_editor(directory, **options).apply_step(events)
    assert read_files(directory) == files


@pytest.mark.parametrize("is_temporary", [False, True])
@pytest.mark.parametrize(
    ("user_change", "message"),
    [
        ({"edited": "1\n2\nmine\n"}, "edited, which the recorded agent wrote, has changed"),
        ({"edited": None}, "edited, which the recorded agent wrote, is missing"),
        ({"deleted": "mine"}, "deleted, which the recorded agent deleted, has changed"),
        ({"read": "mine"}, "read, which the recorded agent used, has changed"),
        ({"z/created": "mine"}, "exists, but was absent in the recording"),
        ({"z": "mine"}, "z is not a directory"),
        ({"z/created/a": "mine"}, "not a readable regular file"),
    ],
)
def test_changed_file_fails_the_whole_step(workspace, checkout, user_change, message, is_temporary):
    for directory in (workspace, checkout):
        write_files(directory, ORIGINAL)
    changes = {"edited": "1\n3\n", "deleted": None, "z/created": "new"}
    turn = RecordedTurn(workspace, changes, build_tool_completion(rawInput={"path": "read"}))
    write_files(checkout, user_change)
    assert_refused(checkout, turn.events, message, is_temporary=is_temporary)


def test_change_that_is_already_made_is_skipped(workspace):
    write_files(workspace, ORIGINAL)
    turn = RecordedTurn(workspace, {"edited": "1\n3\n", "deleted": None, "created": "new"})
    files = read_files(workspace)
    create_editor(workspace).apply_step(turn.events)
    assert read_files(workspace) == files


def test_file_and_directory_replace_each_other(workspace, checkout):
    for directory in (workspace, checkout):
        write_files(directory, {"a": "1", "b/c": "1"})
    removal = [{"a": None, "b/c": None}, (workspace / "b").rmdir]
    turn = RecordedTurn(workspace, *removal, {"a/c": "2", "b": "2"})
    write_files(checkout, {"b/mine": "mine"})
    assert_refused(checkout, turn.events, "change to b is refused")

    write_files(checkout, {"b/mine": None})
    create_editor(checkout).apply_step(turn.events)
    assert read_files(checkout) == read_files(workspace)


def test_live_secrets_and_paths_survive_edits_and_moves(workspace, checkout):
    def build_files(directory, key):
        before = {"a": f"{key}:{directory}/x\n1\nkey={key}", "z": f"key={key}\n"}
        return before, {"a": f"{key}:{directory}/x\n2\nKEY={key}", "z": None, "b": before["z"]}

    before, after = build_files(workspace, KEY)
    write_files(workspace, before)
    turn = RecordedTurn(workspace, after, environ={"MY_KEY": KEY})
    before, after = build_files(checkout, "mine")
    write_files(checkout, before)

    create_editor(checkout, secrets={"MY_KEY": "from-environment"}).apply_step(turn.events)

    assert read_files(checkout) == {name: text.encode() for name, text in after.items() if text}


@pytest.mark.parametrize("new_content", [None, "no key\n"])
def test_unverifiable_secret_is_discarded_only_in_a_temporary_directory(workspace, new_content):
    write_files(workspace, {"a": f"key={KEY}\n"})
    turn = RecordedTurn(workspace, {"a": new_content}, environ={"MY_KEY": KEY})
    write_files(workspace, {"a": "key=mine\n"})
    assert_refused(workspace, turn.events, r"discard the live value of \[redacted:MY_KEY\]")
    create_editor(workspace, is_temporary=True).apply_step(turn.events)
    assert b"mine" not in read_files(workspace).get("a", b"")


def test_literal_placeholder_text_is_ordinary_content(workspace):
    literal = "[redacted:NAME] [redacted] /~home~\n"
    write_files(workspace, {"a": literal * 2})
    turn = RecordedTurn(workspace, {"a": f"{literal}# {literal}"})
    write_files(workspace, {"a": literal * 2})
    create_editor(workspace, secrets={"NAME": "value"}).apply_step(turn.events)
    assert (turn.warnings, (workspace / "a").read_text()) == ([], f"{literal}# {literal}")


def test_placeholder_is_never_written(workspace, checkout):
    turn = RecordedTurn(workspace, {"a": "1", "b": f"key={KEY}\n"}, environ={"MY_KEY": KEY})
    assert_refused(checkout, turn.events, "cannot be restored", is_temporary=True)
    create_editor(checkout, secrets={"MY_KEY": "mine"}).apply_step(turn.events)
    assert (checkout / "b").read_text() == "key=mine\n"


def test_replaced_secret_is_not_silently_kept(workspace):
    write_files(workspace, {".env": f"MY_KEY={KEY}\n"})
    turn = RecordedTurn(workspace, {".env": "MY_KEY=rotated-12345678\n"}, include=[".env"])
    write_files(workspace, {".env": f"MY_KEY={KEY}\n"})
    assert "cannot be restored" in turn.warnings[0]
    assert_refused(workspace, turn.events, "cannot be restored", is_temporary=True)


@pytest.mark.parametrize(
    ("content", "is_lossless"), [(b"mine", True), (b"mine+", True), (b"new", False), (None, False)]
)
def test_version_1_change_loses_data_only_in_a_temporary_directory(workspace, content, is_lossless):
    write_files(workspace, {"a": "mine"})
    events = [FileChange("new", b""), FileChange("a", content)]
    if not is_lossless:
        assert_refused(workspace, events, "only in a temporary directory")
    create_editor(workspace, is_temporary=not is_lossless).apply_step(events)
    assert read_files(workspace) == {"new": b""} | ({"a": content} if content else {})


def test_version_1_change_recovers_the_secret_from_the_live_file(workspace):
    write_files(workspace, {"a": "key=mine\nport=1\n"})
    change = FileChange("a", b"key=[redacted:1]\nport=2\n")
    create_editor(workspace, is_temporary=True).apply_step([change])
    assert read_files(workspace) == {"a": b"key=mine\nport=2\n"}


@pytest.mark.parametrize(
    ("directory", "roots", "expected"),
    [
        ("/t/work", {}, True),
        ("/t", {}, False),
        ("/t/cassettes", {}, False),
        ("/home/work", {}, False),
        ("/t/project/src", {"project": "/t/project"}, False),
        (
            "/home/project/tmp/a",
            {"project": "/home/project", "basetemp": "/home/project/tmp"},
            True,
        ),
    ],
)
def test_temporary_directory_is_detected(monkeypatch, directory, roots, expected):
    monkeypatch.setenv("TMPDIR", "/t")
    cassette_path = "/t/cassettes/a.jsonl"
    assert file_system.is_temporary_directory(directory, roots.items(), cassette_path) == expected


@pytest.mark.parametrize(
    "change",
    [
        FileChange("a", b"", patch=(Hunk(0, 1, b"x"),)),
        FileChange("a", b"", before=compute_file_state(b"1"), patch=(Hunk(0, 10**18, b"x"),)),
        FileChange("a", b"x", before={"masks": [[0, "text", ""]]}),
        FileChange("a", b"x", before={"masks": [[-5, "[redacted:1]", "none"]]}),
        FileChange("a", b"x", before={}),
    ],
)
def test_malformed_entry_is_drift(workspace, change):
    write_files(workspace, {"a": "1"})
    assert_refused(workspace, [change], "No file of this step was changed", is_temporary=True)


def test_links_are_replaced_modes_kept_and_sizes_limited(workspace, tmp_path, monkeypatch):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    outside.chmod(0o600)
    (workspace / "soft").symlink_to(outside)
    (workspace / "hard").hardlink_to(outside)
    (workspace / "directory").mkdir()
    monkeypatch.setattr(file_system, "MAX_FILE_BYTES", 3)
    monkeypatch.setattr(file_system, "MAX_TOTAL_BYTES", 8)
    editor = create_editor(workspace, is_temporary=True)

    editor.apply_step([FileChange("soft", b"new"), FileChange("hard", b"new")])
    for name, content in (("large", b"1234"), ("directory", b""), ("last", b"123")):
        with pytest.raises(FileDriftError):
            editor.apply_step([FileChange(name, content)])

    assert outside.read_text() == "mine"
    assert (workspace / "soft").read_text() == (workspace / "hard").read_text() == "new"
    assert (workspace / "hard").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(workspace)) == ["directory", "hard", "soft"]


def receive_first_message(cassette_path, workspace):
    with start_replay(cassette_path, f"--root=project={workspace}", "--trusted") as replay:
        replay.play_transcript([*build_handshake(workspace), build_prompt(3, "Go")])
        return replay.read()


@pytest.mark.parametrize(
    ("live", "new", "expected"),
    [
        ("key=mine\n", f"KEY={KEY}\n", "KEY=mine"),
        ("key=mine\nmore\n", f"KEY={KEY}\n", "has changed since the recording"),
        ("key=mine\n", "none\n", "discard the live value"),
    ],
)
def test_write_by_the_client_is_verified_first(workspace, live, new, expected):
    write_files(workspace, {"a": f"key={KEY}\n"})
    params = {"sessionId": "s", "path": str(workspace / "a"), "content": new}
    request = build_request(0, "fs/write_text_file", params, AGENT)
    actions = request, {"a": new}, build_response(0, {}, CLIENT)
    turn = RecordedTurn(workspace, *actions, environ={"MY_KEY": KEY})
    write_files(workspace, {"a": live})
    assert expected in str(receive_first_message(turn.path, workspace))


@pytest.mark.parametrize(
    ("method", "params", "outcome", "expected"),
    [
        ("fs/write_text_file", {"content": "new"}, "result", "only in a temporary directory"),
        ("fs/write_text_file", {"content": "new"}, "error", "'method': 'fs/write_text_file'"),
        ("terminal/create", {"command": "echo [redacted:1] > a"}, "result", "cannot be restored"),
    ],
)
def test_version_1_request_that_would_damage_a_file_is_checked(
    workspace, method, params, outcome, expected
):
    write_files(workspace, {"a": "mine"})
    request = build_request(0, method, {"sessionId": "s", "path": "/~workspace~/a"} | params, AGENT)
    turn = [request, Entry(CLIENT, {"id": 0, outcome: {}}), build_prompt_response(3)]
    path = write_cassette(workspace.parent, [*build_handshake(), build_prompt(3, "Go"), *turn])
    assert expected in str(receive_first_message(path, workspace))
