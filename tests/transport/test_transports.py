"""The `Transport` contract, on each implementation."""

import asyncio

import pytest

from acp_harness.transport.chunk_batches import ChunkBatch
from acp_harness.transport.memory import create_memory_pair
from acp_harness.transport.process import Process
from acp_harness.transport.stdio import ProcessTransport
from acp_harness.wire.transcript import Junk


async def echo_messages(transport):
    while delivery := await transport.receive():
        transport.send(*delivery)
    await transport.close()


async def receive_all(transport):
    events = []
    while delivery := await transport.receive():
        events += delivery
    return events


@pytest.fixture(params=["stdio", "memory"])
async def transport(request):
    """A transport whose peer echoes all messages and ends at EOF."""
    async with asyncio.TaskGroup() as tasks:
        if request.param == "stdio":
            transport = ProcessTransport(await Process.start_process(["cat"]))
        else:
            transport, peer = create_memory_pair()
            tasks.create_task(echo_messages(peer))
        yield transport
        await transport.close()


async def test_messages_before_eof_arrive_in_order_as_copies(transport):
    first = {"number": 1}
    transport.send(first, {"number": 2})
    first["number"] = 0
    await transport.drain()
    transport.send_eof()
    transport.send({"number": 3})
    assert await receive_all(transport) == [{"number": 1}, {"number": 2}]
    assert await transport.receive() is None
    assert await transport.wait_for_exit() == transport.exit_status == await transport.close()


async def test_cancelled_receive_loses_no_message(transport):
    receiving = asyncio.create_task(transport.receive())
    await asyncio.sleep(0)
    transport.send({"number": 1})
    receiving.cancel()
    delivery = await transport.receive()
    assert (list(delivery.iter_batched()), delivery.byte_count) == ([{"number": 1}], 13)


async def test_abort_ends_a_pending_receive(transport):
    receiving = asyncio.create_task(transport.receive())
    assert await transport.wait_for_exit(0) is None
    transport.abort()
    assert (await receiving, transport.stderr_tail) == (None, "")


@pytest.mark.parametrize("transport", ["stdio"], indirect=True)
async def test_stdio_frames_raw_bytes(transport):
    for data in (b'{"a"', b":1}\nlog line\n", b'{"b"'):
        transport.send_bytes(data)
    transport.send_eof()
    expected = [{"a": 1}, Junk(b"log line", "not-json"), Junk(b'{"b"', "unended")]
    assert await receive_all(transport) == expected


@pytest.mark.parametrize("transport", ["stdio"], indirect=True)
async def test_stdio_batches_chunks_only_on_request(transport):
    chunks = [{"params": {"update": {"content": {"text": text}}}} for text in "abc"]
    transport.send(*chunks)
    delivery = await transport.receive()
    assert list(delivery) == chunks
    assert list(delivery.iter_batched()) == [chunks[0], ChunkBatch(chunks[0], ["b", "c"])]
