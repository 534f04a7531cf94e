"""Values that differ between a recording and its replay: masks, keys, directories and times."""

import re
import uuid

import pytest

from acp_fake_agent.record.cassette_builder import build_cassette
from acp_fake_agent.record.store import store_cassette
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.cassette.format import Process
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.stability import is_same_conversation
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Eof, Stderr
from tests.cassette.builders import (
    build_chunk,
    build_file_change,
    build_handshake,
    build_prompt,
    build_prompt_response,
    build_request,
    build_response,
    build_tool_completion,
    build_turn,
    build_update,
    start_replay,
    write_cassette,
)
from tests.replay.file_helpers import RecordedTurn, create_editor


def normalize_transcript(transcript, workspaces, **options):
    recording = Recording(Process(["agent", "acp"], transcript), {}, "", list(map(str, workspaces)))
    return build_cassette([recording], "", [], [], **options)[0]


def test_masked_value_is_carried_into_split_chunks_and_files(workspace, tmp_path):
    def build_conversation(run_id):
        return [
            *build_handshake(workspace),
            build_prompt(3, f"Start {run_id}"),
            build_file_change(f"{run_id}.txt", run_id.encode()),
            *map(build_chunk, (f"DONE {run_id[:6]}", f"{run_id[6:]}, not run-11119")),
            build_prompt_response(3),
        ]

    masks = [re.compile(r"run-\d+")]
    (process,) = normalize_transcript(build_conversation("run-1111"), [workspace], masks=masks)
    with start_replay(write_cassette(tmp_path, process.transcript), r"--mask=run-\d+") as fake:
        chunks = fake.play_transcript(build_conversation("run-2222"))[2:4]
    text = "".join(chunk["params"]["update"]["content"]["text"] for chunk in chunks)
    assert text == "DONE run-2222, not run-11119"
    assert (workspace / "run-2222.txt").read_text() == "run-2222"


def test_file_with_a_masked_value_matches_its_digest(workspace):
    (workspace / "log.md").write_text("run-1111\nold\n")
    turn = RecordedTurn(workspace, {"log.md": "run-1111\nnew\n"})
    (workspace / "log.md").write_text("run-2222\nold\n")
    create_editor(workspace, masked={"run-1111": "run-2222"}).apply_step(turn.events)
    assert (workspace / "log.md").read_text() == "run-2222\nnew\n"


@pytest.mark.parametrize(("pattern", "is_drift"), [("aab", False), ("abc", True), ("aaa", True)])
def test_idempotency_keys_may_differ_if_retries_repeat_them(workspace, tmp_path, pattern, is_drift):
    def build_conversation(letters):
        keys, entries = (
            {letter: str(uuid.uuid4()) for letter in letters},
            build_handshake(workspace),
        )
        for request_id, letter in enumerate(letters, 3):
            prompt = build_prompt(request_id, "Go")
            prompt.message["params"]["idempotencyKey"] = keys[letter]
            entries += [prompt, build_prompt_response(request_id)]
        return entries

    (process,) = normalize_transcript(build_conversation("aab"), [workspace])
    assert process == normalize_transcript(build_conversation("aab"), [workspace])[0]
    with start_replay(write_cassette(tmp_path, process.transcript)) as fake:
        fake.send_entries(
            *(entry for entry in build_conversation(pattern) if entry.sender == CLIENT)
        )
        assert (fake.wait_for_exit(), "does not have" in fake.errors) == (is_drift, is_drift)


def test_edit_in_an_additional_directory_is_replayed(workspace, tmp_path):
    def build_setup(directory):
        directory.mkdir()
        params = {"cwd": str(workspace), "additionalDirectories": [str(directory)]}
        return [build_request(9, "session/new", params), build_response(9, {"sessionId": "t"})]

    first, second = tmp_path / "first", tmp_path / "second"
    turn = RecordedTurn(workspace, *build_setup(first), {"../first/report": "x"})
    with start_replay(turn.path) as fake:
        opening = [*build_handshake(workspace), build_prompt(3, "Go")]
        fake.play_transcript([*opening, *build_setup(second), build_prompt_response(3)])
    assert (second / "report").read_text() == "x"


def test_edit_outside_the_workspaces_is_named(workspace, tmp_path):
    written, read = tmp_path / "written", tmp_path / "absent"
    command = build_tool_completion(rawInput={"command": f"cat {read} > {written}"})
    turn = RecordedTurn(workspace, build_chunk("x"), lambda: touch_until_newer(written), command)
    assert [f"change to {written} is not recorded" in text for text in turn.warnings] == [True]


def touch_until_newer(path):
    """File timestamps lag the clock by up to one tick, so write until the timestamp advances."""
    path.write_text("")
    first_time = path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == first_time:
        path.write_text("")


def test_background_edit_between_turns_is_recorded_if_its_tool_call_names_it(workspace):
    turn = RecordedTurn(
        workspace,
        build_update("tool_call", toolCallId="t", rawInput={"command": "make > built.txt"}),
        build_prompt_response(3),
        {"built.txt": "by the agent", "notes.txt": "by the user"},
        build_tool_completion(),
    )
    assert turn.paths == ["built.txt"]
    assert "notes.txt is not recorded" in turn.warnings[0]


def test_path_in_a_git_patch_is_replaced_also_when_quoted(workspace):
    quoted = str(workspace).replace("ö", r"\303\266")
    patch = {"format": "git_patch", "text": f'--- "{quoted}/a"\n+++ {workspace}/a\n'}
    turn = RecordedTurn(
        workspace, build_tool_completion(content=[{"type": "diff", "patch": patch}])
    )
    assert r"--- \"/~workspace~/a\"\n+++ /~workspace~/a" in turn.text


@pytest.mark.parametrize("target", ["../outside", ".git/hooks/pre-commit", "unverified"])
@pytest.mark.parametrize("was_rejected", [False, True])
def test_client_is_never_asked_for_an_unsafe_write(workspace, tmp_path, target, was_rejected):
    (path := workspace / target).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    content = "other" if target == "unverified" else "mine, and a command"
    params = {"sessionId": "s", "path": str(path), "content": content}
    opening = [*build_handshake(workspace), build_prompt(3, "Go")]
    outcome = {"error": {"code": 1, "message": "no"}} if was_rejected else {"result": {}}
    write = [
        build_request(0, "fs/write_text_file", params, AGENT),
        Entry(CLIENT, {"id": 0} | outcome),
    ]
    with start_replay(
        write_cassette(tmp_path, opening + write), f"--root=project={tmp_path}"
    ) as fake:
        fake.play_transcript(opening)
        message = fake.read()
    if was_rejected and target != "../outside":
        assert message["params"]["content"] == "mine"
    else:
        assert "is refused" in message["error"]["message"]


def test_only_times_and_the_order_of_status_messages_may_differ():
    def build_recording(number, reply="Hi"):
        log = Entry(
            AGENT, Stderr(f"2027-01-0{number}T10:00:00.1Z durationMs={number} in {number}ms")
        )
        info = build_update("session_info_update", updatedAt=f"2027-01-0{number}")
        entries = [*build_handshake(), *build_turn(3, "Go", reply)]
        entries[number:number] = [log, info]
        return normalize_transcript(entries, [])

    first, second = build_recording(2), build_recording(4)
    assert first[0].transcript[2].message == second[0].transcript[4].message
    assert is_same_conversation(first, second)
    assert not is_same_conversation(first, build_recording(2, "Ho"))


TITLE = build_update("session_info_update", title="Go")


@pytest.mark.parametrize(
    ("index", "entry", "may_disappear", "may_appear"),
    [
        (5, Entry(AGENT, Stderr("working")), False, False),
        (6, Entry(AGENT, Stderr("idle")), True, True),
        (7, Entry(AGENT, Stderr("key [redacted:1]")), True, False),
        (6, build_update("usage_update", used=1), False, False),
        (6, TITLE, True, False),
        (7, TITLE, True, True),
    ],
)
def test_background_output_may_be_missing(index, entry, may_disappear, may_appear):
    entries = [
        *build_handshake(),
        build_prompt(3, "Go"),
        build_prompt_response(3),
        Entry(CLIENT, Eof()),
    ]
    short, long = [Process([], entries)], [Process([], [*entries[:index], entry, *entries[index:]])]
    assert is_same_conversation(long, short) == may_disappear
    assert is_same_conversation(short, long) == may_appear


def test_recording_never_replaces_a_file_that_is_no_cassette(tmp_path):
    (path := tmp_path / "data.jsonl").write_text('{"row": 1}\n')
    with pytest.raises(UsageError, match="not a cassette"):
        store_cassette(str(path), [Process(["agent"], [])])
    assert path.read_text() == '{"row": 1}\n'
