"""Runs `fuzz` and `fuzz-client`: from option values to an exit code."""

import asyncio
import secrets
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from acp_conformance.cli import TERMINATION_SIGNALS
from acp_conformance.fuzz.case import Case
from acp_conformance.fuzz.case_loader import find_protocol_version, is_ordinary_recording, load_case
from acp_conformance.fuzz.explorer.run import ExplorationRun
from acp_conformance.fuzz.explorer.targets import TARGET_TYPES
from acp_conformance.fuzz.run import FuzzRun
from acp_conformance.fuzz.search import FRAMING, FUZZ_TOOLS, SEQUENCES, Search, get_fuzzed_rules
from acp_conformance.report.progress import Progress
from acp_conformance.report.publish import Publisher, load_baseline
from acp_conformance.run.cli_mapping import build_run_config, format_prompt_notice
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.run.suite import find_start_error
from acp_conformance.run.versions import select_versions
from acp_conformance.suites.sequences import ActionSequence
from acp_harness.cassette.format import CassetteError, load
from acp_harness.printable import escape_text
from acp_harness.rules import Finding
from acp_harness.wire.transcript import CLIENT, Side, get_other_side

REDRAW_SECONDS = 0.1


def fuzz_subject(side: Side, options: Mapping[str, Any]) -> int:
    """Fuzz the subject on `side`, publish the reports, and return the exit code."""
    rules = get_fuzzed_rules(side, _get_selected_search(options))
    config = replace(build_run_config(side, options), rules=rules)
    is_partial = _validate_selection(config, options)
    version, case, sequence = options["protocol_version"], None, None
    if options["repeat"] is not None:
        case, recorded_version = _load_repeated_case(options["repeat"], side)
        version = version or recorded_version
    if options["sequence"] is not None:
        sequence = _parse_sequence(options["sequence"], side)
    publisher, baseline = (
        Publisher(FUZZ_TOOLS[side], config, options),
        load_baseline(config, options),
    )
    if start_error := find_start_error(config):
        return publisher.publish_results([CaseResult("start", fatal_error=start_error)])
    started: list[Search] = []
    try:
        with Progress(f"Fuzzing the {side}") as progress:
            required_versions = baseline.protocol_versions if baseline else ()
            versions = select_versions(config, version, required_versions=required_versions)
            searches = _create_searches(config, versions, options, case, sequence)
            if notice := format_prompt_notice(config, options.get("prompts", 0)):
                progress.print_message(notice, publisher.console)
            if case is None and sequence is None:
                _ProgressDisplay(searches, options["seconds"], progress, publisher)
            _run_until_signal(searches, started)
    except KeyboardInterrupt:
        if any(result.violations for search in started for result in search.build_results()):
            _publish_searches(started, publisher, is_partial=True)
        raise
    return _publish_searches(started, publisher, is_partial=is_partial)


def _get_selected_search(options: Mapping[str, Any]) -> str | None:
    """Return the name of the only search that `options` need, or None if they need both."""
    if options["repeat"] is not None:
        return FRAMING
    return options["only"] if options["sequence"] is None else SEQUENCES


def _validate_selection(config: RunConfig, options: Mapping[str, Any]) -> bool:
    """Reject conflicting options. Return whether they select only a part of the run."""
    flags = [f"--{name}" for name in ("only", "sequence", "repeat") if options[name] is not None]
    if len(flags) > 1:
        raise click.UsageError(f"Give {flags[0]} or {flags[1]}, not both.")
    if flags and options["update_baseline"]:
        raise click.UsageError(f"--update-baseline needs a whole search; drop {flags[0]}.")
    if _get_selected_search(options) == SEQUENCES and not _can_explore(config):
        raise click.UsageError(f"{flags[0]}: sequences need a scripted model; add --mock-model.")
    return bool(flags)


def _can_explore(config: RunConfig) -> bool:
    return config.side == CLIENT or config.scripted


def _create_searches(
    config: RunConfig,
    versions: Sequence[int],
    options: Mapping[str, Any],
    case: Case | None,
    sequence: ActionSequence | None,
) -> list[Search]:
    """The searches get equal shares of `--seconds`, and the versions of `--prompts`."""
    has_framing = _get_selected_search(options) != SEQUENCES
    has_exploration = _get_selected_search(options) != FRAMING
    search_count = len(versions) * (has_framing + (has_exploration and _can_explore(config)))
    seed = secrets.randbelow(10**9) if options["seed"] is None else options["seed"]
    limits = options["seconds"] / search_count, seed, options["max_cases"]
    framing_rules = get_fuzzed_rules(config.side, FRAMING)
    searches: list[Search] = []
    for index, version in enumerate(versions):
        version_config = replace(config, protocol_version=version)
        if has_framing:
            max_prompts = len(range(index, options.get("prompts", 0), len(versions)))
            framing_config = replace(version_config, rules=framing_rules)
            searches.append(
                FuzzRun(framing_config, *limits, max_prompts=max_prompts, repeated_case=case)
            )
        if has_exploration:
            searches.append(ExplorationRun(version_config, *limits, repeated_sequence=sequence))
    return searches


async def _run_searches(searches: Sequence[Search], started: list[Search]) -> None:
    for search in searches:
        started.append(search)
        await search.run_fuzzer()
        if search.build_results()[0].fatal_error:
            return  # A missing login or model would end the next search as well.


def _run_until_signal(searches: Sequence[Search], started: list[Search]) -> None:
    """A signal cancels the run, and is raised again once the run has ended.

    Raised immediately, KeyboardInterrupt could interrupt Hypothesis or the event loop itself.
    """
    received: list[int] = []
    handlers = {number: signal.getsignal(number) for number in TERMINATION_SIGNALS}
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(_run_searches(searches, started))

        def cancel_run(number: int, _: object) -> None:
            if not received:
                received.append(number)
                loop.call_soon_threadsafe(task.cancel)

        for number, handler in handlers.items():
            if handler != signal.SIG_IGN:
                signal.signal(number, cancel_run)
        loop.run_until_complete(asyncio.wait([task]))
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
    task.result()


def _load_repeated_case(path: str, side: Side) -> tuple[Case, int]:
    """Return the case of a finding, and the protocol version in which it was found."""
    try:
        transcripts = [list(process.transcript) for process in load(path)]
    except CassetteError as error:
        raise click.UsageError(str(error)) from None
    if len(transcripts) != 1:
        raise click.UsageError(f"{path} is not a fuzzer finding: those have one process.")
    case, other_side = load_case(transcripts[0], side), get_other_side(side)
    if not case and load_case(transcripts[0], other_side):
        raise click.UsageError(f"{path} is for `acp-harness {FUZZ_TOOLS[other_side]} --repeat`.")
    if not case and is_ordinary_recording(transcripts[0]):
        raise click.UsageError(f"{path} is not a fuzzer finding: it has no exact writes.")
    return case, find_protocol_version(transcripts[0])


def _parse_sequence(text: str, side: Side) -> ActionSequence:
    try:
        return TARGET_TYPES[side].table.parse_sequence(text)
    except ValueError as error:
        raise click.UsageError(f"--sequence: {escape_text(str(error))}.") from None


def _publish_searches(searches: Sequence[Search], publisher: Publisher, *, is_partial: bool) -> int:
    lines = [
        f"v{search.config.protocol_version}  {statistics}\n"
        for search in searches
        if (statistics := search.format_statistics())
    ]
    if lines:
        publisher.console.print(f"{''.join(lines)}Seed: {searches[0].seed}.\n", markup=False)
    results = [result for search in searches for result in search.build_results()]
    return publisher.publish_results(results, is_partial=is_partial)


class _ProgressDisplay:
    """Updates `progress` in steps of one second, and prints each finding as it is reported."""

    def __init__(
        self, searches: Sequence[Search], seconds: float, progress: Progress, publisher: Publisher
    ) -> None:
        self._progress, self._console = progress, publisher.console
        self._start_time, self._drawn_seconds = time.monotonic(), 0.0
        self._total_seconds = seconds
        progress.set_total(round(seconds))
        for search in searches:
            search.on_case = partial(self._redraw_progress, search)
            search.on_finding = self._print_finding

    def _redraw_progress(self, search: Search) -> None:
        if (elapsed := time.monotonic() - self._start_time) > self._drawn_seconds + REDRAW_SECONDS:
            before = int(min(self._drawn_seconds, self._total_seconds))
            self._drawn_seconds = elapsed
            description = f"v{search.config.protocol_version}, {search.format_progress()}"
            self._progress.advance_steps(
                description, int(min(elapsed, self._total_seconds)) - before
            )

    def _print_finding(self, finding: Finding, cause: str) -> None:
        elapsed = time.monotonic() - self._start_time
        text = f"{elapsed:5.1f} s  v{finding.version} {finding.rule} ({finding.level}): {cause}"
        self._progress.print_message(escape_text(text), self._console)
