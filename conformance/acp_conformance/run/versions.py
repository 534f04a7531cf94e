"""Decides which protocol versions a run covers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Final

from acp_conformance.run.config import RunConfig
from acp_conformance.run.suite import run_suite
from acp_harness.rules import RULES
from acp_harness.rules.model import CHECKED_VERSIONS

_PROBE_PACKAGE: Final = "acp_conformance.suites.probe"


def select_versions(
    config: RunConfig,
    requested_version: int | None,
    *,
    required_versions: Collection[int] = (),
    gateways: Sequence[str] = (),
) -> list[int]:
    """Return the versions to run, in ascending order. The list is never empty.

    Without `requested_version`, a probe asks the subject. Only a version that it declines is
    omitted, so a crash or a hang in the probe is reported by that version's run.
    `required_versions` are never omitted.
    """
    if requested_version:
        return [requested_version]
    candidates = [
        version
        for version in CHECKED_VERSIONS
        if not config.rules or any(version in RULES[rule].versions for rule in config.rules)
    ]
    if len(candidates) == 1:
        return candidates
    probe_config = replace(config, rules=(), cases=())
    results = run_suite(probe_config, gateways=gateways[:1], package=_PROBE_PACKAGE)
    declined = {version for result in results for version in result.declined_versions}
    declined.difference_update(required_versions)
    return [version for version in candidates if version not in declined] or candidates[:1]
