"""The remote transports, probed below JSON-RPC on connections of their own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from acp_conformance.peer.client_capabilities import FULL
from acp_conformance.peer.connection import PING
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_harness.protocol.builders import build_prompt_params
from acp_harness.transport.remote.base import describe_network_error
from acp_harness.transport.remote.endpoint import (
    CONNECTION_ID_HEADER,
    EVENT_STREAM_TYPE,
    JSON_TYPE,
)
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.jsonrpc import INVALID_REQUEST, get_message_kind, request

FRAMES, CONNECTION_ID = "remote.frames", "remote.connection-id"
HTTP2, STATUS_CODES = "remote.http2", "remote.status-codes"


@case(FRAMES, CONNECTION_ID)
async def test_websocket_handshake_and_frames(context: AgentContext) -> None:
    if context.config.transport != "websocket":
        return
    from acp_harness.transport.remote.websocket import connect_websocket

    agent, responses = await context.connect_shared(), dict[Any, Any]()
    async with (
        _report_network_failure(agent, FRAMES),
        connect_websocket(context.config.create_endpoint()) as (socket, headers),
    ):

        async def send_and_wait(text: bytes, request_id: str) -> None:
            await socket.send_str(text.decode().strip())
            while request_id not in responses:
                if not isinstance(data := (await socket.receive()).data, str | bytes):
                    raise ConnectionError("the server closed the connection")
                message = decode(data.encode()) if isinstance(data, str) else None
                if isinstance(message, dict) and get_message_kind(message) == "response":
                    responses[str(message["id"])] = message

        has_id = CONNECTION_ID_HEADER in headers
        _check_rule(agent, CONNECTION_ID, has_id, "Acp-Connection-Id in the upgrade", "no header")
        await send_and_wait(_encode_initialize(agent), "1")
        await socket.send_bytes(encode(request("binary", PING, {})))
        await socket.send_str(encode([request("batch", PING, {})]).decode().strip())
        await send_and_wait(encode(request(2, "session/new", {})), "2")
        is_ignored = "binary" not in responses
        _check_rule(agent, FRAMES, is_ignored, "no response to a binary frame", "a response")
        code = get_nested(responses, "None", "error", "code")
        got = f"error {code}" if code else "no error with a null id"
        _check_rule(agent, FRAMES, code == INVALID_REQUEST, "error -32600 for an array", got)


@case(HTTP2, STATUS_CODES, CONNECTION_ID)
async def test_http_version_and_status_codes(context: AgentContext) -> None:
    if context.config.transport != "http":
        return
    from acp_harness.transport.remote.http_client import HttpClient

    agent, endpoint = await context.connect_shared(), context.config.create_endpoint()
    json_type = {"content-type": JSON_TYPE}
    async with (
        _report_network_failure(agent, STATUS_CODES),
        aclosing(HttpClient(endpoint)) as client,
    ):
        response = await client.send_request("POST", json_type, _encode_initialize(agent))
        if not (connection_id := response.headers.get(CONNECTION_ID_HEADER)):
            raise CaseSkippedError(f"a further connection got HTTP {response.status}")
        agent.exercised.add(CONNECTION_ID)
        if endpoint.find_proxy() and not endpoint.uses_tls:
            context.skip_rules("the proxy determines the HTTP version", HTTP2)
        else:
            version = response.http_version
            _check_rule(agent, HTTP2, version == "HTTP/2", "HTTP/2", version)
        for description, method, headers, body, expected in _list_probes(connection_id):
            async with client.open_response(method, headers, body) as probe_response:
                status = probe_response.status_code
                if not probe_response.is_success or method != "GET":
                    await probe_response.aread()
            expectation = f"HTTP {expected} for {description}"
            _check_rule(agent, STATUS_CODES, status == expected, expectation, f"HTTP {status}")


def _list_probes(connection_id: str) -> list[tuple[str, str, dict[str, str], bytes | None, int]]:
    """Return the description, method, headers, body and expected status of each probe."""
    known, unknown = {CONNECTION_ID_HEADER: connection_id}, {CONNECTION_ID_HEADER: "unknown"}
    post, get = {"content-type": JSON_TYPE}, {"accept": EVENT_STREAM_TYPE}
    ping = encode(request(2, PING, {}))
    prompt = encode(request(3, "session/prompt", build_prompt_params("unknown", "")))
    return [
        ("a request", "POST", known | post, ping, 202),
        ("a POST of text/plain", "POST", known | {"content-type": "text/plain"}, ping, 415),
        ("a POST without Acp-Connection-Id", "POST", post, ping, 400),
        ("a POST to an unknown connection", "POST", unknown | post, ping, 404),
        ("a prompt without Acp-Session-Id", "POST", known | post, prompt, 400),
        ("an array", "POST", known | post, b"[%b]" % ping, 400),
        ("a GET that accepts only JSON", "GET", known | {"accept": JSON_TYPE}, None, 406),
        ("a GET without Acp-Connection-Id", "GET", get, None, 400),
        ("a GET of an unknown connection", "GET", unknown | get, None, 404),
        ("a DELETE without Acp-Connection-Id", "DELETE", {}, None, 400),
        ("a DELETE", "DELETE", known, None, 202),
        ("a POST after the DELETE", "POST", known | post, ping, 404),
    ]


def _encode_initialize(agent: AgentConnection) -> bytes:
    return encode(request(1, "initialize", FULL.build_initialize_params(agent.protocol)))


def _check_rule(agent: AgentConnection, rule: str, holds: bool, expected: str, got: str) -> None:
    agent.exercised.add(rule)
    if not holds:
        agent.report_violation(rule, expected, got)


@asynccontextmanager
async def _report_network_failure(agent: AgentConnection, rule: str) -> AsyncIterator[None]:
    """Report a timeout or a lost connection in the block under `rule`."""
    timeout, expected = agent.timeouts.startup + agent.timeouts.response, "a response to each probe"
    try:
        async with asyncio.timeout(timeout):
            yield
    except CaseSkippedError:
        raise
    except TimeoutError:
        agent.report_violation(rule, expected, f"none within {timeout:g} s")
    except Exception as error:  # The HTTP libraries share no base class.
        agent.report_violation(rule, expected, describe_network_error(error))
