"""The fixed cases that run before the random ones. Each tests one known cause of reader failures.

A case follows those whose features it needs, so that a failure is attributed to the simpler cause.
"""

from collections.abc import Iterator
from typing import Final

from acp_conformance.fuzz import invalid_inputs, messages
from acp_conformance.fuzz.case import Case, Line, Pacing, merge_params
from acp_conformance.fuzz.input_features import (
    LARGE_ID_LENGTH,
    MAX_REQUIRED_LINE_BYTES,
    SAFE_INTEGER,
)
from acp_conformance.fuzz.json_format import JsonFormat
from acp_conformance.fuzz.messages import build_ping
from acp_harness.protocol import ProtocolVersion
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side

PADDING_LENGTHS: Final = (64 << 10, MAX_REQUIRED_LINE_BYTES - 1024, 16 << 20)
"""The second leaves room for the envelope, so that its line is just within the required size."""
_TEXT: Final = "é界🙂"
_META: Final = {"fuzz": {"list": [1, None, True, 1.5], "id": 7, "method": "none"}}
_PIPE_OVERFLOW_BYTES: Final = 720_000
"""More than the pipe's capacity plus one of our reads."""


def build_seed_cases(side: Side, protocol: ProtocolVersion) -> list[Case]:
    """Return the seed cases for a subject on `side`."""
    races = _generate_agent_races() if side == AGENT else _generate_client_races(protocol)
    return [
        (),
        *_generate_valid_cases(side, protocol),
        *_generate_invalid_cases(side, protocol),
        *races,
        (Line(invalid_inputs.VALID_LINE[:20], terminator=b""),),
    ]


def _generate_valid_cases(side: Side, protocol: ProtocolVersion) -> Iterator[Case]:
    plain, typed = Line(build_ping()), messages.build_templates(side, protocol)[0]
    lines = [
        plain._replace(cuts="middle"),
        plain._replace(terminator=b"\r\n"),
        *(Line(build_ping(id)) for id in ("a", 0, -1, "1234567", "", 2**31, SAFE_INTEGER)),
        *(Line(build_ping(text)) for text in (_TEXT, "a\u2028b\u2029c\x85d", '}"\\n\n')),
        Line(build_ping(_TEXT), cuts="characters"),
        Line(messages.build_request(messages.CUSTOM)),
        Line(messages.build_request(messages.CUSTOM + _TEXT), cuts="characters"),
        Line(build_ping(_TEXT), JsonFormat(escapes="non-ascii")),
        plain._replace(json_format=JsonFormat(escapes="all")),
        plain._replace(json_format=JsonFormat(spacing=" ")),
        plain._replace(json_format=JsonFormat(reverse=True)),
        plain._replace(cuts="newline"),
        plain._replace(cuts="newline", terminator=b"\r\n"),
        plain._replace(cuts="bytes"),
        Line(merge_params(typed, _meta=_META)),
        Line(messages.build_notification(messages.NOTIFICATION)),
        Line(messages.build_notification(messages.CANCEL_REQUEST, requestId=NONEXISTENT_MARKER)),
    ]
    yield plain._replace(pacing="send"), plain
    yield plain._replace(pacing="merge"), plain
    yield from ((line,) for line in lines)
    yield plain._replace(pacing="merge"), plain._replace(cuts="middle")
    yield (plain._replace(pacing="merge"),) * 100 + (plain,)
    yield from ((Line(build_ping(padding="x" * size)),) for size in PADDING_LENGTHS)
    yield (plain._replace(cuts="middle", paused=True),)
    yield (Line(build_ping("x" * _PIPE_OVERFLOW_BYTES)),)
    ids = (
        f"{number:x<{LARGE_ID_LENGTH}}" for number in range(_PIPE_OVERFLOW_BYTES // LARGE_ID_LENGTH)
    )
    yield tuple(Line(build_ping(id), pacing="send") for id in ids)
    yield (Line(build_ping(2**63 - 1)),)


def _generate_invalid_cases(side: Side, protocol: ProtocolVersion) -> Iterator[Case]:
    without_params = [
        message
        for message in invalid_inputs.get_invalid_messages(side, protocol)
        if "params" not in message
    ]
    contents: list[Message | bytes] = [
        *invalid_inputs.JUNK,
        *invalid_inputs.ENVELOPES,
        *without_params,
    ]
    return ((Line(content),) for content in (*contents, invalid_inputs.build_nested_line(100_000)))


def _generate_agent_races() -> Iterator[Case]:
    new, session = Line(messages.build_session_request()), messages.get_session_placeholder()
    cancel = Line(messages.build_notification("session/cancel", sessionId=session))
    yield new, cancel
    yield new._replace(pacing="merge"), new
    races: tuple[tuple[Message, Pacing], ...] = (
        (messages.SAY_STEP, "merge"),
        (messages.SAY_STEP, "message"),
        (messages.RUN_STEP, "request"),
    )
    for step, pacing in races:
        yield new, Line(messages.build_prompt(session, step), pacing=pacing), cancel
    blocked_prompt = Line(messages.build_prompt(session, messages.RUN_STEP), pacing="request")
    yield new, blocked_prompt, Line(messages.build_request("session/close", sessionId=session))
    yield (
        new,
        blocked_prompt,
        Line(messages.build_notification(messages.CANCEL_REQUEST, requestId=1)),
    )


def _generate_client_races(protocol: ProtocolVersion) -> Iterator[Case]:
    cancel_request = Line(messages.build_notification(messages.CANCEL_REQUEST, requestId=1))
    yield (Line(messages.build_chunk(protocol, "x" * PADDING_LENGTHS[1])),)
    for request in messages.build_probes(CLIENT, protocol):
        yield Line(request, pacing="merge"), cancel_request
