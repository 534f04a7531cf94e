"""Shrinks a failing case in few executions.

Hypothesis's shrinker needs hundreds of executions, and each failing one can cost a restart of
several seconds. It also cannot shrink a seed case or a concatenation of cases. This shrinker
removes whole lines and features, largest step first.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import NAMED_CUTS, Case, Line, get_params, map_strings, merge_params
from acp_conformance.fuzz.input_features import INPUT_FEATURES, MAX_SHORT_LENGTH
from acp_harness.wire.transcript import Message

Sliceable = TypeVar("Sliceable", str, tuple[int, ...])


async def shrink_case(
    case: Case, still_fails: Callable[[Case], Awaitable[bool]]
) -> AsyncIterator[Case]:
    """Yield successively smaller cases that satisfy `still_fails`. The caller may stop early."""
    tried: set[int] = set()
    while True:
        for candidate in _generate_candidates(case):
            if candidate != case and (key := hash(repr(candidate))) not in tried:
                tried.add(key)
                if await still_fails(candidate):
                    break
        else:
            return
        case = candidate
        yield case


def _generate_candidates(case: Case) -> Iterator[Case]:
    size = len(case)
    while size:
        yield from (case[:index] + case[index + size :] for index in range(0, len(case), size))
        size //= 2
    for feature in INPUT_FEATURES:
        yield tuple(map(feature.remove_from, case))
    for index, line in enumerate(case):
        yield from (
            (*case[:index], simpler, *case[index + 1 :]) for simpler in _simplify_line(line)
        )


def _simplify_line(line: Line) -> Iterator[Line]:
    if line.cuts:
        limit = NAMED_CUTS.index(line.cuts) if isinstance(line.cuts, str) else -1
        yield from (line._replace(cuts=cuts) for cuts in NAMED_CUTS[:limit])
    if not isinstance(line.cuts, str) and len(line.cuts) > 1:
        yield from (line._replace(cuts=cuts) for cuts in _split_in_half(line.cuts))
    yield from (feature.remove_from(line) for feature in INPUT_FEATURES)
    if isinstance(line.content, dict):
        yield from (line._replace(content=message) for message in _simplify_message(line))


def _simplify_message(line: Line) -> Iterator[Message]:
    message, meta = line.message, get_params(line.message).get("_meta")
    if line.method != messages.PING:
        ping = messages.build_ping(message.get("id", 1))
        yield merge_params(ping, _meta=meta) if meta else ping
    if isinstance(meta, dict) and len(meta) > 1:
        yield from (merge_params(message, _meta={key: meta[key]}) for key in meta)
    yield map_strings(
        message, lambda text: text[: len(text) // 2] if len(text) > MAX_SHORT_LENGTH else text
    )
    if isinstance(id := message.get("id"), str) and len(id) > 1:
        yield from (message | {"id": half} for half in _split_in_half(id))


def _split_in_half(value: Sliceable) -> tuple[Sliceable, Sliceable]:
    return value[: len(value) // 2], value[len(value) // 2 :]
