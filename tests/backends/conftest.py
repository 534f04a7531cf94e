import os

import pytest

from acp_fake_agent.api import FakeAgent
from tests.support.processes import is_running


@pytest.fixture
def fake():
    with FakeAgent() as agent:
        yield agent


@pytest.fixture
async def make_backend(fake, tmp_path):
    """Makes backends on the fake, and checks afterwards that none left a process."""
    backends = []

    def make_backend(kind, command=None, **options):
        backends.append(kind(command or fake.command, cwd=tmp_path, env=os.environ, **options))
        return backends[-1]

    yield make_backend
    for backend in backends:
        await backend.close()
    assert not [item for item in fake.processes if is_running(item.pid)]
