"""Redaction of whole transcripts."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.cassette.redact import Redactor
from acp_harness.wire.jsonrpc import build_notification
from acp_harness.wire.transcript import AGENT, Entry, FileChange, Hunk, Junk, Stderr
from tests.cassette.builders import (
    build_chunk,
    build_file_change,
    build_new_session,
    build_prompt,
    build_prompt_response,
    build_response,
    build_text_block,
    build_tool_completion,
    build_update,
    join_chunk_text,
)
from tests.redaction.samples import (
    LINE_FORMATS,
    RSA_KEY,
    SAMPLES,
    TOKEN,
    build_sample,
    decorate_lines,
    find_leaks,
    split_text,
)

KEY = "dümmy-4f9a1c77e2"
samples = st.sampled_from([build_sample("%s", KEY), *SAMPLES])
line_formats = st.sampled_from(list(LINE_FORMATS.values()))
cut_lists = st.lists(st.integers(0, 600), max_size=12)


def build_terminal_chunk(data, terminal_id="t"):
    encoded = base64.b64encode(data).decode()
    return build_update("terminal_output_chunk", terminalId=terminal_id, data=encoded)


def get_update(entry):
    return entry.message["params"]["update"]


@given(samples, line_formats, cut_lists)
def test_no_split_into_chunks_leaks_a_secret(sample, line_format, cuts):
    text = decorate_lines(sample.text, line_format)
    transcript = []
    for chunk in split_text(text, cuts):
        transcript += [build_chunk(chunk), build_chunk("x", "other"), build_tool_completion()]
        transcript.append(Entry(AGENT, Stderr(chunk)))

    redacted = Redactor({"KEY": KEY}).transcript(transcript)

    assert len(redacted) == len(transcript)
    assert redacted[1::4] == transcript[1::4]
    assert not find_leaks(sample, join_chunk_text(redacted[::4]))
    assert not find_leaks(sample, "".join(entry.message.text for entry in redacted[3::4]))


@given(samples, line_formats, cut_lists)
def test_base64_terminal_output_is_redacted_as_text(sample, line_format, cuts):
    text = decorate_lines(sample.text, line_format)
    transcript = [build_terminal_chunk(chunk) for chunk in split_text(text.encode(), cuts)]
    snapshot = {"data": base64.b64encode(b"\xff " + text.encode()).decode()}
    transcript.append(build_update("terminal_update", terminalId="t", output=snapshot))

    *chunks, last = map(get_update, Redactor({"KEY": KEY}).transcript(transcript))

    expected = Redactor({"KEY": KEY}).redact_text(text).encode()
    assert b"".join(base64.b64decode(chunk["data"]) for chunk in chunks) == expected
    assert base64.b64decode(last["output"]["data"]) == b"\xff " + expected


def test_a_token_after_a_tool_call_is_found_although_the_joined_text_hides_its_start():
    transcript = [build_chunk("Looking"), build_tool_completion(), build_chunk(f"ghp_{TOKEN}")]
    assert join_chunk_text(Redactor().transcript(transcript)) == "Looking[redacted]"


def test_cumulative_tool_output_is_not_joined():
    outputs = [f"got ghp_{TOKEN}", f"got ghp_{TOKEN} done"]
    contents = [[{"type": "content", "content": build_text_block(text)}] for text in outputs]
    redacted = Redactor().transcript([build_tool_completion(content=item) for item in contents])
    texts = [get_update(entry)["content"][0]["content"]["text"] for entry in redacted]
    assert texts == ["got [redacted]", "got [redacted] done"]


def test_a_secret_found_by_its_context_is_redacted_without_it():
    transcript = [build_chunk("It is q7-Zk4-xw9. "), build_prompt(1, "DB_PASSWORD=q7-Zk4-xw9")]
    assert join_chunk_text(Redactor().transcript(transcript)) == "It is [redacted]. "


def test_mcp_values_are_redacted_in_place_and_only_rare_ones_elsewhere():
    server = {
        "args": ["--token", "t"],
        "env": [{"name": "DEBUG", "value": "1"}, {"name": "ANYTHING", "value": KEY}],
        "headers": [{"name": "Authorization", "value": "Bearer open-sesame"}],
    }
    redacted = Redactor().transcript(
        [*build_new_session(1, "/w", servers=[server]), build_chunk(f"1 t {KEY} open-sesame")]
    )
    assert redacted[0].message["params"]["mcpServers"] == [
        {
            "args": ["--token", "[redacted:token]"],
            "env": [
                {"name": "DEBUG", "value": "[redacted:DEBUG]"},
                {"name": "ANYTHING", "value": "[redacted:ANYTHING]"},
            ],
            "headers": [{"name": "Authorization", "value": "Bearer [redacted:Authorization]"}],
        }
    ]
    assert join_chunk_text(redacted) == "1 t [redacted:ANYTHING] [redacted:Authorization]"
    assert server["env"][1]["value"] == KEY


def test_protocol_values_are_kept_even_if_a_secret_equals_one():
    redactor = Redactor({"A_TOKEN": "end_turn", "B_TOKEN": "completed"}, extra=["session", "text"])
    transcript = [build_prompt(1, "hi"), build_tool_completion(), build_prompt_response(1)]
    assert redactor.transcript(transcript) == transcript


def test_bytes_files_patches_and_exact_writes_are_redacted():
    transcript = [
        build_chunk("safe")._replace(writes=(b"safe " + KEY.encode(),)),
        build_chunk(KEY)._replace(writes=()),
        build_chunk("kept")._replace(writes=(b"kept",)),
        Entry(AGENT, Junk(b"\xff" + KEY.encode(), "not-utf8")),
        build_file_change("a.bin", b"\xff" + KEY.encode()),
        build_file_change(".env", b"PORT=80\nDB_PASS='abc'\nexport OTHER_KEY=from-the-file\n"),
        Entry(AGENT, FileChange("a.py", b"", patch=(Hunk(0, 1, KEY.encode()),))),
        *(Entry(AGENT, Junk(line.encode(), "not-json")) for line in RSA_KEY.text.split("\n")),
        build_chunk(" from-the-file"),
    ]
    redacted = Redactor({"KEY": KEY}).transcript(transcript)
    assert [entry.writes for entry in redacted[:3]] == [None, None, (b"kept",)]
    assert redacted[5].message.content == (
        b"PORT=80\nDB_PASS='[redacted:DB_PASS]'\nexport OTHER_KEY=[redacted:OTHER_KEY]\n"
    )
    assert not find_leaks(RSA_KEY, repr(redacted))
    assert "4f9a1c77e2" not in repr(redacted)
    assert "from-the-file" not in repr(redacted)


ACCOUNT = {"email": "ada@corp.test", "organization": "Initech", "plan": "max"}
STATUS = {
    "state": "authenticated",
    "accounts": [{"label": "Claude Max", "active": True, "name": "Ada", "_meta": ACCOUNT}],
}
LEGACY_STATUS = {"authStatus": {"kind": "account", "label": "Claude Max", "account": ACCOUNT}}


@pytest.mark.parametrize(
    "status",
    [
        Entry(AGENT, build_notification("auth/status_update", STATUS)),
        Entry(AGENT, build_notification("_auth/status_update", LEGACY_STATUS)),
        build_response(1, STATUS),
        build_response(1, {"type": "chat-gpt", "email": ACCOUNT["email"]}),
    ],
)
def test_account_details_are_removed(status):
    transcript = [status, build_chunk("You are ada@corp.test")]
    redacted = Redactor().transcript(transcript)
    text = json.dumps(redacted).lower()
    assert not [word for word in ("ada", "initech", "max") if word in text]
    assert any(enum in text for enum in ('"authenticated"', '"kind": "account"', '"chat-gpt"'))
    assert join_chunk_text(redacted) == "You are [redacted:email]"
    assert Redactor().transcript(transcript, keep_personal_data=True) == transcript


def test_command_descriptions_and_the_plan_of_a_quota_are_removed():
    def build_messages(private):
        commands = [{"name": "deploy", "description": private, "input": {"hint": private}}]
        quota = {"pools": [{"poolId": "plan", "label": "Usage"}], "_meta": {"planType": private}}
        return [
            build_update("available_commands_update", availableCommands=commands),
            build_response(1, {"sessionId": "s", "availableCommands": commands}),
            Entry(AGENT, build_notification("quota/status_update", quota)),
        ]

    assert Redactor().transcript(build_messages("Private")) == build_messages("[removed]")
