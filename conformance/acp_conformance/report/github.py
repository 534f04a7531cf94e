"""The report for GitHub Actions: annotations in the log, and the step summary."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from acp_conformance.report.markdown import escape_text, format_code, format_code_block
from acp_conformance.report.model import Report
from acp_conformance.report.terminal import (
    describe_missing_tools,
    describe_regression,
    format_rule_details,
)

MAX_ANNOTATIONS: Final = 10
"""GitHub silently drops a step's annotations of one level beyond this count."""
MAX_SUMMARY_BYTES: Final = 400_000
"""GitHub rejects a step summary over 1 MiB, and `lint` writes one for each side."""

_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})
_LEVEL_HEADINGS: Final = {"error": "Errors", "warning": "Warnings", "notice": "Notices"}


class _Annotation(NamedTuple):
    level: str
    title: str
    text: str


def format_annotations(report: Report) -> Iterator[str]:
    """Yield the workflow commands. The last of a level lists those that exceed GitHub's limit."""
    limit = MAX_ANNOTATIONS // (2 if report.tool == "lint" else 1)  # One step checks both sides.
    for level, annotations in _group_annotations(report).items():
        if len(annotations) > limit:
            titles = [annotation.title for annotation in annotations[limit - 1 :]]
            text = "\n".join((*titles, "The step summary has the details."))
            annotations[limit - 1 :] = [_Annotation(level, f"{len(titles)} more {level}s", text)]
        for _, title, text in annotations:
            properties = f"title={title.translate(_PROPERTY_ESCAPES)}"
            yield f"::{level} {properties}::{text.translate(_DATA_ESCAPES)}"


def format_step_summary(report: Report) -> str:
    """Return Markdown with the outcome, the totals and every annotation."""
    outcome = ("no new failure" if report.counts["failed"] else "passed", "failed", "no verdict")
    subject = escape_text(report.subject or report.command)
    blocks = [f"## ACP {report.tool}, {subject}: {outcome[report.exit_code]}"]
    for version in report.all_versions:
        blocks.append(f"{version.protocol_description}: {', '.join(version.totals.values())}.")
        if known := [format_code(rule.id) for rule in version.rules if rule.is_known]:
            blocks.append(f"Known failures: {', '.join(known)}.")
        blocks += filter(None, [escape_text(" ".join(describe_missing_tools(version)))])
    byte_count = 0
    for level, annotations in _group_annotations(report).items():
        blocks += [f"### {_LEVEL_HEADINGS[level]}"] if annotations else []
        for _, title, text in annotations:
            blocks.append(f"**{escape_text(title)}**")
            details = format_code_block(text)
            if (byte_count := byte_count + len(details.encode())) <= MAX_SUMMARY_BYTES:
                is_open = " open" * (level == "error")
                blocks.append(
                    f"<details{is_open}><summary>Details</summary>\n\n{details}\n\n</details>"
                )
    return "\n\n".join(blocks) + "\n\n"


@contextmanager
def suspend_commands(write: Callable[[str], None]) -> Iterator[None]:
    """Actions obeys `##[...]` anywhere in a line, so print a subject's text inside this block."""
    token = secrets.token_hex(16)
    write(f"::stop-commands::{token}")
    try:
        yield
    finally:
        write(f"::{token}::")


def _group_annotations(report: Report) -> dict[str, list[_Annotation]]:
    groups: dict[str, list[_Annotation]] = {level: [] for level in _LEVEL_HEADINGS}
    for version in report.all_versions:
        suffix = f" in ACP v{version.protocol_version}" * (version.protocol_version > 1)
        for annotation in _iter_annotations(version):
            groups[annotation.level].append(annotation._replace(title=annotation.title + suffix))
    return groups


def _iter_annotations(report: Report) -> Iterator[_Annotation]:
    """Yield one for each problem, new failure, warning, regression and fix of one version."""
    for problem in report.problems:
        yield _Annotation("error", f"No verdict on the {report.side}", problem.message)
    for rule in report.violated_rules:
        title = f"{rule.id} ({report.side}, {rule.failures[0].level})"
        if rule.new_failures:
            yield _Annotation("error", title, format_rule_details(report, rule))
        elif rule.verdict == "warned" and not rule.is_accepted:
            yield _Annotation("warning", title, format_rule_details(report, rule))
    for rule in report.regressed_rules:
        yield _Annotation("error", f"No longer exercised: {rule.id}", describe_regression(rule))
    for fixed in report.fixed:
        yield _Annotation("notice", f"Fixed: {fixed}", "Remove it from the baseline.")
