"""One start of the client's command, with every agent that it spawns."""

import asyncio
import math
import signal
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack, suppress
from typing import Final, NamedTuple

from acp_conformance.peer import PeerDisconnectedError
from acp_conformance.peer.client_launcher import AgentNotStartedError, LaunchedClient
from acp_conformance.peer.connection import Condition
from acp_conformance.peer.errors import (
    ProcessExitedError,
    ResponseTimeoutError,
    SubjectUnavailableError,
)
from acp_conformance.peer.timeouts import TimeoutPolicy
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.suites.client.support.stub_agent import StubAgent, StubAgentConfig
from acp_harness.protocol import V1, VERSIONS
from acp_harness.wire.json_access import get_array, get_integer, get_nested, get_object
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import CLIENT, Message, Transcript

CANCEL_METHODS: Final = ("session/cancel", "session/close")


class ReceivedPrompt(NamedTuple):
    """A prompt, the agent that received it, and its index in that agent's transcript."""

    agent: StubAgent
    request: Message
    request_index: int


class ClientProcess:
    """Call `start_process`, and always `close`."""

    client: LaunchedClient

    def __init__(
        self,
        agent_config: StubAgentConfig,
        config: RunConfig,
        collector: ResultCollector,
        timeouts: TimeoutPolicy,
    ) -> None:
        self.timeouts = timeouts
        self.agents: list[StubAgent] = []
        self.prompts: list[ReceivedPrompt] = []
        self.has_exited = False
        self.resources = AsyncExitStack()
        """Released when the process is closed."""
        self._agent_config, self._config, self._collector = agent_config, config, collector
        self._changed = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._task_error: Exception | None = None

    async def start_process(self) -> None:
        """Start the client and wait for its first line. Raises `SubjectUnavailableError`."""
        timeout, loop = self.timeouts.startup, asyncio.get_running_loop()
        deadline = loop.time() + timeout
        self.client = await self.resources.enter_async_context(
            LaunchedClient.launch_command(self._config)
        )
        self._collector.current.withheld_variables = self.client.withheld_variables
        await self._accept_agent(timeout)
        self._start_task(self._accept_further_agents())
        await self.wait_optional(
            lambda: self._has_sent_line() or self.has_exited, deadline - loop.time()
        )
        if not self._has_sent_line():
            waited = "" if self.has_exited else f" within {timeout:g} s (--startup-timeout)"
            raise SubjectUnavailableError(
                f"the client started its agent but sent no whole line{waited}. "
                f"It {self.client.describe_status()}"
            )

    async def close(self) -> None:
        """Terminate the client, and release everything that was created for it."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.agents:
            await (
                self.client.terminate_client()
            )  # First, or it could write to a directory that we remove.
        await self.resources.aclose()

    @property
    def exit_status(self) -> int | None:
        """The client's exit status, once it has one."""
        return self.client.process.returncode

    @property
    def offered_version(self) -> int:
        """The version in the client's first `initialize`, or 1 if it has sent none."""
        offers = (get_integer(call, "params", "protocolVersion") for call in self._iter_requests())
        return next(filter(None, offers), V1.number)

    @property
    def has_accepted_version(self) -> bool:
        """Whether the client has sent a request other than `initialize`."""
        return any(request["method"] != "initialize" for request in self._iter_requests())

    @property
    def has_violation(self) -> bool:
        """Whether a checker has failed the client."""
        findings = (finding for agent in self.agents for finding in agent.peer.checker.findings)
        return any(finding.side == CLIENT and finding.level == "MUST" for finding in findings)

    @property
    def has_crashed(self) -> bool:
        """Whether the client has exited with a failure that it did not choose.

        After it has rejected a permission request, it may exit with any status, or by SIGINT.
        """
        if not (status := self.exit_status):
            return False
        is_killed = status < 0 and status != -signal.SIGINT
        return is_killed or not self.has_refused

    @property
    def has_refused(self) -> bool:
        """Whether the client's last message, other than a cancel, is a permission rejection."""
        return _ends_with_rejection(self.agents[-1].peer.transcript)

    @property
    def has_closed_agents(self) -> bool:
        """Whether the client has closed every connection."""
        return all(agent.peer.close_reason for agent in self.agents)

    def has_called(self, method: str) -> bool:
        """Return whether the client has sent a request for `method`."""
        return any(request["method"] == method for request in self._iter_requests())

    async def wait_optional(self, condition: Condition, seconds: float | None = None) -> bool:
        """Wait for an event that is not required, and return whether it occurred.

        Unlike the waits of a connection, it continues after the client has disconnected.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(self.timeouts.optional if seconds is None else seconds):
                while not condition() and not self._task_error:
                    await self._changed.wait()
        if self._task_error:
            raise self._task_error
        return bool(condition())

    async def wait_until(self, condition: Condition, description: str) -> None:
        """Wait for the client's next step. The caller reports a timeout."""
        timeout = self.timeouts.response
        if not await self.wait_optional(condition, timeout):
            reason = f"waited {timeout:g} s (--timeout) for {description}"
            status = self.client.describe_status()
            raise ResponseTimeoutError(f"{reason}; the client {status}", description)

    async def wait_for_prompt(self) -> ReceivedPrompt:
        """Return the first prompt. Raises `SubjectFailureError`."""
        await self.wait_until(lambda: self.prompts or self.has_exited, "a prompt")
        if not self.prompts:
            reason = f"the client sent no prompt; it {self.client.describe_status()}"
            raise ProcessExitedError(reason, "a prompt")
        return self.prompts[0]

    def notify_waiters(self) -> None:
        """Make every wait on the process or its connections re-evaluate its condition."""
        self._notify_own_waiters()
        for agent in self.agents:
            agent.peer.notify_waiters()

    def _notify_own_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _iter_requests(self) -> Iterator[Message]:
        for agent in self.agents:
            for sender, message, *_ in agent.peer.transcript:
                is_message = sender == CLIENT and isinstance(message, dict)
                if is_message and get_message_kind(request := get_object(message)) == "request":
                    yield request

    def _has_sent_line(self) -> bool:
        entries = (entry for agent in self.agents for entry in agent.peer.transcript)
        return any(isinstance(entry.message, dict) for entry in entries) or self.has_violation

    def _start_task(self, work: Awaitable[None]) -> None:
        """Run `work` until the process is closed. Its exception is raised in the next wait."""

        async def run_work() -> None:
            try:
                await work
            except Exception as error:
                self._task_error = error
            self._notify_own_waiters()

        self._tasks.append(asyncio.create_task(run_work()))

    async def _accept_agent(self, timeout: float) -> None:
        peer, _ = await self.client.accept_agent(timeout)
        protocol = VERSIONS[self._config.protocol_version]
        self.agents.append(StubAgent(peer, protocol, self._agent_config, self._record_prompt))
        self._collector.watch_connection(peer.transcript, peer.checker)
        self._start_task(self._forward_changes(self.agents[-1]))

    async def _accept_further_agents(self) -> None:
        with suppress(AgentNotStartedError):
            while True:
                await self._accept_agent(math.inf)
        await self.wait_optional(lambda: self.has_closed_agents)  # Pipes may still hold data.
        self.has_exited = True

    async def _forward_changes(self, agent: StubAgent) -> None:
        with suppress(PeerDisconnectedError):
            await agent.peer.wait_until(self._notify_own_waiters)

    def _record_prompt(self, agent: StubAgent, request: Message) -> bool:
        transcript = agent.peer.transcript
        indexes = reversed(range(len(transcript)))
        index = next(index for index in indexes if transcript[index].message is request)
        self.prompts.append(ReceivedPrompt(agent, request, index))
        return len(self.prompts) == 1


def _ends_with_rejection(transcript: Transcript) -> bool:
    messages = [entry[:2] for entry in transcript if isinstance(entry.message, dict)]
    last: object = next(
        (
            message
            for sender, message in reversed(messages)
            if sender == CLIENT and get_nested(message, "method") not in CANCEL_METHODS
        ),
        {},
    )
    granting_ids = [
        option["optionId"]
        for sender, message in messages
        if sender != CLIENT and get_nested(message, "id") == get_nested(last, "id")
        for option in get_array(message, "params", "options")
        if option["kind"].startswith("allow")
    ]
    outcome = get_nested(last, "result", "outcome")
    return outcome is not None and get_nested(outcome, "optionId") not in granting_ids
