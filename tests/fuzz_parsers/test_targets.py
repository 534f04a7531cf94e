"""The fuzz targets as quick, seeded properties."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz_parsers.targets import BOM, TARGETS

TOKENS = [BOM, b"\n", b"\r", b"\xff", b"\0", b"\\ud83d", b"1e999", b"null", b"[]", b"{}", b"-1"]


@st.composite
def draw_mutation(draw, seeds):
    """Draw a valid input with a few ranges replaced."""
    data = draw(st.sampled_from(seeds))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        patch = draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
        data = data[:start] + patch + data[start + draw(st.integers(0, 12)) :]
    return data


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=200)
@given(data=st.data())
def test_a_parser_keeps_its_invariant_on_mutated_input(name, data):
    check, seeds = TARGETS[name]
    check(data.draw(draw_mutation(seeds)))
