"""Starts the client, one process at a time, because it may hold a lock, a port or a file."""

from collections.abc import Callable

from acp_conformance.peer.connection import PING
from acp_conformance.peer.errors import (
    CaseSkippedError,
    ProcessExitedError,
    SubjectFailureError,
    SubjectUnavailableError,
)
from acp_conformance.peer.timeouts import TimeoutPolicy
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.suites.client.support.client_process import ClientProcess
from acp_conformance.suites.client.support.stub_agent import StubAgentConfig, get_session_id
from acp_conformance.suites.client.support.turn import PERMISSION, ObservedClientBehavior, Turn
from acp_harness.protocol import VERSIONS


class ClientRunner:
    """All client processes of one worker. Always `close` it."""

    def __init__(self, config: RunConfig, collector: ResultCollector) -> None:
        self.timeouts = TimeoutPolicy(config.timeout, config.startup_timeout)
        self.protocol = VERSIONS[config.protocol_version]
        self.behavior = ObservedClientBehavior()
        self.turn: Turn | None = None
        """The open turn of the current process."""
        self._config, self._collector = config, collector
        self._process: ClientProcess | None = None
        self._smoke_run: ClientProcess | None = None
        self._turn_error: CaseSkippedError | None = None

    async def start_client(self, agent_config: StubAgentConfig) -> ClientProcess:
        """Replace the current process with a new one."""
        await self.close()
        self._process = ClientProcess(agent_config, self._config, self._collector, self.timeouts)
        await self._process.start_process()
        return self._process

    async def close(self, *, force: bool = False) -> None:
        """Terminate the current process. Unless `force`, its turn is ended first."""
        process, turn, self._process, self.turn = self._process, self.turn, None, None
        try:
            if turn and not force:
                await turn.end_turn()
        finally:
            if process:
                await process.close()

    async def get_smoke_run(self) -> ClientProcess:
        """Return the run with a plain agent and a plain turn, with which all others compare."""
        if self._smoke_run is None:
            process = await self.start_client(StubAgentConfig())
            try:
                await self._observe_smoke_run(process)
            finally:
                await self.close()
            self._smoke_run = process
        return self._smoke_run

    async def require_prompt(self) -> ClientProcess:
        """Return the smoke run. End the case unless the client sent a prompt in it."""
        if not (process := await self.get_smoke_run()).prompts:
            raise CaseSkippedError("the client sent no prompt", "give a command that sends one")
        return process

    async def open_turn(self, register: Callable[[Turn], None]) -> Turn:
        """Start the client, and return a turn in which it responds to requests.

        `register` takes each turn whose findings belong to the running case.
        """
        if self._turn_error:
            raise self._turn_error
        ignored_turn = None
        if self.behavior.ping_method is None:
            turn, self.behavior.ping_method = await self._start_turn(), PING
            try:
                with turn.attribute_failure_to("ext.request-answered", f"a response to {PING}"):
                    await turn.wait_until_processed()
            except CaseSkippedError:
                self.behavior.ping_method, ignored_turn = PERMISSION, turn
                turn.has_ended = True
            else:
                register(turn)
                return turn
        register(turn := await self._start_turn())
        try:
            await turn.wait_until_processed()
        except CaseSkippedError as error:
            if ignored_turn:  # The client responds to nothing, so no other case needs to try.
                self._turn_error = CaseSkippedError(f"the client responds to no request: {error}")
                if isinstance(error, ProcessExitedError):
                    ignored_turn = None
            raise
        finally:
            if ignored_turn:
                register(ignored_turn)
        return turn

    async def _start_turn(self) -> Turn:
        process = await self.start_client(StubAgentConfig(holds_turn=True))
        try:
            agent, request, _ = await process.wait_for_prompt()
        except SubjectFailureError as error:
            raise SubjectUnavailableError(
                f"on a further start with a plain agent, {error}"
            ) from None
        self.turn = Turn(process, agent, get_session_id(request), self.behavior)
        return self.turn

    async def _observe_smoke_run(self, process: ClientProcess) -> None:
        version, offered = self.protocol.number, process.offered_version
        version_error = SubjectUnavailableError(
            f"the client does not negotiate ACP version {version}: it offers version {offered}; "
            "select that with --protocol-version"
        )
        if offered < version and not process.has_violation:
            raise version_error
        try:
            await process.wait_for_prompt()
        except SubjectFailureError as error:
            if offered > version and not process.has_accepted_version:
                raise version_error from None
            if process.exit_status != 0 and not _is_failure_explained(process):
                raise SubjectUnavailableError(f"with a plain agent, {error}") from None
            return
        # A client that has closed its agent is exiting, however slowly.
        if await process.wait_optional(lambda: process.has_closed_agents):
            await process.wait_optional(lambda: process.has_exited, self.timeouts.response)
        self.behavior.exits_after_turn = process.has_exited
        if process.exit_status and not _is_failure_explained(process):
            status = process.client.describe_status()
            raise SubjectUnavailableError(f"on a plain turn, the client {status}")


def _is_failure_explained(process: ClientProcess) -> bool:
    """Return whether a reportable event explains why the smoke run failed."""
    return process.has_violation or any(agent.auth_error_indexes for agent in process.agents)
