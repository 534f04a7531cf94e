"""Finds the protocol versions that the subject declines. It sends no prompt and judges nothing."""

import asyncio
from dataclasses import replace
from pathlib import Path

from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_harness.protocol import V1, V2
from acp_harness.wire.transcript import AGENT


def test_negotiation(
    run_config: RunConfig, result_collector: ResultCollector, tmp_path: Path
) -> None:
    probe = (
        probe_agent(run_config, tmp_path) if run_config.side == AGENT else probe_client(run_config)
    )
    result_collector.current.declined_versions = asyncio.run(probe)


async def probe_agent(config: RunConfig, directory: Path) -> tuple[int, ...]:
    """Offer each version to a new process, and return those that the agent declines."""
    from acp_conformance.suites.agent.support.process_pool import AgentProcessPool

    pool = AgentProcessPool(config, directory)
    with pool.serve_mock_model():
        for protocol in (V2, V1):
            try:
                call = (await pool.spawn_and_initialize(protocol=protocol)).handshake[0]
            finally:
                await pool.close()
            if pool.is_version_declined(call):
                return (protocol.number,)
            if not call.ok:
                break
    return ()


async def probe_client(config: RunConfig) -> tuple[int, ...]:
    """Start the client with a v1 agent, and return the versions that it does not speak."""
    from acp_conformance.suites.client.support.client_runner import ClientRunner
    from acp_conformance.suites.client.support.stub_agent import StubAgentConfig

    config = replace(config, protocol_version=V1.number)
    runner = ClientRunner(config, ResultCollector(config))
    try:
        process = await runner.start_client(StubAgentConfig())
        if process.offered_version < V2.number:
            return (V2.number,)
        await process.wait_optional(
            lambda: process.has_accepted_version or process.has_exited, config.timeout
        )
        return () if process.has_accepted_version else (V1.number,)
    finally:
        await runner.close()
