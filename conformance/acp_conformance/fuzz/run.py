"""One run of the framing fuzzer, from its settings to the case results for the report."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from math import inf

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.agent_target import start_agent
from acp_conformance.fuzz.budget import MAX_UNDELETABLE_SESSIONS, FuzzBudget
from acp_conformance.fuzz.campaign import Campaign, FuzzFinding
from acp_conformance.fuzz.capability_probe import probe_agent
from acp_conformance.fuzz.case import PAUSE_SECONDS, Case
from acp_conformance.fuzz.client_target import start_client
from acp_conformance.fuzz.oracle import Oracle
from acp_conformance.fuzz.search import TURN_RULES, Search
from acp_conformance.fuzz.seed_cases import build_seed_cases
from acp_conformance.fuzz.target import Target
from acp_conformance.fuzz.timeouts import AdaptiveTimeout
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import find_withheld_variables
from acp_conformance.peer.results import SkipReason
from acp_conformance.run.mock import start_mock_model
from acp_conformance.run.result_collector import CaseResult
from acp_harness.wire.transcript import AGENT, CLIENT


@dataclass
class FuzzRun(Search):
    """The search for framing faults."""

    max_prompts: int = 0
    """The number of prompts that may go to a real model."""
    repeated_case: Case | None = None
    seed_cases: Sequence[Case] | None = None
    """Replaces the built-in seed cases."""
    pause_seconds: float = PAUSE_SECONDS

    def __post_init__(self) -> None:
        self.campaign: Campaign | None = None
        self._target: Target | None = None
        self._has_reached_mock: Callable[[], object] | None = None
        self._summary = CaseResult("search", protocol_version=self.config.protocol_version)
        self._duration = 0.0

    async def run_fuzzer(self) -> None:
        config = self.config
        try:
            async with AsyncExitStack() as stack:
                target = self._target = self._create_target(stack)
                stack.push_async_callback(target.stop_process)
                connection = await target.get_connection()
                budget = FuzzBudget(inf if config.scripted else self.max_prompts)
                if not config.scripted and not connection.supports_method("session/delete"):
                    budget.sessions = MAX_UNDELETABLE_SESSIONS
                self.campaign = Campaign(
                    Oracle(target), budget, self.seconds, self.on_case, self._notify_finding
                )
                if self.repeated_case is None:
                    await self._run_search(self.campaign)
                else:
                    await self._repeat_case(self.campaign, self.repeated_case)
        except SubjectUnavailableError as error:
            self._summary.fatal_error = str(error)
        finally:
            self._duration = self.campaign.elapsed if self.campaign else 0.0

    def build_results(self) -> list[CaseResult]:
        summary, target, campaign = self._summary, self._target, self.campaign
        summary.rerun = self.build_rerun("--seed", str(self.seed))
        if target:
            summary.subject, summary.violations = target.name, target.handshake_violations
        if target and campaign:
            summary.exercised = target.exercised | {cause.rule for cause in campaign.seed_causes}
            summary.observed_labels = {cause.name for cause in campaign.seed_causes}
            summary.fatal_error = summary.fatal_error or campaign.incomplete_reason
        if self.config.side == AGENT and not (self.config.scripted or self.max_prompts):
            reason = SkipReason(True, "no prompt was sent", "try --mock-model or --prompts")
            summary.unexercised = dict.fromkeys(TURN_RULES, reason)
        return [summary, *map(self._build_result, campaign.findings if campaign else ())]

    def format_progress(self) -> str:
        campaign = self.campaign
        return (
            f"{campaign.case_count:,} cases, {len(campaign.findings)} findings" if campaign else ""
        )

    def format_statistics(self) -> str:
        if not (campaign := self.campaign) or self.repeated_case is not None:
            return ""
        rate = campaign.case_count / self._duration
        return (
            f"Cases: {campaign.case_count:,}, {rate:,.0f} a second. "
            f"Processes: {campaign.oracle.target.start_count}."
        ) + self.format_suspects(campaign.suspect_count)

    def _create_target(self, stack: AsyncExitStack) -> Target:
        config = self.config
        timeouts = AdaptiveTimeout(config.timeout, config.startup_timeout, self.pause_seconds)
        if config.side == CLIENT:
            return Target(config, partial(start_client, config, timeouts))
        directory = tempfile.TemporaryDirectory(prefix="acp-fuzz-", ignore_cleanup_errors=True)
        workspace = os.path.realpath(stack.enter_context(directory))
        command, env = list(config.command), config.build_environment()
        if config.mock_model:
            command, env, server = stack.enter_context(start_mock_model(config))
            self._summary.missing_tools = server.missing_tools
            self._summary.withheld_variables = find_withheld_variables(
                config.build_environment(), env
            )
            self._has_reached_mock = None if config.free_prompts else lambda: server.prompted
        return Target(config, partial(start_agent, config, workspace, command, env, timeouts))

    async def _run_search(self, campaign: Campaign) -> None:
        side, max_cases = self.config.side, self.max_cases or inf
        if side == AGENT:
            await probe_agent(campaign, self._has_reached_mock)
        protocol = campaign.oracle.target.protocol
        await campaign.run_seed_cases(self.seed_cases or build_seed_cases(side, protocol))
        if campaign.elapsed < self.seconds and campaign.case_count < max_cases:
            from acp_conformance.fuzz import (  # Hypothesis is slow to import.
                generator,
                hypothesis_setup,
            )

            cases = generator.generate_cases(
                side,
                self.seed,
                prompts=campaign.budget.prompts > 0,
                protocol_version=protocol.number,
            )
            with hypothesis_setup.use_temporary_cache():
                await campaign.run_random_cases(cases, max_cases)

    async def _repeat_case(self, campaign: Campaign, case: Case) -> None:
        if messages.count_method(case, "logout"):
            raise SubjectUnavailableError("the cassette logs out, which the fuzzer never does")
        if self._has_reached_mock and messages.count_method(case, messages.PROMPT):
            await probe_agent(campaign, self._has_reached_mock)
        if shortfall := campaign.budget.find_shortfall(case):
            cause = campaign.incomplete_reason or shortfall
            raise SubjectUnavailableError(f"the cassette cannot be repeated: {cause}")
        await campaign.repeat_case(case)

    def _build_result(self, finding: FuzzFinding) -> CaseResult:
        prompt_count = messages.count_method(finding.case, messages.PROMPT)
        needs_prompts = prompt_count and not self.config.scripted
        options = ["--prompts", str(prompt_count)] if needs_prompts else []
        return CaseResult(
            finding.cause.name,
            protocol_version=self.config.protocol_version,
            violations=[finding.violation],
            withheld_variables=self._summary.withheld_variables,
            cause=finding.cause.name,
            rerun=self.build_rerun("--repeat", "{cassette}", *options),
        )

    def _notify_finding(self, finding: FuzzFinding) -> None:
        self.on_finding(finding.violation.finding, finding.cause.description)
