"""The routes, and who may use them."""

import asyncio
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiohttp import web

from conformance.bridge.server_fixture import TOKEN
from conformance.bridge.support import (
    OPENCODE_TOOLS,
    build_delta,
    build_print_steps,
    build_started_event,
    build_user_message,
    covers,
)
from tests.support.processes import is_running, wait_until

CHAT = "/v1/chat/completions"
GOOD = {"messages": [build_user_message()]}
NO_TOKEN = {"X-Bridge-Token": None}
LIMIT = 32 * 1024 * 1024


def parse_response(response):
    assert not any(name.lower().startswith("access-control") for name, _ in response.getheaders())
    return response.status, json.loads(response.body)


@covers("HTTP-6")
def test_web_pages_are_refused_before_anything_else(start_bridge, snapshot):
    bridge = start_bridge()
    routes = [("GET", "/health"), ("POST", CHAT), ("OPTIONS", CHAT), ("GET", "/nowhere")]
    pages = [{"Origin": "null"}, {"Origin": ""}, {"Host": "page.example"}]
    pages += [{"Host": "127.0.0.1.page.example"}, {"Host": "localhost:80@page.example"}]
    responses = [
        parse_response(bridge.send_request(*route, GOOD, page))
        for route in routes
        for page in pages
    ]
    assert {status for status, _ in responses} == {403}
    assert [responses[0], responses[2]] == snapshot
    for host in ("localhost", "LOCALHOST:1", "[::1]:32124", "127.0.0.1"):
        assert bridge.send_request("GET", "/health", headers={"Host": host}).status == 200
    assert bridge.fake.processes == []


@covers("HTTP-7")
def test_request_errors_are_checked_in_order_and_start_no_process(start_bridge, snapshot):
    bridge = start_bridge()
    text = {"Content-Type": "text/plain"}
    huge = {"Content-Length": str(LIMIT + 1)}
    cases = {
        "no token": ("PUT", "/nowhere", b"", NO_TOKEN | text),
        "path": ("PUT", "/nowhere", b"", text),
        "method": ("PUT", CHAT, b"", text),
        "type": ("POST", CHAT, b"", text | huge),
        "declared size": ("POST", CHAT, b"", huge),
        "counted size": ("POST", CHAT, iter([b" " * LIMIT, b" "])),
        "inflated size": (
            "POST",
            CHAT,
            gzip.compress(b" " * (LIMIT + 1)),
            {"Content-Encoding": "gzip"},
        ),
        "largest size": ("POST", CHAT, b"{}".ljust(LIMIT)),
        "encoding": ("POST", CHAT, b"not gzip at all", {"Content-Encoding": "gzip"}),
        "no JSON": ("POST", CHAT, b"{\xff"),
        "no object": ("POST", CHAT, b"[]"),
        "too deep": ("POST", CHAT, b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}"),
        "no messages": ("POST", CHAT, {"messages": []}),
        "odd message": ("POST", CHAT, {"messages": [build_user_message(), "go"]}),
    }
    assert {
        name: parse_response(bridge.send_request(*case)) for name, case in cases.items()
    } == snapshot
    assert bridge.fake.processes == []


@covers("AUTH-2")
def test_every_route_but_health_needs_the_token(start_bridge, snapshot):
    bridge = start_bridge()
    credentials = {
        "nothing": NO_TOKEN,
        "a wrong token": {"X-Bridge-Token": TOKEN[:-1] + "é"},
        "a key": NO_TOKEN | {"Authorization": "Bearer some-key"},
        "the header": {"Authorization": "Bearer some-key"},
        "as bearer": {"X-Bridge-Token": "wrong", "Authorization": f"Bearer {TOKEN}"},
    }
    assert {
        name: [
            bridge.send_request("GET", path, headers=headers).status
            for path in ("/health", "/models")
        ]
        for name, headers in credentials.items()
    } == snapshot
    assert bridge.post_chat(headers=NO_TOKEN).status == 401


@covers("HTTP-3")
def test_models_are_cached_for_five_minutes_and_a_failure_is_not(
    start_bridge, monkeypatch, snapshot
):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("acp_harness.bridge.state.time", clock)
    responses = iter([OSError("no models"), ["a"], ["b"]])

    async def list_model_ids(key):
        if isinstance(found := next(responses), Exception):
            raise found
        return found

    bridge, listed = start_bridge(sources={"list_model_ids": list_model_ids}), []
    for now in (0, 0, 300, 301):
        _, body = parse_response(bridge.send_request("GET", "/v1/models"))
        listed.append((now, [model["id"] for model in body["data"]]))
    assert isinstance(body["data"][0].pop("created"), int)
    assert (listed, body) == snapshot
    assert "no models" in bridge.log


@covers("HTTP-4", "HTTP-5", "EVT-6")
def test_stream_wire_format(start_bridge, snapshot):
    bridge = start_bridge(
        {"think": "hm"}, {"stream": ["a:0}", "é\n"]}, {"usage": {"input_tokens": 3}}
    )
    body = GOOD | {"stream": True, "model": "cursor-acp/other", "cursorModel": "auto"}
    response = bridge.send_request(
        "POST", "/chat/completions", body, {"Content-Type": "Application/JSON; charset=utf-8"}
    )
    first = json.loads(response.body.split(b"\n")[0].removeprefix(b"data: "))
    text = response.body.decode().replace(first["id"], "ID").replace(str(first["created"]), "0")
    assert (response.getheader("Content-Type"), response.getheader("Cache-Control")) == snapshot
    assert text.split("\n\n") == snapshot


@covers("HTTP-4", "HTTP-8")
@pytest.mark.parametrize(
    "steps",
    [
        [{"think": "hm"}, {"stream": 3}, {"usage": {"output_tokens": 2}}],
        build_print_steps(build_started_event("read", {"path": "é"})),
        build_print_steps(),
    ],
    ids=["text", "call", "nothing"],
)
def test_non_streaming_response(start_bridge, steps, snapshot):
    tools = [{"name": "read", "parameters": 5}, {"function": {}}, None]
    status, body = parse_response(start_bridge(*steps).post_chat(stream="true", tools=tools))
    assert body.pop("id").startswith("cursor-acp-")
    assert isinstance(body.pop("created"), int)
    assert (status, body) == snapshot


@covers("HTTP-9")
@pytest.mark.parametrize("pool", ["off", "on"])
def test_a_disconnect_cancels_the_turn(start_bridge, pool, snapshot):
    bridge = start_bridge({"say": "Hello"}, AGENT_POOL=pool)
    bridge.fake.turn({"say": "Working"}, "stall")
    with closing(bridge.start_stream()) as connection:
        connection.response.close()
    pid = bridge.fake.processes[0].pid
    wait_until(
        lambda: (
            bridge.get_received_params("session/cancel") if pool == "on" else not is_running(pid)
        )
    )
    assert (bridge.send_chat().text, len(bridge.fake.processes)) == snapshot


@covers("HTTP-1")
def test_the_server_stops_while_a_client_is_not_reading(start_bridge, monkeypatch):
    pause_writing, is_paused = web.RequestHandler.pause_writing, threading.Event()

    def record_pause(handler):
        pause_writing(handler)
        is_paused.set()

    monkeypatch.setattr(web.RequestHandler, "pause_writing", record_pause)
    bridge = start_bridge({"say": "Working"}, {"stream": {"chunks": ["x" * 70_000], "repeat": 999}})
    with closing(bridge.start_stream()):
        wait_until(is_paused.is_set)
        bridge.close()
        assert not is_running(bridge.fake.processes[0].pid)


@covers("HTTP-9")
def test_a_disconnect_before_any_output_terminates_the_agent(start_bridge, snapshot):
    printing = start_bridge("stall")
    starting = start_bridge(
        scenario={"before": {"initialize": ["hang"]}},
        CURSOR_AGENT_RUNNER_PATH="{bin}/x",
        prepare=lambda bridge: bridge.write_runner("x"),
    )
    for bridge in (printing, starting):
        with closing(bridge.open_request("POST", CHAT, GOOD)):
            [process] = wait_until(lambda bridge=bridge: bridge.fake.processes)
        wait_until(lambda process=process: not is_running(process.pid))
    assert [
        bridge.send_request("GET", "/health").status for bridge in (printing, starting)
    ] == snapshot


@covers("HTTP-1")
def test_concurrent_requests_are_isolated(start_bridge, snapshot):
    async def wait_forever(*_):
        await asyncio.Event().wait()

    bridge = start_bridge(sources={"list_mcp_tools": wait_forever, "refresh_models": wait_forever})
    bridge.fake.turn({"say": "Waiting"}, "stall", when="go")
    names = ["one", "two", "three", "four"]
    for name in names:
        bridge.fake.turn({"stream": {"chunks": [name], "repeat": 2000}}, when=f"USER: {name}")
    with closing(bridge.start_stream()), ThreadPoolExecutor() as threads:
        replies = list(
            threads.map(lambda name: bridge.send_chat([build_user_message(name)]).chunks, names)
        )
    assert [(set(chunks), len(chunks)) for chunks in replies] == snapshot


@covers("AGENT-1")
def test_a_10_mb_conversation_reaches_the_agent_whole(start_bridge, snapshot):
    bridge = start_bridge({"stderr": {"text": "noise\n", "repeat": 100_000}}, {"say": "Got it"})
    text = "é" * 5_000_000
    assert bridge.send_chat([build_user_message(text)]).nonempty_fields == snapshot
    assert bridge.fake.prompts == [f"USER: {text}"]


@covers("TOOL-5", "AGENT-1")
def test_the_agent_is_signalled_before_the_call_is_sent_and_is_not_awaited(
    start_bridge, monkeypatch, snapshot
):
    from acp_harness.backends import print_mode
    from acp_harness.bridge.output import Stream

    order, release = [], threading.Event()
    cancel, write, close = (
        print_mode.PrintConversation.cancel_turn,
        Stream.write,
        print_mode.Process.close,
    )

    async def close_when_released(process, **grace):
        await asyncio.to_thread(release.wait, 30)
        order.append(grace)
        return await close(process, eof_grace=0, term_grace=0.05)

    monkeypatch.setattr(
        print_mode.PrintConversation, "cancel_turn", lambda *a: order.append("end") or cancel(*a)
    )
    monkeypatch.setattr(Stream, "write", lambda *a: order.append("write") or write(*a))
    monkeypatch.setattr(print_mode.Process, "close", close_when_released)
    bridge = start_bridge(
        build_print_steps(build_started_event("read", {"path": "a"}))[0],
        "hang",
        scenario={"ignore": ["sigterm"]},
    )
    assert bridge.send_chat(tools=OPENCODE_TOOLS).finish_reason == "tool_calls"
    pid = bridge.fake.processes[0].pid
    assert is_running(pid)
    release.set()
    wait_until(lambda: not is_running(pid))
    assert (order[0], order.count("write"), order[-1]) == snapshot


@covers("HTTP-9")
def test_an_unexpected_error_is_logged_and_does_not_stop_the_server(
    start_bridge, monkeypatch, snapshot
):
    bridge = start_bridge(*build_print_steps(build_delta("Fine")))
    with monkeypatch.context() as patch:
        patch.setattr("acp_harness.bridge.server.parse_request", lambda body: 1 / 0)
        status = bridge.post_chat().status
    assert (status, "ZeroDivisionError" in bridge.log, bridge.send_chat().text) == snapshot
