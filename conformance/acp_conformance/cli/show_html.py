"""Implements `show --html`. It is separate from the options so that plain `show` imports little."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

import click

from acp_conformance.cli.lint_input import Connection, check_file
from acp_conformance.report.publish import STANDARD_OUTPUT
from acp_conformance.viewer.page import Trace, generate_viewer
from acp_harness.atomic import open_for_replace
from acp_harness.cassette.chunks import join_packed_runs, split_packed_runs
from acp_harness.cassette.format import StrPath
from acp_harness.cassette.importers import load_traffic
from acp_harness.cassette.redact import Redactor
from acp_harness.printable import escape_text
from acp_harness.wire.transcript import Entry

MAX_INPUT_BYTES = 128 * 1024 * 1024
"""A page is up to three times its input, and a string in Chromium is limited to 512 MiB."""


def write_viewer(name: str, path: StrPath, output_path: str) -> None:
    """Write the page for the cassette or log at `path`, which the user gave as `name`."""
    if output_path != STANDARD_OUTPUT and not _is_replaceable(output_path):
        raise click.ClickException(f"did not overwrite {output_path}: it is not an HTML page.")
    if os.path.getsize(path) > MAX_INPUT_BYTES:
        limit = f"the limit of --html, {MAX_INPUT_BYTES >> 20} MiB"
        raise click.ClickException(f"{name} is larger than {limit}; use an excerpt, or plain show.")
    title = escape_text(os.path.basename(name))
    page = generate_viewer(title, _build_traces(title, path))
    if output_path == STANDARD_OUTPUT:
        sys.stdout.buffer.writelines(page)
    else:
        with open_for_replace(output_path) as file:
            file.writelines(page)
        click.echo(f"Wrote {escape_text(output_path)}.", err=True)


def _is_replaceable(path: str) -> bool:
    if not os.path.isfile(path):
        return True
    with open(path, "rb") as file:
        return file.read(15).lower() in (b"", b"<!doctype html>")


def _build_traces(title: str, path: StrPath) -> list[Trace]:
    cassette = load_traffic(path, packed=True)
    connections = {connection.number: connection for connection in check_file(os.fspath(path))}
    redactor = Redactor(dict(os.environ), [word for process in cassette for word in process.argv])
    processes = redactor.redact_runs([split_packed_runs(entries) for _, entries in cassette])
    traces = []
    for number, runs in enumerate(processes, 1):
        name = f"{title}, process {number}" if len(cassette) > 1 else title
        traces.append(_build_trace(name, join_packed_runs(runs), connections.get(number), redactor))
    return traces or [Trace(title, [], note="The cassette holds no process.")]


def _build_trace(
    name: str, transcript: Sequence[Entry], connection: Connection | None, redactor: Redactor
) -> Trace:
    if connection is None:
        return Trace(name, transcript, note="Not checked: this process has no ACP traffic.")
    note = ""
    if (version := connection.checker.unsupported_version) is not None:
        note = f"Not checked: ACP v{version} is not supported."
    elif connection.omission:
        note = f"The log is incomplete: {connection.omission}. Only single messages are checked."
    redact = redactor.redact_text
    findings = [
        replace(finding, expected=redact(finding.expected), got=redact(finding.got))
        for finding in connection.checker.findings
    ]
    return Trace(name, transcript, findings, note)
