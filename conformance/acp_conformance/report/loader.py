"""Reads the reports that `--json` has written, in this release or an earlier one."""

import json
from typing import Any

from pydantic import ValidationError

from acp_conformance.report.model import Report
from acp_harness.printable import escape_text
from acp_harness.wire.transcript import AGENT, CLIENT

MAX_BYTES = 64 << 20


class ReportError(ValueError):
    """A file is not a valid report. The message names the file and the cause."""


class NotAReportError(ReportError):
    """A file has another format altogether, such as that of a cassette."""


def read_reports(path: str) -> list[Report]:
    """Return one report per side and protocol version. Raises `ReportError` or `OSError`."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        documents = _find_documents(_escape_strings(json.loads(data)))
    except (ValueError, RecursionError) as error:
        raise NotAReportError(f"{path} is not a --json report: {error}") from None
    try:
        reports = [Report.model_validate(document) for document in documents]
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"]))
        hint = "; upgrade acp-harness to read it" if location == "version" else ""
        raise ReportError(f"{path}: {location}: {first['msg']}{hint}") from None
    return [version_report for report in reports for version_report in report.all_versions]


def _find_documents(value: Any) -> list[Any]:
    """`lint` without `--side` writes one report per side."""
    if isinstance(value, dict) and {"harness", "rules"} <= value.keys():
        return [value]
    if isinstance(value, dict) and value and value.keys() <= {AGENT, CLIENT}:
        return [document for item in value.values() for document in _find_documents(item)]
    raise ValueError("it lacks the keys `harness` and `rules`")


def _escape_strings(value: Any) -> Any:
    """Restore the model's invariant, no control characters, for a file from someone else."""
    if isinstance(value, dict):
        return {escape_text(key): _escape_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escape_strings, value))
    return escape_text(value) if isinstance(value, str) else value
