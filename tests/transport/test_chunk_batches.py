"""Batched decoding gives the same messages as decoding each line."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.transport.chunk_batches import ChunkBatch, decode_block
from acp_harness.wire.framing import decode

PLAIN = b'{"params":{"update":{"content":{"type":"text","text":%b}}}}'
TEMPLATES = [
    PLAIN,
    b'{"params": {"update": {"content": {"text" : %b, "type": "text"}, "messageId": "m"}}}\r',
    b'{"params":{"update":{"_meta":{"text":%b},"content":{"text":"a"}}}}',
    b'{"params":{"update":{"content":{"text":%b,"text":"b"}}}}',
    b'{"params":{"update":{"content":{"x\\"text":%b,"text":"a"}}}}',
    b'{"params":{"update":{"content":[{"text":%b}]}}}',
    b'{"result":{"text":%b}}',
    b'[{"text":%b}]',
    b"%b",
]
# Inputs that could mislead a parser that joins several literals into one array.
MALFORMED_LITERALS = [
    b"",
    b'"',
    b'"a',
    b'b"',
    b'"a\\"',
    b'"a","b"',
    b'["a"',
    b'"b"]',
    b"5",
    b"null",
    b' "a" ',
]
MALFORMED_LITERALS += [
    b'"\\ud83d"',
    b'"\xff"',
    b'"\t"',
    b'"a","x":"b"',
    b'"a"},"x":{"text":"b"',
    b'"a",',
]
strings = st.builds(json.dumps, st.text(max_size=8), ensure_ascii=st.booleans()).map(str.encode)
rows = st.tuples(
    st.sampled_from(TEMPLATES), st.lists(strings | st.sampled_from(MALFORMED_LITERALS), max_size=6)
)


def join_lines(lines):
    return b"".join(line + b"\n" for line in lines)


def assert_batching_preserves_messages(lines):
    items = decode_block(join_lines(lines))
    expanded = [
        one
        for item in items
        for one in (item.iter_messages() if type(item) is ChunkBatch else [item])
    ]
    assert repr(expanded) == repr([decode(line) for line in lines])


@settings(max_examples=500)
@given(st.lists(rows, max_size=4))
def test_any_block_decodes_as_its_lines_do(rows):
    assert_batching_preserves_messages(
        [template % value for template, values in rows for value in values]
    )


@pytest.mark.parametrize("template", TEMPLATES)
def test_malformed_literals_are_not_batched_as_text(template):
    for one in MALFORMED_LITERALS:
        for two in MALFORMED_LITERALS:
            assert_batching_preserves_messages(
                [template % value for value in (b'"first"', one, two, b'"last"')]
            )


@pytest.mark.parametrize("template", TEMPLATES[:2])
@given(st.lists(strings, min_size=2))
def test_streamed_text_is_batched(template, values):
    first, batch = decode_block(join_lines(template % value for value in values))
    assert batch == ChunkBatch(first, [json.loads(value) for value in values[1:]])


def test_long_template_is_not_batched():
    line = PLAIN % b'"a"' + b" " * 5000
    assert list(decode_block(join_lines([line, line]))) == [decode(line)] * 2
