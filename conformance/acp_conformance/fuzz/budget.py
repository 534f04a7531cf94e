"""Limits on what costs the user something: real prompts, and sessions that cannot be deleted."""

from dataclasses import dataclass
from math import inf
from typing import Final

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import Case

MAX_UNDELETABLE_SESSIONS: Final = 50
"""An agent without `session/delete` may keep each session in the user's history."""


@dataclass
class FuzzBudget:
    """The remaining counts. Every execution is charged, including shrinking and confirmation."""

    prompts: float = 0
    sessions: float = inf

    def find_shortfall(self, case: Case) -> str | None:
        """Return why `case` exceeds the budget, or None if it does not."""
        if messages.count_method(case, messages.PROMPT) > self.prompts:
            return "it needs more prompts; raise --prompts, or use --mock-model"
        if messages.count_method(case, messages.NEW_SESSION) > self.sessions:
            return (
                f"the limit of {MAX_UNDELETABLE_SESSIONS} sessions that cannot be deleted is used"
            )
        return None

    def consume_budget(self, case: Case) -> bool:
        """Charge one execution of `case`, and return whether the budget covered it."""
        if self.find_shortfall(case):
            return False
        self.prompts -= messages.count_method(case, messages.PROMPT)
        self.sessions -= messages.count_method(case, messages.NEW_SESSION)
        return True
