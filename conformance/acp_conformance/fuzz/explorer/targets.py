"""Executes one sequence on an agent or a client, on a reused process or on a new one."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, ClassVar, Final

from acp_conformance.peer import Peer
from acp_conformance.peer.connection import CaseConnection
from acp_conformance.peer.context import CaseContext, CaseOutcome
from acp_conformance.peer.errors import (
    CaseSkippedError,
    SubjectFailureError,
    SubjectUnavailableError,
)
from acp_conformance.peer.results import Violation
from acp_conformance.peer.timeouts import TimeoutPolicy
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult, ResultCollector
from acp_conformance.suites.agent.sequences import executor, model
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process_pool import AgentProcessPool
from acp_conformance.suites.client import sequences as client_sequences
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.client_runner import ClientRunner
from acp_conformance.suites.client.support.turn import Turn
from acp_conformance.suites.sequences import ActionSequence, TransitionTable
from acp_harness.rules import check
from acp_harness.wire.transcript import AGENT, CLIENT, Side

MAX_SEQUENCES_PER_PROCESS: Final = 40
"""Bounds the size of a transcript, and the sessions of an agent that cannot close them."""


class SequenceTarget(ABC):
    """The subject's processes. `summary` accumulates what they have exercised."""

    table: ClassVar[TransitionTable]
    fixed_sequences: ClassVar[Mapping[str, str]]

    def __init__(self, config: RunConfig, summary: CaseResult) -> None:
        self.config = config
        self.summary = summary
        self._execution_count = 0
        self._start_indexes: dict[Peer, int] = {}
        """For a reused process, the transcript index at which its next sequence starts."""

    @abstractmethod
    def serve_sequences(self) -> AbstractAsyncContextManager[None]:
        """Check that the subject completes a plain turn, and stop all its processes on exit."""

    async def execute_sequence(
        self, sequence: ActionSequence, timeout: float, *, is_isolated: bool
    ) -> CaseOutcome:
        """Return the outcome, with the checker's findings. Raises `SubjectUnavailableError`."""
        end_indexes: dict[Peer, int] = {}
        context = self._create_context(timeout, is_isolated=is_isolated)

        async def run_actions(context: CaseContext[Any]) -> None:
            """The checker skips the clean-up, or a shrunk sequence would omit its last action."""
            await self._run_sequence(context, sequence)
            end_indexes.update((each.peer, each.next_index) for each in context.connections)

        outcome = await context.run_attempt(run_actions)
        if outcome.error and not isinstance(outcome.error, CaseSkippedError):
            raise outcome.error
        for connection in context.connections:
            peer = connection.peer
            outcome.violations += self._find_checker_violations(connection, end_indexes.get(peer))
            self._start_indexes[peer] = len(peer.transcript)
        outcome.violations = [
            violation._replace(transcript=list(violation.transcript))
            for violation in outcome.violations
            if violation.finding.side == self.config.side
            and self.config.includes_rule(violation.finding.rule)
        ]
        self.summary.exercised |= outcome.exercised
        self.summary.unexercised |= outcome.unexercised
        self._execution_count += 1
        is_damaged = isinstance(outcome.error, SubjectFailureError) and not is_isolated
        if is_damaged or self._execution_count % MAX_SEQUENCES_PER_PROCESS == 0:
            await self._stop_processes()
            self._start_indexes.clear()
        return outcome

    @abstractmethod
    def _create_context(self, timeout: float, *, is_isolated: bool) -> CaseContext[Any]:
        """Return the context for one execution."""

    @abstractmethod
    async def _run_sequence(self, context: Any, sequence: ActionSequence) -> None:
        """Run `sequence` in a context from `_create_context`."""

    @abstractmethod
    def _get_handshake_length(self, connection: Any) -> int:
        """Return the number of transcript entries that every sequence on `connection` needs."""

    @abstractmethod
    async def _stop_processes(self) -> None:
        """Stop every process, and add what it showed to `summary`."""

    def _merge_observations(self, collector: ResultCollector) -> None:
        result = collector.drain_result("")
        self.summary.exercised |= result.exercised
        self.summary.observed_labels |= result.observed_labels
        self.summary.subject = self.summary.subject or result.subject

    def _find_checker_violations(
        self, connection: CaseConnection, end_index: int | None
    ) -> list[Violation]:
        """A checker reports each violation once, so a reused process needs a new checker."""
        peer, handshake_length = connection.peer, self._get_handshake_length(connection)
        rules = {finding.rule for finding in peer.checker.findings}
        if not any(map(self.config.includes_rule, rules)):
            return []
        start_index = self._start_indexes.get(peer, handshake_length)
        transcript = peer.transcript[:handshake_length] + peer.transcript[start_index:end_index]
        findings = check(transcript).findings
        return [Violation(finding, transcript) for finding in findings if finding.rule in rules]


class AgentSequenceTarget(SequenceTarget):
    """Each sequence opens its own sessions."""

    table = model.TABLE
    fixed_sequences = model.FIXED_SEQUENCES
    _pool: AgentProcessPool

    @asynccontextmanager
    async def serve_sequences(self) -> AsyncIterator[None]:
        with tempfile.TemporaryDirectory(prefix="acp-fuzz-", ignore_cleanup_errors=True) as path:
            pool = self._pool = AgentProcessPool(self.config, Path(path))
            with pool.serve_mock_model():
                try:
                    await self._require_working_model()
                    yield
                finally:
                    await pool.close(force=True)
                    await self._stop_processes()

    async def _require_working_model(self) -> None:
        pool = self._pool
        try:
            await AgentContext(pool).require_working_model()
        except CaseSkippedError as error:
            self.summary.violations += pool.unclaimed_violations
            raise pool.deferred_error or SubjectUnavailableError(str(error)) from None
        if pool.mock:
            self.summary.missing_tools = pool.mock.server.missing_tools
        for process in pool.processes:
            self._start_indexes[process.peer] = len(process.peer.transcript)

    def _create_context(self, timeout: float, *, is_isolated: bool) -> AgentContext:
        pool = self._pool
        pool.timeouts = TimeoutPolicy(self.config.timeout, pool.timeouts.startup)
        pool.timeouts.response = timeout
        return AgentContext(pool, is_isolated)

    async def _run_sequence(self, context: AgentContext, sequence: ActionSequence) -> None:
        await executor.run_sequence(context, sequence)

    def _get_handshake_length(self, connection: AgentConnection) -> int:
        return connection.process.handshake[0].response_index + 1

    async def _stop_processes(self) -> None:
        processes, collector = self._pool.processes, ResultCollector(self.config)
        while processes:
            await processes[-1].close(force=True)
            peer = processes.pop().peer
            collector.watch_connection(peer.transcript, peer.checker)
        self._merge_observations(collector)


class ClientSequenceTarget(SequenceTarget):
    """The sequences run inside the client's first turn."""

    table = client_sequences.TABLE
    fixed_sequences = client_sequences.FIXED_SEQUENCES

    def __init__(self, config: RunConfig, summary: CaseResult) -> None:
        super().__init__(config, summary)
        self._collector = ResultCollector(config)
        self._runner = ClientRunner(config, self._collector)

    @asynccontextmanager
    async def serve_sequences(self) -> AsyncIterator[None]:
        try:
            try:
                await ClientContext(self._runner).open_turn()
            except CaseSkippedError as error:
                raise SubjectUnavailableError(str(error)) from None
            yield
        finally:
            await self._stop_processes()

    def _create_context(self, timeout: float, *, is_isolated: bool) -> ClientContext:
        self._runner.timeouts.response = timeout
        return ClientContext(self._runner, is_isolated)

    async def _run_sequence(self, context: ClientContext, sequence: ActionSequence) -> None:
        await client_sequences.run_sequence(context, sequence)

    def _get_handshake_length(self, connection: Turn) -> int:
        return connection.process.prompts[0].request_index + 1

    async def _stop_processes(self) -> None:
        await self._runner.close(force=True)
        self._merge_observations(self._collector)
        self._collector = ResultCollector(self.config)
        self._runner = ClientRunner(self.config, self._collector)


TARGET_TYPES: Final[dict[Side, type[SequenceTarget]]] = {
    AGENT: AgentSequenceTarget,
    CLIENT: ClientSequenceTarget,
}
