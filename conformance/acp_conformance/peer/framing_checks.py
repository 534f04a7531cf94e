"""The checks of framing and request ids, which are the same for both sides.

A response repeats its request's id, so an id shows exactly what the subject has read.
"""

import json
from typing import Final

from acp_conformance.peer.connection import CaseConnection
from acp_conformance.peer.driver import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.formatting import describe_error
from acp_harness.wire.framing import encode
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.jsonrpc import INVALID_REQUEST, PARSE_ERROR, get_message_kind

ANY_CHUNKING: Final = "stdio.any-chunking"
REQUIRED_LINE_BYTES: Final = 1 << 20
"""Losing a line of up to this size, newline included, fails. Losing a longer one warns."""


async def check_split_character(connection: CaseConnection) -> None:
    """The response to a preceding request proves that the subject has read up to the split."""
    line = await _encode_ping_with_id(connection, "né 界 🙂")
    split, start_index = line.index("界".encode()) + 1, connection.next_index
    expected = "a response to a request that half a line follows"
    with connection.attribute_failure_to(ANY_CHUNKING, expected):
        [call] = connection.write(encode(connection.build_ping()) + line[:split])
        await connection.wait_for_response(call)
    entries = connection.peer.transcript[start_index + 1 :]
    if any(entry.sender == connection.peer.side for entry in entries):
        connection.is_warning_only = True  # Our response went into the middle of the line.
        connection.peer.write(line[split:])
        raise CaseSkippedError("the subject sent a request while our line was incomplete")
    await _check_lines_read(connection, line[split:], "a request split inside a character")


async def check_batched_write(connection: CaseConnection) -> None:
    """Send three requests in one write."""
    lines = b"".join(encode(connection.build_ping()) for _ in range(3))
    await _check_lines_read(connection, lines, "each of three requests in one write")


async def check_unicode_line_breaks(connection: CaseConnection) -> None:
    """Send characters at which `str.splitlines` and similar functions split."""
    line = await _encode_ping_with_id(connection, "a\u2028b\u2029c\x85d")
    await _check_lines_read(connection, line, "a request that holds U+2028")


async def check_crlf(connection: CaseConnection) -> None:
    """Send a request with a carriage return before its newline."""
    line = encode(connection.build_ping())[:-1] + b"\r\n"
    await _check_lines_read(connection, line, "a request that ends in CRLF")


async def check_long_lines(connection: CaseConnection, optional_mebibytes: int) -> None:
    """Send a line of `REQUIRED_LINE_BYTES`, and then one of `optional_mebibytes`."""
    for size, clause in ((REQUIRED_LINE_BYTES, ""), (optional_mebibytes << 20, "long-line")):
        ping = connection.build_ping()
        ping["params"]["_meta"] = metadata = {"padding": ""}
        metadata["padding"] = "x" * (size - len(encode(ping)))
        connection.is_warning_only = bool(clause)
        await _check_lines_read(connection, encode(ping), f"a request of {size >> 20} MiB", clause)


async def check_invalid_lines(
    connection: CaseConnection, lines: bytes, code: int = PARSE_ERROR
) -> None:
    """Send `lines` that are not messages. The subject should respond with a null id."""
    rule, start_index = "rpc.bad-input", connection.next_index
    connection.is_warning_only = True
    with connection.attribute_failure_to(rule, "responses after lines that are not messages"):
        connection.write(lines)
        await connection.wait_until_processed()
    if _find_stray_response(connection, start_index) is None:
        connection.report_violation(
            rule, f"error {code} with a null id", "no response", start_index
        )


async def check_invalid_ids(connection: CaseConnection) -> None:
    """Send requests whose id is null, a fraction, and an integer that is out of range."""
    await _check_invalid_id(connection, None)
    connection.is_warning_only = True
    for request_id in (7008.5, 2**53):
        await _check_invalid_id(connection, request_id, "number")


async def _check_invalid_id(
    connection: CaseConnection, request_id: float | None, clause: str = ""
) -> None:
    rule, start_index = "rpc.invalid-id", connection.next_index
    expected = f"error {INVALID_REQUEST} with a null id for the id {json.dumps(request_id)}"
    with connection.attribute_failure_to(rule, expected, clause=clause):
        calls = connection.send_messages(
            connection.build_ping() | {"id": request_id}, expect=Expect.NOTHING
        )
        await connection.wait_until_processed()

    def find_response() -> int | None:
        echoed = (call.response_index for call in calls if call.done)
        return next(echoed, None) or _find_stray_response(connection, start_index)

    await connection.wait_optional(find_response)
    if (index := find_response()) is None:
        connection.report_violation(rule, expected, "no response", start_index, clause=clause)
        return
    response = connection.peer.transcript[index].message
    error, response_id = get_nested(response, "error"), get_nested(response, "id")
    if get_nested(error, "code") != INVALID_REQUEST or response_id is not None:
        got = describe_error(error) if error else "a result"
        got += f" with the id {json.dumps(response_id)}"
        connection.report_violation(rule, expected, got, start_index, index, clause=clause)


async def _encode_ping_with_id(connection: CaseConnection, request_id: str) -> bytes:
    """Return a ping in UTF-8, once the subject has echoed `request_id` when sent as ASCII."""
    ping = connection.build_ping() | {"id": request_id}
    with connection.attribute_failure_to("rpc.id-echo", "a response to a request with a string id"):
        calls = await _write_and_wait(connection, json.dumps(ping).encode() + b"\n")
    if not calls[0].done:
        raise CaseSkippedError("the subject does not echo this id even when it is sent as ASCII")
    return encode(connection.build_ping() | {"id": request_id})


async def _check_lines_read(
    connection: CaseConnection, data: bytes, description: str, clause: str = ""
) -> None:
    expected, start_index = f"a response to {description}", connection.next_index
    with connection.attribute_failure_to(ANY_CHUNKING, expected, clause=clause):
        calls = await _write_and_wait(connection, data)
    if not all(call.done for call in calls):
        entries = (start_index, _find_stray_response(connection, start_index) or start_index)
        got = "a response with another id"
        connection.report_violation(ANY_CHUNKING, expected, got, *entries, clause=clause)


async def _write_and_wait(connection: CaseConnection, data: bytes) -> list[Call]:
    """Write `data`, and wait for all its responses or for one with an unknown id."""
    start_index = connection.next_index
    calls = connection.write(data)
    await connection.wait_until(
        lambda: all(call.done for call in calls) or _find_stray_response(connection, start_index),
        "a response",
        calls[-1],
    )
    # A stray response may be to the empty rest of a line, with the real one right after it.
    await connection.wait_until_processed()
    for call in calls:
        call.expect = Expect.NOTHING  # The caller reports a response with another id.
    return calls


def _find_stray_response(connection: CaseConnection, start_index: int) -> int | None:
    """Return the index of the first response from `start_index` on whose id we never used."""
    used_ids = set()
    for index, (sender, message, *_) in enumerate(connection.peer.transcript):
        if not isinstance(message, dict) or "id" not in message:
            continue
        is_ours, is_response = (
            sender == connection.peer.side,
            get_message_kind(message) == "response",
        )
        if is_ours and not is_response and message["id"] is not None:
            used_ids.add(str(message["id"]))
        elif (
            not is_ours
            and is_response
            and index >= start_index
            and str(message["id"]) not in used_ids
        ):
            return index
    return None
