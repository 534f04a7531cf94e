import subprocess
from pathlib import Path

from click.testing import CliRunner

from acp_conformance.cli.show import run_subcommand as show
from acp_harness.cassette.render import render_transcript
from acp_harness.wire.transcript import AGENT, Entry, Exit, Junk
from tests.cassette.builders import (
    build_cancel,
    build_chunk,
    build_prompt,
    build_prompt_response,
    write_cassette,
)


def run_show(*arguments):
    return CliRunner().invoke(show, list(map(str, arguments)))


def test_a_slice_is_numbered_marked_and_safe_to_print():
    unusual = [{"id": "a", "error": {"code": 1}}, {"level": "info"}, {"method": "m", "params": [1]}]
    transcript = [
        build_prompt(3, "Delete build/"),
        build_chunk("x"),
        build_cancel(),
        build_prompt_response(3),
    ]
    transcript += [
        Entry(AGENT, event) for event in (*unusual, Junk(b"\xc2\x9b2J", "not-json"), Exit(-9))
    ]
    assert render_transcript(transcript, [0, *range(2, 9)], marked=[3]) == [
        '  1 client  session/prompt #3  "Delete build/"',
        "  3 client  session/cancel",
        '> 4 agent   result #3  {"stopReason": "end_turn"}',
        '  5 agent   error #"a"  {"code": 1}',
        '  6 agent   {"level": "info"}',
        "  7 agent   m  [1]",
        '  8 agent   line (not-json)  "\\x9b2J"',
        "  9 agent   is ended by SIGKILL",
    ]


def test_show_prints_every_kind_of_entry():
    output = run_show("--times", Path(__file__).with_name("version-1.jsonl")).stdout
    assert "Process 2 of 2: agent --api-key '[redacted:api-key]' acp" in output
    for part in ('stderr  "starting\\n"', "writes bin/run.sh", "deletes old.txt", "status 3"):
        assert part in output
    assert "   4    0.500 agent   result #1" in output


def test_show_joins_chunks_unless_asked_not_to(tmp_path):
    path = write_cassette(
        tmp_path,
        [
            build_prompt(1, "x" * 500),
            build_chunk("Hel"),
            build_chunk("lo"),
            build_prompt_response(1),
        ],
    )
    assert '2 agent   session/update  agent_message_chunk "Hello"\n  4 ' in run_show(path).stdout
    assert '"lo"' in run_show("--chunks", path).stdout
    assert "x" * 500 not in run_show(path).stdout
    assert "x" * 500 in run_show("--full", path).stdout


def test_show_refuses_a_damaged_file_in_one_line(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"acp-cassette":1}\n=======\n')
    result = subprocess.run(["acp-harness", "show", path], capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith(f"acp-harness: {path}:2: an unresolved merge conflict")


def test_exact_writes_are_shown(tmp_path):
    split = [
        build_chunk("a")._replace(writes=(b"{\xe7", b"}\n")),
        build_chunk("b")._replace(writes=()),
    ]
    output = run_show(write_cassette(tmp_path, split)).stdout
    assert r"in 2 writes: b'{\xe7' | b'}\n'" in output
    assert output.endswith(" in the same write\n")
