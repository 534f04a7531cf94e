"""The rules of ACP, and a checker that turns a transcript into findings, with no I/O."""

from acp_harness.rules import common, v1, v2  # noqa: F401  Importing them fills the registry.
from acp_harness.rules.checker import Checker, check
from acp_harness.rules.clauses import SPEC_REVISION, Basis, Clause, Level
from acp_harness.rules.model import NONEXISTENT_MARKER, RULES, Finding, Rule

__all__ = [
    "NONEXISTENT_MARKER",
    "RULES",
    "SPEC_REVISION",
    "Basis",
    "Checker",
    "Clause",
    "Finding",
    "Level",
    "Rule",
    "check",
]
