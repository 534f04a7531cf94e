import pytest

from tests.remote.servers import StubAgents, run_server


@pytest.fixture(params=["ws", "http"])
def scheme(request):
    return request.param


@pytest.fixture
async def agents():
    return StubAgents()


@pytest.fixture
async def server(agents):
    async with run_server(agents) as app:
        yield app
