import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.wire import framing, lazy_codec

LINES = [b'{"a":[1,1.5e3,"\xc3\xa9"]}', b"[1]", b"{", b"\xff", b'\xef\xbb\xbf{"a":1}']
LINES += [b'{"a":%b}' % value for value in (b"NaN", b"1e999", b"9" * 30, b'"\\uD83D"', b'"\t"')]
LINES += [b'{"a":[%b[]]}' % (b"[]," * 200)]


@pytest.mark.parametrize("line", LINES, ids=range(len(LINES)))
def test_decode_agrees_with_framing_before_that_is_imported(line, monkeypatch):
    lazy_codec.load_framing()
    monkeypatch.delitem(sys.modules, framing.__name__)
    assert repr(lazy_codec.decode(line)) == repr(framing.decode(line))


@pytest.mark.parametrize("value", [{"a": [1, "é"]}, {"a": "\ud83d"}, {"a": float("nan")}])
def test_encode_agrees_with_framing_before_that_is_imported(value, monkeypatch):
    assert lazy_codec.encode(value) == framing.encode(value)
    monkeypatch.delitem(sys.modules, framing.__name__)
    assert lazy_codec.encode(value) == framing.encode(value)


@settings(derandomize=True, max_examples=300)
@given(
    st.text('[]{}":,\\u0dD89.eE-+ ', max_size=12) | st.floats().map(str) | st.integers().map(str)
)
def test_stdlib_decoder_agrees_or_declines(literal):
    line = b'{"a":%b}' % literal.encode()
    assert repr(lazy_codec.decode_with_stdlib(line)) in ("None", repr(framing.decode(line)))


def test_ordinary_message_needs_no_framing():
    assert lazy_codec.decode_with_stdlib(LINES[0]) == {"a": [1, 1500.0, "é"]}
    assert lazy_codec.encode_with_stdlib({"a": 1}) == b'{"a":1}\n'
