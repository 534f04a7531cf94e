"""Generates the infinite sequence of random cases for a seed."""

from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Final, TypeVar

import hypothesis
from hypothesis import strategies as st

from acp_conformance.fuzz import strategies
from acp_conformance.fuzz.case import Case, Line
from acp_conformance.fuzz.hypothesis_setup import GENERATE_SETTINGS
from acp_harness.wire.transcript import Message, Side

T = TypeVar("T")

DRAW_COUNT: Final = 100
"""The number of lines per draw; small enough that a draw does not delay the end of a run."""
CASES_PER_DRAW: Final = 6
INVALID_SHARE: Final = 0.2
SEQUENCE_SHARE: Final = 0.02
BYTEWISE_SHARE: Final = 0.1
BYTEWISE_LENGTH: Final = 200
"""One write per byte is slow, so only `BYTEWISE_SHARE` of the lines up to this length get it."""


def generate_cases(
    side: Side, seed: int, *, prompts: bool, protocol_version: int
) -> Iterator[Case]:
    """Yield cases for a subject on `side`.

    A draw is slower than a round trip, so each drawn message is reused in several formats and
    combinations.
    """
    valid = strategies.lines(strategies.messages(side, protocol_version=protocol_version))
    invalid = strategies.illegal_lines().map(
        lambda data: data[:-1]
    ) | strategies.malformed_messages(side, protocol_version=protocol_version)
    sequences = strategies.sequences(side, prompts=prompts, protocol_version=protocol_version)
    size = DRAW_COUNT * CASES_PER_DRAW
    for draw_number in count():
        random = Random(f"{seed} {draw_number}")
        lines = _draw_examples(valid, DRAW_COUNT, random)
        cases = [_combine_lines(lines, random) for _ in range(size)]
        for content in _draw_examples(invalid, int(size * INVALID_SHARE / 2), random):
            cases += [
                (Line(content),),
                (_apply_random_form(content, lines, random), *_combine_lines(lines, random)),
            ]
        cases += _draw_examples(sequences, int(size * SEQUENCE_SHARE), random)
        random.shuffle(cases)
        yield from cases


def _combine_lines(lines: list[Line], random: Random) -> Case:
    chosen = random.choices(lines, k=random.choice((1, 1, 2, 3)))
    return tuple(_apply_random_form(line.content, lines, random) for line in chosen)


def _apply_random_form(content: Message | bytes, forms: list[Line], random: Random) -> Line:
    line = random.choice(forms)._replace(content=content)
    if line.cuts == "bytes" and (
        len(line.to_bytes()) > BYTEWISE_LENGTH or random.random() > BYTEWISE_SHARE
    ):
        return line._replace(cuts=())
    return line


def _draw_examples(strategy: st.SearchStrategy[T], example_count: int, random: Random) -> list[T]:
    drawn: list[T] = []

    @hypothesis.seed(random.getrandbits(64))
    @hypothesis.settings(GENERATE_SETTINGS, max_examples=example_count)
    @hypothesis.given(strategy)
    def collect_example(value: T) -> None:
        drawn.append(value)

    collect_example()
    return drawn
