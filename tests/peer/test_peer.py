import asyncio
import sys

import pytest

from acp_conformance.peer import HOLD, Peer, PeerDisconnectedError, driver
from acp_conformance.peer.services import build_service_handlers
from acp_harness.client.terminals import Terminals
from acp_harness.transport.stdio import StdioTransport
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import Framer, encode
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import AGENT, Eof, Exit, Junk, Stderr


class StubStream:
    """A byte stream whose other end is the test."""

    def __init__(self):
        self.incoming = asyncio.Queue()
        self.written = b""

    def deliver_messages(self, *messages):
        self.incoming.put_nowait(b"".join(map(encode, messages)))

    def parse_written(self):
        return Framer().feed(self.written)

    async def read(self):
        return await self.incoming.get()

    def write(self, data):
        self.written += data

    def close_stdin(self):
        pass

    async def wait(self, timeout=None):
        return None

    async def close(self, **grace_periods):
        return None


@pytest.fixture
async def peer():
    peer = Peer(StdioTransport(StubStream()))
    yield peer
    await peer.close()


async def test_responses_are_matched_in_any_order(peer):
    first, second = peer.send_request("_a"), peer.send_request("_b")
    peer.transport.stream.deliver_messages(
        jsonrpc.build_error(2, RpcError(-32601)), jsonrpc.build_result(1, {"x": 1})
    )
    await peer.wait_for_response(first)
    assert (first.ok, first.result, first.code, first.response_index) == (True, {"x": 1}, None, 3)
    assert (second.ok, second.result, second.code) == (False, {}, -32601)


async def test_an_id_of_the_wrong_type_still_ends_the_wait(peer):
    call = peer.send_request("_a")
    peer.transport.stream.deliver_messages(
        jsonrpc.build_result("other", {}), jsonrpc.build_result("1", {})
    )
    assert (await peer.wait_for_response(call)).response["id"] == "1"


async def test_raw_writes_are_kept_write_by_write(peer):
    line = encode(jsonrpc.request(5, "_é"))
    assert peer.write(line[:9]) == []
    [call] = peer.write(line[9:] + b"oops\n" + b"[" * 300 + b"]" * 300 + b"\n{")
    peer.send_eof()
    peer.send_notification("_too_late")
    assert call.request["method"] == "_é"
    assert [type(entry.message) for entry in peer.transcript] == [dict, Junk, Junk, Junk, Eof]
    assert peer.transcript[0].writes[0] == line[:9]
    assert peer.transcript[1].writes == ()
    assert peer.transcript[3].message == Junk(b"{", "unended")


async def test_requests_are_served_by_handlers(peer):
    def raise_error(request):
        raise RpcError(-32602)

    async def respond_later(request):
        return raise_error(request) if request["id"] == 5 else {"late": True}

    peer.handlers = {
        "_now": lambda _: {},
        "_no": raise_error,
        "_hold": lambda _: HOLD,
        "_later": respond_later,
    }
    methods = ["_now", "_no", "_hold", "_unknown", "_later", "_later"]
    peer.transport.stream.deliver_messages(
        *(jsonrpc.request(id, method) for id, method in enumerate(methods))
    )
    await peer.wait_until(lambda: len(peer.transport.stream.parse_written()) == 5)
    responses = {
        m["id"]: m.get("result", m.get("error", {}).get("code"))
        for m in peer.transport.stream.parse_written()
    }
    assert responses == {0: {}, 1: -32602, 3: -32601, 4: {"late": True}, 5: -32602}


async def test_a_crashing_handler_is_not_reported_as_a_timeout(peer):
    peer.handlers["_boom"] = lambda _: 1 / 0
    peer.transport.stream.deliver_messages(jsonrpc.request(1, "_boom"))
    with pytest.raises(ZeroDivisionError):
        await peer.wait_for_response(peer.send_request("_a"))


async def test_a_peer_can_act_as_the_agent():
    peer = Peer(StdioTransport(StubStream()), AGENT)
    peer.send_notification("_mine")
    peer.transport.stream.deliver_messages(
        jsonrpc.build_notification("_one"), jsonrpc.build_notification("_two")
    )
    await peer.wait_until(lambda: len(peer.transcript) == 3)
    assert [entry.sender for entry in peer.transcript] == ["agent", "client", "client"]
    await peer.close()
    await peer.close()


async def test_an_exit_ends_every_wait_and_names_the_cause():
    script = "import sys; input(); print('half', end=''); sys.stderr.write('no model'); sys.exit(3)"
    peer = await Peer.start_process([sys.executable, "-c", script])
    with pytest.raises(
        PeerDisconnectedError, match="exited with status 3; its stderr ends: no model"
    ):
        await peer.wait_for_response(peer.send_request("_a"))
    await peer.close()
    events = [entry.message for entry in peer.transcript]
    assert all(e in events for e in (Stderr("no model"), Junk(b"half", "unended"), Exit(3)))


async def test_a_line_past_the_limits_ends_the_connection(peer):
    peer.transport.stream.incoming.put_nowait(b'{"a":' * 300 + b"1" + b"}" * 300 + b"\n")
    with pytest.raises(PeerDisconnectedError, match="nested deeper"):
        await peer.wait_for_response(peer.send_request("_a"))


async def test_a_flood_ends_the_connection(peer, monkeypatch):
    monkeypatch.setattr(driver, "MAX_RECORDED_BYTES", 1 << 20)
    peer.transport.stream.incoming.put_nowait(b" " * (2 << 20) + b"\n")
    with pytest.raises(PeerDisconnectedError, match="more than the limit of 1 MiB"):
        await peer.wait_for_response(peer.send_request("_a"))


async def test_services_stay_within_the_roots(peer, tmp_path):
    (tmp_path / "in").mkdir()
    terminals = Terminals()
    peer.handlers = build_service_handlers(terminals, lambda _: [tmp_path / "in"])
    for id, name in enumerate(["in/a", "b"]):
        params = {"sessionId": "s", "path": str(tmp_path / name), "content": "x"}
        peer.transport.stream.deliver_messages(jsonrpc.request(id, "fs/write_text_file", params))
    peer.transport.stream.deliver_messages(
        jsonrpc.request(2, "terminal/kill", {"sessionId": "s", "terminalId": "t"})
    )
    await peer.wait_until(lambda: len(peer.transport.stream.parse_written()) == 3)
    assert ["result" in response for response in peer.transport.stream.parse_written()] == [
        True,
        False,
        False,
    ]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a"]
