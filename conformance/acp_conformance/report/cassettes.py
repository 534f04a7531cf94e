"""Saves the cassettes of failures and of whole runs, for `show`, `lint` and bug reports."""

import os
import secrets
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from acp_conformance.report.verdicts import ReportBuilder
from acp_conformance.run.cli_mapping import get_subject_command
from acp_conformance.run.redaction import HOME_PLACEHOLDER, quote_argument
from acp_conformance.run.result_collector import CaseResult
from acp_harness.atomic import write_atomically
from acp_harness.cassette import format as cassette_format
from acp_harness.printable import escape_text
from acp_harness.wire.transcript import Transcript

DEFAULT_DIRECTORY = ".acp-harness"


def save_cassettes(builder: ReportBuilder, output_directory: str | None) -> None:
    """Write the cassettes of `builder.examples`, and set each failure's `cassette` and `rerun`.

    Failures with the same transcripts share one file, named after the first. Every name ends in a
    random run id, so that concurrent runs in one directory do not overwrite each other's files.
    """
    if not builder.examples:
        return
    directory = Path(output_directory or _create_default_directory())
    argv = builder.redactor.redact_argv(get_subject_command(builder.config))
    run_id = secrets.token_hex(4)
    paths: dict[tuple[int, ...], str] = {}
    name_counts: Counter[str] = Counter()
    for name, failure, violation in sorted(
        builder.examples, key=lambda item: not item.failure.fails
    ):
        transcripts = (*violation.related, violation.transcript)
        if (key := tuple(map(id, transcripts))) not in paths:
            name_counts[name] += 1
            number = f"-{name_counts[name]}" if name_counts[name] > 1 else ""
            path = directory / f"{builder.tool}-{name}{number}-{run_id}{cassette_format.SUFFIX}"
            processes = [cassette_format.Process(argv, transcript) for transcript in transcripts]
            cassette_format.save(path, processes)
            paths[key] = _hide_home_directory(builder, str(path))
        failure.cassette = escape_text(paths[key].replace(HOME_PLACEHOLDER, "~"))
        failure.rerun = failure.rerun.replace(
            quote_argument("{cassette}"), quote_argument(paths[key])
        )


def save_traffic(builder: ReportBuilder, results: Sequence[CaseResult], path: str) -> None:
    """Write the redacted transcript of every connection in `results` to the cassette `path`."""
    transcripts: dict[str, Transcript] = defaultdict(list)
    for result in results:
        for key, entries in result.traffic.items():
            transcripts[key] += entries
    redactor = builder.redactor
    argv = redactor.redact_argv(get_subject_command(builder.config))
    redacted = map(redactor.redact_transcript, transcripts.values())
    cassette_format.save(Path(path), [cassette_format.Process(argv, item) for item in redacted])


def _hide_home_directory(builder: ReportBuilder, path: str) -> str:
    """Prefer a relative path to a placeholder, because any program can open it."""
    redacted = builder.redactor.redact_home(path)
    if redacted != path and Path(path).is_relative_to(Path.cwd()):
        relative = os.path.relpath(path)
        return relative if Path.cwd().is_relative_to(Path.home()) else redacted
    return redacted


def _create_default_directory() -> str:
    """Create a directory that git ignores, or a temporary one if the checkout is read-only."""
    try:
        write_atomically(os.path.join(DEFAULT_DIRECTORY, ".gitignore"), b"*\n")
    except OSError:
        return tempfile.mkdtemp(prefix="acp-harness-")
    return DEFAULT_DIRECTORY
