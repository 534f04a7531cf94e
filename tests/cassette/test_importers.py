"""Reading other tools' logs, and `convert`."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from acp_conformance.cli.convert import run_subcommand as convert
from acp_harness.cassette.format import CassetteError, load
from acp_harness.cassette.importers import load_traffic
from acp_harness.wire.jsonrpc import build_notification
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Junk, Stderr
from tests.cassette.builders import build_request, build_response, join_chunk_text
from tests.cassette.logs import (
    FORMATS,
    TIMED_FORMATS,
    build_conversation,
    format_lines,
    format_plain,
    format_prefixed,
    format_zed,
    write_log,
)
from tests.redaction.samples import TOKEN

CONVERSATION = build_conversation()
VERSION_1 = Path(__file__).with_name("version-1.jsonl")


def read_transcripts(path):
    return [[Entry(*entry[:2]) for entry in process.transcript] for process in load_traffic(path)]


@pytest.mark.parametrize("format_log", FORMATS)
def test_each_format_gives_the_same_processes(tmp_path, format_log, monkeypatch):
    monkeypatch.setattr("acp_harness.cassette.importers.records._BLOCK_LENGTH", 7)
    assert read_transcripts(write_log(tmp_path, CONVERSATION * 2, format_log)) == [CONVERSATION] * 2


@pytest.mark.parametrize("format_log", TIMED_FORMATS)
def test_times_count_from_the_start_of_each_process(tmp_path, format_log):
    _, second = load_traffic(write_log(tmp_path, CONVERSATION * 2, format_log))
    assert [entry.at for entry in second.transcript] == list(range(len(CONVERSATION)))


@pytest.mark.parametrize("side", [CLIENT, AGENT])
def test_plain_lines_of_one_side_are_attributed_to_it(tmp_path, side):
    entries = [entry for entry in CONVERSATION if entry.sender == side]
    assert read_transcripts(write_log(tmp_path, entries * 2)) == [entries] * 2


def test_extension_messages_in_plain_lines_are_attributed_by_context(tmp_path):
    transcript = [
        *CONVERSATION[:4],
        *(build_request(7, "_x/list"), build_response(7, {})),
        CONVERSATION[4],
        build_request(7, "_x/ask", sender=AGENT),
        Entry(AGENT, build_notification("$/cancel_request", {"requestId": 7})),
        build_response(7, {}, CLIENT),
        Entry(AGENT, build_notification("_x/progress", {})),
    ]
    assert read_transcripts(write_log(tmp_path, transcript)) == [transcript]


@pytest.mark.parametrize("format_log", [format_plain, format_zed])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"# My log\n\n```json\n{text}\n```\n",
        lambda text: '{"_meta": {"note": "a header"}}\n' + text.rstrip(),
    ],
)
def test_a_bom_line_endings_and_a_header_change_nothing(tmp_path, format_log, resave):
    (path := tmp_path / "log").write_bytes(resave(format_log(CONVERSATION)).encode())
    assert read_transcripts(path) == [CONVERSATION]


def test_a_prefix_attributes_an_extension_message(tmp_path):
    transcript = [*CONVERSATION[:5], Entry(CLIENT, build_notification("_x/focus", {}))]
    assert read_transcripts(write_log(tmp_path, transcript, format_prefixed)) == [transcript]


def test_a_debug_copy_of_a_message_is_stderr(tmp_path):
    copy = format_prefixed(CONVERSATION[:1])
    (path := tmp_path / "log").write_text(copy + format_plain(CONVERSATION) + copy)
    assert read_transcripts(path) == [[*CONVERSATION, Entry(AGENT, Stderr(copy))]]


def test_an_initialize_without_a_response_is_its_own_process(tmp_path):
    path = write_log(tmp_path, CONVERSATION[:1] + CONVERSATION)
    assert read_transcripts(path) == [CONVERSATION[:1], CONVERSATION]


@pytest.mark.parametrize("sides", [(CLIENT, AGENT), (AGENT, CLIENT)])
def test_the_concatenated_sides_are_two_one_sided_processes(tmp_path, sides):
    first, second = ([entry for entry in CONVERSATION if entry.sender == side] for side in sides)
    assert read_transcripts(write_log(tmp_path, first + second)) == [first, second]


def test_emdash_events_become_paired_messages(tmp_path):
    events = [
        {"kind": "config_option_set", "configId": "m", "value": "a", "responseConfigOptions": []},
        {"kind": "prompt", "content": []},
        {"kind": "session_update", "update": {"sessionUpdate": "plan"}},
        {"kind": "permission_request", "request": {"options": []}, "resolvedOptionId": "yes"},
        {"kind": "prompt_result", "stopReason": "end_turn"},
    ]
    records = [{"seq": n, "event": event | {"sessionId": "s"}} for n, event in enumerate(events)]
    (path := tmp_path / "log").write_text(format_lines([{"meta": {}}, *records]))
    assert [
        (sender, message.get("id"), message.get("method", message.get("result")))
        for sender, message, *_ in load_traffic(path)[0].transcript
    ] == [
        (CLIENT, "event-0", "session/set_config_option"),
        (AGENT, "event-0", {"configOptions": []}),
        (CLIENT, "s", "session/prompt"),
        (AGENT, None, "session/update"),
        (AGENT, "event-3", "session/request_permission"),
        (CLIENT, "event-3", {"outcome": {"outcome": "selected", "optionId": "yes"}}),
        (AGENT, "s", {"stopReason": "end_turn"}),
    ]


def test_other_lines_are_kept_as_stderr_or_junk(tmp_path):
    records = [
        {"_direction": "stderr", "params": "from Zed"},
        {"dir": "stderr", "line": "wrapped\n"},
        {"dir": "a2c", "line": "Welcome!\n"},
        {"level": "info"},
    ]
    (path := tmp_path / "log").write_text(format_lines(records) + "[INFO] plain")
    assert [entry.message for entry in load_traffic(path)[0].transcript] == [
        Stderr("from Zed\n"),
        Stderr("wrapped\n"),
        Junk(b"Welcome!", "not-json"),
        Stderr('{"level":"info"}\n'),
        Stderr("[INFO] plain"),
    ]


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"hello\n", "1: not a cassette, and not a log in a known format"),
        (b'{"jsonrpc":"2.0","id":NaN}', "1: NaN is not valid JSON"),
        (b"", "1: the file is empty"),
        (b'{"jsonrpc":"2.0"}\n\n{"jsonrpc":"2.', "3: not valid JSON.*truncated"),
        (b'> {"jsonrpc":"2.0"}\n< {"jsonrpc":"2.0",...}', "2: the message after the prefix"),
        ('{"jsonrpc":"2.0"}'.encode("utf-16"), "1: the text is not UTF-8"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "1: .*nested deeper"),
        (b'{"a":' * 100_000, "1: the JSON is nested too deeply"),
        (b'{"a":"' + b"x" * 2_000_000, "1: the record is longer than the limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_unreadable_log_gets_file_line_and_cause(tmp_path, data, error, monkeypatch):
    monkeypatch.setattr("acp_harness.cassette.importers.records.MAX_MESSAGE_BYTES", 400_000)
    (path := tmp_path / "a.log").write_bytes(data)
    with pytest.raises(CassetteError, match=f"a.log:{error}"):
        load_traffic(path)


def test_a_cassette_is_read_with_its_times():
    assert load_traffic(VERSION_1) == load(VERSION_1)


def test_an_error_in_a_pipe_names_the_pipe():
    read_end, write_end = os.pipe()
    os.write(write_end, b'{"jsonrpc":"2.0"}\n{"a')
    os.close(write_end)
    with pytest.raises(CassetteError, match=f"^/dev/fd/{read_end}:2: not valid JSON"):
        load_traffic(f"/dev/fd/{read_end}")
    os.close(read_end)


def run_convert(*arguments):
    return CliRunner().invoke(convert, list(map(str, arguments)))


def test_convert_writes_a_redacted_portable_cassette(tmp_path):
    reply = ["/home/ada/.cache ghp_", TOKEN, " sesame ACME-1"]
    log, output = write_log(tmp_path, build_conversation(reply), format_zed), tmp_path / "a.jsonl"

    result = run_convert(log, "-o", output, "--redact", "sesame", "--redact-pattern", r"ACME-\d")

    assert result.output == f"Wrote {output}: 1 process, 13 entries.\n"
    ((argv, transcript),) = load(output)
    assert argv == ["agent", "acp"]
    assert transcript[2].message["params"]["cwd"] == "/~workspace~"
    assert join_chunk_text(transcript) == "/~home~/.cache [redacted:2] [redacted:1] [redacted:3]"


def test_convert_says_that_an_excerpt_cannot_be_replayed(tmp_path):
    result = run_convert(write_log(tmp_path, CONVERSATION[4:]), "-o", tmp_path / "a.jsonl")
    assert "Process 1 cannot be replayed: it is an excerpt" in result.output
    assert load(tmp_path / "a.jsonl")[0].argv == []


def test_convert_refuses_bad_arguments_and_keeps_the_log(tmp_path):
    log, output = write_log(tmp_path, CONVERSATION), tmp_path / "a.jsonl"
    assert "it is not a cassette" in run_convert(log, "-o", log).output
    assert "already a cassette" in run_convert(VERSION_1, "-o", output).output
    assert "regular expression" in run_convert(log, "-o", output, "--redact-pattern", "(").output
    (tmp_path / "notes").write_text("hello")
    assert "known format" in run_convert(tmp_path / "notes", "-o", output).output
    assert log.read_text() == format_plain(CONVERSATION)
    assert not output.exists()
