from unittest.mock import patch

import pytest

from acp_fake_agent.api import FakeAgent
from conformance.loop.workspace_fixture import LoopWorkspace


@pytest.fixture(autouse=True, scope="module")
def forbid_real_sdk_helper():
    """Fail if anything, including a mutant, starts the SDK's helper process."""
    error = pytest.fail.Exception("the SDK's real helper must never start")
    with patch("cursor_sdk.AsyncClient.launch_bridge", side_effect=error):
        yield


@pytest.fixture
def workspace():
    with LoopWorkspace() as workspace:
        yield workspace


@pytest.fixture
def fake(workspace):
    """The fake agent, on the workspace's PATH as `agent`."""
    with FakeAgent() as fake:
        workspace.env["PATH"] = f"{fake.bin}:{workspace.env['PATH']}"
        yield fake
