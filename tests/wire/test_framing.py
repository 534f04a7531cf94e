import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.wire.framing import (
    MAX_DEPTH,
    Framer,
    LimitError,
    LineSplitter,
    decode,
    encode,
)
from acp_harness.wire.transcript import Junk

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
messages = st.dictionaries(st.text(), values, max_size=3)


def decode_stream(data, cuts=()):
    framer, edges = Framer(), [0, *sorted(cuts), len(data)]
    pieces = [data[start:end] for start, end in pairwise(edges)]
    return [item for piece in pieces for item in framer.feed(piece)] + framer.close()


@given(st.lists(messages, max_size=4), st.booleans(), st.sampled_from(["\n", "\r\n"]), st.data())
def test_read_boundaries_and_escaping_do_not_change_messages(sent, escaped, line_terminator, data):
    stream = "".join(
        json.dumps(one, ensure_ascii=escaped) + line_terminator for one in sent
    ).encode()
    assert decode_stream(stream, data.draw(st.lists(st.integers(0, len(stream))))) == sent


@given(st.binary() | st.text('{}[]":,\\ud8\n 1e').map(str.encode), st.data())
def test_any_bytes_read_the_same_in_any_split(stream, data):
    whole = decode_stream(stream)
    assert decode_stream(stream, data.draw(st.lists(st.integers(0, len(stream))))) == whole
    assert len(whole) == len(stream.removesuffix(b"\n").split(b"\n")) * bool(stream)


@given(messages)
def test_encoded_message_is_one_line_and_round_trips(message):
    line = encode(message)
    assert line.index(b"\n") == len(line) - 1
    assert decode(line) == message


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"", "blank"),
        (b" \r", "blank"),
        (b'{"a":"\xff"}', "not-utf8"),
        (b"hello", "not-json"),
        (b'{"a":NaN}', "not-json"),
        (b'\xef\xbb\xbf{"a":1}', "not-json"),
        (b'{"a":1}{"b":2}', "not-json"),
        (b"42", "not-object"),
        (b'"\\ud83d"', "not-object"),
        (b'[{"a":1}]', "batch"),
    ],
)
def test_junk_has_a_reason(line, reason):
    assert decode(line) == Junk(line, reason)


def test_eof_in_a_line_is_kept():
    assert decode_stream(b'{}\n{"a"') == [{}, Junk(b'{"a"', "unended")]


def test_unpaired_surrogate_is_valid_json():
    assert decode(b'{"text":"a\\ud83d"}') == {"text": "a\ufffd"}
    assert encode({"text": "\ud83d", "id": 2**70}) == b'{"text":"\\ud83d","id":%d}\n' % 2**70


@pytest.mark.parametrize("reads", [[b"x" * 11], [b"x" * 6, b"x" * 5 + b"\n"], [b"a\n" + b"x" * 11]])
def test_a_line_past_the_limit_is_refused(reads):
    splitter = LineSplitter(10)
    with pytest.raises(LimitError, match="longer than the limit"):
        [splitter.feed(data) for data in reads]
    assert splitter.close() == b""


def test_lines_at_the_limit_pass():
    assert LineSplitter(10).feed(b"x" * 10 + b"\n" + b"y" * 10 + b"\n") == [b"x" * 10, b"y" * 10]


def build_nested_json(depth):
    return b'{"a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b',"b":[]}'


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 1000, 1100, 1_000_000])
def test_nesting_past_the_limit_is_refused(depth):
    with pytest.raises(LimitError, match="nested deeper than the limit of 200"):
        decode(build_nested_json(depth))


def test_nesting_at_the_limit_passes_and_can_be_written_again():
    assert encode(decode(build_nested_json(MAX_DEPTH))) == build_nested_json(MAX_DEPTH) + b"\n"


@pytest.mark.parametrize("padding", ["", "x" * 5000])
@pytest.mark.parametrize("number", [2**64 - 1, 2**64, -(2**63), -(2**63) - 1, 10**40 + 1, 1e30])
@pytest.mark.parametrize("template", ['{"a":%r,"b":"%s"}', '{"a": [[0, %r]], "b": "%s"}'])
def test_numbers_are_decoded_exactly(template, number, padding):
    line = (template % (number, padding)).encode() + b"\n"
    expected = repr(json.loads(line))
    assert repr(decode(line)) == expected
    assert repr(decode(encode(decode(line)))) == expected
