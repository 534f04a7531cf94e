"""Runs cases concurrently, on an event loop in a thread that pytest's pauses cannot block."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from acp_conformance.peer.context import CaseOutcome, run_case
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import find_withheld_variables
from acp_conformance.peer.results import Violation
from acp_conformance.run.config import RunConfig
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process_pool import AgentProcessPool
from acp_conformance.suites.agent.support.remote import select_case_body
from acp_harness.wire.transcript import AGENT, Transcript

CaseBody: TypeAlias = Callable[[AgentContext], Awaitable[None]]


class Case(NamedTuple):
    """A declared case."""

    body: CaseBody
    rules: tuple[str, ...]
    prompt_count: int
    runs_last: bool
    versions: tuple[int, ...]


class CaseScheduler:
    """Starts `cases` at once. Get each outcome, in any order, and always call `stop_cases`."""

    def __init__(self, cases: Sequence[Case], config: RunConfig, directory: Path) -> None:
        self.pending: dict[Case, Future[CaseOutcome]] = {case: Future() for case in cases}
        self.transcripts: list[Transcript] = []
        """Those of all processes, once the run has ended."""
        self.withheld_variables: tuple[str, ...] = ()
        self.missing_tools: dict[str, list[str]] = {}
        self._futures = dict(self.pending)
        self._final_outcome: Future[CaseOutcome] = Future()
        self._deferred_cases: dict[Case, tuple[AgentContext, CaseOutcome]] = {}
        self._pool = AgentProcessPool(config, directory)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._run_suite())
        self._thread = threading.Thread(target=self._run_loop, name="acp-cases", daemon=True)
        self._thread.start()

    def get_outcome(self, case: Case) -> CaseOutcome:
        """Wait for `case`. The last outcome of the run also holds all that is still unreported."""
        outcome = self.pending.pop(case).result()
        is_fatal = isinstance(outcome.error, SubjectUnavailableError)
        if is_fatal or not self.pending:
            final = self._final_outcome.result()
            for other in (final, *(future.result() for future in self.pending.values())):
                outcome.violations += other.violations
                outcome.exercised |= other.exercised
                other.violations = []
            outcome.error = final.error or outcome.error
        return outcome

    def stop_cases(self) -> None:
        """Cancel whatever still runs, and terminate all processes."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.get_loop().run_until_complete(self._task)
            except BaseException as error:
                for future in (*self._futures.values(), self._final_outcome):
                    if not future.done():
                        future.set_exception(RuntimeError(f"the cases stopped: {error!r}"))

    async def _run_suite(self) -> None:
        pool, config = self._pool, self._pool.config
        with pool.serve_mock_model():
            if pool.mock:
                self.missing_tools = pool.mock.server.missing_tools
                self.withheld_variables = find_withheld_variables(
                    config.build_environment(), pool.mock.env
                )
            try:
                # The cases with the most turns take longest, so they get the first slots.
                cases = sorted(self._futures, key=lambda case: -case.prompt_count)
                await self._run_concurrently([case for case in cases if not case.runs_last])
                await self._run_concurrently([case for case in cases if case.runs_last])
                await pool.close()
            except* SubjectUnavailableError as errors:
                pool.deferred_error = SubjectUnavailableError(str(errors.exceptions[0]))
            finally:
                await pool.close(force=True)
        for case, (context, outcome) in self._deferred_cases.items():
            for process, violation in context.deferred_failures:
                if not process.has_confirmed_failure:
                    outcome.add_violation(violation)
            self._futures[case].set_result(outcome)
        for future in self._futures.values():
            if not future.done():
                future.set_result(CaseOutcome(error=pool.deferred_error))
        self._final_outcome.set_result(self._build_final_outcome())

    async def _run_concurrently(self, cases: Sequence[Case]) -> None:
        async with asyncio.TaskGroup() as group:
            for case in cases:
                group.create_task(self._run_case(case))

    async def _run_case(self, case: Case) -> None:
        pool, contexts = self._pool, []

        def create_context(is_isolated: bool) -> AgentContext:
            contexts.append(context := AgentContext(pool, is_isolated))
            return context

        body = select_case_body(case.body, case.rules, pool.config.transport)
        outcome = await run_case(body, create_context)
        if isinstance(outcome.error, SubjectUnavailableError):
            raise outcome.error
        if len(contexts) > 1 and not outcome.error:
            outcome.violations += _claim_timeout_effects(case, contexts[0])
        connections = [agent for context in contexts for agent in context.connections]
        for process in pool.processes:
            indexes = [agent.get_indexes() for agent in connections if agent.process is process]
            outcome.violations += process.claim_violations(
                lambda finding, has_owner: not has_owner and finding.rule in case.rules,
                set().union(*indexes),
            )
        for violation in list(pool.unclaimed_violations):
            if violation.finding.rule in case.rules:
                pool.unclaimed_violations.remove(violation)
                outcome.violations.append(violation)
        self._collect_shared_evidence(outcome)
        if contexts[0].deferred_failures:
            self._deferred_cases[case] = contexts[0], outcome
        else:
            self._futures[case].set_result(outcome)

    def _build_final_outcome(self) -> CaseOutcome:
        pool = self._pool
        self.transcripts = [process.peer.transcript for process in pool.processes]
        outcome = CaseOutcome(pool.unclaimed_violations, error=pool.deferred_error)
        for process in pool.processes:
            outcome.violations += process.claim_violations(lambda finding, has_owner: True, set())
        self._collect_shared_evidence(outcome)
        return outcome

    def _collect_shared_evidence(self, outcome: CaseOutcome) -> None:
        """Add the rules that any case has exercised so far according to the checkers."""
        outcome.exercised |= self._pool.exercised
        for process in self._pool.processes:
            exercised = process.peer.checker.exercised
            outcome.exercised.update(rule for rule, side in exercised if side == AGENT)


def _claim_timeout_effects(case: Case, context: AgentContext) -> list[Violation]:
    """Return the checker's findings about a hang that did not recur, at the level of that hang.

    Those are the findings under the case's own rules, and those in the clean-up after the timeout.
    """
    violations = []
    for agent in context.connections:
        if (timeout_index := agent.timeout_index) is not None:
            indexes = agent.get_indexes()
            violations += agent.process.claim_violations(
                lambda finding, has_owner, own=indexes: (  # type: ignore[misc]
                    finding.rule in case.rules and not own.isdisjoint(finding.entries[-1:])
                ),
                {index for index in indexes if index >= timeout_index},
            )
    return [each._replace(finding=context.mark_unconfirmed(each.finding)) for each in violations]
