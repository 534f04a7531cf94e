"""The data that the viewer displays, and `show --html` without a browser."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_conformance.cli.show import run_subcommand as show
from acp_conformance.viewer.content import MAX_COMPARED_LINES, format_diff
from acp_conformance.viewer.page import Trace, build_trace_data
from acp_conformance.viewer.rows import MAX_STRING_LENGTH
from acp_harness.cassette.format import Process, load, save
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Exit, Junk, Stderr
from tests.redaction.samples import TOKEN
from tests.viewer.samples import (
    PATH,
    build_call,
    build_chunk,
    build_entry,
    build_prompt,
    build_update,
    build_v1_transcript,
    build_v2_transcript,
)

V1, V2 = build_v1_transcript(), build_v2_transcript()
CASSETTES = sorted((Path(__file__).parents[2] / "cassettes").glob("*.jsonl"))


def build_data(transcript):
    data = build_trace_data(Trace("trace", transcript))
    return data | {key: list(data[key]) for key in ("rows", "items")}


def summarize_items(transcript):
    return [
        (item["type"], item["title"], item["status"], item["text"], *item["sections"])
        for item in build_data(transcript)["items"]
        if item["type"] != "event"
    ]


def assert_each_entry_has_one_item(transcript):
    indexes = [index for item in build_data(transcript)["items"] for index in item["entries"]]
    assert sorted(indexes) == list(range(len(transcript)))


def test_v1_chunks_are_joined_and_tool_updates_are_merged():
    diff = "@@ -1,2 +1,4 @@\n def mean(values):\n+    if not values:\n+        return 0.0\n"
    diff += "     return sum(values) / len(values)"
    assert summarize_items(V1) == [
        ("user", "", "", "mean([]) raises ZeroDivisionError. Fix it."),
        ("thought", "", "", "The function needs a guard for the empty list."),
        ("tool", "Edit stats.py", "completed", "", ("diff", PATH, diff)),
        ("permission", "Edit stats.py", "Allow", ""),
        ("agent", "", "", "mean now returns 0.0 for an empty list."),
        ("end", "turn ended", "end_turn", ""),
    ]


def test_v2_updates_are_upserts_and_the_prompt_is_shown_once():
    assert summarize_items(V2) == [
        ("user", "", "", "Build it"),
        ("agent", "", "", "Built it."),
        ("tool", "Move", "", "", ("diff", "move /app/a → /app/b", "@@ -1 +1 @@\n-old\n+new\n")),
        ("permission", "Run?", "cancelled", "make"),
        ("terminal", "make", "exit 0", "", ("text", "", "é")),
        ("end", "turn ended", "end_turn", ""),
    ]


@pytest.mark.parametrize(("transcript", "version"), [(V1, 1), (V2, 2)])
def test_a_one_sided_excerpt_has_its_version_and_turn_end(transcript, version):
    excerpt = [entry for entry in transcript[4:] if entry.sender == AGENT]
    assert build_data(excerpt)["version"] == version
    assert summarize_items(excerpt)[-1] == ("end", "turn ended", "end_turn", "")


def test_chunks_are_joined_per_session_and_a_replay_is_shown_again():
    transcript = [
        *(build_chunk(0, "a"), build_chunk(0, "x", session="other"), build_chunk(0, "b")),
        build_chunk(0, "c", messageId="1"),
        build_call(CLIENT, 0, 1, "session/load", sessionId="s"),
        build_chunk(0, "c", messageId="1"),
    ]
    assert [item[3] for item in summarize_items(transcript)] == ["ab", "x", "c", "c"]


def test_v1_terminals_plans_and_failed_prompts_become_items():
    terminal = {"sessionId": "s", "terminalId": "x"}
    transcript = [
        build_prompt(0, 1, "List"),
        build_update(
            0, "plan", entries=[{"content": "A", "status": "completed"}, {"content": "B"}]
        ),
        build_call(AGENT, 0, 1, "terminal/create", sessionId="s", command="ls", args=["-l"]),
        build_entry(CLIENT, 0, id=1, result={"terminalId": "x"}),
        build_call(AGENT, 0, 2, "terminal/output", **terminal),
        build_entry(CLIENT, 0, id=2, result={"output": "a\n", "exitStatus": {"signal": "SIGKILL"}}),
        build_entry(AGENT, 0, id=1, error={"code": -32603, "message": "Overloaded"}),
    ]
    assert summarize_items(transcript)[1:] == [
        ("plan", "", "", "☑ A\n☐ B"),
        ("terminal", "ls -l", "SIGKILL", "", ("text", "", "a\n")),
        ("end", "turn ended", "error", ""),
    ]
    assert build_data(transcript)["items"][-1]["detail"] == "Overloaded"


def test_requests_are_paired_by_sender_and_id():
    pairs = {index: row.pair for index, row in enumerate(build_data(V1)["rows"]) if row.pair}
    assert pairs == {0: 1, 2: 3, 3: 2, 4: 16, 9: 10, 10: 9, 16: 4}


@pytest.mark.parametrize(("transcript", "response", "turn"), [(V1, 4, 4), (V2, 0.25, 2)])
def test_a_turn_lasts_until_its_version_ends_it(transcript, response, turn):
    medians = {row["name"]: row["median"] for row in build_data(transcript)["latency"]}
    names = ("time to first chunk", "session/prompt", "whole turn")
    assert [medians[name] for name in names] == [0.5, response, turn]


def test_latency_statistics_count_errors_and_missing_responses():
    transcript = [build_call(CLIENT, 0, number, "_ping") for number in range(21)]
    transcript += [build_entry(AGENT, number, id=number, result={}) for number in range(1, 20)]
    transcript.append(build_entry(AGENT, 100, id=20, error={"code": 1, "message": "No"}))
    assert build_data(transcript)["latency"] == [
        {"group": "client", "name": "_ping", "count": 21, "incomplete": 1, "errors": 1}
        | {"min": 1, "median": 10.5, "p95": 19, "max": 100, "slowest": 20}
    ]


def test_a_chunk_after_the_turn_is_not_its_first_chunk():
    transcript = [V1[4], V1[-1], build_chunk(6, "late")]
    assert build_data(transcript)["turns"] == [[0, None, 1]]


def test_a_large_rewrite_is_shown_without_matching_lines():
    old, new = ("".join(f"{mark}\n" * (MAX_COMPARED_LINES + 1)) for mark in "ab")
    lines = format_diff(f"top\n{old}end", f"top\n{new}end").split("\n")
    assert (lines[0], set(lines[1:])) == ("@@ -2,2001 +2,2001 @@", {"-a", "+b"})


def test_a_long_string_is_truncated_with_a_note():
    (row,) = build_data([build_chunk(0, "x" * (MAX_STRING_LENGTH + 7))])["rows"]
    assert json.loads(row.source)["params"]["update"]["content"]["text"].endswith(
        "x… [7 more characters]"
    )


@pytest.mark.parametrize("path", CASSETTES, ids=lambda path: path.stem)
def test_real_recordings_lose_no_entry(path):
    for process in load(path):
        assert_each_entry_has_one_item(process.transcript)


def replace_random_field(value, draw):
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 4)) == 4:
        return draw(st.sampled_from([None, 1, "x", [], [None], {}, {"type": "diff"}]))
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = replace_random_field(value[key], draw)
    return copy


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([V1, V2]), st.data())
def test_invalid_messages_lose_no_entry(transcript, data):
    messages = [replace_random_field(entry.message, data.draw) for entry in transcript]
    events = [Stderr("a"), Stderr("b"), Junk(b"\xff", "not-utf8"), Exit(1)]
    assert_each_entry_has_one_item(
        [
            entry._replace(message=message) if isinstance(message, dict) else entry
            for entry, message in zip(transcript, messages, strict=True)
        ]
        + [Entry(AGENT, event) for event in events]
    )


def run_show(*arguments):
    return CliRunner().invoke(show, list(map(str, arguments)))


def parse_traces(page):
    return [json.loads(text) for text in re.findall(r'class="trace"[^>]*>([^<]*)', page)]


def test_each_process_has_its_own_findings(tmp_path):
    processes = [Process(["a", "--version"], [Entry(AGENT, Exit(0))]), Process(["a"], V1)]
    save(path := tmp_path / "a.jsonl", processes)
    first, second = parse_traces(run_show(path, "--html", "-").stdout)
    assert (first["findings"], first["note"][:11]) == ([], "Not checked")
    assert [(item["rule"], item["entries"][-1]) for item in second["findings"]] == [
        ("path.absolute", 8)
    ]


def test_the_page_has_no_secret_even_across_chunks(tmp_path):
    transcript = [
        build_chunk(0, f"ghp_{TOKEN[:9]}"),
        build_chunk(0, TOKEN[9:]),
        build_update(
            0, "tool_call", toolCallId="t", title="t", locations=[{"path": f"ghp_{TOKEN}"}]
        ),
    ]
    (path := tmp_path / "a.log").write_text("\n".join(json.dumps(e.message) for e in transcript))
    page = run_show(path, "--html", "-").stdout
    (trace,) = parse_traces(page)
    assert TOKEN[9:] not in page
    assert trace["findings"][0]["got"].startswith('"[redacted')
    assert "no message from the client" in trace["note"]


def test_only_a_page_is_overwritten_and_a_large_input_is_refused(tmp_path, monkeypatch):
    save(path := tmp_path / "a.jsonl", [Process(["a"], V1)])
    for _ in range(2):
        assert run_show(path, "--html", tmp_path / "a.html").exit_code == 0
    assert "not an HTML page" in run_show(path, "--html", path).output
    assert len(load(path)[0].transcript) == len(V1)
    monkeypatch.setattr("acp_conformance.cli.show_html.MAX_INPUT_BYTES", 10)
    assert "larger than the limit" in run_show(path, "--html", "-").output


def test_the_streamed_page_holds_every_row_and_item(tmp_path):
    transcript = [build_update(1, "tool_call", toolCallId=f"<{n}>") for n in range(250)]
    transcript += [build_chunk(2, f"{number} ") for number in range(250)]
    save(tmp_path / "a.jsonl", [Process(["a"], transcript)])
    page = CliRunner().invoke(show, [f"{tmp_path}/a.jsonl", "--html", "-"]).stdout
    data = json.loads(re.search(r'class="trace"[^>]*>([^<]*)</script>', page)[1])
    expected = json.loads(json.dumps(build_data(load(tmp_path / "a.jsonl")[0].transcript)))
    assert (len(data["rows"]), len(data["items"])) == (500, 251)
    assert (data["rows"], data["items"]) == (expected["rows"], expected["items"])
