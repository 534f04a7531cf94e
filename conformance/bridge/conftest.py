from contextlib import ExitStack

import pytest

from conformance.bridge.cli_runner import CliEnvironment
from conformance.bridge.server_fixture import BridgeFixture


@pytest.fixture
def no_real_sdk(monkeypatch):
    async def fail_launch(*_, **__):
        raise OSError("the SDK's own helper must not start in a test")

    monkeypatch.setattr("cursor_sdk.AsyncClient.launch_bridge", fail_launch)


@pytest.fixture
def cli_environment(tmp_path, monkeypatch, no_real_sdk):
    """A `CliEnvironment` that is this process's environment and cwd during the test."""
    return CliEnvironment(tmp_path, monkeypatch)


@pytest.fixture
def start_bridge(tmp_path_factory, no_real_sdk):
    """Starts a `BridgeFixture` that lasts to the end of the test."""
    with ExitStack() as stack:
        yield lambda *steps, **options: stack.enter_context(
            BridgeFixture(tmp_path_factory.mktemp("rig"), *steps, **options)
        )
