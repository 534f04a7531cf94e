"""One attempt at a case of the agent suite: its processes, sessions and preconditions."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, Final

from acp_conformance.peer.client_capabilities import FULL, CapabilityProfile
from acp_conformance.peer.context import CaseContext, CaseOutcome, run_case
from acp_conformance.peer.errors import (
    CaseSkippedError,
    NotApplicableError,
    SharedProcessConflictError,
    SubjectFailureError,
    SubjectUnavailableError,
)
from acp_conformance.peer.formatting import describe_response
from acp_conformance.peer.permission_policy import select_option
from acp_conformance.peer.results import UNUSED_FEATURE_PREFIX, Violation
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.process import AgentProcess
from acp_conformance.suites.agent.support.process_pool import AgentProcessPool
from acp_conformance.suites.agent.support.session import Session, Turn
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
    call_with_login,
)
from acp_conformance.suites.agent.support.smoke_turn import (
    evaluate_smoke_turn,
    has_said_marker,
    run_smoke_turn,
)
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT

MOCK_MODEL_REMEDY: Final = "use --mock-model"
_PROBE: Final = "probe"


class AgentContext(CaseContext[AgentConnection]):
    """With `is_setup`, it runs work for which all cases wait, and so waits for none of theirs."""

    def __init__(
        self, pool: AgentProcessPool, is_isolated: bool = False, *, is_setup: bool = False
    ) -> None:
        super().__init__(pool.timeouts, is_isolated=is_isolated)
        self.pool = pool
        self.config = pool.config
        self.protocol = pool.protocol
        self.deferred_failures: list[tuple[AgentProcess, Violation]] = []
        """Timeouts and exits that did not recur in isolation, with the process of each."""
        self._is_setup = self._has_slot = is_setup
        self._locks = AsyncExitStack()
        self._own_processes: list[AgentProcess] = []
        self._probe_connection: AgentConnection | None = None

    async def connect_shared(self, profile: CapabilityProfile = FULL) -> AgentConnection:
        """Connect to a process that other cases use concurrently. For valid traffic only."""
        if self.is_isolated:
            return await self.connect_new(profile)
        await self._acquire_slot()
        self.shares_process = True
        return self._create_connection(
            await self.pool.get_process(profile.name, profile), is_shared=True
        )

    async def connect_probe(self) -> AgentConnection:
        """Connect to a responsive process for traffic that may harm it. Cases use it in turn."""
        if self.is_isolated:
            agent = await self.connect_new()
        else:
            await self._locks.enter_async_context(self.pool.locks[_PROBE])
            process = await self.pool.get_process(_PROBE, FULL)
            self.shares_process = self.follows_invalid_traffic = bool(process.index_getters)
            agent = self._probe_connection = self._create_connection(process)
        await agent.wait_until_processed()
        return agent

    async def connect_new(self, profile: CapabilityProfile = FULL) -> AgentConnection:
        """Connect to an initialized process of the case's own."""
        await self._acquire_slot()
        self._own_processes.append(await self.pool.start_process(profile))
        return self._create_connection(self._own_processes[-1])

    async def connect_uninitialized(self) -> AgentConnection:
        """Connect to a process of the case's own, to which nothing has been sent."""
        await self.pool.get_process(_PROBE, FULL)  # Skips the case if no second process starts.
        self._own_processes.append(await self.pool.spawn_process())
        return self._create_connection(self._own_processes[-1])

    async def open_session(self, agent: AgentConnection | None = None) -> Session:
        """Open a plain session, by default on the shared process."""
        await self.require_sessions()
        agent = agent or await self.connect_shared()
        call = await call_with_login(agent, "session/new", build_setup_params(agent.cwd))
        if session := adopt_session(agent, call):
            return session
        reason = f"the agent answered a further session/new with {describe_response(call)}"
        raise SharedProcessConflictError(reason)

    async def open_session_with(
        self, agent: AgentConnection, rule: str, description: str, clause: str = "", **params: Any
    ) -> Session:
        """Open a session with further `params`. Refusing it, but not a plain one, violates `rule`.

        The caller marks `rule` as exercised once it has evidence.
        """
        await self.require_sessions()
        roots = [agent.cwd, *map(Path, params.get("additionalDirectories", ()))]
        expected = f"a session with {description}"
        with agent.attribute_failure_to(rule, expected, clause=clause, exercises=False):
            setup = build_setup_params(agent.cwd, **params)
            call = await call_with_login(agent, "session/new", setup)
        if session := adopt_session(agent, call, *roots):
            return session
        await self.open_session(agent)
        agent.report_response(rule, expected, call, clause=clause)
        raise SharedProcessConflictError(f"the agent refused {expected}")

    async def require_sessions(self) -> None:
        """End the case unless the run's first session, which is opened alone, succeeded."""
        result = (await self.pool.get_first_process()).initialize_result
        if not self.protocol.supports_feature(
            self.protocol.get_capabilities(AGENT, result), "session/new"
        ):
            raise NotApplicableError("the agent does not advertise sessions")
        await self.pool.run_once("first session", self._check_first_session)

    async def require_working_model(self) -> Turn:
        """Return the smoke turn. End the case unless it succeeded."""
        return await self.pool.run_once("smoke turn", self._check_smoke_turn)

    async def is_scripted(self) -> bool:
        """Return whether the agent is certain to do what a cue says."""
        return self.config.scripted and has_said_marker(await self.require_working_model())

    async def require_scripted_model(self) -> None:
        """End the case unless the agent `is_scripted`."""
        if not self.config.scripted:
            raise CaseSkippedError("the case needs a scripted model", MOCK_MODEL_REMEDY)
        if not await self.is_scripted():
            reason = "the agent did not pass on the reply of the scripted model"
            raise CaseSkippedError(reason, "stream the model's text as agent_message_chunk")

    def build_model_skip(self, reason: str) -> CaseSkippedError:
        """Return the error for a turn in which the model did not do what the case needs."""
        if not self.config.scripted:
            return CaseSkippedError(reason, MOCK_MODEL_REMEDY)
        mock = self.pool.mock
        if mock and (
            steps := sorted(mock.server.missing_tools.keys() - {*mock.server.absent_tools})
        ):
            reason += f"; the mock model found no tool of the agent for: {', '.join(steps)}"
            return CaseSkippedError(reason, "if it has one, name it with --tool STEP=NAME")
        return CaseSkippedError(reason)

    def mark_unused(self, feature: str, *rules: str) -> None:
        """Record that the agent was given the occasion to use the optional `feature`, but did not.

        `rules` are then not applicable, unless other traffic exercises them.
        """
        self.mark_not_applicable(UNUSED_FEATURE_PREFIX + feature, *rules)

    def allow_cued_tools(self, session: Session) -> None:
        """Allow every tool in `session` if the model is the mock, which calls only cued tools."""
        if self.config.mock_model:
            session.on_permission = partial(select_option, kind="allow_once")

    def is_tool_absent(self, step_name: str) -> bool:
        """Return whether the agent's preset states that it has no tool for `step_name`."""
        return self.pool.mock is not None and step_name in self.pool.mock.server.absent_tools

    async def finish_requests(self) -> None:
        for agent in self.connections:
            while agent.cleanups and not agent.peer.close_reason:
                await agent.cleanups.pop()(True)  # A fork is deleted before its source.
        await super().finish_requests()
        for agent in self.connections:  # An exit right after the last response is a failure too.
            if agent.process.handshake and not agent.process.is_closed:
                await agent.wait_until_processed()

    async def release_processes(self) -> None:
        """A probe process is reused only if the case found nothing wrong with it."""
        error = self.outcome.error
        for agent in self.connections:
            agent.report_unexpected_errors()
            agent.process.is_retired |= isinstance(error, SubjectFailureError)
        async with self._locks:
            if isinstance(error, CaseSkippedError):
                active = [agent for agent in self.connections if not agent.peer.close_reason]
                cleanups = [cleanup for agent in active for cleanup in agent.cleanups]
                await asyncio.gather(*(cleanup(False) for cleanup in cleanups))
            if agent_probed := self._probe_connection:
                agent_probed.release_process()
                has_findings = any(finding.level != "INFO" for finding in agent_probed.findings)
                if has_findings or agent_probed.process.is_retired:
                    self._own_processes.append(agent_probed.process)
            await asyncio.gather(*(process.close() for process in self._own_processes))

    def merge_confirmation(self, confirmation: CaseOutcome) -> None:
        super().merge_confirmation(confirmation)
        for agent in self.connections:
            agent.process.has_confirmed_failure |= (
                isinstance(confirmation.error, SubjectFailureError) and agent.process.is_retired
            )

    def add_unconfirmed_failure(self, outcome: CaseOutcome, violation: Violation) -> None:
        """Defer it to the end of the run: another case may turn out to have hung the process."""
        if self._is_setup:
            outcome.add_violation(violation)
        else:
            agent = next(agent for agent in self.connections if agent.failure_findings)
            self.deferred_failures.append((agent.process, violation))

    async def _check_first_session(self) -> None:
        async def open_first_session(context: AgentContext) -> None:
            agent = await context.connect_shared()
            call = await call_with_login(agent, "session/new", build_setup_params(agent.cwd))
            if adopt_session(agent, call):
                opened.append(call)
                return
            reason = f"the agent answered session/new with {describe_response(call)}"
            if call.code == METHOD_NOT_FOUND:
                agent.report_response("session.new", "a session id", call)
            elif not call.ok and context.is_isolated:  # Probably a missing key, model or network.
                raise agent.process.build_fatal_error(reason)
            raise SharedProcessConflictError(reason)

        await self.pool.get_first_process()
        opened: list[object] = []
        outcome = await self._run_setup(open_first_session)
        self._finish_setup(outcome, has_succeeded=bool(opened))

    async def _check_smoke_turn(self) -> Turn:
        async def prompt_once(context: AgentContext) -> None:
            sessions.append(await context.open_session())
            await run_smoke_turn(sessions[-1])
            turns.append(sessions[-1].turns[-1])

        await self.require_sessions()
        sessions: list[Session] = []
        turns: list[Turn] = []
        outcome = await self._run_setup(prompt_once)
        if turns:
            evaluate_smoke_turn(turns[-1], CaseOutcome())
        elif sessions and sessions[-1].turns:
            evaluate_smoke_turn(sessions[-1].turns[-1], outcome)
        self._finish_setup(outcome, has_succeeded=bool(turns))
        return turns[-1]

    async def _run_setup(self, body: Callable[["AgentContext"], Awaitable[None]]) -> CaseOutcome:
        outcome = await run_case(body, partial(AgentContext, self.pool, is_setup=True))
        if outcome.error and not isinstance(outcome.error, CaseSkippedError):
            raise outcome.error
        return outcome

    def _finish_setup(self, outcome: CaseOutcome, *, has_succeeded: bool) -> None:
        """Hand the findings to the pool. The waiting cases are skipped, and are not repeated."""
        self.pool.unclaimed_violations += outcome.violations
        self.pool.exercised |= outcome.exercised
        if not has_succeeded:
            assert isinstance(outcome.error, CaseSkippedError)
            if not outcome.has_failure and not self.pool.deferred_error:
                self.pool.deferred_error = SubjectUnavailableError(str(outcome.error))
            raise CaseSkippedError(*outcome.error.skip_reason[1:])

    async def _acquire_slot(self) -> None:
        if not self._has_slot:
            self._has_slot = True
            await self._locks.enter_async_context(self.pool.case_slots)

    async def _wait_before_prompt(self) -> None:
        if not self._is_setup:
            await self.require_working_model()

    def _create_connection(
        self, process: AgentProcess, *, is_shared: bool = False
    ) -> AgentConnection:
        agent = AgentConnection(self.pool, process, self._wait_before_prompt, is_shared=is_shared)
        self.connections.append(agent)
        return agent
