import itertools

import pytest

from acp_harness import Client
from tests.client.support import write_stub_agent


@pytest.fixture
def stub_command(tmp_path_factory):
    """Return a function that maps Python source to the command of a stub agent."""
    directory, numbers = tmp_path_factory.mktemp("agents"), itertools.count()
    return lambda source="": write_stub_agent(directory / f"{next(numbers)}.py", source)


@pytest.fixture
async def connect(stub_command, tmp_path):
    """Start a client on a stub agent. At teardown, assert that the client violated no rule."""
    clients = []

    async def start_client(source="", **options):
        clients.append(
            Client(stub_command(source), **{"cwd": tmp_path, "transcript": True, **options})
        )
        await clients[-1].start()
        return clients[-1]

    yield start_client
    for client in clients:
        await client.close()
    assert [
        str(item) for client in clients for item in client.findings if item.side == "client"
    ] == []


@pytest.fixture
def open_session(connect):
    """Like `connect`, and opens a session."""

    async def start_session(source="", **options):
        client = await connect(source, **options)
        return client, await client.new_session()

    return start_session
