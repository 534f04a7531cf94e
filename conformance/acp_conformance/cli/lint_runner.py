"""Implements `lint`. It is separate from the options so that `--help` imports little."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from acp_conformance.cli.lint_input import Connection, check_file
from acp_conformance.peer.results import SkipReason
from acp_conformance.report.publish import STANDARD_OUTPUT, Publisher, write_output
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult, ResultCollector
from acp_conformance.run.transport_limits import restrict_result
from acp_harness.cassette.format import CassetteError
from acp_harness.printable import escape_text
from acp_harness.rules.model import CHECKED_VERSIONS
from acp_harness.wire.transcript import Side


def lint_files(
    files: tuple[str, ...],
    rules_by_side: Mapping[Side, tuple[str, ...]],
    options: Mapping[str, Any],
    *,
    combine_json: bool,
) -> int:
    """Publishes a report for each side in `rules_by_side`, and returns the exit code.

    With `combine_json`, the JSON reports are written as one object keyed by side.
    """
    for name in ("json", "junit", "html"):
        if options[name] and os.path.realpath(options[name]) in map(os.path.realpath, files):
            raise click.UsageError(f"--{name} would overwrite the cassette {options[name]}.")
    combined_path = options["json"] if combine_json else None
    side_options = {**options, "json": None} if combine_json else options
    connections = [connection for file in files for connection in _check_file(file)]
    failing_sides = {
        finding.side
        for connection in connections
        for finding in connection.checker.findings
        if finding.level == "MUST"
    }
    sides = sorted(
        _select_sides(rules_by_side, connections), key=lambda side: side not in failing_sides
    )
    configs = [RunConfig(files, side, rules=rules_by_side[side]) for side in sides]
    publishers = [Publisher("lint", config, side_options) for config in configs]
    exit_codes: list[int] = []
    for config, publisher in zip(configs, publishers, strict=True):
        publisher.console.stderr |= combined_path == STANDARD_OUTPUT
        if exit_codes:
            publisher.console.print()
        exit_codes.append(publisher.publish_results(_build_results(config, connections)))
    if combined_path is not None:
        _write_combined_json(combined_path, publishers)
    if 1 in exit_codes:
        return 1
    # The rules that `--rule` selects may have been exercised on one side only.
    return min(exit_codes) if any(rules_by_side.values()) else max(exit_codes)


def _check_file(file: str) -> list[Connection]:
    try:
        connections = check_file(file)
    except CassetteError as error:
        raise click.ClickException(str(error)) from None
    if not connections:
        raise click.ClickException(f"{file} holds no ACP traffic.")
    for connection in connections:
        if omission := connection.omission:
            note = f"{connection.name} is incomplete: {omission}. Only single messages are checked."
            click.echo(escape_text(note), err=True)
    return connections


def _select_sides(sides: Iterable[Side], connections: Sequence[Connection]) -> list[Side]:
    """Return `sides` without one that the files lack because they are one-sided logs."""
    logged = [
        side
        for side in sides
        if any(not item.is_log or side in item.completeness.senders for item in connections)
    ]
    return logged or list(sides)


def _build_results(config: RunConfig, connections: Sequence[Connection]) -> list[CaseResult]:
    results = [_build_result(config, connection) for connection in connections]
    if not any(config.side in connection.completeness.senders for connection in connections):
        results[0].fatal_error = f"the recording holds no message from the {config.side}"
    return results


def _build_result(config: RunConfig, connection: Connection) -> CaseResult:
    collector = ResultCollector(config)
    collector.watch_connection(connection.transcript, connection.checker)
    for rule, reason in connection.unchecked.items():
        collector.mark_skipped(SkipReason(applicable=True, reason=reason), rule)
    result = collector.drain_result(connection.name)
    restrict_result(result, connection.transport)
    result.protocol_version = connection.checker.version
    result.subject = f"The {config.side}" + (f", {result.subject}" if result.subject else "")
    result.rerun = "acp-harness", "lint", "--side", config.side, connection.file
    if (version := connection.checker.unsupported_version) is not None:
        supported = ", ".join(f"v{number}" for number in CHECKED_VERSIONS)
        result.fatal_error = (
            f"{connection.name} holds ACP v{version} traffic; lint checks only {supported}"
        )
        result.exercised.clear()
    return result


def _write_combined_json(path: str, publishers: Sequence[Publisher]) -> None:
    reports = {
        publisher.report.side: publisher.report.model_dump(mode="json") for publisher in publishers
    }
    write_output(path, json.dumps(reports, indent=2).encode() + b"\n")
