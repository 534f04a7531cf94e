"""The verdict and the marker, wherever the chunks break."""

import json
import tracemalloc

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.loop.policy.verdict import Verdict, VerdictReader
from conformance.loop.fake_backend import MARKER, build_verdict_block

covers = pytest.mark.covers
OPENER = "```cursorloop-verdict"

edge_case_text = st.lists(
    st.sampled_from(["```", "`", "\n", "\r", " ", "*", "}", '"', "é", MARKER, OPENER, "x"])
).map("".join)
verdicts = st.builds(
    Verdict,
    st.booleans(),
    st.lists(edge_case_text, max_size=2).map(tuple),
    st.none() | edge_case_text,
    edge_case_text,
)
sizes = st.integers(1, 80)


def read_in_chunks(text, size):
    reader = VerdictReader()
    for start in range(0, len(text), size):
        reader.feed(text[start : start + size])
    return reader


@covers("V-1", "V-2", "V-3", "X-13")
@settings(max_examples=150)
@given(
    edge_case_text,
    verdicts,
    st.sampled_from(["\n", "\r\n", " \n"]),
    st.sampled_from([None, 2]),
    sizes,
)
@example(build_verdict_block(True), Verdict(False, summary="in ``` fences"), "\n", None, 1)
def test_the_last_block_is_read_back(before, verdict, line_break, indent, size):
    body = json.dumps(verdict._asdict() | {"mood": 1}, indent=indent)
    assert (
        read_in_chunks(f"{before}{OPENER}{line_break}{body} \n```\nBye.", size).verdict == verdict
    )


@covers("V-3")
@given(st.booleans(), sizes)
def test_only_complete_is_required(complete, size):
    assert read_in_chunks(build_verdict_block(complete), size).verdict == (complete, (), None, "")


@covers("V-2", "V-3")
@pytest.mark.parametrize(
    "body",
    [
        *("", "{", "{}```", "[true]```", '{"complete": true}', '{"complete": true} x```'),
        *(
            '{"complete": 1}```',
            '{"complete": "true"}```',
            '{"complete": true, "summary": null}```',
        ),
        '{"complete": true, "remaining_work": "a"}```',
        '{"complete": true, "remaining_work": [1]}```',
        '{"complete": true, "blocked_on": false}```',
        pytest.param("[" * 5000, id="deep"),
    ],
)
@settings(max_examples=4)
@given(size=sizes)
def test_a_malformed_last_block_leaves_no_verdict(body, size):
    assert read_in_chunks(f"{build_verdict_block(True)}\n{OPENER}\n{body}", size).verdict is None


@covers("V-5", "X-13")
@settings(max_examples=200)
@given(edge_case_text, sizes)
@example(f"I will not say {MARKER}", 3)
@example(MARKER.lower(), 3)
@example(f"{' ' * 99}**`{MARKER}`**{' ' * 99}\r\nmore", 7)
@example(f"{MARKER}{' ' * 99}x", 7)
def test_the_marker_counts_only_alone_on_a_line(text, size):
    expected = any(line.strip(" *`") == MARKER for line in text.splitlines())
    assert read_in_chunks(text, size).has_marker == expected
    assert read_in_chunks(text, size).verdict == read_in_chunks(text, 10**6).verdict


@covers("L-2")
@settings(max_examples=4)
@given(over=st.sampled_from([0, 1]), size=st.sampled_from([4096, 10**7]))
def test_a_block_may_be_a_mebibyte_long(over, size):
    capacity = 2**20 - len(build_verdict_block(True, summary="").removeprefix(OPENER + "\n"))
    reader = read_in_chunks(
        build_verdict_block(True, summary="x" * (capacity + over)) + " and more", size
    )
    assert (reader.verdict is None) == bool(over)


@covers("L-2")
@settings(max_examples=4)
@given(filler=st.sampled_from(["x", " ", "*", "a line\n"]))
def test_memory_does_not_grow_with_the_turn(filler):
    reader = read_in_chunks(f"{build_verdict_block(True)}\n{MARKER}", 9)
    tracemalloc.start()
    for _ in range(200):
        reader.feed(filler * (100_000 // len(filler)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000
    assert reader.verdict.complete


@covers("V-9")
@pytest.mark.parametrize(
    "text",
    [
        f'{OPENER}\n{{"complete": false, "summary": null}}\n```\n{MARKER}',
        f'{OPENER}\n{{"complete": false, "remaining_work": ["a",],}}\n```',
        f"{OPENER}\n{{'complete': False}}",
        f'{OPENER} {{"complete": "false"}}```',
        '```json\n{"complete" : false}\n```',
        "**Complete**: false",
        f"{build_verdict_block(True)}\nCorrection: complete: false",
    ],
)
@settings(max_examples=4)
@given(size=sizes)
def test_explicit_denial_counts_in_a_malformed_verdict(text, size):
    assert read_in_chunks(text, size).verdict.complete is False


@covers("V-9")
@given(size=sizes)
def test_other_words_and_valid_corrections_are_no_denial(size):
    assert read_in_chunks("Set autocomplete: false" + " " * 99 + "false", size).verdict is None
    corrected = build_verdict_block(False) + build_verdict_block(True, summary="complete: false")
    assert read_in_chunks(corrected, size).verdict.complete
