"""Finishes a run: builds the report, applies the baseline, writes every format."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import click
from rich.console import Console

from acp_conformance.report import github, terminal
from acp_conformance.report.baseline import BaselineComparison, mark_known_failures
from acp_conformance.report.baseline_file import (
    BaselineError,
    BaselineFile,
    read_baseline,
    write_baseline,
)
from acp_conformance.report.cassettes import save_cassettes, save_traffic
from acp_conformance.report.junit import render_junit
from acp_conformance.report.model import Report
from acp_conformance.report.verdicts import ReportBuilder
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult
from acp_harness.atomic import write_atomically
from acp_harness.printable import escape_text
from acp_harness.settings.table import copy_environment

STANDARD_OUTPUT = "-"
_OTHER_PATH_OPTIONS = ("baseline", "cassettes", "save_traffic", "model_log")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which means that the subject violated a rule."""
        raise BrokenPipeError


def _render_json(report: Report) -> bytes:
    return report.model_dump_json(indent=2).encode() + b"\n"


def _render_html(report: Report) -> bytes:
    from acp_conformance.report.html import render_html  # jinja2 is slow to import.

    return render_html(report)


FORMATS: dict[str, Callable[[Report], bytes]] = {
    "json": _render_json,
    "junit": render_junit,
    "html": _render_html,
}


def load_baseline(
    config: RunConfig, options: Mapping[str, Any], *, requires_plugins: bool = True
) -> BaselineFile | None:
    """Load the file of `--baseline`; an empty baseline if `--update-baseline` will create it."""
    path, is_update = options["baseline"], options.get("update_baseline")
    if is_update and not path:
        raise click.UsageError("--update-baseline needs --baseline FILE.")
    if is_update and config.cases:
        raise click.UsageError("--update-baseline needs every case of a rule; drop --case.")
    if path is None:
        return None
    if is_update and (not os.path.exists(path) or not os.path.getsize(path)):
        return BaselineFile(side=config.side)
    try:
        return read_baseline(path, config.side, requires_plugins=requires_plugins)
    except FileNotFoundError:
        raise click.UsageError(f"{path} does not exist; --update-baseline writes it.") from None
    except BaselineError as error:
        raise click.UsageError(str(error)) from None


class Publisher:
    """Create it before the run, so that invalid options are rejected before any prompt is sent.

    `options` holds the values of `cli.options.add_report_options`. Without the key `cassettes`, no
    cassette is written, and each failure points to the name of its case, which is then a file.
    """

    report: Report
    """Set by `publish_results`."""

    def __init__(self, tool: str, config: RunConfig, options: Mapping[str, Any]) -> None:
        self._start_time = time.monotonic()
        self._options = options
        self._builder = ReportBuilder(tool, config, options["strict"])
        self._is_in_actions = copy_environment().get("GITHUB_ACTIONS") == "true"
        self._uses_github = self._is_in_actions if options["github"] is None else options["github"]
        # `lint` runs no case, so it cannot miss a project's rule.
        self._baseline = load_baseline(config, options, requires_plugins=tool != "lint")
        self._paths = {name: options[name] for name in FORMATS if options[name] is not None}
        _validate_output_paths(self._paths, options)
        self.console = _Console(
            stderr=STANDARD_OUTPUT in self._paths.values(), soft_wrap=True, highlight=False
        )
        """The destination of human-readable output."""

    def publish_results(self, results: Sequence[CaseResult], *, is_partial: bool = False) -> int:
        """Print and write every report, and return the exit code.

        A run that `is_partial` neither updates the baseline nor reports what is missing from it.
        """
        self.report = self._builder.build_report(results, time.monotonic() - self._start_time)
        steps: list[Callable[[], None]] = [self._link_cassettes]
        steps.append(partial(self._apply_baseline, results, is_partial))
        steps += [partial(self._write_format, name) for name in self._paths]
        if traffic_path := self._options.get("save_traffic"):
            steps.append(partial(save_traffic, self._builder, results, traffic_path))
        steps.append(self._append_step_summary)
        errors: list[OSError] = []
        for step in steps:
            try:
                step()
            except OSError as error:  # The other files and the summary are still written.
                errors.append(error)
        self._print_report()
        if errors:
            raise errors[0]
        return self.report.exit_code

    def _link_cassettes(self) -> None:
        if "cassettes" in self._options:
            save_cassettes(self._builder, self._options["cassettes"])
            return
        for example in self._builder.examples:
            example.failure.cassette = example.failure.case

    def _apply_baseline(self, results: Sequence[CaseResult], is_partial: bool) -> None:
        if (baseline := self._baseline) is None:
            return
        reports = self.report.all_versions
        mark_known_failures(baseline, self.report)
        if is_partial or self._builder.config.cases or any(report.problems for report in reports):
            if self._options["update_baseline"]:
                self.console.print("The baseline is unchanged, because the run is incomplete.")
            return
        if self._options["update_baseline"]:
            for report in reports:
                section = BaselineComparison(baseline, report, results).build_updated_section()
                baseline.protocol_versions[report.protocol_version] = section
            write_baseline(path := self._options["baseline"], baseline)
            mark_known_failures(baseline, self.report)
            known_count = sum(len(section.known) for section in baseline.protocol_versions.values())
            self.console.print(
                f"Wrote {escape_text(path)}; known failures: {known_count}.", markup=False
            )
        for report in reports:
            comparison = BaselineComparison(baseline, report, results)
            report.fixed = list(map(escape_text, comparison.find_fixed()))
            report.no_longer_exercised = comparison.find_no_longer_exercised()

    def _write_format(self, name: str) -> None:
        write_output(self._paths[name], FORMATS[name](self.report))

    def _append_step_summary(self) -> None:
        if self._uses_github and (path := copy_environment().get("GITHUB_STEP_SUMMARY")):
            with open(path, "a", encoding="utf-8") as file:
                file.write(github.format_step_summary(self.report))

    def _print_report(self) -> None:
        write = partial(click.echo, err=self.console.stderr)
        with github.suspend_commands(write) if self._is_in_actions else nullcontext():
            for report in self.report.all_versions:
                if report.violated_rules or not report.problems:
                    for line in terminal.render_summary(report, verbose=self._options["verbose"]):
                        self.console.print(line)
                for problem in report.problems:
                    if problem.traceback:
                        click.echo(problem.traceback.rstrip(), err=True)
                    label = f"ACP v{report.protocol_version}: " * bool(self.report.other_versions)
                    click.echo(f"acp-harness: {label}{problem.message}", err=True)
        for annotation in github.format_annotations(self.report) if self._uses_github else ():
            write(annotation)


def write_output(path: str, data: bytes) -> None:
    """Write `data` to the file `path`, or to stdout if `path` is `-`."""
    if path == STANDARD_OUTPUT:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        write_atomically(path, data)


def _validate_output_paths(report_paths: Mapping[str, str], options: Mapping[str, Any]) -> None:
    """Reject a path that two options share, or that could not be written after the run."""
    owners: dict[str, str] = {}
    paths = {name: options.get(name) for name in _OTHER_PATH_OPTIONS} | dict(report_paths)
    for name, path in paths.items():
        if path is None:
            continue
        if path == STANDARD_OUTPUT and name not in report_paths:
            raise click.UsageError(f"--{name.replace('_', '-')} needs a path, not {path}.")
        name, real_path = name.replace("_", "-"), os.path.realpath(path)
        if (owner := owners.setdefault(real_path, name)) != name and real_path != os.devnull:
            raise click.UsageError(f"--{owner} and --{name} both name {path}.")
        is_written = name != "baseline" or options["update_baseline"]
        if is_written and not _is_writable(path, is_directory=name == "cassettes"):
            raise click.UsageError(f"--{name}: cannot write to {path!r}.")


def _is_writable(path: str, *, is_directory: bool) -> bool:
    if path == STANDARD_OUTPUT:
        return sys.__stdout__ is not None  # None if the descriptor was closed at startup.
    if not path or (os.path.exists(path) and not os.path.isfile(path)):
        return os.access(path, os.W_OK)
    directory = os.path.realpath(path) if is_directory else os.path.dirname(os.path.realpath(path))
    while not os.path.exists(directory):
        directory = os.path.dirname(directory)
    return os.path.isdir(directory) and os.access(directory, os.W_OK | os.X_OK)
