"""Starts the mock model with the options of a run."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from acp_conformance.run.config import RunConfig, parse_pairs

if TYPE_CHECKING:
    from acp_fake_agent.model import Mocked


def start_mock_model(config: RunConfig) -> AbstractContextManager["Mocked"]:
    """Return a context manager that serves the model for the subject of `config`."""
    from acp_fake_agent.model import mock_model  # Its server is slow to import.

    return mock_model(
        config.command,
        config.build_environment(),
        preset=config.preset,
        tools=parse_pairs(config.tools),
        keep_home=config.keep_home,
        log=config.model_log,
        extra_env=parse_pairs(config.env),
    )
