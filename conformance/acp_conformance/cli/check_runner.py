"""Runs `check` and `check-client`: from option values to an exit code."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from acp_conformance.cli.options import CHECK_TOOLS
from acp_conformance.report.progress import Progress
from acp_conformance.report.publish import Publisher, load_baseline
from acp_conformance.run.cli_mapping import build_run_config, format_prompt_notice
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.run.suite import Plan, run_suite
from acp_conformance.run.versions import select_versions
from acp_harness.wire.transcript import Side


def check_subject(side: Side, options: Mapping[str, Any]) -> int:
    """Run the suite for `side`, publish the reports, and return the exit code."""
    config = build_run_config(side, options)
    jobs, gateways = options["jobs"], options["gateways"]
    if gateways and jobs > 1:
        raise click.UsageError("Give --jobs or --tx, not both; --tx 4*popen is four local workers.")
    publisher = Publisher(CHECK_TOOLS[side], config, options)
    baseline = load_baseline(config, options)

    with Progress(f"Checking the {side}") as progress:
        versions = select_versions(
            config,
            options["protocol_version"],
            required_versions=baseline.protocol_versions if baseline else (),
            gateways=gateways,
        )

        def show_event(event: Plan | CaseResult) -> None:
            if isinstance(event, CaseResult):
                progress.advance_steps(event.name)
                return
            progress.set_total(len(results) + event.cases)
            if notice := format_prompt_notice(config, event.prompts):
                progress.print_message(notice, publisher.console)

        results: list[CaseResult] = []
        for version in versions:
            version_config = replace(config, protocol_version=version)
            results += run_suite(version_config, jobs=jobs, gateways=gateways, on_event=show_event)
            if any(result.fatal_error for result in results):
                break  # A missing login or model would end the next version's run as well.
    return publisher.publish_results(results)
