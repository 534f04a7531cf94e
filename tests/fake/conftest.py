import os
import subprocess
from contextlib import suppress

import pytest

from acp_fake_agent.api import FakeAgent
from tests.fake.driver import Driver


@pytest.fixture
def fake():
    with FakeAgent() as agent:
        yield agent


@pytest.fixture
def env(tmp_path_factory):
    """No Cursor variable of the developer's, and a temporary directory of the test's own."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("CURSOR_")}
    kept.pop("NO_OPEN_BROWSER", None)
    return kept | {"TMPDIR": str(tmp_path_factory.mktemp("tmp"))}


@pytest.fixture
def spawn(fake, tmp_path, env):
    """Starts the fake with these arguments, and does no more."""
    drivers = []

    def spawn_agent(*arguments, program=None):
        drivers.append(Driver([program or fake.path, *(arguments or ["acp"])], tmp_path, env))
        return drivers[-1]

    yield spawn_agent
    for driver in drivers:
        with driver.process as process:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)  # A killed process would leave no coverage data.
            process.kill()


@pytest.fixture
def connect(spawn):
    """Starts the fake, shakes hands and opens a session."""

    def connect_agent(capabilities=None, *arguments, **session):
        driver = spawn(*arguments)
        driver.send_initialize(capabilities)
        driver.new_session(**session)
        return driver

    return connect_agent


@pytest.fixture
def run(fake, tmp_path, env):
    """Runs the fake to its end."""

    def run_command(*arguments, program=None, stdin=""):
        command = [program or fake.path, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=env, input=stdin, capture_output=True, encoding="utf-8"
        )

    return run_command
