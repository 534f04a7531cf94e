"""`Client` on WebSocket and streamable HTTP, against the server of `--listen`."""

import asyncio
import logging
import socket

import pytest
import trustme

from acp_fake_agent import cues
from acp_fake_agent.remote.asgi import Request
from acp_harness import AgentError, AgentTimeoutError, Client, ClientError, ConnectionLostError
from acp_harness.transport import remote
from acp_harness.transport.remote import streamable_http, websocket
from acp_harness.transport.remote.endpoint import Endpoint, parse_headers
from acp_harness.wire.jsonrpc import build_notification, build_result
from tests.remote.servers import TOKEN, create_fake_starter, run_server, run_tcp_server


def build_chunk(session_id, text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    return build_notification("session/update", {"sessionId": session_id, "update": update})


async def open_stub_session(client, agents, session_id="s"):
    result = agents.send_result({"sessionId": session_id})
    return (await asyncio.gather(client.new_session(), result))[0]


def reject_requests(server, method, status):
    async def send_status(scope, receive, send):
        if is_rejected := scope.get("method") == method:
            await (request := Request(scope, receive, send)).read_body()
            await request.send_response(status)
        return is_rejected

    server.intercept = send_status


@pytest.mark.parametrize("version", [1, 2])
async def test_turns_permissions_cancel_and_reconnect_work_remotely(scheme, version, tmp_path):
    texts = [f"é{index}\u2028" for index in range(300)]
    async with run_server(create_fake_starter(tmp_path / "state")) as server:
        options = {"cwd": tmp_path, "protocol_version": version, "permissions": "allow"}
        async with Client(server.build_url(scheme), **options) as client:
            first, second = await client.new_session(), await client.new_session()
            streamed, _ = await asyncio.gather(
                first.prompt(cues.prompt({"stream": texts})),
                second.prompt(cues.prompt({"run": "touch made"})),
            )
            async for update in second.stream(cues.prompt({"say": "Wait."}, "stall")):
                if update.text:
                    second.cancel()
        assert (client.protocol_version, client.findings) == (version, [])
        assert (streamed.text, second.last_result.stop_reason) == ("".join(texts), "cancelled")
        assert (tmp_path / "made").exists()
        async with Client(server.build_url(scheme), **options) as client:
            loaded = await client.load_session(first.id)
            assert "".join(update.text for update in loaded.history).endswith(streamed.text)
            assert (await loaded.prompt("again")).text == "again"
        assert client.findings == []


async def test_headers_and_cookies_are_sent_and_redacted(scheme, server, agents, caplog):
    caplog.set_level(logging.INFO)
    headers = {"Authorization": f"Bearer {TOKEN}", "Cookie": "user=cookie-value"}
    endpoint = Endpoint(server.build_url(scheme, token=None) + "?key=query-value", headers)
    async with Client(endpoint, transcript=True) as client:
        echo = agents.send_result({"echo": f"{TOKEN} cookie-value query-value"})
        await asyncio.gather(client.request("_echo"), echo)
    output = f"{client.transcript} {client!r} {caplog.text}"
    assert [secret for secret in (TOKEN, "cookie-value", "query-value") if secret in output] == []
    async with Client(endpoint):
        pass
    first, *others = (dict(scope["headers"])[b"cookie"] for scope in server.scopes)
    assert (first, set(others)) == (b"user=cookie-value", {b"user=cookie-value; backend=7"})


async def test_http_uses_version_2_and_deletes_the_connection(server):
    async with Client(server.build_url("http")):
        assert len(server.connections) == 1
    assert {scope["http_version"] for scope in server.scopes} == {"2"}
    assert not server.connections


async def test_http_has_more_sessions_than_one_connection_has_streams(agents):
    async with (
        run_server(agents, h2_max_concurrent_streams=2) as server,
        Client(server.build_url("http"), timeout=20) as client,
    ):
        for session_id in "abc":
            session = await open_stub_session(client, agents, session_id)
            end = agents.send_result({"stopReason": "end_turn"})
            assert (await asyncio.gather(session.prompt("hi"), end))[0].stop_reason == "end_turn"


async def test_tls_is_verified(scheme, agents, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    certificate.write_to_path(key_file := str(tmp_path / "server.pem"))
    async with run_server(agents, certfile=key_file, keyfile=key_file) as server:
        url = server.build_url(scheme + "s")
        with pytest.raises(
            ConnectionLostError, match="TLS certificate verification failed: unable"
        ):
            await Client(url).start()
        assert server.scopes == []
        for verify in (ca_file, False):
            async with Client(url, verify=verify) as client:
                assert client.protocol_version == 1
    assert server.scopes[0]["http_version"] == {"ws": "1.1", "http": "2"}[scheme]


async def test_a_closed_port_is_one_line(scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionLostError) as caught:
            await Client(f"{scheme}://{address}/acp?token={TOKEN}").start()
    assert str(caught.value) == f"the agent could not be reached at {address}: connection refused"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n", "refused .*HTTP 401 Unauthorized"),
        (b"HTTP/1.1 307 Go\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n", "are not followed"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>", "refused .*HTTP 200 OK"),
        (b"", "could not be reached at .*disconnected"),
    ],
)
async def test_a_server_that_is_no_agent_is_one_line(scheme, response, expected):
    async with run_tcp_server(response) as port:
        with pytest.raises(ConnectionLostError, match=expected):
            await Client(f"{scheme}://127.0.0.1:{port}/acp").start()


async def test_an_unresponsive_server_times_out(scheme):
    async with run_tcp_server(None) as port:
        with pytest.raises(AgentTimeoutError, match=r"did not answer initialize within 0\.05 s"):
            await Client(f"{scheme}://127.0.0.1:{port}/acp", timeout=0.05, grace=(0, 0)).start()


async def test_a_disconnect_fails_the_turn_after_its_last_update(scheme, server, agents):
    async with Client(server.build_url(scheme)) as client:
        session, texts = await open_stub_session(client, agents), []

        async def send_chunk_and_exit():
            await agents.received.get()
            agents.transport.send(build_chunk("s", "last"))
            agents.transport.send_eof()

        task = asyncio.create_task(send_chunk_and_exit())
        with pytest.raises(ConnectionLostError, match="the agent closed the connection"):
            async for update in session.stream("hi"):
                texts.append(update.text)
        await task
    assert texts == ["last"]


async def test_a_message_over_the_limit_is_refused(scheme, server, agents, monkeypatch):
    for module in (websocket, streamable_http):
        monkeypatch.setattr(module, "MAX_LINE_BYTES", 1000)
    async with Client(server.build_url(scheme)) as client:
        with pytest.raises(ClientError, match="limit"):
            await asyncio.gather(client.request("_large"), agents.send_result("x" * 2000))


async def test_a_large_message_passes_in_both_directions(scheme, server, agents):
    async def echo_params():
        message = await agents.received.get()
        agents.transport.send(build_result(message["id"], message["params"]))

    params = {"text": "x" * (5 << 20)}
    async with Client(server.build_url(scheme)) as client:
        assert (await asyncio.gather(client.request("_echo", params), echo_params()))[0] == params


async def test_a_rejected_post_fails_only_its_request(server, agents):
    async with Client(server.build_url("http")) as client:
        reject_requests(server, "POST", 429)
        with pytest.raises(AgentError, match="HTTP 429 Too Many Requests"):
            await client.request("_first")
        reject_requests(server, "POST", 401)
        with pytest.raises(ConnectionLostError, match="rejected _second with HTTP 401"):
            await client.request("_second")


async def test_a_session_stream_is_reopened_after_404(server, agents):
    async with Client(server.build_url("http")) as client:
        await open_stub_session(client, agents)
        reject_requests(server, "GET", 404)
        load = asyncio.create_task(client.request("session/load", {"sessionId": "old"}))
        message = await agents.received.get()
        server.intercept = None
        agents.transport.send(build_result(message["id"], {}))
        await load
        [connection] = server.connections.values()
        assert "old" in connection.open_streams


async def test_a_subagent_gets_a_stream(server, agents):
    notifications = asyncio.Queue()
    async with Client(server.build_url("http"), on_notification=notifications.put) as client:
        await open_stub_session(client, agents)
        update = {"sessionUpdate": "subagent_update", "sessionId": "child"}
        announcement = build_notification("session/update", {"sessionId": "s", "update": update})
        agents.transport.send(announcement, chunk := build_chunk("child", "hi"))
        assert [await notifications.get(), await notifications.get()] == [announcement, chunk]


async def test_a_resume_waits_for_the_replay_of_a_subagent(server, agents):
    received = []
    async with Client(server.build_url("http"), on_notification=received.append) as client:
        resume = asyncio.create_task(client.request("session/resume", {"sessionId": "s"}))
        update = {"sessionUpdate": "subagent_update", "sessionId": "child"}
        announcement = build_notification("session/update", {"sessionId": "s", "update": update})
        response = build_result((await agents.received.get())["id"], {})
        agents.transport.send(announcement, chunk := build_chunk("child", "old"), response)
        await resume
        assert received == [announcement, chunk]


@pytest.mark.parametrize(
    ("target", "options", "expected"),
    [
        ("ftp://127.0.0.1/acp", {}, "the URL must be"),
        ("ws://127.0.0.1:port/acp", {}, "the URL must be"),
        ("ws://127.0.0.1/acp", {"headers": {"A": "b\r\nC: d"}}, "one line of ASCII"),
        ("ws://127.0.0.1/acp", {"headers": {"A b": "c"}}, "a header name"),
        ("wss://127.0.0.1/acp", {"verify": "missing.pem"}, "missing.pem: No such file"),
        ("wss://127.0.0.1/acp", {"verify": __file__}, "no PEM certificate"),
        ("agent acp", {"headers": {}}, "need a URL"),
    ],
)
def test_invalid_options_name_the_cause(target, options, expected):
    with pytest.raises(ValueError, match=expected):
        Client(target, **options)


async def test_http_names_its_missing_extra(server, monkeypatch):
    monkeypatch.setattr(remote, "find_spec", lambda name: None)
    with pytest.raises(ClientError, match=r"pip install 'acp-harness\[http\]'"):
        await Client(server.build_url("http")).start()


def test_credentials_in_a_url_become_a_header():
    headers = parse_headers(["Cookie: a=1", " cookie : b=2"])
    endpoint = Endpoint("WS://me:pass%40word@127.0.0.1/acp?token=a&bare", headers)
    assert endpoint.http_url == "http://127.0.0.1/acp?token=a&bare"
    assert endpoint.redacted_url == "ws://127.0.0.1/acp?token=[redacted]&[redacted]"
    assert endpoint.build_headers() == {
        "cookie": "a=1; b=2",
        "authorization": "Basic bWU6cGFzc0B3b3Jk",
    }


def test_only_other_hosts_use_the_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://proxy.invalid")
    monkeypatch.setenv("no_proxy", "direct.invalid")
    hosts = ("127.0.0.1", "direct.invalid", "agent.invalid")
    proxies = [Endpoint(f"ws://{host}/acp").find_proxy() for host in hosts]
    assert proxies == [None, None, "http://proxy.invalid"]
