"""The relation between a pytest item and a case: its name, and what its markers declare."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pytest

from acp_harness.protocol import VERSIONS
from acp_harness.rules import RULES

ALL_VERSIONS = tuple(VERSIONS)
MARKERS = (
    "rules(*ids): the ACP rules that this case exercises",
    "protocol_versions(*numbers): the ACP versions in which this case runs",
    "prompts(count): the maximum number of prompts that this case sends",
    "selected_version(number): the ACP version of this item, if one run covers several",
)


class Case(NamedTuple):
    """What is known about a case before it runs."""

    name: str
    rules: tuple[str, ...]
    prompts: int
    versions: tuple[int, ...] = ALL_VERSIONS
    selected_version: int | None = None
    """The version in which the item runs; by default that of the run's configuration."""


def declare_test(
    test: Callable[..., None],
    body: Callable[..., Any],
    rules: Sequence[str],
    prompts: int = 0,
    versions: Sequence[int] = ALL_VERSIONS,
) -> Any:
    """Return `test` with the markers of a case, and with the name and location of `body`."""
    vars(test)["__signature__"] = inspect.signature(test)  # It names the fixtures.
    functools.update_wrapper(test, body, updated=())
    test = pytest.mark.protocol_versions(*versions)(test)
    rule_ids = (RULES[rule].id for rule in rules)
    return pytest.mark.rules(*rule_ids)(pytest.mark.prompts(prompts)(test))


def get_case_versions(rules: Sequence[str], versions: Sequence[int]) -> tuple[int, ...]:
    """Return those of `versions` that have at least one of `rules`, or all if there is no rule."""
    return tuple(
        version
        for version in versions
        if not rules or any(version in RULES[rule].versions for rule in rules)
    )


def get_case(item: pytest.Item) -> Case | None:
    """Return the case that `item` represents, or None for a test of the user's own."""
    rules = _get_marker_args(item, "rules")
    if "run_config" not in getattr(item, "fixturenames", ()) and not rules:
        return None
    return Case(
        name=f"{item.path.stem.removeprefix('test_')}.{item.name.removeprefix('test_')}",
        rules=tuple(dict.fromkeys(rules)),
        prompts=int(next(iter(_get_marker_args(item, "prompts")), 0)),
        versions=tuple(map(int, _get_marker_args(item, "protocol_versions"))) or ALL_VERSIONS,
        selected_version=next(map(int, _get_marker_args(item, "selected_version")), None),
    )


def _get_marker_args(item: pytest.Item, marker: str) -> list[str]:
    return [value for mark in item.iter_markers(marker) for value in mark.args]
