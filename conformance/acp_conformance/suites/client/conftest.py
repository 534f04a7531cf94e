"""Connects the cases to pytest. They run one after the other, on one event loop."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

import pytest

from acp_conformance.peer.context import run_case
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.suites.client.support.case import CaseBody
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.client_runner import ClientRunner


@pytest.fixture(scope="session")
def report_client_case(
    run_config: RunConfig, result_collector: ResultCollector
) -> Iterator[Callable[[CaseBody], None]]:
    """A function that runs a case and passes its outcome to the collector."""
    runner = ClientRunner(run_config, result_collector)
    create_context = partial(ClientContext, runner)
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop:
        try:
            yield lambda body: result_collector.add_outcome(
                loop.run(run_case(body, create_context))
            )
        finally:
            loop.run(runner.close())
