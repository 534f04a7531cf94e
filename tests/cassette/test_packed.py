"""Packed session updates give the same cassette as parsed ones."""

import json
import os
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_fake_agent.record.cassette_builder import build_cassette
from acp_fake_agent.record.path_resolver import resolve_below
from acp_harness.cassette.format import Process, load, save, serialize_cassette
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.packed import PackedRun, PackedTranscript, TranscriptPacker
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.jsonrpc import request
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Stderr
from tests.cassette.builders import (
    build_chunk,
    build_new_session,
    build_prompt,
    build_text_block,
    build_update,
)
from tests.redaction.samples import SAMPLES, split_text

KEY = 'dü"mmy\\4f9a1c77e2'
WORKSPACE = "/home/ada/projects/app"
CALL_ID = "call_Xk29fLq8Zr4Tw7Vb0Qp3"
TEXTS = [KEY, f"{WORKSPACE}/a.py", f"x\n{CALL_ID}", "[redacted:A] /~home~", "\0text\0", '\\"', ""]
TEXTS += ["DB_PASSWORD=q7-Zk4-xw9", "It is q7-Zk4-xw9.", "term-77", "run-1234"]
KEYS = ["text", "apiKey", "token", "args", "env", "terminalId", "messageId", "hint", KEY]
texts = st.sampled_from(TEXTS) | st.sampled_from([sample.text for sample in SAMPLES])


@st.composite
def entry_groups(draw):
    text, key = draw(texts), draw(st.sampled_from(KEYS))
    pieces = split_text(text, draw(st.lists(st.integers(0, 60), max_size=3)))

    def build_tool_update(**fields):
        return build_update("tool_call_update", toolCallId=CALL_ID, **fields)

    outputs = [[{"type": "content", "content": build_text_block(piece)}] for piece in pieces]
    groups = [
        [build_chunk(piece) for piece in pieces],
        [build_chunk(piece, "other") for piece in pieces],
        [build_tool_update(_meta={"terminal_output": {"data": piece}}) for piece in pieces],
        [build_tool_update(content=content, title=text) for content in outputs],
        [build_tool_update(rawInput={key: value}) for value in (text, [text], {"A_KEY": text})],
        [build_update("available_commands_update", availableCommands=[{key: text}])],
        [build_prompt(2, text), Entry(AGENT, Stderr(text))],
        [
            Entry(AGENT, request(9, "terminal/create")),
            Entry(CLIENT, {"id": 9, "result": {"terminalId": "term-77"}}),
        ],
    ]
    return groups[draw(st.integers(0, len(groups) - 1))]


def pack_transcript(transcript, serialize=encode):
    packer = TranscriptPacker()
    for entry in transcript:
        if entry.sender == CLIENT or not isinstance(entry.message, dict):
            packer.add_entry(entry)
        elif not packer.add_repeated_chunk(line := serialize(entry.message).strip(), entry.at):
            packer.pack_entry(entry._replace(message=decode(line)))
    return PackedTranscript(packer.items)


def build_file(transcript, masks=()):
    recording = Recording(Process(["agent"], transcript), {"KEY": KEY}, "/", [WORKSPACE])
    cassette, warnings = build_cassette([recording], "", [], [], masks=masks)
    return b"".join(serialize_cassette(cassette)), warnings


@settings(max_examples=60)
@given(st.lists(entry_groups(), max_size=8), st.booleans())
def test_packing_does_not_change_the_cassette_or_the_warnings(groups, has_mask):
    entries = [*build_new_session(1, WORKSPACE), *(entry for group in groups for entry in group)]
    transcript = [entry._replace(at=index / 100) for index, entry in enumerate(entries)]
    packed = pickle.loads(pickle.dumps(pack_transcript(transcript)))
    masks = [re.compile(r"run-\d+")] * has_mask
    assert packed == transcript
    assert build_file(packed, masks) == build_file(transcript, masks)


@pytest.mark.parametrize("serialize", [encode, lambda message: json.dumps(message).encode()])
def test_chunks_in_any_json_style_become_one_run(serialize):
    transcript = [build_chunk(f"é {number}\n") for number in range(1200)]
    packed = pack_transcript(transcript, serialize)
    assert [type(item) for item in packed.items] == [PackedRun]
    assert (len(packed), packed[-1], list(packed)) == (1200, transcript[-1], transcript)


@pytest.mark.parametrize("literal", [b"7", b'"a","text":"b"', b'"\\ud83d"', b""])
def test_a_line_with_more_than_a_new_text_is_not_a_repeat(literal):
    packer, message = TranscriptPacker(), build_chunk("Hello").message
    packer.add_update(message, 0)
    assert not packer.add_repeated_chunk(encode(message)[:-1].replace(b'"Hello"', literal), 0)


def test_a_cassette_loads_the_same_packed(tmp_path):
    entries = [*build_new_session(1, "/w"), *map(build_chunk, ["a", "b", "c" * 20_000])]
    entries += [build_chunk("d")._replace(writes=(b"d",)), build_update("usage_update", used=1)]
    transcript = [entry._replace(at=index / 2) for index, entry in enumerate(entries)]
    cassette = [Process(["a"], transcript), Process(["b"], transcript[2:4])]
    save(path := tmp_path / "a.jsonl", cassette)
    assert load(path, packed=True) == load(path) == cassette
    assert b"".join(serialize_cassette(load(path, packed=True))) == path.read_bytes()


def test_integers_beyond_64_bits_are_recorded_and_loaded_exactly(tmp_path):
    number = 2**64 + 1
    update = build_update("tool_call", toolCallId=CALL_ID, rawInput={"n": -number, "é": WORKSPACE})
    response = Entry(AGENT, {"id": number, "result": {}})
    (path := tmp_path / "a.jsonl").write_bytes(build_file(pack_transcript([update, response]))[0])
    for packed in (False, True):
        first, second = (entry.message for entry in load(path, packed=packed)[0].transcript)
        assert first["params"]["update"]["rawInput"] == {"n": -number, "é": "/~workspace~"}
        assert second["id"] == number


def test_paths_resolve_as_with_realpath(tmp_path):
    root = os.path.realpath(tmp_path)
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "up").symlink_to("..")
    (tmp_path / "dangling").symlink_to("/missing/b")
    for path in ("a", "a/", "a/b/c", "a/up/a", "dangling/c", "a/../..", "./a", "x y", "x" * 300):
        for form in (path, f"{root}/{path}", f"{root}//{path}", f"{root}{path}", root):
            assert resolve_below(root, form) == os.path.realpath(os.path.join(root, form))
