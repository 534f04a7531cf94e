import codecs
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.cassette.format import (
    CassetteError,
    Process,
    load,
    save,
    scan_lines,
    serialize_cassette,
)
from acp_harness.cassette.parser import Start, Timing
from acp_harness.wire.framing import MAX_DEPTH, encode
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Entry,
    Eof,
    Exit,
    FileChange,
    FileRead,
    Hunk,
    Junk,
    Stderr,
)
from tests.cassette.builders import FakeProcess, get_chunk_text

VERSION_1 = Path(__file__).with_name("version-1.jsonl")
VERSION_2 = Path(__file__).with_name("version-2.jsonl")
LINES = VERSION_1.read_bytes().splitlines(keepends=True)

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
states = st.text() | st.dictionaries(st.text(), values, max_size=2)
patches = st.lists(st.builds(Hunk, st.integers(0, 99), st.integers(0, 99), st.binary())).map(tuple)
events = st.one_of(
    st.dictionaries(st.text(), values, max_size=3),
    st.builds(Junk, st.binary(), st.sampled_from(["blank", "not-json", "unended"])),
    st.builds(Stderr, st.text()),
    st.just(Eof()),
    st.builds(Exit, st.integers(-15, 255)),
    st.tuples(st.text(), st.none() | st.binary(), st.booleans(), st.none() | states).map(
        lambda fields: FileChange(*fields)
    ),
    st.tuples(st.text(), st.just(b""), st.booleans(), states, patches, states).map(
        lambda fields: FileChange(*fields)
    ),
    st.builds(FileRead, st.text(), states),
)
writes = st.none() | st.lists(st.binary(), max_size=2).map(tuple)
entries = st.builds(Entry, st.sampled_from([CLIENT, AGENT]), events, st.just(0.0), writes)
cassettes = st.lists(
    st.builds(Process, st.lists(st.text()), st.lists(entries, max_size=6)), max_size=3
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("format") / "né cassette.jsonl"


def test_version_1_still_opens():
    version, conversation = load(VERSION_1)

    assert version == Process(
        ["agent", "--version"],
        [Entry(AGENT, Junk(b"2026.10.19-6bbf2c4", "not-json"), 0.025), Entry(AGENT, Exit(0), 0.03)],
    )
    events = [entry.message for entry in conversation.transcript]
    assert events[1:3] == [Stderr("starting\n"), Junk(b"\xff", "not-utf8")]
    assert events[5] == FileChange("bin/run.sh", b"cd /~workspace~\n", True)
    assert conversation.transcript[3].at == 0.5
    assert len(conversation.transcript[3].writes) == 2
    assert b"".join(
        serialize_cassette([version, conversation])
    ) == b'{"acp-cassette":2}\n' + b"".join(LINES[1:])


def test_version_2_opens_and_saves_unchanged():
    (process,) = load(VERSION_2)
    assert [entry.message for entry in process.transcript] == [
        FileRead("a.py", "sha256:aa"),
        FileChange("a.py", b"", True, "sha256:aa", (Hunk(3, 1, b"x = 1\n"),), "sha256:bb"),
        FileChange("new.txt", b"new\n", before="absent"),
        FileChange("old.txt", None, before={"digest": "sha256:cc"}),
    ]
    assert b"".join(serialize_cassette([process])) == VERSION_2.read_bytes()


@pytest.mark.parametrize("separator", [b":", b": "])
def test_a_message_over_the_limit_is_neither_loaded_nor_saved(path, separator, monkeypatch):
    message = {"method": "session/update", "params": {"text": "x" * 2000}}
    cassette = [Process(["agent"], [Entry(AGENT, message)])]
    path.write_bytes(
        b"".join(serialize_cassette(cassette)).replace(b'"agent":', b'"agent"' + separator)
    )
    monkeypatch.setattr("acp_harness.cassette.parser.MAX_MESSAGE_BYTES", len(encode(message)) - 1)
    assert load(path) == cassette

    monkeypatch.setattr("acp_harness.cassette.parser.MAX_MESSAGE_BYTES", len(encode(message)) - 2)
    with pytest.raises(CassetteError, match=r"jsonl:3: the message is longer than the limit"):
        load(path)
    with pytest.raises(CassetteError, match=r"jsonl:3: the message is longer than the limit"):
        list(scan_lines(path, raw=True))
    with pytest.raises(ValueError, match="the message is longer than the limit"):
        save(path, cassette)


@pytest.mark.parametrize("key", ["agentInfo", "info"])
def test_the_process_line_names_the_agent(path, key):
    result = {"protocolVersion": 1, key: {"name": "demo", "version": "1.2"}}
    cassette = [Process(["agent"], [Entry(AGENT, {"id": 1, "result": result})])]
    save(path, cassette)
    assert path.read_text().splitlines()[1] == '{"process":["agent"],"agent":"demo 1.2"}'
    assert load(path) == cassette


def test_version_1_still_replays(tmp_path):
    script = load(VERSION_1)[1].transcript
    script[0].message["params"]["cwd"] = str(tmp_path)
    (tmp_path / "old.txt").touch()

    with FakeProcess("--replay", VERSION_1, "--api-key", "live-key", "acp") as process:
        received = process.play_transcript(script)
        assert process.wait_for_exit() == 3

    assert get_chunk_text(received[2]) == f"né {tmp_path} live-key /~x~"
    assert process.errors == "starting\n"
    assert (tmp_path / "bin/run.sh").read_text() == f"cd {tmp_path}\n"
    assert not (tmp_path / "old.txt").exists()


@given(cassettes)
def test_cassette_round_trips_through_save_and_load(path, cassette):
    save(path, cassette)
    assert load(path) == cassette


@settings(max_examples=300)
@given(st.data())
def test_any_corruption_gives_a_cassette_or_names_a_line(path, data):
    text = VERSION_1.read_bytes()
    start = data.draw(st.integers(0, len(text)))
    pieces = [b"[", b"null", b'"', b"\n", b"1e999", b"-1", b"{}", b"\\ud800", b"NaN"]
    patch = data.draw(st.binary(max_size=4) | st.sampled_from(pieces))
    path.write_bytes(text[:start] + patch + text[start + data.draw(st.integers(0, 40)) :])
    try:
        cassette = load(path)
    except CassetteError as error:
        assert str(error).startswith(f"{path}:{error.line}: ")
    else:
        save(path, cassette)


def test_truncation_at_any_byte_is_detected(path):
    text = VERSION_1.read_bytes()
    path.write_bytes(text)
    for size in reversed(range(len(text) - 1)):
        os.truncate(path, size)
        with pytest.raises(CassetteError):
            load(path)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\n" + text.replace(b"\n", b"  \n\n\t"),
        lambda text: text.rstrip(),
        lambda text: text.replace(b'{"agent":', b'{ "agent" : '),
    ],
)
def test_a_bom_line_endings_and_spacing_change_nothing(path, resave):
    path.write_bytes(resave(VERSION_1.read_bytes()))
    assert load(path) == load(VERSION_1)


@pytest.mark.parametrize(
    ("number", "line", "cause"),
    [
        (1, b'{"acp-cassette":3}', "format version 3.*upgrade"),
        (1, b'{"acp-cassette":"1"}', "not a cassette"),
        (1, b"My recording", "not a cassette"),
        (1, '{"acp-cassette":1}'.encode("utf-16"), "not UTF-8"),
        (7, b"<<<<<<< HEAD", "merge conflict"),
        (7, b'{"client":{"id":1,}}', "not valid JSON.*column"),
        (7, b'{"clinet":{}}', 'expected "client"'),
        (7, b'{"client":[]}', '"client" must be an object'),
        (7, b'{"client":{},"note":1}', "'note' does not belong"),
        (7, b"[]", "one JSON object"),
        (7, b"[" * 100_000, "nested too deeply"),
        (7, b'{"client":' + b'{"a":' * 300 + b"1" + b"}" * 301, "nested deeper"),
        (7, b'{"from":"agent"}', 'expected "line"'),
        (7, b'{"from":"agent","exit":"0"}', "whole number"),
        (7, b'{"from":"agent","exit":999}', "up to 255"),
        (7, b'{"from":"agent","line":3}', "expected text"),
        (7, b'{"from":"agent","line":"","reason":"odd"}', '"reason" must be'),
        (7, b'{"from":"agent","file":"a","patch":[[-1,0,""]]}', 'each item of "patch"'),
        (7, b'{"from":"agent","file":"a","patch":[],"content":""}', "'content' does not belong"),
        (7, b'{"from":"agent","read":"a","digest":1}', '"digest" must be a string or an object'),
        (5, b'{"timing":[-1]}', "milliseconds"),
        (2, b'{"client":{}}', "outside a process"),
        (20, b'{"process":[]}', "nothing may follow"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_invalid_line_gets_file_line_and_cause(path, number, line, cause):
    path.write_bytes(b"".join([*LINES[: number - 1], line + b"\n", *LINES[number:]]))
    with pytest.raises(CassetteError, match=f"cassette.jsonl:{number}: .*{cause}"):
        load(path)


def test_entries_can_be_added_by_hand_without_timing(path):
    path.write_bytes(b"".join([*LINES[:3], LINES[2], LINES[2], LINES[4], LINES[-1]]))
    assert [entry.at for entry in load(path)[0].transcript] == [0.025, 0.03, 0.03]


def test_the_deepest_legal_message_and_odd_arguments_survive(path):
    deep = {}
    for _ in range(MAX_DEPTH - 1):
        deep = {"a": deep}
    cassette = [Process(["caf\udce9"], [Entry(AGENT, deep), Entry(AGENT, deep, 0.0, (b"x",))])]
    save(path, cassette)
    assert load(path) == cassette


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_bytes(VERSION_1.read_bytes())
    with pytest.raises(TypeError):
        save(path, [*load(VERSION_1), Process([], [Entry(AGENT, {"a": object()})])])
    assert path.read_bytes() == VERSION_1.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


def build_stream_lines(count):
    """Return the lines of a cassette of `count` updates, which is read in several batches."""
    params = ({"update": {"content": {"text": f"word {n}"}}} for n in range(count))
    events = [Entry(AGENT, {"method": "session/update", "params": item}) for item in params]
    return list(serialize_cassette([Process(["agent"], events)]))


def test_a_raw_scan_yields_updates_as_recorded(path):
    lines = build_stream_lines(3000)
    path.write_bytes(b"\r\n".join(lines))
    assert list(scan_lines(path, raw=True))[1:-1] == [line[9:-2] for line in lines[2:-2]]
    assert [type(line) for line in scan_lines(path, 1, raw=True)] == [Start, Timing]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'"a"b"', "not valid JSON"),
        (b'"a","b"', "not valid JSON"),
        (b'"\xff"', "not UTF-8"),
        (b"[" * 300 + b"]" * 300, "nested deeper"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_raw_scan_yields_all_lines_before_a_corrupt_one(path, text, cause):
    path.write_bytes(b"".join(build_stream_lines(3000)).replace(b'"word 1500"', text))
    read = []
    with pytest.raises(CassetteError, match=f"cassette.jsonl:1503: .*{cause}"):
        read.extend(scan_lines(path, raw=True))
    assert b'"word 1499"' in read[-1]


@pytest.mark.parametrize("size", [2000, 200_000])
def test_a_line_past_the_limit_is_named(path, size, monkeypatch):
    monkeypatch.setattr("acp_harness.cassette.format.MAX_LINE_BYTES", 2000)
    path.write_bytes(b"".join(build_stream_lines(3000)).replace(b"word 1500", b"x" * size))
    with pytest.raises(CassetteError, match=r"cassette.jsonl:1503: the line is longer"):
        load(path)
