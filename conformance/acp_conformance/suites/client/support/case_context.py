"""One attempt at a case of the client suite."""

from acp_conformance.peer import Peer
from acp_conformance.peer.connection import CaseConnection
from acp_conformance.peer.context import CaseContext, CaseOutcome
from acp_conformance.peer.errors import (
    CaseSkippedError,
    NotApplicableError,
    ProcessExitedError,
    SharedProcessConflictError,
    SubjectFailureError,
)
from acp_conformance.peer.results import Violation
from acp_conformance.suites.client.support.client_process import ClientProcess
from acp_conformance.suites.client.support.client_runner import ClientRunner
from acp_conformance.suites.client.support.stub_agent import StubAgentConfig
from acp_conformance.suites.client.support.turn import Turn


class ClientContext(CaseContext[CaseConnection]):
    """Gives a case the shared turn, or client processes of its own."""

    def __init__(self, runner: ClientRunner, is_isolated: bool = False) -> None:
        super().__init__(runner.timeouts, is_isolated=is_isolated)
        self.runner = runner
        self.protocol = runner.protocol
        self._is_exit_legal = False

    async def open_turn(self, *capabilities: str) -> Turn:
        """Return an open turn. End the case unless the client advertises all `capabilities`."""
        agent = (await self.runner.require_prompt()).prompts[0].agent
        for feature in capabilities:
            if not agent.supports_feature(feature):
                path = self.protocol.capability_paths.get(feature, feature)
                raise NotApplicableError(f"the client does not advertise {path}")
        turn = self.runner.turn
        if turn and turn.is_reusable and (turn in self.connections or not self.is_isolated):
            if turn not in self.connections:
                self.shares_process = True
                turn.reset_findings()
                self.connections.append(turn)
            try:
                await turn.wait_until_processed()
                return turn
            except (ProcessExitedError, SharedProcessConflictError):
                if not turn.is_exit_legal():
                    raise
                turn.has_ended = True
        return await self.runner.open_turn(self.connections.append)

    def create_connection(self, peer: Peer) -> CaseConnection:
        """Return a connection on which to report findings about the transcript of `peer`."""
        self.connections.append(CaseConnection(peer, self.timeouts, self.protocol))
        return self.connections[-1]

    async def start_client(self, agent_config: StubAgentConfig) -> ClientProcess:
        """Start a client of the case's own, with another kind of agent."""
        await self.runner.get_smoke_run()
        return await self.runner.start_client(agent_config)

    async def wait_for_plain_turn(self, process: ClientProcess, *, may_fail: bool = False) -> None:
        """Wait until `process` has got as far as the smoke run. Raises `SubjectFailureError`."""
        smoke_run = await self.runner.require_prompt()
        await process.wait_for_prompt()
        if self.runner.behavior.exits_after_turn:
            description = "the client's exit after the turn"
            await process.wait_until(lambda: process.has_exited, description)
            if process.exit_status and not smoke_run.exit_status and not may_fail:
                reason = f"the client {process.client.describe_status()}"
                raise ProcessExitedError(reason, description)

    async def release_processes(self) -> None:
        error = self.outcome.error
        failed = [connection for connection in self.connections if connection.failure_findings]
        self._is_exit_legal = isinstance(error, ProcessExitedError) and all(
            connection.is_exit_legal() for connection in failed
        )
        if isinstance(error, SubjectFailureError) or not isinstance(error, CaseSkippedError | None):
            await self.runner.close(force=True)

    def add_unconfirmed_failure(self, outcome: CaseOutcome, violation: Violation) -> None:
        """A client may leave a shared turn because of a request that it rejected earlier."""
        if not self._is_exit_legal:
            outcome.add_violation(violation)
