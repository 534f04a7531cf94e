"""Registers a project's rules and cases."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from acp_conformance.project.subject import Agent, Subject
from acp_harness.rules import RULES, Clause, Rule
from acp_harness.rules.model import CHECKED_VERSIONS
from acp_harness.rules.section import Section
from acp_harness.wire.transcript import AGENT, CLIENT, Side

AgentCase: TypeAlias = Callable[[Agent], Awaitable[None]]
ClientCase: TypeAlias = Callable[[Subject], Awaitable[None]]

NO_CHECK_REASON: Final = "its case did not call check_rule"

_RULE_ID: Final = re.compile(r"([a-z][a-z0-9-]*)\.[a-z0-9][a-z0-9.-]*")


@dataclass(frozen=True)
class ProjectClause(Clause):
    """A requirement of the project's own. `page` is a whole URL, or empty."""

    basis = "project"

    @property
    def spec(self) -> str:
        return self.page


class ProjectCase(NamedTuple):
    """A case that a plugin has declared."""

    body: Callable[[Any], Awaitable[None]]
    rule: Rule
    prompt_count: int


PROJECT_CASES: Final[dict[Side, dict[str, ProjectCase]]] = {AGENT: {}, CLIENT: {}}
"""By side, and by the name of the pytest function that represents the case."""


def declare_rule(
    id: str,
    summary: str,
    *,
    side: Side = AGENT,
    level: Literal["MUST", "SHOULD"] = "MUST",
    url: str = "",
    versions: Sequence[int] = CHECKED_VERSIONS,
) -> Rule:
    """Register the rule `id`, as in `acme.stats`, for the ACP `versions`. `url` documents it."""
    if not (match := _RULE_ID.fullmatch(id)):
        raise ValueError(f"the rule id {id!r} must be in lower case, as in 'acme.stats'")
    prefix = match[1]
    if any(rule.basis != "project" and rule.id.startswith(f"{prefix}.") for rule in RULES.values()):
        raise ValueError(f"rule {id}: built-in rules use the prefix {prefix!r}; choose your own")
    if side not in (AGENT, CLIENT):
        raise ValueError(f"rule {id}: side must be 'agent' or 'client', not {side!r}")
    if level not in ("MUST", "SHOULD"):
        raise ValueError(f"rule {id}: level must be 'MUST' or 'SHOULD', not {level!r}")
    if url and not url.startswith(("http://", "https://")):
        raise ValueError(f"rule {id}: url must start with http:// or https://")
    if not versions or not set(versions) <= set(CHECKED_VERSIONS):
        raise ValueError(f"rule {id}: versions must be a non-empty subset of {CHECKED_VERSIONS}")
    section = Section(f"Project: {prefix}", tuple(versions))
    return section.add_rule(id, summary, (side, "probe"), ProjectClause(level=level), page=url)


def agent_case(rule: Rule, *, prompts: int = 0) -> Callable[[AgentCase], AgentCase]:
    """Register a coroutine function as a case for `rule`. It sends at most `prompts` prompts."""
    return _build_decorator(AGENT, rule, prompts)


def client_case(rule: Rule) -> Callable[[ClientCase], ClientCase]:
    """Register a coroutine function as a case for `rule`. It runs during the client's turn."""
    return _build_decorator(CLIENT, rule, 0)


def _build_decorator(side: Side, rule: Rule, prompt_count: int) -> Callable[[Any], Any]:
    if not isinstance(rule, Rule) or side not in rule.sides:
        raise ValueError(f"{side}_case takes a rule from declare_rule(..., side={side!r})")

    def register_case(body: Any) -> Any:
        name = f"test_{body.__name__.removeprefix('test_')}"
        if not inspect.iscoroutinefunction(body):
            raise ValueError(f"the case {body.__name__} must be declared with `async def`")
        if name in PROJECT_CASES[side]:
            raise ValueError(f"two {side} cases are named {body.__name__}")
        PROJECT_CASES[side][name] = ProjectCase(body, rule, prompt_count)
        return body

    return register_case
