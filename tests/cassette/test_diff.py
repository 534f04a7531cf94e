import subprocess
import sys

import pytest
from click.testing import CliRunner

from acp_conformance.cli.diff import run_subcommand as diff
from acp_harness.cassette.convert import convert_log
from acp_harness.cassette.format import save
from acp_harness.cassette.importers import load_traffic
from acp_harness.wire.transcript import AGENT, Entry, Exit, FileChange, Hunk, Stderr
from tests.cassette.builders import (
    build_cancel,
    build_chunk,
    build_file_change,
    build_update,
    write_cassette,
)
from tests.cassette.logs import build_conversation, format_acpx, format_plain, write_log
from tests.redaction.samples import TOKEN

CONVERSATION = build_conversation()


def run_diff(*arguments):
    return CliRunner().invoke(diff, list(map(str, arguments)), standalone_mode=False)


def diff_transcripts(directory, old, new):
    for name in ("old", "new"):
        (directory / name).mkdir()
    return run_diff(write_cassette(directory / "old", old), write_cassette(directory / "new", new))


def test_ids_chunking_paths_secrets_and_the_format_are_ignored(tmp_path):
    def build_log(name, reply, format_log):
        transcript = build_conversation(reply, session=name)
        transcript.insert(-1, build_update("tool_call", name, toolCallId=name, title="Run"))
        return write_log(tmp_path, transcript, format_log, name)

    old = build_log("old", [f"Use ghp_{TOKEN}"], format_plain)
    new = build_log("new", ["Us", "e ghp_", TOKEN[::-1]], format_acpx)
    new.write_text(new.read_text().replace('"id": 3', '"id": "x"').replace("/ada/", "/bob/"))
    save(tmp_path / "cassette", convert_log(load_traffic(new)))

    for path in (new, tmp_path / "cassette"):
        result = run_diff(old, path)
        assert (result.return_value, result.output) == (0, "")


def test_stderr_and_the_interleaving_of_the_two_sides_are_ignored(tmp_path):
    start, first, second = CONVERSATION[:5], build_chunk("a"), build_chunk("b")
    old = [*start, first, build_cancel(), second, Entry(AGENT, Stderr("x")), Entry(AGENT, Exit(0))]
    result = diff_transcripts(tmp_path, old, [*start, build_cancel(), first, second])
    assert (result.return_value, result.output) == (0, "")


def test_a_difference_is_shown_by_field_and_line(tmp_path):
    old, new = build_conversation(["a\nb", "\nc"]), build_conversation(["a\n\x1b[2J\nc"])
    result = diff_transcripts(tmp_path, old, new)
    assert result.return_value == 1
    assert result.output.splitlines()[2:] == [
        "@@ process 1, session #1 @@",
        " client response to fs/write_text_file",
        " agent  session/update agent_message_chunk",
        "-      | b",
        "+      | \\x1b[2J",
        " agent  response to session/prompt",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (CONVERSATION, CONVERSATION[:-1]),
        (CONVERSATION, [*CONVERSATION[:-2], CONVERSATION[-1], CONVERSATION[-2]]),
        (CONVERSATION, [*CONVERSATION, Entry(AGENT, Exit(1))]),
        ([build_file_change("a", b"\0a")], [build_file_change("a", b"\0b")]),
        tuple([Entry(AGENT, FileChange("a", b"", patch=(Hunk(n, 0, b"x"),)))] for n in (1, 2)),
        tuple([build_update("tool_call", toolCallId=id) for id in ids] for ids in ("aa", "ab")),
        tuple([build_update("x", value=value)] for value in (1, True)),
        ([], [build_chunk("a")]),
    ],
)
def test_a_change_of_meaning_is_a_difference(tmp_path, old, new):
    assert diff_transcripts(tmp_path, old, new).return_value == 1


def test_an_excerpt_equals_its_conversion(tmp_path):
    log = write_log(tmp_path, [build_chunk(f"/tmp/a.txt has ghp_{TOKEN}")])
    save(tmp_path / "converted.jsonl", convert_log(load_traffic(log)))
    assert run_diff(log, tmp_path / "converted.jsonl").return_value == 0


def test_bad_arguments_are_errors(tmp_path):
    (path := tmp_path / "a").write_text("hello")
    assert "give two files" in str(run_diff(path).exception)
    assert "known format" in str(run_diff(path, path).exception)


def test_git_uses_it_as_a_diff_driver(tmp_path):
    def run_git(*arguments):
        source = "from acp_conformance.cli import diff; diff.run_subcommand()"
        textconv = f"{sys.executable} -c '{source}'"
        command = ["git", "-c", f"diff.acp.textconv={textconv} --textconv", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    (tmp_path / ".gitattributes").write_text("*.jsonl diff=acp\n")
    write_cassette(tmp_path, build_conversation(["O", "ld"], session="a"))
    run_git("init", "-q")
    run_git("add", ".")
    write_cassette(tmp_path, build_conversation(["New"], session="b"))

    assert [line for line in run_git("diff").splitlines()[4:] if line[0] in "+-"] == [
        '-    params.update.content.text: "Old"',
        '+    params.update.content.text: "New"',
    ]
