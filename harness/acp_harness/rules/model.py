"""Rules, findings, and the registry in which each rule is declared once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Final, Literal, TypeAlias, cast

from acp_harness.rules.clauses import LEVELS, Basis, Clause, Functional, Inferred, Level
from acp_harness.wire.transcript import Side

Observability: TypeAlias = Literal["passive", "probe", "tool", "no"]

NONEXISTENT_MARKER: Final = "acp-no-such"
"""A method, id, cursor or file name that contains this string is known not to exist."""

CHECKED_VERSIONS: Final = (1, 2)
"""The protocol versions that have rules."""

_GENERIC_CLAUSES: Final[dict[str, type[Clause]]] = {"functional": Functional, "inferred": Inferred}


@dataclass(frozen=True, slots=True)
class Rule:
    """One requirement of the protocol. An id is never renamed or reused."""

    id: str
    sides: tuple[Side, ...]
    observability: Observability
    """What reveals a violation: any transcript, a probe, a turn that runs a tool, or nothing."""
    summary: str
    clauses: tuple[Clause, ...]
    """The first is the main clause, which gives the rule its level, basis, quote and URL."""
    required_capability: str = ""
    recent: bool = False
    """Newer than August 2026, so released programs may predate it."""
    section: str = ""

    @property
    def level(self) -> Level:
        return self.clauses[0].level

    @property
    def basis(self) -> Basis:
        return self.clauses[0].basis

    @property
    def quote(self) -> str:
        return self.clauses[0].quote

    @property
    def spec(self) -> str:
        return self.clauses[0].spec

    @property
    def level_is_inferred(self) -> bool:
        """True if no keyword of the specification sets `level`."""
        return self.basis != "spec"

    @property
    def versions(self) -> tuple[int, ...]:
        return tuple(sorted({version for clause in self.clauses for version in clause.versions}))

    def select_version(self, version: int) -> "Rule":
        """Returns the rule with only the clauses of protocol `version`, which it must have.

        A main clause that replaces that of an earlier version also replaces the rule's summary.
        """
        names = [clause.name for clause in self.clauses if version in clause.versions]
        clauses = tuple(self.get_clause(name, version) for name in names)
        summary = "" if version in self.clauses[0].versions else clauses[0].summary
        return replace(self, clauses=clauses, summary=summary or self.summary)

    def has_clause(self, name: str, version: int) -> bool:
        """Whether protocol `version` has the declared clause `name`."""
        return any(clause.name == name and version in clause.versions for clause in self.clauses)

    def get_clause(self, name: str = "", version: int = 1) -> Clause:
        """Returns the clause `name` in protocol `version`, or raises `KeyError`.

        Every rule also has the clauses "functional" and "inferred", for a violation that a case
        observes and that no declared clause describes.
        """
        for clause in self.clauses:
            if clause.name == name and version in clause.versions:
                return replace(clause, versions=(version,))
        if name in _GENERIC_CLAUSES:
            page = self.get_clause("", version).page
            return _GENERIC_CLAUSES[name](name=name, page=page, versions=(version,))
        raise KeyError(f"rule {self.id} has no clause {name!r} in protocol version {version}")


_rules: dict[str, Rule] = {}
RULES: Final[Mapping[str, Rule]] = MappingProxyType(_rules)


@dataclass(frozen=True, slots=True)
class Finding:
    """One violation of a rule's clause by one side."""

    rule: str
    side: Side
    expected: str
    got: str
    entries: tuple[int, ...] = ()
    """The transcript indexes of the evidence. The last is the offending entry."""
    level: Level = cast("Level", "")  # noqa: RUF009
    """Defaults to the clause's level, and never exceeds it."""
    clause: str = ""
    """The clause's name; empty for the main clause."""
    version: int = 1

    def __post_init__(self) -> None:
        maximum = self._get_clause().level
        object.__setattr__(self, "level", max(self.level or maximum, maximum, key=LEVELS.index))

    def __str__(self) -> str:
        return f"{self.rule} ({self.side}, {self.level}): expected {self.expected}, got {self.got}"

    @property
    def basis(self) -> Basis:
        """The clause's basis, or "inferred" if `level` was set below the clause's."""
        clause = self._get_clause()
        return clause.basis if self.level == clause.level else "inferred"

    @property
    def quote(self) -> str:
        return self._get_clause().quote

    @property
    def spec(self) -> str:
        return self._get_clause().spec

    @property
    def requirement(self) -> str:
        """The clause's summary, or else the rule's."""
        return self._get_clause().summary or RULES[self.rule].summary

    def _get_clause(self) -> Clause:
        return RULES[self.rule].get_clause(self.clause, self.version)


def register_rule(rule: Rule) -> None:
    """Adds `rule` to `RULES`. Raises `ValueError` for a duplicate id or inconsistent clauses."""
    if rule.id in _rules:
        raise ValueError(f"rule {rule.id} is already declared in {_rules[rule.id].section!r}")
    _validate_clauses(rule.id, rule.clauses)
    _rules[rule.id] = rule


def _validate_clauses(rule_id: str, clauses: tuple[Clause, ...]) -> None:
    if not clauses:
        raise ValueError(f"rule {rule_id} has no clause")
    for version in {version for clause in clauses for version in clause.versions}:
        main, *others = (clause for clause in clauses if version in clause.versions)
        if main.name or any(
            LEVELS.index(other.level) < LEVELS.index(main.level) for other in others
        ):
            raise ValueError(f"rule {rule_id}: the first clause must be unnamed and the strictest")
        if len({"", *(other.name for other in others)}) <= len(others):
            raise ValueError(f"rule {rule_id}: duplicate clause name in version {version}")
