"""The subject's processes: one at a time, each reused until a case may have damaged it."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Final, TypeAlias

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.connection import TargetConnection, get_new_sessions
from acp_conformance.peer import Call, Peer
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import format_output_tails
from acp_conformance.peer.results import Violation
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult, ResultCollector
from acp_harness.protocol import VERSIONS
from acp_harness.wire.transcript import Message

PROBE_TIMEOUT_SECONDS: Final = 1.0

StartProcess: TypeAlias = Callable[[list[Peer]], AbstractAsyncContextManager[TargetConnection]]
"""Starts a process and completes its handshake. It appends each new peer to its argument."""


class Target:
    """Starts processes on demand, and selects the request that probes their liveness."""

    def __init__(self, config: RunConfig, start_process: StartProcess) -> None:
        self.config = config
        self.protocol = VERSIONS[config.protocol_version]
        self.start_count = 0
        self.exercised: set[str] = set()
        self.name: str | None = None
        self.handshake_violations: list[Violation] = []
        """What the checker found on a process that did not complete its handshake."""
        self._start_process = start_process
        self._probes = messages.build_probes(config.side, self.protocol)
        self._connection: TargetConnection | None = None
        self._peers: list[Peer] = []
        self._stack = AsyncExitStack()

    async def get_connection(self) -> TargetConnection:
        """Return the current connection, or a new one. Raises `SubjectUnavailableError`."""
        if self._connection and not self._connection.needs_restart:
            return self._connection
        try:
            while True:
                await self.stop_process()
                self.start_count += 1
                connection = await self._stack.enter_async_context(self._start_process(self._peers))
                if await self._select_probe(connection):
                    connection.handshake_length = connection.next_index
                    self._connection = connection
                    return connection
        except SubjectUnavailableError:
            self.handshake_violations = (await self.stop_process()).violations
            raise

    async def stop_process(self) -> CaseResult:
        """Terminate the current process, and return what its checker observed."""
        stack, self._stack = self._stack, AsyncExitStack()
        peers, self._peers, self._connection = self._peers, [], None
        await asyncio.shield(stack.aclose())
        collector = ResultCollector(self.config)
        for peer in peers:
            collector.watch_connection(peer.transcript, peer.checker)
        result = collector.drain_result("")
        self.exercised |= result.exercised
        self.name = self.name or result.subject
        return result

    async def _select_probe(self, connection: TargetConnection) -> bool:
        """Return False if a candidate ended the process. It is not sent to the next process."""
        calls: list[tuple[Message, Call]] = []
        for probe in self._probes:
            calls.append((probe, connection.send_template(probe)))
            timeout = self.config.timeout if probe is self._probes[-1] else PROBE_TIMEOUT_SECONDS
            if await connection.wait_optional(lambda: any(call.done for _, call in calls), timeout):
                connection.probe, call = next(pair for pair in calls if pair[1].done)
                self._probes = [connection.probe]
                await connection.clean_up_sessions(get_new_sessions([call]), timeout)
                return True
            if connection.peer.close_reason:
                break
        del self._probes[: len(calls)]
        if self._probes:
            return False
        cause = f"got no response within {timeout:g} s (--timeout)"
        cause += format_output_tails(connection.peer)
        if connection.peer.close_reason:
            cause = f"got no response: {connection.describe_exit()}"
        raise SubjectUnavailableError(f"{', '.join(call.method for _, call in calls)} {cause}")
