"""The configuration of one scripted process: scenario, state directory, profile and versions."""

import os
from typing import TYPE_CHECKING

from acp_fake_agent.options import Options
from acp_fake_agent.runtime.errors import UsageError, format_suggestion
from acp_fake_agent.scenario.loader import load_scenario
from acp_fake_agent.scenario.model import PROFILES, Scenario
from acp_fake_agent.scenario.steps import Step, read_steps
from acp_fake_agent.state import LOGIN, StateStore
from acp_harness.protocol import VERSIONS

if TYPE_CHECKING:
    from acp_fake_agent.steps.executor import StepExecutor


class ScenarioContext:
    """Selects the steps for each prompt."""

    def __init__(self, options: Options) -> None:
        self._path = options.get("--scenario")
        self._version = self._stat_scenario_file()
        self.scenario = load_scenario(self._path) if self._path else Scenario({})
        self.state = StateStore(options.get("--state"))
        self.profile = options.get("--profile") or self.scenario.profile
        if self.profile not in (None, *PROFILES):
            hint = format_suggestion(self.profile, PROFILES)
            raise UsageError(f"there is no profile {self.profile!r}{hint}")
        versions = options.get_all("--protocol-version") or self.scenario.protocol_versions
        if unknown := set(map(str, versions)) - set(map(str, VERSIONS)):
            raise UsageError(f"--protocol-version takes 1 or 2, not {unknown.pop()!r}")
        self.protocol_versions = set(map(int, versions or VERSIONS))
        login = self.state.get_value(LOGIN)
        by_default = self.scenario.logged_in and "--logged-out" not in options
        self.logged_in: bool = by_default if login is None else login

    def reload_scenario(self) -> None:
        """Reload the scenario if its file has changed, so that a test can add turns at any time."""
        if self._path and (version := self._stat_scenario_file()) not in (self._version, None):
            self.scenario, self._version = load_scenario(self._path), version

    def select_steps(self, prompt: str, executor: "StepExecutor") -> list[Step]:
        """Return the scenario's steps for `prompt`, or else those of its cue, or else an echo."""
        if executor.link.journal:
            executor.link.journal.record_prompt(prompt)
        if selection := self.scenario.select_steps(prompt, self.state.increment_turn_count):
            executor.values = {"prompt": prompt, **executor.get_placeholders(), **selection[1]}
            return selection[0]
        from acp_fake_agent import cues

        cued = cues.parse_cue(prompt)
        return read_steps([{"say": prompt or "Nothing to say."}]) if cued is None else cued

    def _stat_scenario_file(self) -> tuple[int, ...] | None:
        if not (self._path and os.path.isfile(self._path)):  # A pipe can be read only once.
            return None
        stat_result = os.stat(self._path)
        return stat_result.st_ino, stat_result.st_mtime_ns, stat_result.st_size
