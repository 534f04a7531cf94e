"""Selects the rules that a run checks, and the cases that they need."""

import difflib
import shlex
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from acp_conformance.run.config import RunConfig
from acp_harness.rules import RULES
from acp_harness.wire.transcript import Side, get_other_side


class UnknownRuleError(ValueError):
    """A pattern names no rule of the side under test."""


def get_rule_ids(side: Side) -> list[str]:
    """Return the ids of the rules that apply to `side`, in registry order."""
    return [rule.id for rule in RULES.values() if side in rule.sides]


def select_rules(patterns: Iterable[str], side: Side) -> tuple[str, ...]:
    """Return the rules that match ids, prefixes (`cancel`), globs or comma-separated lists."""
    ids = get_rule_ids(side)
    selected: set[str] = set()
    for pattern_list in patterns:
        for pattern in pattern_list.replace(",", " ").split() or [pattern_list]:
            if not (matches := _find_matches(pattern, ids)):
                raise UnknownRuleError(describe_unknown_rule(pattern, side))
            selected.update(matches)
    return tuple(id for id in ids if id in selected)


def describe_unknown_rule(pattern: str, side: Side) -> str:
    """Return a sentence that says why `pattern` matches no rule of `side`, with suggestions."""
    ids = get_rule_ids(side)
    if _find_matches(pattern, RULES) and not _find_matches(pattern, ids):
        return f"{pattern!r} binds the {get_other_side(side)}, not the {side}."
    names = {*ids, *(id.partition(".")[0] for id in ids)}
    suggestions = _find_matches(f"*{pattern}*", ids)[:3] if pattern.strip() else []
    suggestions = suggestions or difflib.get_close_matches(pattern.lower(), names, cutoff=0.7)
    hint = (
        f"Did you mean {' or '.join(suggestions)}?"
        if suggestions
        else "`acp-harness rules` lists them."
    )
    return f"there is no rule {pattern!r}. {hint}"


def _find_matches(pattern: str, ids: Collection[str]) -> list[str]:
    """An exact id or family wins, so that `cancel` does not match `cancel-request.*`."""
    pattern = pattern.strip().lower()
    exact_matches = [id for id in ids if fnmatchcase(id, pattern) or id.startswith(f"{pattern}.")]
    return exact_matches or [id for id in ids if pattern and id.startswith(pattern)]


def is_case_needed(declared: Collection[str], rules: Collection[str]) -> bool:
    """Return whether `rules` need a case. Any case can show a violation of a passive rule."""
    return not rules or any(
        rule in declared or RULES[rule].observability == "passive" for rule in rules
    )


def is_selected(config: RunConfig, name: str, declared: Collection[str]) -> bool:
    """Return whether the run includes a case. `--case` overrides the rules that it declares."""
    if declared and set(declared) <= set(config.skipped_rules):
        return False
    if not config.cases:
        return is_case_needed(declared, config.rules)
    return any(_matches_case(pattern, name) for pattern in config.cases)


def describe_unknown_case(patterns: Iterable[str], names: Collection[str]) -> str | None:
    """Return a sentence about the first of `patterns` that matches none of the case `names`."""
    for pattern in patterns:
        if not any(_matches_case(pattern, name) for name in names):
            choices = {*names, *(name.partition(".")[0] for name in names)}
            matches = difflib.get_close_matches(pattern.lower(), choices, n=1)
            hint = f". Did you mean {matches[0]}?" if matches else ""
            return f"no case is named {shlex.quote(pattern)}{hint}"
    return None


def _matches_case(pattern: str, name: str) -> bool:
    candidates = (name, name.partition("[")[0], name.partition(".")[0])
    return any(each == pattern or fnmatchcase(each, pattern) for each in candidates)
