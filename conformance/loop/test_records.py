"""The run directory, and the redaction of secrets in it."""

import base64
import json
import re
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.loop.redaction import LoopRedactor
from acp_harness.loop.update_redaction import UpdateRedactor
from acp_harness.settings.cursor import CursorSettings
from conformance.loop.fake_backend import (
    build_verdict_block,
    fail_turn,
    finish,
    send_text,
    send_thought,
    send_tool_call,
)
from conformance.loop.workspace_fixture import KEY, LoopWorkspace

covers = pytest.mark.covers


@covers("A-1")
@settings(max_examples=15)
@given(st.text("aZ0._-/ é\n", max_size=4))
@example("x" * 128)
@example("x" * 129)
@example("a\n")
def test_a_run_id_is_checked_and_used_once(run_id):
    with LoopWorkspace("- [x] done") as workspace:
        valid = run_id[:1].isalnum() and len(run_id) <= 128 and set(run_id) <= set("aZ0._-x")
        codes = [
            workspace.invoke_command("run", "--plan=plan.md", f"--run-id={run_id}").code
            for _ in "12"
        ]
        assert codes == [0 if valid else 2, 2]
        assert (workspace.directory / ".cursorloop").exists() == valid


@covers("A-1", "A-6")
def test_state_directory_is_ignored_by_git(workspace, snapshot):
    def run_git(*arguments):
        return subprocess.check_output(
            ["git", *arguments], cwd=workspace.directory, env=workspace.env
        )

    run_git("init", "-q")
    run_id = workspace.run_plan(finish, command="run --plan plan.md").err.split()[2]
    assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{8}", run_id)
    made = (
        path.relative_to(workspace.directory) for path in workspace.directory.glob(".cursor*/**/*")
    )
    assert sorted(str(path).replace(run_id, "ID") for path in made) == snapshot
    run_git("add", "-A")
    assert run_git("ls-files") == b"plan.md\n"


def read_streamed_text(workspace, kind):
    events = [
        line["payload"]
        for line in workspace.read_json_lines("events.jsonl")
        if line["event_type"] == kind
    ]
    return "".join(event["content"]["text"] for event in events)


@covers("A-5", "X-21")
@settings(max_examples=25)
@given(
    key=st.sampled_from([KEY, "two words", 'quo"te\\d']),
    other=st.sampled_from([None, "crsr_" + "aB3d" * 4]),
    size=st.integers(1, 30),
    in_file=st.booleans(),
)
def test_api_key_is_redacted_across_chunks(key, other, size, in_file):
    secret = other or key
    with LoopWorkspace("Free text.", CURSOR_API_KEY="" if in_file else key) as workspace:
        config = workspace.write_file(
            "cursorloop.toml", f"api_key = {json.dumps(key)}" if in_file else ""
        )
        text = f"It is{secret}, you see.\n{build_verdict_block(True, summary=f'Found {secret}')}"
        pieces = [text[start : start + size] for start in range(0, len(text), size)]
        stream = [
            step
            for piece in pieces
            for step in (send_text(piece), send_thought(piece), send_tool_call())
        ]
        queue = workspace.build_command_step("prompt", f"Use {secret}")
        scripts = (
            [queue, send_tool_call(rawInput={secret: [secret]}), fail_turn(f"Bad {secret}")],
            [send_tool_call()],  # The resend. The queued text belongs to the next turn.
            stream,
        )
        result = workspace.run_plan(*scripts, flags="--log-level debug --log-file log.jsonl")
        config.unlink()
        assert result.out == "Done: Found ***\n"
        for kind in ("agent_message_chunk", "agent_thought_chunk"):
            assert (
                read_streamed_text(workspace, kind)
                == f"It is***, you see.\n{build_verdict_block(True, summary='Found ***')}"
            )
        everything = workspace.read_all_files() + result.err
        assert secret not in everything
        assert json.dumps(secret)[1:-1] not in everything


@covers("A-5")
@settings(max_examples=20)
@given(size=st.integers(1, 30), is_cumulative=st.booleans(), has_final_status=st.booleans())
def test_api_key_is_redacted_across_tool_updates(size, is_cumulative, has_final_status):
    text, updates = f"key {KEY} end", []
    for end in range(size, len(text) + size, size):
        content = [{"type": "content", "content": {"type": "text", "text": text[:end]}}]
        meta = {"terminal_output": {"data": text[end - size : end]}}
        updates.append({"content": content} if is_cumulative else {"_meta": meta})
    updates += [{"status": "completed"}] * has_final_status
    call = {"sessionUpdate": "tool_call_update", "toolCallId": "a"}
    redactor = UpdateRedactor(LoopRedactor(CursorSettings({"CURSOR_API_KEY": KEY})))
    written = [*redactor.redact_updates([call | update for update in updates]), *redactor.flush()]
    outputs = [each["content"][0]["content"]["text"] for each in written if "content" in each]
    deltas = [each["_meta"]["terminal_output"]["data"] for each in written if "_meta" in each]
    assert (outputs[-1] if is_cumulative else "".join(deltas)) == "key *** end"
    assert all("key *** end".startswith(output) for output in outputs)


@covers("A-5")
@settings(max_examples=10)
@given(size=st.integers(1, 30))
def test_api_key_is_redacted_across_v2_output_chunks(size):
    text, updates = f"key {KEY} end", []
    terminal = {"sessionUpdate": "terminal_output_chunk", "terminalId": "t"}
    call = {"sessionUpdate": "tool_call_content_chunk", "toolCallId": "a"}
    for start in range(0, len(text), size):
        chunk = text[start : start + size]
        content = {"type": "content", "content": {"type": "text", "text": chunk}}
        data = base64.b64encode(chunk.encode()).decode()
        updates += [terminal | {"data": data}, call | {"content": content}]
    redactor = UpdateRedactor(LoopRedactor(CursorSettings({"CURSOR_API_KEY": KEY})))
    written = [*redactor.redact_updates(updates), *redactor.flush()]
    outputs = [base64.b64decode(each["data"]).decode() for each in written if "data" in each]
    texts = [each["content"]["content"]["text"] for each in written if "content" in each]
    assert "".join(outputs) == "".join(texts) == "key *** end"


@covers("A-5")
@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["List files", "a.py"], ["List ", "List files", "", "a.py"]),
        ([f"key {KEY[:8]}", f"{KEY[8:]}\n"], ["key ", f"{KEY[8:]}\n"]),
    ],
)
def test_replaced_tool_output_is_written_whole_unless_it_ends_inside_a_secret(texts, expected):
    call = {"sessionUpdate": "tool_call_update", "toolCallId": "a"}
    blocks = [{"type": "content", "content": {"type": "text", "text": text}} for text in texts]
    redactor = UpdateRedactor(LoopRedactor(CursorSettings({"CURSOR_API_KEY": KEY})))
    updates = [call | {"content": [block]} for block in blocks]
    written = [*redactor.redact_updates(updates), *redactor.flush()]
    assert [each["content"][0]["content"]["text"] for each in written] == expected


@covers("A-5")
@settings(max_examples=6)
@given(change_format=st.sampled_from([str, str.upper, lambda key: key.title().replace("_", "-")]))
def test_value_under_secret_key_is_redacted(change_format):
    names = "api_key apikey cursor_api_key x_api_key authorization authorization_token "
    names += "access_token refresh_token client_secret secret secret_value password bearer"
    keys = [change_format(name) for name in names.split()]
    harmless = {"short": "crsr_" + "a" * 15, "secretary": 1}
    with LoopWorkspace() as workspace:
        workspace.run_plan(
            [send_tool_call(rawInput=[{key: {"pin": 1234} for key in keys} | harmless]), *finish]
        )
        written = workspace.read_json_lines("events.jsonl")[0]["payload"]["rawInput"]
        assert written == [dict.fromkeys(keys, "***") | harmless]


@covers("L-4")
@settings(max_examples=3)
@given(depth=st.sampled_from([99, 100, 900]))
def test_deep_nesting_is_truncated(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    with LoopWorkspace() as workspace:
        assert workspace.run_plan([send_tool_call(rawInput=value), *finish]).code == 0
        assert ("core" in (workspace.run_directory / "events.jsonl").read_text()) == (depth < 100)


@covers("A-3")
@settings(max_examples=4)
@given(partial_line=st.sampled_from(["{", '{"timestamp": "20']))
def test_partial_line_is_skipped_and_truncated(partial_line):
    with LoopWorkspace() as workspace:
        workspace.run_until_crash([send_text("Working on it.")])
        whole = workspace.invoke_command("logs").out
        for name in ("audit.jsonl", "events.jsonl"):
            with (workspace.run_directory / name).open("a") as file:
                file.write(partial_line)
        assert workspace.invoke_command("logs").out == whole
        assert workspace.resume_run(finish).code == 0
        kinds = [line["event_type"] for line in workspace.read_json_lines("audit.jsonl")]
        assert kinds == ["started", "started", "turn", "finished"]
        assert workspace.read_json_lines("events.jsonl")
