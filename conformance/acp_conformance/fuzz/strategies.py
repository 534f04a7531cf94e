"""Hypothesis strategies for ACP traffic: the fuzzer's own, and public for tests of any reader.

    @given(streams())
    def test_reader(stream):
        reader = MyReader()
        assert [m for data in stream.writes for m in reader.feed(data)] == stream.messages

`to` is the side that receives the traffic, and `protocol_version` the ACP version that it speaks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple

from hypothesis import strategies as st

from acp_conformance.fuzz import invalid_inputs
from acp_conformance.fuzz import messages as calls
from acp_conformance.fuzz.case import NAMED_CUTS, Case, Line, Pacing, merge_params
from acp_conformance.fuzz.input_errors import classify_input_error
from acp_conformance.fuzz.input_features import SAFE_INTEGER
from acp_conformance.fuzz.json_format import JSON_FORMATS
from acp_harness.protocol import V1, VERSIONS, ProtocolVersion
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side

__all__ = [
    "Line",
    "Stream",
    "illegal_lines",
    "lines",
    "malformed_messages",
    "messages",
    "metas",
    "request_ids",
    "sequences",
    "streams",
    "texts",
]

_SPECIAL_CHARACTERS: Final = (
    'a é界🙂\u2028\u2029\x85"\\{}[],:/\n\r\t\0\x0b\x0c\x1c\x1e\x7f'
    "\xa0\u0301\u200d\u202e\ufeff\ufffd\uffff\U0010ffff%"
)
_BOUNDARY_IDS: Final[tuple[int | str, ...]] = (
    *(0, -1, 2**31, 2**32, -(2**31) - 1, SAFE_INTEGER),
    *("", "0", "null", "1234567"),
)
_META_KEYS: Final = ("a", "", "id", "method", "params", "_meta", "__proto__", "é/界", "a.b")


class Stream(NamedTuple):
    """Messages, and one legal way to write them."""

    messages: list[Message]
    writes: list[bytes]


def texts() -> st.SearchStrategy[str]:
    """Short strings with many special characters: line breaks, quotes, multi-byte characters."""
    return st.text(_SPECIAL_CHARACTERS, max_size=12)


def request_ids() -> st.SearchStrategy[int | str]:
    """Strings, and the integers that a double holds exactly."""
    return st.sampled_from(_BOUNDARY_IDS) | texts() | st.integers(-SAFE_INTEGER, SAFE_INTEGER)


def metas() -> st.SearchStrategy[Message | None]:
    """Values for `_meta`."""
    leaves = st.sampled_from((None, True, 0, -1.5, 1e100, SAFE_INTEGER)) | texts()
    keys = st.sampled_from(_META_KEYS)
    values = st.builds(_nest_value, leaves, st.lists(st.none() | keys, max_size=4))
    return st.none() | st.dictionaries(keys, values, max_size=3)


def messages(to: Side = AGENT, *, protocol_version: int = 1) -> st.SearchStrategy[Message]:
    """Valid requests and notifications that cost nothing and change nothing."""
    protocol = _get_protocol(protocol_version)
    builders: list[Callable[[str], Message]] = [
        lambda text: calls.build_ping(text=text),
        lambda text: calls.build_request(calls.CUSTOM + text),
        lambda text: calls.build_notification(calls.NOTIFICATION, text=text),
        lambda text: calls.build_notification(
            calls.CANCEL_REQUEST, requestId=NONEXISTENT_MARKER + text
        ),
    ]
    if _validate_side(to) == AGENT:
        builders.append(partial(calls.build_unknown_session_request, protocol))
        builders.append(
            lambda text: calls.build_notification(
                "session/cancel", sessionId=NONEXISTENT_MARKER + text
            )
        )
    else:
        builders.append(partial(calls.build_chunk, protocol))
        if "fs/read_text_file" in protocol.methods:
            builders.append(
                lambda text: calls.build_missing_file_read("".join(filter(str.isalpha, text)))
            )
    bodies = st.builds(lambda build, text: build(text), st.sampled_from(builders), texts())
    return st.builds(_apply_id_and_meta, bodies, st.none() | request_ids(), st.just(...) | metas())


def lines(messages: st.SearchStrategy[Message]) -> st.SearchStrategy[Line]:
    """Each message in any valid JSON format, with either line terminator, split at any offsets."""
    offsets = st.lists(st.integers(0, 255), max_size=4).map(tuple)
    return st.builds(
        Line,
        messages,
        st.sampled_from(JSON_FORMATS),
        st.sampled_from((b"\n", b"\r\n")),
        offsets | st.sampled_from(NAMED_CUTS),
        st.just(False),
        st.sampled_from(("wait", "send", "merge")),
    )


def streams(
    of: st.SearchStrategy[Message] | None = None, *, max_size: int = 5
) -> st.SearchStrategy[Stream]:
    """Several messages, `messages()` by default, in writes that split and merge their lines."""
    elements = lines(messages() if of is None else of)
    return st.lists(elements, min_size=1, max_size=max_size).map(_build_stream)


def malformed_messages(
    to: Side = AGENT, *, protocol_version: int = 1
) -> st.SearchStrategy[Message]:
    """Valid JSON-RPC whose params violate the schema in one field."""
    protocol = _get_protocol(protocol_version)
    return st.sampled_from(invalid_inputs.get_invalid_messages(_validate_side(to), protocol))


def illegal_lines() -> st.SearchStrategy[bytes]:
    """Lines that hold no JSON-RPC call: broken JSON or UTF-8, batches, wrong envelopes."""
    valid_line = invalid_inputs.VALID_LINE
    offsets = st.integers(0, len(valid_line) - 1)
    noise = st.sampled_from(invalid_inputs.BAD_UTF8) | st.binary(max_size=4)
    contents: st.SearchStrategy[Message | bytes] = st.one_of(
        st.sampled_from((*invalid_inputs.JUNK, *invalid_inputs.ENVELOPES)),
        offsets.map(lambda offset: valid_line[:offset]),
        st.builds(
            lambda offset, new: valid_line[:offset] + new.replace(b"\n", b"") + valid_line[offset:],
            offsets,
            noise,
        ),
        st.sampled_from((300, 1100, 5000)).map(invalid_inputs.build_nested_line),
    )
    return contents.map(Line).filter(lambda line: classify_input_error(line, V1)).map(Line.to_bytes)


def sequences(
    to: Side = AGENT, *, prompts: bool = False, protocol_version: int = 1
) -> st.SearchStrategy[Case]:
    """Dependent calls, with cancels that race the requests that they cancel.

    `~session0~` is the placeholder for the first session, and `/~workspace~` for its directory.
    """
    timing: Sequence[Pacing] = ("wait", "send", "merge", "message", "request")
    protocol, is_client = _get_protocol(protocol_version), _validate_side(to) == CLIENT
    steps = _build_client_steps(protocol) if is_client else _build_agent_steps(protocol, prompts)
    elements = st.sampled_from([Line(step, pacing=pacing) for step in steps for pacing in timing])
    first = [Line(calls.build_session_request())] if to == AGENT else []
    return st.lists(elements, min_size=1, max_size=8).map(lambda rest: (*first, *rest))


def _build_agent_steps(protocol: ProtocolVersion, prompts: bool) -> list[Message]:
    steps = [
        calls.build_ping(),
        calls.build_session_request(),
        calls.build_request("session/list", cwd=calls.WORKSPACE),
    ]
    for id in map(calls.get_session_placeholder, (0, 0, 1)):
        steps += [calls.build_prompt(id, *turn) for turn in calls.TURNS if prompts]
        steps += [calls.build_notification("session/cancel", sessionId=id)] * 3
        steps += [
            calls.build_notification(calls.CANCEL_REQUEST, requestId=1),
            calls.build_request("session/close", sessionId=id),
        ]
        steps += [
            calls.build_load_request(protocol, id),
            calls.build_session_request("session/resume", sessionId=id),
        ]
    return steps


def _build_client_steps(protocol: ProtocolVersion) -> list[Message]:
    withdraw = calls.build_notification(calls.CANCEL_REQUEST, requestId=1)
    return [
        calls.build_ping(),
        calls.build_permission_request(protocol),
        withdraw,
        withdraw,
        *calls.build_templates(CLIENT, protocol),
    ]


def _validate_side(side: Side) -> Side:
    if side not in (AGENT, CLIENT):
        raise ValueError(f"`to` is {AGENT!r} or {CLIENT!r}, not {side!r}")
    return side


def _get_protocol(version: int) -> ProtocolVersion:
    if version not in VERSIONS:
        raise ValueError(f"`protocol_version` is one of {list(VERSIONS)}, not {version!r}")
    return VERSIONS[version]


def _nest_value(value: Any, keys: list[str | None]) -> Any:
    for key in keys:
        value = [value] if key is None else {key: value}
    return value


def _apply_id_and_meta(message: Message, id: int | str | None, meta: Any) -> Message:
    if id is not None and "id" in message:
        message = message | {"id": id}
    return message if meta is ... else merge_params(message, _meta=meta)


def _build_stream(lines: list[Line]) -> Stream:
    writes: list[bytes] = []
    merge = False
    for line in lines:
        first, *rest = line.writes()
        writes += [writes.pop() + first if merge else first, *rest]
        merge = line.pacing == "merge"
    return Stream([line.message for line in lines], writes)
