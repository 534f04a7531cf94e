"""The public strategies give what they promise."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_conformance.fuzz import messages, strategies
from acp_conformance.fuzz.input_errors import classify_input_error
from acp_harness.protocol import V2

SIDES = st.sampled_from(["agent", "client"])


@given(SIDES.flatmap(lambda side: strategies.streams(strategies.messages(side))))
def test_a_stream_holds_its_messages_one_to_a_line(stream):
    *lines, rest = b"".join(stream.writes).split(b"\n")
    assert ([json.loads(line.decode()) for line in lines], rest) == (stream.messages, b"")


@given(strategies.illegal_lines())
def test_an_illegal_line_is_one_line(line):
    assert line.index(b"\n") == len(line) - 1


@given(SIDES.flatmap(strategies.malformed_messages))
def test_malformed_message_is_valid_json_rpc(message):
    assert (message["jsonrpc"], type(message["method"])) == ("2.0", str)


@given(SIDES.flatmap(strategies.sequences))
def test_sequence_has_no_prompt_by_default(case):
    assert (
        messages.count_method(case, messages.PROMPT) == messages.count_method(case, "logout") == 0
    )


@given(SIDES.flatmap(lambda side: strategies.sequences(side, prompts=True, protocol_version=2)))
def test_v2_sequence_has_only_valid_v2_messages(case):
    assert {classify_input_error(line, V2) for line in case} == {None}
    assert {line.method for line in case} <= {*V2.methods, messages.PING}


def test_unknown_version_is_rejected():
    with pytest.raises(ValueError, match="not 3"):
        strategies.messages(protocol_version=3)


def test_unknown_side_is_rejected():
    with pytest.raises(ValueError, match="'server'"):
        strategies.messages("server")
